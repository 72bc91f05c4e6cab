//! The squared error of probabilities.

use burn::prelude::*;
use serde::Serialize;

use super::loss::{Loss, Losses};
use super::task::Task;
use crate::custom::Measure;
use crate::graph::Operands;
use crate::options::with_fill;
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The Brier score: the squared error of the probabilities. For a multiclass task it is summed
/// over the classes, and so runs from 0 to 2.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let brier = Brier::new(Task::binary(Predictions::Probabilities));
/// assert_eq!(brier.evaluate(([0.5, 1.0], [0, 1])), Ok(Some(0.125)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Brier {
    #[serde(flatten)]
    losses: Losses,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Brier {
    /// The metric for `task`. For a multilabel task it is the mean over labels too.
    pub fn new(task: Task) -> Self {
        Self { losses: Losses { task, loss: Loss::Brier, clip: None }, fill: None }
    }

    with_fill!();
}

impl Measure for Brier {
    const NAME: &str = "Brier";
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

impl Differentiable for Brier {
    type Targets = Int;

    fn build(&self, operands: Operands<Int>) -> Result<Tensor<1>> {
        self.losses.on_graph(operands)
    }
}
