//! The squared error, relative to that of predicting the mean.

use burn::prelude::*;
use serde::Serialize;

use super::fit::{Fit, Fits, unexplained, unexplained_on_graph};
use super::outputs::{Outputs, with_outputs};
use super::summary::Each;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::graph::{Operands, quotient};
use crate::math::{mean, ratio};
use crate::{Differentiable, Result};

/// The squared error over that of predicting the targets' mean, which is 1 − [`R2`](super::R2). It is
/// undefined for constant targets.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(RelativeSquaredError::new().evaluate(([1.0, 5.0], [0.0, 4.0])), Ok(Some(0.25)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RelativeSquaredError {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "root")]
    root: bool,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl RelativeSquaredError {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::ONE, root: false, fill: None }
    }

    /// Takes the square root of each output's value.
    #[must_use]
    pub fn root(self) -> Self {
        Self { root: true, ..self }
    }

    with_outputs!();

    fn of(&self, fit: &Fit) -> Option<f64> {
        let mut variance = fit.0.y().variance(0.0)?;
        if self.layout.convention.is_torchmetrics() {
            variance = variance.clamp(LEAST_SQUARES / fit.1.weight(), f64::INFINITY);
        }
        ratio(unexplained(fit, true)?, variance)
            .map(|share| if self.root { share.sqrt() } else { share })
    }
}

impl Default for RelativeSquaredError {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for RelativeSquaredError {
    const NAME: &str = "RelativeSquaredError";
    type Statistic = Each<Fits>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<Fits> {
        Each(self.layout, Fits)
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for RelativeSquaredError {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|fit| self.of(fit).or(self.fill)).collect()
    }
}

impl Differentiable for RelativeSquaredError {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let tables = self.layout.tables(operands)?;
        let [errors, mut variance] = unexplained_on_graph(&tables, true);
        if self.layout.convention.is_torchmetrics() {
            variance = variance
                .max_pair(tables.weights.sum(tables.targets.ones_like()).recip() * LEAST_SQUARES);
        }
        let shares = quotient(errors, variance);
        Ok(if self.root { shares.sqrt() } else { shares }.mean())
    }
}

/// The least sum of the targets' squared deviations, in TorchMetrics on f32.
const LEAST_SQUARES: f64 = f32::EPSILON as f64;
