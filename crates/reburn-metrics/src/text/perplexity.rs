//! Perplexity.

use burn::prelude::*;
use serde::Serialize;

use crate::classification::loss::{Loss, Losses};
use crate::classification::{Predictions, Task};
use crate::custom::Measure;
use crate::graph::Operands;
use crate::options::{with_fill, with_nan};
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The exponential of the mean log loss over tokens.
///
/// # Shapes
///
/// Scores are `[..., vocabulary]`, and the tokens that they predict `[...]`.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let perplexity = Perplexity::new(4, Predictions::Logits).with_ignore_index(0);
/// let value = perplexity.evaluate(([[0.0; 4]; 3], [3, 1, 0]))?.unwrap();
/// assert!((value - 4.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Perplexity {
    #[serde(rename = "task")]
    task: Task,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Perplexity {
    /// The metric for a vocabulary of that size.
    pub fn new(vocabulary: usize, predictions: Predictions) -> Self {
        Self { task: Task::multiclass(vocabulary, predictions).with_classes_last(), fill: None }
    }

    /// Leaves out the positions whose target is this token, such as padding.
    #[must_use]
    pub fn with_ignore_index(self, token: i64) -> Self {
        Self { task: self.task.with_ignore_index(token), ..self }
    }

    with_nan!(task.nan);
    with_fill!();
}

impl Measure for Perplexity {
    const NAME: &str = "Perplexity";
    type Statistic = Losses;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.statistic().check()
    }

    fn statistic(&self) -> Losses {
        Losses { task: self.task, loss: Loss::Log, clip: None }
    }

    fn value(&self, totals: &Totals) -> Option<f64> {
        totals.mean().map(f64::exp).or(self.fill)
    }
}

impl Differentiable for Perplexity {
    type Targets = Int;

    fn build(&self, operands: Operands<Int>) -> Result<Tensor<1>> {
        Ok(self.statistic().on_graph(operands)?.exp())
    }
}
