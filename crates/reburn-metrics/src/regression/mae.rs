//! The absolute error.

use burn::prelude::*;
use serde::Serialize;

use super::outputs::{Outputs, Tables, with_outputs};
use super::summary::{Each, Summary};
use crate::custom::{Breakdown, Measure, StateOf};
use crate::graph::Operands;
use crate::math::mean;
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The mean absolute error.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Mae::new().evaluate(([1.0, -3.0], [0.0, 0.0])), Ok(Some(2.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Mae {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Mae {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::POOLED, fill: None }
    }

    with_outputs!();
}

impl Default for Mae {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Mae {
    const NAME: &str = "Mae";
    type Statistic = Each<Absolute>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<Absolute> {
        Each(self.layout, Absolute)
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for Mae {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|totals| totals.mean().or(self.fill)).collect()
    }
}

impl Differentiable for Mae {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let Tables { predictions, targets, weights } = self.layout.tables(operands)?;
        Ok(weights.mean((predictions - targets).abs()).mean())
    }
}

/// The total of the absolute errors.
#[derive(Clone, Copy, PartialEq)]
pub struct Absolute;

impl Summary for Absolute {
    type State = Totals;

    #[inline]
    fn add(&self, totals: &mut Totals, prediction: f64, target: f64, weight: f64) {
        totals.add((prediction - target).abs(), weight);
    }
}
