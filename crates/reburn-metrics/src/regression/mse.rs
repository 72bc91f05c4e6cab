//! The squared error.

use burn::prelude::*;
use serde::Serialize;

use super::outputs::{Outputs, Tables, with_outputs};
use super::summary::{Each, Summary};
use crate::custom::{Breakdown, Measure, StateOf};
use crate::graph::Operands;
use crate::math::mean;
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The mean squared error.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([[1.0, 3.0]], [[0.0, 0.0]]);
/// assert_eq!(Mse::new().evaluate(batch), Ok(Some(5.0)));
/// let each = Mse::new().with_outputs(2).per_output();
/// assert_eq!(each.evaluate(batch), Ok(vec![Some(1.0), Some(9.0)]));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Mse {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Mse {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::POOLED, fill: None }
    }

    with_outputs!();
}

impl Default for Mse {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Mse {
    const NAME: &str = "Mse";
    type Statistic = Each<Squared>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<Squared> {
        Each(self.layout, Squared)
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for Mse {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|totals| totals.mean().or(self.fill)).collect()
    }
}

impl Differentiable for Mse {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let Tables { predictions, targets, weights } = self.layout.tables(operands)?;
        Ok(weights.mean((predictions - targets).square()).mean())
    }
}

/// The root of the mean squared error. With several outputs, the mean of their roots.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Rmse::new().evaluate(([1.0, 7.0], [0.0, 0.0])), Ok(Some(5.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rmse {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Rmse {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::POOLED, fill: None }
    }

    with_outputs!();
}

impl Default for Rmse {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Rmse {
    const NAME: &str = "Rmse";
    type Statistic = Each<Squared>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<Squared> {
        Each(self.layout, Squared)
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for Rmse {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|totals| totals.mean().map(f64::sqrt).or(self.fill)).collect()
    }
}

impl Differentiable for Rmse {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let Tables { predictions, targets, weights } = self.layout.tables(operands)?;
        Ok(weights.mean((predictions - targets).square()).sqrt().mean())
    }
}

/// The total of the squared errors.
#[derive(Clone, Copy, PartialEq)]
pub struct Squared;

impl Summary for Squared {
    type State = Totals;

    #[inline]
    fn add(&self, totals: &mut Totals, prediction: f64, target: f64, weight: f64) {
        totals.add((prediction - target) * (prediction - target), weight);
    }
}
