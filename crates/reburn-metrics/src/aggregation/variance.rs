//! The variance.

use burn::prelude::*;
use serde::Serialize;

use super::column;
use crate::custom::{Measure, Rows, Screen, Statistic};
use crate::graph::Operands;
use crate::input::Values;
use crate::options::{with_fill, with_nan};
use crate::state::Moments;
use crate::{Differentiable, NanPolicy, Result};

/// The variance: squared deviations from the mean, divided by the total weight less a correction.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Variance::new().evaluate([1.0, 3.0]), Ok(Some(2.0)));
/// assert_eq!(Variance::new().with_correction(0).evaluate([1.0, 3.0]), Ok(Some(1.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Variance {
    #[serde(rename = "correction")]
    correction: u32,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Variance {
    /// The sample variance, whose correction is 1.
    pub fn new() -> Self {
        Self { correction: 1, nan: NanPolicy::Reject, fill: None }
    }

    /// Sets the correction. With 0 this is the population variance.
    #[must_use]
    pub fn with_correction(self, correction: u32) -> Self {
        Self { correction, ..self }
    }

    with_nan!(nan);
    with_fill!();
}

impl Default for Variance {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Variance {
    const NAME: &str = "Variance";
    type Statistic = Spread;
    type Value = Option<f64>;

    fn statistic(&self) -> Spread {
        Spread(self.nan)
    }

    fn value(&self, moments: &Moments) -> Option<f64> {
        moments.variance(self.correction.into()).or(self.fill)
    }
}

impl Differentiable for Variance {
    type Targets = ();

    fn build(&self, operands: Operands<()>) -> Result<Tensor<1>> {
        let (values, weights) = column(operands, self.nan)?;
        let freedom = weights.sum(values.ones_like()) - f64::from(self.correction);
        let freedom = freedom.clone().mask_fill(freedom.lower_equal_scalar(0), f64::NAN);
        Ok((weights.sum(weights.centre(values).square()) / freedom).reshape([1]))
    }
}

#[derive(Clone, PartialEq)]
pub struct Spread(NanPolicy);

impl Statistic for Spread {
    type Input = Values;
    type State = Moments;

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.0)
    }

    fn fold(&self, moments: &mut Moments, rows: &Rows) {
        rows.iter().for_each(|row| moments.add(row.value(0), row.weight()));
    }
}
