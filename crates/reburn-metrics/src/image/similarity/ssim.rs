//! The structural similarity index.

use burn::prelude::*;
use serde::Serialize;

use super::ms_ssim::MsSsim;
use super::terms::{CONSTANTS, Similarity};
use crate::custom::Measure;
use crate::graph::{Operands, like};
use crate::image::window::Window;
use crate::input::same_shape;
use crate::options::{with_convention, with_fill, with_nan};
use crate::state::Totals;
use crate::{Differentiable, Error, Result};

/// The structural similarity of Wang et al., averaged over windows, channels and images.
///
/// Only windows that lie wholly inside the image count.
///
/// # Shapes
///
/// Predictions and targets are tensors of shape `[images, channels, height, width]`, or for volumes
/// `[images, channels, depth, height, width]`.
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let image = Tensor::<4>::random([1, 3, 16, 16], Default::default(), &Device::flex());
/// let similarity = Ssim::new(1.0).evaluate((&image, &image))?.unwrap();
/// assert!((similarity - 1.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Ssim {
    #[serde(flatten)]
    pub(super) similarity: Similarity,
    #[serde(rename = "fill")]
    pub(super) fill: Option<f64>,
}

impl Ssim {
    /// The index for values that span `data_range`, with an 11×11 Gaussian window of σ = 1.5.
    pub fn new(data_range: f64) -> Self {
        let (window, (windows, constants, nan, convention)) = (Window::USUAL, Default::default());
        let similarity = Similarity { data_range, window, windows, constants, nan, convention };
        Self { similarity, fill: None }
    }

    /// Sets the window's side and its standard deviation, both in pixels.
    #[must_use]
    pub fn with_window(mut self, size: usize, sigma: f64) -> Self {
        (self.similarity.window, self.similarity.windows) = (Window { size, sigma }, None);
        self
    }

    /// Weighs all pixels of the window alike.
    #[must_use]
    pub fn with_uniform_window(self, size: usize) -> Self {
        self.with_window(size, f64::INFINITY)
    }

    /// Sets a size and a sigma for the height and the width, or for the depth and those. An infinite
    /// sigma is uniform. With two, a volume is compared slice by slice.
    #[must_use]
    pub fn with_windows<const N: usize>(mut self, axes: [(usize, f64); N]) -> Self {
        const { assert!(N == 2 || N == 3, "give a window for two axes, or for three") };
        let mut windows = [Window::uniform(1); 3];
        windows[3 - N..].copy_from_slice(&axes.map(|(size, sigma)| Window { size, sigma }));
        (self.similarity.window, self.similarity.windows) = (Window::USUAL, Some(windows));
        self
    }

    /// Sets K₁ and K₂, which steady dark and flat windows. They are 0.01 and 0.03 by default.
    #[must_use]
    pub fn with_constants(mut self, k1: f64, k2: f64) -> Self {
        self.similarity.constants = Some([k1, k2]).filter(|&constants| constants != CONSTANTS);
        self
    }

    /// The multi-scale index with these settings.
    #[must_use]
    pub fn multiscale(self) -> MsSsim {
        MsSsim::of(self)
    }

    with_nan!(similarity.nan);
    with_convention!(similarity.convention);
    with_fill!();

    /// The similarity in each window, on the graph. Its sides are the images', less the window's
    /// size and plus one; under [`Convention::TorchMetrics`](crate::Convention) they are the images'.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use reburn_metrics::prelude::*;
    /// let image = Tensor::<4>::ones([2, 3, 16, 12], &Device::flex());
    /// assert_eq!(Ssim::new(1.0).map(image.clone(), image)?.dims(), [2, 3, 6, 2]);
    /// # Ok::<(), reburn_metrics::Error>(())
    /// ```
    pub fn map<const D: usize>(
        &self,
        predictions: Tensor<D>,
        targets: Tensor<D>,
    ) -> Result<Tensor<D>> {
        let mut dims = predictions.dims();
        let map = || -> Result<_> {
            self.check()?;
            same_shape(&dims, &targets.dims())?;
            let scale = self.similarity.scales(&dims, 1)?[0];
            let operands = Operands::<Float>::from((predictions, targets));
            let targets = like(operands.targets.flat, &operands.predictions.flat);
            let pair = [operands.predictions.flat, targets].map(|flat| scale.volumes(flat));
            Ok(self.similarity.map(pair, &scale, true))
        };
        let map = map().map_err(|error: Error| error.within("Ssim::map"))?;
        dims[2..].copy_from_slice(&map.dims()[6 - D..]);
        Ok(map.reshape(dims))
    }
}

impl Measure for Ssim {
    const NAME: &str = "Ssim";
    type Statistic = Similarity;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.similarity.check()
    }

    fn statistic(&self) -> Similarity {
        self.similarity
    }

    fn value(&self, totals: &Totals) -> Option<f64> {
        totals.mean().or(self.fill)
    }
}

impl Differentiable for Ssim {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        let (each, weights) = self.similarity.terms_on_graph(operands, 1)?;
        Ok(weights.mean(each).reshape([1]))
    }
}
