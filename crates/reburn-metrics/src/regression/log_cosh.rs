//! The logarithm of the hyperbolic cosine of the error.

use std::f64::consts::LN_2;

use burn::prelude::*;
use serde::Serialize;

use super::outputs::{Outputs, Tables, with_outputs};
use super::summary::{Each, Summary};
use crate::custom::{Breakdown, Measure, StateOf};
use crate::graph::{Operands, softplus};
use crate::math::mean;
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The mean of ln cosh of the error.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(LogCosh::new().evaluate((900.0, 0.0)), Ok(Some(900.0 - 2f64.ln())));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LogCosh {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl LogCosh {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::POOLED, fill: None }
    }

    with_outputs!();
}

impl Default for LogCosh {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for LogCosh {
    const NAME: &str = "LogCosh";
    type Statistic = Each<LogCoshes>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<LogCoshes> {
        Each(self.layout, LogCoshes)
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for LogCosh {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|totals| totals.mean().or(self.fill)).collect()
    }
}

impl Differentiable for LogCosh {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let Tables { predictions, targets, weights } = self.layout.tables(operands)?;
        let error = predictions - targets;
        let far = error.clone().abs().greater_equal_scalar(TAIL);
        let half = error.clone().mask_fill(far.clone(), 0) / 2.0;
        let tail = error.clone().abs() - LN_2 + softplus(error.abs() * -2.0);
        Ok(weights.mean((half.sinh().square() * 2.0).log1p().mask_where(far, tail)).mean())
    }
}

/// ln cosh x is ln(1 + 2 sinh²(x/2)), which keeps small values but overflows, and also
/// |x| - ln 2 + ln(1 + e^(-2|x|)), which does the reverse. They change over here.
const TAIL: f64 = 2.0;

/// The total of ln cosh of the errors.
#[derive(Clone, Copy, PartialEq)]
pub struct LogCoshes;

impl Summary for LogCoshes {
    type State = Totals;

    #[inline]
    fn add(&self, totals: &mut Totals, prediction: f64, target: f64, weight: f64) {
        let error = (prediction - target).abs();
        let value = if error < TAIL {
            (2.0 * (error / 2.0).sinh().powi(2)).ln_1p()
        } else {
            error - LN_2 + (-2.0 * error).exp().ln_1p()
        };
        totals.add(value, weight);
    }
}
