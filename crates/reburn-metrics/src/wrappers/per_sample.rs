//! One value for each sample.

use serde::Serialize;

use crate::Result;
use crate::custom::{Batch, Measure, Rows, Screen, StateOf, Statistic};
use crate::engine::memory::Footprint;
use crate::state::sealed::{Stored, Words};
use crate::state::{State, read_len};

/// A measure's value for each sample alone, in order of arrival. A sample is all that shares an
/// index on the first axis, such as a sequence or an image.
///
/// It keeps a state for each sample. One that is left out whole keeps its place, and is undefined.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let accuracy = Accuracy::new(Task::multiclass(3, Predictions::Labels).with_ignore_index(-1));
/// let sequences = ([[0, 1], [2, 2], [1, 1]], [[0, 2], [-1, -1], [1, -1]]);
/// assert_eq!(accuracy.per_sample().evaluate(sequences), Ok(vec![Some(0.5), None, Some(1.0)]));
/// assert_eq!(PerSample::new(Max::new()).evaluate([[1.0, 2.0]]), Ok(vec![Some(2.0)]));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PerSample<M> {
    #[serde(rename = "per_sample")]
    measure: M,
}

impl<M: Measure> PerSample<M> {
    /// Wraps a measure.
    pub fn new(measure: M) -> Self {
        Self { measure }
    }
}

impl<M: Measure> Measure for PerSample<M> {
    const NAME: &str = M::NAME;
    type Statistic = BySample<M::Statistic>;
    type Value = Vec<M::Value>;

    fn check(&self) -> Result<()> {
        self.measure.check()
    }

    fn statistic(&self) -> Self::Statistic {
        BySample(self.measure.statistic())
    }

    fn value(&self, samples: &StateOf<Self>) -> Self::Value {
        samples.states.iter().map(|state| self.measure.value(state)).collect()
    }

    fn value_footprint(&self) -> Footprint {
        self.measure.value_footprint()
    }
}

/// Another statistic, begun anew for each sample.
#[derive(Clone, PartialEq)]
pub struct BySample<S>(S);

impl<S: Statistic> Statistic for BySample<S> {
    type Input = S::Input;
    type State = Sequence<S::State>;

    const INDEPENDENT_ROWS: bool = false;

    fn state_footprint(&self) -> Footprint {
        self.0.state_footprint()
    }

    fn empty(&self) -> Self::State {
        Sequence { empty: self.0.empty(), states: Vec::new() }
    }

    fn stage(&self, input: &S::Input) -> Result<Batch> {
        self.0.stage(input)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.0.screen(screen)
    }

    fn fold(&self, samples: &mut Self::State, rows: &Rows) {
        for sample in rows.by_sample() {
            let mut state = samples.empty.clone();
            self.0.fold(&mut state, &sample);
            samples.states.push(state);
        }
    }

    fn covers(&self, other: &Self) -> bool {
        self.0.covers(&other.0)
    }
}

/// States that merge by following one another.
#[derive(Clone, Default)]
pub struct Sequence<S> {
    /// What each starts from. It is not saved.
    empty: S,
    states: Vec<S>,
}

impl<S: State> Stored for Sequence<S> {
    const GROWS: bool = true;

    fn merge(&mut self, other: &Self) {
        self.states.extend_from_slice(&other.states);
    }

    fn write(&self, words: &mut Vec<u64>) {
        self.states.write(words);
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        for _ in 0..read_len(words)? {
            let mut state = self.empty.clone();
            state.read(words)?;
            self.states.push(state);
        }
        Some(())
    }
}

macro_rules! per_sample {
    () => {
        /// Reports the value of each sample alone, over its positions. This grows with the data.
        #[must_use]
        pub fn per_sample(self) -> $crate::wrappers::PerSample<Self> {
            $crate::wrappers::PerSample::new(self)
        }
    };
}
pub(crate) use per_sample;
