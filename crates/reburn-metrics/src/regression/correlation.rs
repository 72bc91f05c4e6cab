//! Linear correlations.

use burn::prelude::*;
use serde::Serialize;

use super::fit::{Fit, Fits};
use super::outputs::{Outputs, Tables, with_outputs};
use super::summary::Each;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::graph::{Operands, quotient};
use crate::math::{mean, ratio};
use crate::{Differentiable, Result};

/// Pearson's correlation. It is undefined if predictions or targets are constant.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let r = Pearson::new().evaluate(([1.0, 2.0, 3.0, 4.0], [1.0, 3.0, 2.0, 4.0]))?.unwrap();
/// assert!((r - 0.8).abs() < 1e-15);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Pearson {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Pearson {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::ONE, fill: None }
    }

    with_outputs!();
}

impl Default for Pearson {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Pearson {
    const NAME: &str = "Pearson";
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

impl Breakdown for Pearson {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|fit| fit.0.correlation().or(self.fill)).collect()
    }
}

impl Differentiable for Pearson {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let [xx, xy, yy] = second_moments(&self.layout.tables(operands)?);
        Ok(quotient(xy, xx.sqrt() * yy.sqrt()).mean())
    }
}

/// Lin's concordance correlation, from population moments: [`Pearson`] with a penalty for any
/// difference in mean or scale.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Concordance::new().evaluate(([1.0, 3.0], [0.0, 2.0])), Ok(Some(2.0 / 3.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Concordance {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Concordance {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::ONE, fill: None }
    }

    with_outputs!();

    fn of(&self, (pair, errors): &Fit) -> Option<f64> {
        // What is taken from the number of samples in a variance.
        let correction = self.layout.convention.is_torchmetrics().into();
        let spread = pair.x().variance(correction)? + pair.y().variance(correction)?;
        ratio(2.0 * pair.covariance(correction)?, spread + errors.mean()?.powi(2))
    }
}

impl Default for Concordance {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Concordance {
    const NAME: &str = "Concordance";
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

impl Breakdown for Concordance {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|fit| self.of(fit).or(self.fill)).collect()
    }
}

impl Differentiable for Concordance {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let tables = self.layout.tables(operands)?;
        let [xx, xy, yy] = second_moments(&tables);
        let Tables { predictions, targets, weights } = tables;
        let mut penalty = weights.mean(predictions - targets.clone()).square();
        if self.layout.convention.is_torchmetrics() {
            // Sample moments are n / (n − 1) times as large, which is to shrink the penalty.
            penalty = penalty * (1.0_f64 - weights.sum(targets.ones_like()).recip());
        }
        Ok(quotient(xy * 2.0, xx + yy + penalty).mean())
    }
}

/// Each output's variance of predictions, covariance, and variance of targets.
fn second_moments(Tables { predictions, targets, weights }: &Tables) -> [Tensor<2>; 3] {
    let (x, y) = (weights.centre(predictions.clone()), weights.centre(targets.clone()));
    [x.clone().square(), x * y.clone(), y.square()].map(|products| weights.mean(products))
}
