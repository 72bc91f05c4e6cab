//! Visual information fidelity.

use burn::prelude::*;
use serde::Serialize;

use crate::custom::Measure;
use crate::error::ensure;
use crate::graph::Operands;
use crate::image::quality::{Compared, Comparison, Parts};
use crate::image::window::{Moments, Window, at_once};
use crate::options::{with_fill, with_nan};
use crate::state::Partial;
use crate::{Differentiable, NanPolicy, Result};

/// The visual information fidelity of Sheikh and Bovik in the pixel domain, averaged over channels
/// and images. A channel whose target is flat holds no information, and is left out.
///
/// # Shapes
///
/// Predictions and targets are tensors of shape `[images, channels, height, width]`, with sides of at
/// least 41.
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let image = Tensor::<4>::random([1, 1, 41, 41], Default::default(), &Device::flex());
/// let value = Vif::new().evaluate((image.clone() * 255.0, image * 255.0))?.unwrap();
/// assert!((value - 1.0).abs() < 1e-6);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Vif {
    #[serde(rename = "noise")]
    noise: f64,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Vif {
    /// The metric with a noise variance of 2, which suits values from 0 to 255.
    pub fn new() -> Self {
        Self { noise: 2.0, nan: NanPolicy::Reject, fill: None }
    }

    /// Sets the variance of the viewer's own noise.
    #[must_use]
    pub fn with_noise(self, variance: f64) -> Self {
        Self { noise: variance, ..self }
    }

    with_nan!(nan);
    with_fill!();
}

impl Default for Vif {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Vif {
    const NAME: &str = "Vif";
    type Statistic = Compared<Self>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let noise = self.noise;
        ensure!(
            noise > 0.0 && noise.is_finite(),
            Config,
            "the noise is {noise}; give a positive variance"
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

impl Differentiable for Vif {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        self.statistic().on_graph(operands)
    }
}

impl Comparison for Vif {
    fn nan(&self) -> NanPolicy {
        self.nan
    }

    fn least_side(&self) -> usize {
        // What leaves the last scale one window.
        41
    }

    fn compare(&self, predictions: Tensor<4>, targets: Tensor<4>) -> Parts {
        let (mut pair, mut kept, mut held) = ([predictions, targets], Vec::new(), Vec::new());
        for size in SIZES {
            let window = Window { size, sigma: size as f64 / 5.0 };
            if size != SIZES[0] {
                pair = at_once(pair, |planes| window.blur(planes).slice(s![.., .., ..;2, ..;2]));
            }
            let Moments { variances: [predicted, actual], covariance, .. } =
                window.moments(pair[0].clone(), pair[1].clone());
            // The prediction is modelled as the target times a gain, plus noise.
            let gain = covariance.clone() / (actual.clone() + FLOOR);
            let noise = (predicted.clone() - gain.clone() * covariance).clamp_min(FLOOR);
            let actual = actual.clone().mask_fill(actual.lower_scalar(FLOOR), 0);
            let lost = gain.clone().lower_scalar(0) | predicted.lower_scalar(FLOOR);
            let signal = gain.mask_fill(lost, 0).square() * actual.clone();
            let information = |ratios: Tensor<4>| ratios.log1p().sum_dim(3).sum_dim(2);
            kept.push(information(signal / (noise + self.noise)));
            held.push(information(actual / self.noise));
        }
        let [kept, held] = [kept, held].map(|scales| Tensor::cat(scales, 3).sum_dim(3));
        Parts::quotients(kept, held)
    }
}

/// The window's side at each scale.
const SIZES: [usize; 4] = [17, 9, 5, 3];
/// The authors' code takes a variance below this for zero.
const FLOOR: f64 = 1e-10;
