//! Errors as a fraction of the size of each value.

use burn::prelude::*;
use serde::Serialize;

use super::outputs::{Outputs, Tables, with_outputs};
use super::summary::{Each, Summary};
use crate::custom::{Breakdown, Measure, StateOf};
use crate::graph::Operands;
use crate::math::mean;
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The mean of |error| / |target|, as a fraction. Missing a target of zero makes it infinite;
/// hitting one is no error.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Mape::new().evaluate(([3.0, 0.0], [2.0, 0.0])), Ok(Some(0.25)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Mape {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Mape {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::POOLED, fill: None }
    }

    with_outputs!();
}

impl Default for Mape {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Mape {
    const NAME: &str = "Mape";
    type Statistic = Each<Relative>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<Relative> {
        Each(self.layout, Relative(self.layout.floor()))
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for Mape {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|totals| totals.mean().or(self.fill)).collect()
    }
}

impl Differentiable for Mape {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let Tables { predictions, targets, weights } = self.layout.tables(operands)?;
        let errors = relative(predictions - targets.clone(), targets.abs(), self.layout.floor());
        Ok(weights.mean(errors).mean())
    }
}

/// The mean of 2 |error| / (|prediction| + |target|), from 0 to 2. Hitting a target of zero is
/// no error.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Smape::new().evaluate((3.0, 1.0)), Ok(Some(1.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Smape {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Smape {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::POOLED, fill: None }
    }

    with_outputs!();
}

impl Default for Smape {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Smape {
    const NAME: &str = "Smape";
    type Statistic = Each<Symmetric>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<Symmetric> {
        Each(self.layout, Symmetric(self.layout.floor() / 2.0))
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for Smape {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|totals| totals.mean().or(self.fill)).collect()
    }
}

impl Differentiable for Smape {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let Tables { predictions, targets, weights } = self.layout.tables(operands)?;
        let size = predictions.clone().abs() / 2.0 + targets.clone().abs() / 2.0;
        Ok(weights.mean(relative(predictions - targets, size, self.layout.floor() / 2.0)).mean())
    }
}

fn relative(error: Tensor<2>, size: Tensor<2>, floor: f64) -> Tensor<2> {
    let size = if floor > 0.0 { size.clamp_min(floor) } else { size };
    let both_zero = error.clone().equal_scalar(0) & size.clone().equal_scalar(0);
    error.abs() / size.mask_fill(both_zero, 1)
}

fn share(error: f64, size: f64) -> f64 {
    if error == 0.0 { 0.0 } else { error.abs() / size }
}

/// The total of the errors over their targets, which count as this size at least.
#[derive(Clone, Copy, PartialEq)]
pub struct Relative(f64);

impl Summary for Relative {
    type State = Totals;

    #[inline]
    fn add(&self, totals: &mut Totals, prediction: f64, target: f64, weight: f64) {
        totals.add(share(prediction - target, target.abs().max(self.0)), weight);
    }
}

/// The total of the errors over the mean size of both values, which counts as this at least.
#[derive(Clone, Copy, PartialEq)]
pub struct Symmetric(f64);

impl Summary for Symmetric {
    type State = Totals;

    #[inline]
    fn add(&self, totals: &mut Totals, prediction: f64, target: f64, weight: f64) {
        let size = prediction.abs().midpoint(target.abs()).max(self.0);
        totals.add(share(prediction - target, size), weight);
    }
}
