//! A metric's history over epochs.

use serde_json::{Value, json};

use crate::state::read_len;
use crate::{Definition, Error, Goal, Metric, Result, Saved, Scalar};

/// How a saved history spells an undefined epoch, and one that is NaN. Both are NaNs' bits.
const UNDEFINED: u64 = 0x7ff8_0000_0000_0000;
const DIVERGED: u64 = 0xfff8_0000_0000_0000;

/// Tracks a metric from epoch to epoch, and knows the best so far.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let mut loss = Best::new(Mean::new(), Goal::Minimize)?;
/// for value in [3.0, 1.0, 2.0] {
///     loss.update(value)?;
///     loss.end_epoch()?;
/// }
/// assert_eq!(loss.best(), Some((1, 1.0)));
/// assert_eq!(loss.epochs_since_best(), Some(1));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Best<D: Definition> {
    epoch: Metric<D>,
    goal: Goal,
    history: Vec<Option<f64>>,
}

impl<D: Definition<Output: Scalar>> Best<D> {
    /// Starts the first epoch.
    pub fn new(definition: D, goal: Goal) -> Result<Self> {
        Ok(Self { epoch: definition.init()?, goal, history: Vec::new() })
    }

    /// Adds a batch to the current epoch, as [`Metric::update`] does.
    pub fn update(&mut self, input: impl Into<D::Input>) -> Result<()> {
        self.epoch.update(input)
    }

    /// The value of the current epoch so far.
    pub fn compute(&self) -> Result<D::Output> {
        self.epoch.compute()
    }

    /// The current epoch's metric, for its other methods, such as `forward` and `merge`.
    pub fn current_mut(&mut self) -> &mut Metric<D> {
        &mut self.epoch
    }

    /// Records the current epoch's value, returns it, and starts the next epoch.
    pub fn end_epoch(&mut self) -> Result<D::Output> {
        let value = self.epoch.compute()?;
        self.history.push(value.scalar());
        self.epoch.reset();
        Ok(value)
    }

    /// The best finished epoch, counting from 0, and its value. Of equal ones it is the first.
    /// An epoch that is undefined or NaN is never the best.
    pub fn best(&self) -> Option<(usize, f64)> {
        let epochs = self.history.iter().map(|value| value.unwrap_or(f64::NAN)).enumerate();
        epochs.filter(|(_, value)| !value.is_nan()).reduce(|best, next| {
            let better = match self.goal {
                Goal::Maximize => next.1 > best.1,
                Goal::Minimize => next.1 < best.1,
            };
            if better { next } else { best }
        })
    }

    /// How many epochs have finished since the best: 0 says to save the model, many to stop.
    pub fn epochs_since_best(&self) -> Option<usize> {
        self.best().map(|(epoch, _)| self.history.len() - 1 - epoch)
    }

    /// The value of each finished epoch.
    pub fn history(&self) -> &[Option<f64>] {
        &self.history
    }

    /// Forgets the history and the current epoch.
    pub fn reset(&mut self) {
        self.history = Vec::new();
        self.epoch.reset();
    }

    /// The history and the current epoch's state.
    pub fn save(&self) -> Result<Saved> {
        let mut words = vec![self.history.len() as u64];
        let word = |value: f64| if value.is_nan() { DIVERGED } else { value.to_bits() };
        words.extend(self.history.iter().map(|value| value.map_or(UNDEFINED, word)));
        self.epoch.write(&mut words)?;
        Ok(Saved::new(&self.describe()?, words))
    }

    /// Replaces both by what a tracker configured alike has saved.
    pub fn load(&mut self, saved: &Saved) -> Result<()> {
        let within = |error: Error| error.within("Best::load");
        self.epoch.footprint().check_copies(1).map_err(within)?;
        let state = saved.open(&self.describe()?, |words| {
            let len = read_len(words)?;
            let value = |&word: &u64| (word != UNDEFINED).then(|| f64::from_bits(word));
            let history = words.take(len).map(value).collect();
            Some((history, self.epoch.read(words)?))
        });
        (self.history, self.epoch) = state.map_err(within)?;
        Ok(())
    }

    fn describe(&self) -> Result<Value> {
        Ok(
            json!({ "metric": "Best", "goal": self.goal, "of": self.epoch.definition().describe()? }),
        )
    }
}
