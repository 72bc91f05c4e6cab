//! The peak signal-to-noise ratio.

use std::f64::consts::LN_10;

use burn::prelude::*;
use serde::Serialize;

use super::quality::{self, check_range, images};
use crate::custom::{Batch, Measure, Rows, Screen, StateOf, Statistic};
use crate::graph::Operands;
use crate::input::Paired;
use crate::options::{with_fill, with_nan};
use crate::regression::outputs::Tables;
use crate::state::Totals;
use crate::{Differentiable, NanPolicy, Result};

/// The peak signal-to-noise ratio in decibels, 10 log₁₀(range² / MSE). It is infinite for equal images.
///
/// # Shapes
///
/// Predictions and targets are tensors of shape `[images, ...]`.
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let clean = Tensor::<4>::zeros([2, 3, 8, 8], &Device::flex());
/// let decibels = Psnr::new(255.0).evaluate((clean.clone() + 25.5, clean))?.unwrap();
/// assert!((decibels - 20.0).abs() < 1e-9);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Psnr {
    #[serde(rename = "data_range")]
    data_range: f64,
    #[serde(rename = "imagewise")]
    imagewise: bool,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Psnr {
    /// The ratio for the error of all pixels pooled, whose possible values span `data_range`.
    pub fn new(data_range: f64) -> Self {
        Self { data_range, imagewise: false, nan: NanPolicy::Reject, fill: None }
    }

    /// Takes each image's ratio, and then their mean.
    #[must_use]
    pub fn imagewise(self) -> Self {
        Self { imagewise: true, ..self }
    }

    with_nan!(nan);
    with_fill!();

    fn peak(&self) -> f64 {
        20.0 * self.data_range.log10()
    }
}

impl Measure for Psnr {
    const NAME: &str = "Psnr";
    type Statistic = Noise;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        check_range(self.data_range)
    }

    fn statistic(&self) -> Noise {
        Noise(self.nan)
    }

    fn value(&self, (pooled, logs): &StateOf<Self>) -> Option<f64> {
        let log = if self.imagewise { logs.mean() } else { pooled.mean().map(f64::log10) };
        log.map(|log| self.peak() - 10.0 * log).or(self.fill)
    }
}

impl Differentiable for Psnr {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        let [count, _] = images(&operands.predictions.shape)?;
        let Tables { predictions, targets, weights } = Tables::new(operands, &[count], self.nan)?;
        let errors = weights.blank(squared_error(predictions, targets), 1.0);
        let log =
            if self.imagewise { weights.mean(errors.log()) } else { weights.mean(errors).log() };
        Ok(log.reshape([1]) * (-10.0 / LN_10) + self.peak())
    }
}

fn squared_error(predictions: Tensor<2>, targets: Tensor<2>) -> Tensor<2> {
    (predictions - targets).square().mean_dim(1)
}

/// The squared error of all pixels, and the logarithm of each image's.
#[derive(Clone, PartialEq)]
pub struct Noise(NanPolicy);

impl Statistic for Noise {
    type Input = Paired;
    type State = (Totals, Totals);

    fn stage(&self, input: &Paired) -> Result<Batch> {
        quality::stage(input, self.0, squared_error)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        quality::screen(screen, self.0)
    }

    fn fold(&self, (pooled, logs): &mut Self::State, rows: &Rows) {
        for row in rows.iter() {
            pooled.add(row.value(0), row.weight() * row.value(1));
            logs.add(row.value(0).log10(), row.weight());
        }
    }
}
