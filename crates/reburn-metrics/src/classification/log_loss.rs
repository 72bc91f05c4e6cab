//! Cross-entropy.

use burn::prelude::*;
use serde::Serialize;

use super::loss::{Loss, Losses};
use super::task::Task;
use crate::custom::Measure;
use crate::graph::Operands;
use crate::options::with_fill;
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The log loss, or cross-entropy, in nats. A target of probability zero makes it infinite,
/// unless it is [clipped](Self::with_clip).
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let loss = LogLoss::new(Task::multiclass(2, Predictions::Logits));
/// assert_eq!(loss.evaluate(([[0.0, 900.0]], [0])), Ok(Some(900.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LogLoss {
    #[serde(flatten)]
    losses: Losses,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl LogLoss {
    /// The metric for `task`. For a multilabel task it is the mean over labels too.
    pub fn new(task: Task) -> Self {
        Self { losses: Losses { task, loss: Loss::Log, clip: None }, fill: None }
    }

    /// Keeps each target's probability between `epsilon` and 1 − `epsilon`, which bounds its loss.
    /// scikit-learn does so, with the machine epsilon of the probabilities' type.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let loss = LogLoss::new(Task::binary(Predictions::Probabilities)).with_clip(0.25);
    /// assert_eq!(loss.evaluate(([0.0], [1])), Ok(Some(4f64.ln())));
    /// ```
    #[must_use]
    pub fn with_clip(mut self, epsilon: f64) -> Self {
        self.losses.clip = Some(epsilon);
        self
    }

    with_fill!();
}

impl Measure for LogLoss {
    const NAME: &str = "LogLoss";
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

impl Differentiable for LogLoss {
    type Targets = Int;

    fn build(&self, operands: Operands<Int>) -> Result<Tensor<1>> {
        self.losses.on_graph(operands)
    }
}
