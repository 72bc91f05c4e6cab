//! The share of the targets' variance that the predictions explain.

use burn::prelude::*;
use serde::Serialize;

use super::fit::{Fit, Fits, unexplained, unexplained_on_graph};
use super::outputs::{Outputs, Tables, with_outputs};
use super::summary::Each;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::graph::{Operands, quotient};
use crate::math::{ratio, weighted_mean};
use crate::{Convention, Differentiable, Result};

/// The coefficient of determination, R². It is undefined for constant targets.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(R2::new().evaluate(([1.0, 5.0], [0.0, 4.0])), Ok(Some(0.75)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct R2 {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "variance_weighted")]
    variance_weighted: bool,
    #[serde(rename = "predictors", skip_serializing_if = "Option::is_none")]
    predictors: Option<usize>,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl R2 {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::ONE, variance_weighted: false, predictors: None, fill: None }
    }

    /// Weighs each output by the variance of its targets, in place of equally.
    #[must_use]
    pub fn variance_weighted(self) -> Self {
        Self { variance_weighted: true, ..self }
    }

    /// Adjusts for a model with that many predictors, apart from its intercept. The value is then
    /// undefined unless there are at least two more samples than predictors.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let batch = ([1.0, 3.0, 3.0, 5.0], [0.0, 4.0, 0.0, 4.0]);
    /// let value = R2::new().adjusted(1).evaluate(batch)?.unwrap();
    /// assert!((value - (1.0 - 0.75 * 3.0 / 2.0)).abs() < 1e-12);
    /// # Ok::<(), reburn_metrics::Error>(())
    /// ```
    #[must_use]
    pub fn adjusted(self, predictors: usize) -> Self {
        Self { predictors: (predictors > 0).then_some(predictors), ..self }
    }

    with_outputs!();

    fn of(&self, fit: &Fit) -> Option<f64> {
        let plain = explained(fit, true, self.layout.convention, self.fill)?;
        let Some(predictors) = self.predictors else { return Some(plain) };
        let samples = fit.1.weight();
        match ratio(samples - 1.0, (samples - predictors as f64 - 1.0).max(0.0)) {
            Some(penalty) => Some(1.0 - (1.0 - plain) * penalty),
            None if !plain.is_finite() => Some(plain),
            None => self.layout.convention.fill(self.fill, plain),
        }
    }
}

impl Default for R2 {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for R2 {
    const NAME: &str = "R2";
    type Statistic = Each<Fits>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<Fits> {
        Each(self.layout, Fits)
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        average(outputs, |fit| self.of(fit), self.variance_weighted, self.fill)
    }
}

impl Breakdown for R2 {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|fit| self.of(fit).or(self.fill)).collect()
    }
}

impl Differentiable for R2 {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let tables = self.layout.tables(operands)?;
        let share = average_on_graph(&tables, true, self.variance_weighted);
        let Some(predictors) = self.predictors else { return Ok(1.0_f64 - share) };
        let samples = tables.weights.sum(tables.targets.ones_like()).mean();
        let freedom = (samples.clone() - (predictors as f64 + 1.0)).clamp_min(0);
        let penalty = quotient(samples - 1.0, freedom.clone());
        let falls_back = self.layout.convention.is_torchmetrics();
        Ok(1.0_f64
            - share
                * if falls_back { penalty.mask_fill(freedom.equal_scalar(0), 1) } else { penalty })
    }
}

/// The explained variance: [`R2`] without the penalty for a constant offset.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(ExplainedVariance::new().evaluate(([1.0, 5.0], [0.0, 4.0])), Ok(Some(1.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ExplainedVariance {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "variance_weighted")]
    variance_weighted: bool,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl ExplainedVariance {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::ONE, variance_weighted: false, fill: None }
    }

    /// Weighs each output by the variance of its targets, in place of equally.
    #[must_use]
    pub fn variance_weighted(self) -> Self {
        Self { variance_weighted: true, ..self }
    }

    with_outputs!();

    fn of(&self, fit: &Fit) -> Option<f64> {
        explained(fit, false, self.layout.convention, self.fill)
    }
}

impl Default for ExplainedVariance {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for ExplainedVariance {
    const NAME: &str = "ExplainedVariance";
    type Statistic = Each<Fits>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<Fits> {
        Each(self.layout, Fits)
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        average(outputs, |fit| self.of(fit), self.variance_weighted, self.fill)
    }
}

impl Breakdown for ExplainedVariance {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|fit| self.of(fit).or(self.fill)).collect()
    }
}

impl Differentiable for ExplainedVariance {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        Ok(1.0_f64
            - average_on_graph(&self.layout.tables(operands)?, false, self.variance_weighted))
    }
}

/// TorchMetrics' R² takes a sum of squares up to this for zero.
const NEGLIGIBLE: f64 = 1e-4;

fn explained(fit: &Fit, biased: bool, convention: Convention, fill: Option<f64>) -> Option<f64> {
    let (unexplained, variance) = (unexplained(fit, biased)?, fit.0.y().variance(0.0)?);
    let value = ratio(unexplained, variance).map(|share| 1.0 - share);
    let negligible = if biased { NEGLIGIBLE / fit.1.weight() } else { 0.0 };
    let stays = value.map_or(fill.is_some(), |value| !value.is_finite());
    match convention {
        Convention::TorchMetrics if !stays && unexplained <= negligible => Some(1.0),
        Convention::TorchMetrics if !stays && variance <= negligible => Some(0.0),
        _ => value,
    }
}

fn average(
    fits: &[Fit],
    value: impl Fn(&Fit) -> Option<f64>,
    by_variance: bool,
    fill: Option<f64>,
) -> Option<f64> {
    let weight = |fit: &Fit| if by_variance { fit.0.y().variance(0.0).unwrap_or(0.0) } else { 1.0 };
    weighted_mean(fits.iter().map(|fit| (value(fit), weight(fit))), fill)
}

/// The share that is not explained, over all outputs.
fn average_on_graph(tables: &Tables, biased: bool, by_variance: bool) -> Tensor<1> {
    let [unexplained, variance] = unexplained_on_graph(tables, biased);
    let shares = quotient(unexplained, variance.clone());
    if by_variance {
        quotient((shares * variance.clone()).sum(), variance.sum())
    } else {
        shares.mean()
    }
}
