//! The squared error of logarithms.

use burn::prelude::*;
use serde::Serialize;

use super::outputs::{Outputs, Tables, with_outputs};
use super::summary::{Each, Summary};
use crate::custom::{Breakdown, Measure, Screen, StateOf};
use crate::graph::Operands;
use crate::math::mean;
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The mean squared error of ln(1 + x). All values must exceed -1.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Msle::new().evaluate((1.0, 0.0)), Ok(Some(1f64.ln_1p().powi(2))));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Msle {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Msle {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::POOLED, fill: None }
    }

    with_outputs!();
}

impl Default for Msle {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Msle {
    const NAME: &str = "Msle";
    type Statistic = Each<SquaredLog>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<SquaredLog> {
        Each(self.layout, SquaredLog)
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for Msle {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|totals| totals.mean().or(self.fill)).collect()
    }
}

impl Differentiable for Msle {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let Tables { predictions, targets, weights } = self.layout.tables(operands)?;
        Ok(weights.mean((predictions.log1p() - targets.log1p()).square()).mean())
    }
}

/// The total of the squared errors of ln(1 + x).
#[derive(Clone, Copy, PartialEq)]
pub struct SquaredLog;

impl Summary for SquaredLog {
    type State = Totals;

    fn screen(&self, screen: &Screen) -> Result<()> {
        let remedy = "ln(1 + x) needs values above -1, so clamp them or use another metric";
        (0..2).try_for_each(|column| screen.require(column, |x| x > -1.0, remedy))
    }

    #[inline]
    fn add(&self, totals: &mut Totals, prediction: f64, target: f64, weight: f64) {
        totals.add((prediction.ln_1p() - target.ln_1p()).powi(2), weight);
    }
}
