//! The statistic of every metric that takes each output on its own.

use super::outputs::Outputs;
use crate::Result;
use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::engine::memory::Footprint;
use crate::input::Paired;
use crate::state::State;

/// How one output's predictions and targets are summed up.
pub trait Summary: Clone + PartialEq + Send + Sync + 'static {
    type State: State;

    /// Whether it takes weights.
    const WEIGHTED: bool = true;

    /// Refuses values outside its domain.
    fn screen(&self, _: &Screen) -> Result<()> {
        Ok(())
    }

    fn add(&self, state: &mut Self::State, prediction: f64, target: f64, weight: f64);
}

/// A [`Summary`] of each output.
#[derive(Clone, PartialEq)]
pub struct Each<S>(pub(super) Outputs, pub(super) S);

impl<S: Summary> Statistic for Each<S> {
    type Input = Paired;
    type State = Vec<S::State>;

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<S::State, ()>(self.0.count(), "outputs")
    }

    fn empty(&self) -> Self::State {
        vec![S::State::default(); self.0.count()]
    }

    fn stage(&self, input: &Paired) -> Result<Batch> {
        let batch = self.0.stage(input)?;
        if S::WEIGHTED { Ok(batch) } else { batch.unweighted() }
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.0.nan)?;
        self.1.screen(screen)
    }

    fn fold(&self, outputs: &mut Self::State, rows: &Rows) {
        for row in rows.iter() {
            for (state, (prediction, target)) in outputs.iter_mut().zip(row.pairs()) {
                self.1.add(state, prediction, target, row.weight());
            }
        }
    }
}
