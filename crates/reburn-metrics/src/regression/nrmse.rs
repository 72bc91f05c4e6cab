//! The root mean squared error, relative to the targets.

use burn::prelude::*;
use serde::Serialize;

use super::outputs::{Outputs, Tables, with_outputs};
use super::summary::{Each, Summary};
use crate::custom::{Breakdown, Measure, StateOf};
use crate::graph::{Operands, quotient};
use crate::math::{mean, ratio};
use crate::state::{Extremes, Moments, Totals};
use crate::{Differentiable, Result};

/// [`Rmse`](super::Rmse) divided by a scale of the targets, by default their mean. It is undefined if
/// that scale is 0.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([3.0, 5.0], [2.0, 6.0]);
/// assert_eq!(Nrmse::new().evaluate(batch), Ok(Some(0.25)));
/// assert_eq!(Nrmse::new().with_scale(TargetScale::StandardDeviation).evaluate(batch), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Nrmse {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "scale")]
    scale: TargetScale,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Nrmse {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::POOLED, scale: TargetScale::Mean, fill: None }
    }

    /// Sets what to divide by.
    #[must_use]
    pub fn with_scale(self, scale: TargetScale) -> Self {
        Self { scale, ..self }
    }

    with_outputs!();

    fn normalized(&self, (errors, moments, extremes): &(Totals, Moments, Extremes)) -> Option<f64> {
        let (mean, deviation) = (moments.mean()?, moments.variance(0.0)?.sqrt());
        let scale = match self.scale {
            TargetScale::Mean => mean,
            TargetScale::Range => extremes.max()? - extremes.min()?,
            TargetScale::StandardDeviation => deviation,
            TargetScale::L2 => mean.hypot(deviation) * moments.weight().sqrt(),
        };
        ratio(errors.mean()?.sqrt(), scale)
    }
}

impl Default for Nrmse {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Nrmse {
    const NAME: &str = "Nrmse";
    type Statistic = Each<Scales>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<Scales> {
        Each(self.layout, Scales)
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for Nrmse {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|scales| self.normalized(scales).or(self.fill)).collect()
    }
}

impl Differentiable for Nrmse {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let Tables { predictions, targets, weights } = self.layout.tables(operands)?;
        let rmse = weights.mean((predictions - targets.clone()).square()).sqrt();
        let scale = match self.scale {
            TargetScale::Mean => weights.mean(targets),
            TargetScale::Range => {
                weights.blank(targets.clone(), f64::NEG_INFINITY).max_dim(0)
                    - weights.blank(targets, f64::INFINITY).min_dim(0)
            }
            TargetScale::StandardDeviation => weights.mean(weights.centre(targets).square()).sqrt(),
            TargetScale::L2 => weights.sum(targets.square()).sqrt(),
        };
        Ok(quotient(rmse, scale).mean())
    }
}

/// What [`Nrmse`] divides by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum TargetScale {
    /// The targets' mean, with its sign.
    Mean,
    /// The greatest target less the least.
    Range,
    /// The targets' population standard deviation.
    StandardDeviation,
    /// The root of the sum of the targets' squares, which grows with their number.
    L2,
}

/// The total of the squared errors, and the targets' moments and extremes.
#[derive(Clone, Copy, PartialEq)]
pub struct Scales;

impl Summary for Scales {
    type State = (Totals, Moments, Extremes);

    #[inline]
    fn add(
        &self,
        (errors, moments, extremes): &mut Self::State,
        prediction: f64,
        target: f64,
        weight: f64,
    ) {
        errors.add((prediction - target).powi(2), weight);
        moments.add(target, weight);
        extremes.add(target);
    }
}
