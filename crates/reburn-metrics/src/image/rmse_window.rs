//! The root mean squared error in a sliding window.

use burn::prelude::*;
use serde::Serialize;

use crate::custom::Measure;
use crate::graph::{Operands, root};
use crate::image::quality::{Compared, Comparison, Parts};
use crate::image::window::{Window, check_size};
use crate::options::{with_convention, with_fill, with_nan};
use crate::state::Partial;
use crate::{Convention, Differentiable, NanPolicy, Result};

/// The root mean squared error in each square window inside the images, averaged over all of them.
///
/// # Shapes
///
/// Predictions and targets are tensors of shape `[images, channels, height, width]`.
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let image = Tensor::<4>::ones([2, 3, 8, 8], &Device::flex());
/// let value = WindowedRmse::new().evaluate((image.clone() * 4.0, image))?.unwrap();
/// assert!((value - 3.0).abs() < 1e-6);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct WindowedRmse {
    #[serde(rename = "size")]
    size: usize,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl WindowedRmse {
    /// The metric with a window of 8×8.
    pub fn new() -> Self {
        Self { size: 8, nan: NanPolicy::Reject, convention: Convention::Standard, fill: None }
    }

    /// Sets the window's side.
    #[must_use]
    pub fn with_window(self, size: usize) -> Self {
        Self { size, ..self }
    }

    with_nan!(nan);
    with_convention!(convention);
    with_fill!();
}

impl Default for WindowedRmse {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for WindowedRmse {
    const NAME: &str = "WindowedRmse";
    type Statistic = Compared<Self>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        check_size(self.size)
    }

    fn statistic(&self) -> Compared<Self> {
        Compared(Self { fill: None, ..*self })
    }

    fn value(&self, scores: &Partial) -> Option<f64> {
        scores.mean(self.fill)
    }
}

impl Differentiable for WindowedRmse {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        self.statistic().on_graph(operands)
    }
}

impl Comparison for WindowedRmse {
    fn nan(&self) -> NanPolicy {
        self.nan
    }

    fn least_side(&self) -> usize {
        least_side(self.size, self.convention)
    }

    fn compare(&self, predictions: Tensor<4>, targets: Tensor<4>) -> Parts {
        root(local_means((predictions - targets).square(), self.size, self.convention)).into()
    }
}

/// The mean in each window that counts.
pub(super) fn local_means(images: Tensor<4>, size: usize, convention: Convention) -> Tensor<4> {
    let ([start, end], [.., height, width]) = (skipped(size, convention), images.dims());
    let inner = images.narrow(2, start, height - start - end).narrow(3, start, width - start - end);
    Window::uniform(size).blur(inner)
}

pub(super) fn least_side(size: usize, convention: Convention) -> usize {
    size.saturating_add(skipped(size, convention).iter().sum())
}

/// How many windows don't count at the start of each side, and at its end. TorchMetrics pads the
/// image, and then crops half a window, rounded to even, from both ends.
fn skipped(size: usize, convention: Convention) -> [usize; 2] {
    let crop = (size as f64 / 2.0).round_ties_even() as usize;
    let theirs = [size / 2, (size - 1) / 2].map(|margin| crop.saturating_sub(margin));
    if convention.is_torchmetrics() { theirs } else { [0, 0] }
}
