//! The universal image quality index.

use burn::prelude::*;
use serde::Serialize;

use crate::custom::Measure;
use crate::graph::Operands;
use crate::image::quality::{Compared, Comparison, Parts};
use crate::image::window::{Moments, Window};
use crate::options::{with_convention, with_fill, with_nan};
use crate::state::Partial;
use crate::{Convention, Differentiable, NanPolicy, Result};

/// The universal quality index of Wang and Bovik, averaged over all windows. It is [`Ssim`](super::Ssim)
/// without its constants. As in their code, two flat windows are compared by their means alone.
///
/// # Shapes
///
/// Predictions and targets are tensors of shape `[images, channels, height, width]`.
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let image = Tensor::<4>::random([1, 1, 12, 12], Default::default(), &Device::flex());
/// let value = Uqi::new().evaluate((image.clone() * 2.0, image))?.unwrap();
/// assert!((value - 0.64).abs() < 1e-6);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Uqi {
    #[serde(rename = "window")]
    window: Window,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Uqi {
    /// The index with an 11×11 Gaussian window of σ = 1.5.
    pub fn new() -> Self {
        Self {
            window: Window::USUAL,
            nan: NanPolicy::Reject,
            convention: Convention::Standard,
            fill: None,
        }
    }

    /// Sets the window's side and its standard deviation, both in pixels. An infinite sigma is uniform.
    #[must_use]
    pub fn with_window(self, size: usize, sigma: f64) -> Self {
        Self { window: Window { size, sigma }, ..self }
    }

    with_nan!(nan);
    with_convention!(convention);
    with_fill!();
}

impl Default for Uqi {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Uqi {
    const NAME: &str = "Uqi";
    type Statistic = Compared<Self>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.window.check()
    }

    fn statistic(&self) -> Compared<Self> {
        Compared(Self { fill: None, ..*self })
    }

    fn value(&self, scores: &Partial) -> Option<f64> {
        scores.mean(self.fill)
    }
}

impl Differentiable for Uqi {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        self.statistic().on_graph(operands)
    }
}

impl Comparison for Uqi {
    fn nan(&self) -> NanPolicy {
        self.nan
    }

    fn least_side(&self) -> usize {
        self.window.size
    }

    fn compare(&self, predictions: Tensor<4>, targets: Tensor<4>) -> Parts {
        indices(self.window.moments(predictions, targets), self.convention).into()
    }
}

/// The index in each window.
pub(super) fn indices(moments: Moments, convention: Convention) -> Tensor<4> {
    let Moments { means: [x, y], variances: [x_variance, y_variance], covariance, .. } = moments;
    let luminance = (x.clone() * y.clone() * 2.0, x.square() + y.square());
    let structure = (covariance * 2.0, x_variance + y_variance);
    if convention.is_torchmetrics() {
        return luminance.0 * structure.0 / (luminance.1 * structure.1 + f32::EPSILON);
    }
    let [luminance, structure] = [luminance, structure].map(|(above, below)| {
        let lift = below.zeros_like().mask_fill(below.clone().equal_scalar(0), 1);
        (above + lift.clone()) / (below + lift)
    });
    luminance * structure
}
