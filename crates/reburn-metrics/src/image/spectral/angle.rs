//! The spectral angle mapper.

use burn::prelude::*;
use serde::Serialize;

use crate::custom::Measure;
use crate::graph::{Operands, angle, root};
use crate::image::quality::{Compared, Comparison, Parts};
use crate::options::{with_fill, with_nan};
use crate::state::Partial;
use crate::{Differentiable, NanPolicy, Result};

/// The spectral angle mapper (SAM): the angle in radians between a pixel's predicted and true bands,
/// averaged over all pixels. A black pixel has no angle, and is left out unless there is a fill value.
///
/// # Shapes
///
/// Predictions and targets are tensors of shape `[images, bands, height, width]`.
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let pixel = |bands| Tensor::<1>::from_floats(bands, &Device::flex()).reshape([1, 2, 1, 1]);
/// let value = SpectralAngle::new().evaluate((pixel([2.0, 2.0]), pixel([1.0, 0.0])))?.unwrap();
/// assert!((value - 45_f64.to_radians()).abs() < 1e-6);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct SpectralAngle {
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl SpectralAngle {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_nan!(nan);
    with_fill!();
}

impl Measure for SpectralAngle {
    const NAME: &str = "SpectralAngle";
    type Statistic = Compared<Self>;
    type Value = Option<f64>;

    fn statistic(&self) -> Compared<Self> {
        Compared(Self { fill: None, ..*self })
    }

    fn value(&self, scores: &Partial) -> Option<f64> {
        scores.mean(self.fill)
    }
}

impl Differentiable for SpectralAngle {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.statistic().on_graph(operands)
    }
}

impl Comparison for SpectralAngle {
    fn nan(&self) -> NanPolicy {
        self.nan
    }

    fn compare(&self, predictions: Tensor<4>, targets: Tensor<4>) -> Parts {
        let length = |vectors: Tensor<4>| root(vectors.square().sum_dim(1));
        let [(x, x_black), (y, y_black)] = [predictions, targets].map(|pixels| {
            let lengths = length(pixels.clone());
            let black = lengths.clone().equal_scalar(0);
            (pixels / lengths.mask_fill(black.clone(), 1), black)
        });
        // Kahan's formula. The arc cosine would lose half the digits of a small angle.
        let black = x_black | y_black;
        let (apart, together) = (length(x.clone() - y.clone()), length(x + y));
        let scores = angle(apart, together.mask_fill(black.clone(), 1)) * 2.0;
        Parts { scores, undefined: Some(black) }
    }
}
