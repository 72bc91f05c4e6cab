//! The loss of a margin.

use burn::prelude::*;
use serde::Serialize;

use super::loss::{Loss, Losses};
use super::task::Task;
use crate::custom::Measure;
use crate::graph::Operands;
use crate::options::with_fill;
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The hinge loss of raw scores, max(0, 1 − margin). The multiclass margin is Crammer and
/// Singer's: the target's score less the best other one.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let hinge = Hinge::new(Task::binary(Predictions::Logits));
/// assert_eq!(hinge.evaluate(([2.0, 0.5], [1, 0])), Ok(Some(0.75)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Hinge {
    #[serde(flatten)]
    losses: Losses,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Hinge {
    /// The metric for `task`. For a multilabel task it is the mean over labels too.
    pub fn new(task: Task) -> Self {
        Self { losses: Losses { task, loss: Loss::Hinge, clip: None }, fill: None }
    }

    /// Squares each sample's loss.
    #[must_use]
    pub fn squared(mut self) -> Self {
        self.losses.loss = Loss::SquaredHinge;
        self
    }

    with_fill!();
}

impl Measure for Hinge {
    const NAME: &str = "Hinge";
    type Statistic = Losses;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.losses.check()
    }

    fn statistic(&self) -> Losses {
        self.losses
    }

    fn value(&self, totals: &Totals) -> Option<f64> {
        totals.mean().or(self.fill)
    }
}

impl Differentiable for Hinge {
    type Targets = Int;

    fn build(&self, operands: Operands<Int>) -> Result<Tensor<1>> {
        self.losses.on_graph(operands)
    }
}
