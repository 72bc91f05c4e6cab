//! The relative dimensionless global error in synthesis.

use burn::prelude::*;
use serde::Serialize;

use crate::custom::Measure;
use crate::error::ensure;
use crate::graph::{Operands, root};
use crate::image::quality::{Compared, Comparison, Parts};
use crate::options::{with_fill, with_nan};
use crate::state::Partial;
use crate::{Differentiable, NanPolicy, Result};

/// ERGAS: the root mean square over bands of each band's RMSE relative to its true mean, times 100 over
/// the ratio of resolutions. It is averaged over images, but for those with a band whose mean is 0.
///
/// # Shapes
///
/// Predictions and targets are tensors of shape `[images, bands, height, width]`.
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let image = Tensor::<4>::ones([2, 3, 4, 4], &Device::flex());
/// let value = Ergas::new().evaluate((image.clone() * 1.5, image))?.unwrap();
/// assert!((value - 12.5).abs() < 1e-6);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Ergas {
    #[serde(rename = "ratio")]
    ratio: f64,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Ergas {
    /// The metric for images that were made 4 times as sharp.
    pub fn new() -> Self {
        Self { ratio: 4.0, nan: NanPolicy::Reject, fill: None }
    }

    /// Sets how many times finer the pixels have been made.
    #[must_use]
    pub fn with_ratio(self, ratio: f64) -> Self {
        Self { ratio, ..self }
    }

    with_nan!(nan);
    with_fill!();
}

impl Default for Ergas {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Ergas {
    const NAME: &str = "Ergas";
    type Statistic = Compared<Self>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let ratio = self.ratio;
        ensure!(
            ratio > 0.0 && ratio.is_finite(),
            Config,
            "the ratio is {ratio}; give a positive number"
        );
        Ok(())
    }

    fn statistic(&self) -> Compared<Self> {
        Compared(Self { fill: None, ..*self })
    }

    fn value(&self, scores: &Partial) -> Option<f64> {
        scores.mean(self.fill)
    }
}

impl Differentiable for Ergas {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        self.statistic().on_graph(operands)
    }
}

impl Comparison for Ergas {
    fn nan(&self) -> NanPolicy {
        self.nan
    }

    fn compare(&self, predictions: Tensor<4>, targets: Tensor<4>) -> Parts {
        let mean = |planes: Tensor<4>| planes.mean_dim(3).mean_dim(2);
        let errors = mean((predictions - targets.clone()).square());
        let Parts { scores, undefined } = Parts::quotients(errors, mean(targets).square());
        let scores = root(scores.mean_dim(1)) * (100.0 / self.ratio);
        Parts { scores, undefined: undefined.map(|bands| bands.any_dim(1)) }
    }
}
