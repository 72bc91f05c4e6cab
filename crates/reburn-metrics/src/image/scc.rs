//! The spatial correlation coefficient.

use burn::prelude::*;
use serde::Serialize;

use crate::custom::Measure;
use crate::error::ensure;
use crate::graph::Operands;
use crate::image::quality::{Compared, Comparison, Parts};
use crate::image::window::{Beyond, Moments, Window, at_once, check_size};
use crate::options::{with_fill, with_nan};
use crate::state::Partial;
use crate::{Differentiable, NanPolicy, Result};

/// The spatial correlation coefficient: the correlation of two images' details in a window around each
/// pixel, averaged over all pixels. It is 0 where either has none.
///
/// The details are what a high-pass filter leaves of the mirrored image. Beyond its edge they are 0.
///
/// # Shapes
///
/// Predictions and targets are tensors of shape `[images, channels, height, width]`.
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let image = Tensor::<4>::random([1, 1, 8, 8], Default::default(), &Device::flex());
/// let value = Scc::new().evaluate((image.clone() * 3.0, image))?.unwrap();
/// assert!((value - 1.0).abs() < 1e-6);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Scc {
    #[serde(rename = "size")]
    size: usize,
    #[serde(rename = "filter")]
    filter: Vec<Vec<f64>>,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Scc {
    /// The coefficient with a 3×3 Laplacian filter and a window of 8×8.
    pub fn new() -> Self {
        Self {
            size: 8,
            filter: [[-1.0; 3], [-1.0, 8.0, -1.0], [-1.0; 3]].map(Vec::from).into(),
            nan: NanPolicy::Reject,
            fill: None,
        }
    }

    /// Sets the window's side.
    #[must_use]
    pub fn with_window(self, size: usize) -> Self {
        Self { size, ..self }
    }

    /// Sets the rows of the filter that the images are convolved with.
    #[must_use]
    pub fn with_filter<const H: usize, const W: usize>(self, filter: [[f64; W]; H]) -> Self {
        Self { filter: filter.map(Vec::from).into(), ..self }
    }

    with_nan!(nan);
    with_fill!();
}

impl Default for Scc {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Scc {
    const NAME: &str = "Scc";
    type Statistic = Compared<Self>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let (filter, taps) = (&self.filter, self.filter.concat());
        ensure!(
            !taps.is_empty() && taps.iter().all(|tap| tap.is_finite()),
            Config,
            "the filter is {filter:?}; give some finite numbers"
        );
        check_size(self.size)
    }

    fn statistic(&self) -> Compared<Self> {
        Compared(Self { fill: None, ..self.clone() })
    }

    fn value(&self, scores: &Partial) -> Option<f64> {
        scores.mean(self.fill)
    }
}

impl Differentiable for Scc {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        self.statistic().on_graph(operands)
    }
}

impl Comparison for Scc {
    fn nan(&self) -> NanPolicy {
        self.nan
    }

    fn least_side(&self) -> usize {
        self.size.max(self.filter.len()).max(self.filter[0].len())
    }

    fn compare(&self, predictions: Tensor<4>, targets: Tensor<4>) -> Parts {
        let [x, y] = at_once([predictions, targets], |images| {
            Beyond::Zeros.surround(convolve(images, &self.filter), self.size)
        });
        let Moments { variances, covariance, flat, .. } = Window::uniform(self.size).moments(x, y);
        let [x, y] = variances.map(|variance| variance.mask_fill(flat.clone(), 1).sqrt());
        (covariance / (x * y)).into()
    }
}

fn convolve(images: Tensor<4>, filter: &[Vec<f64>]) -> Tensor<4> {
    let ([.., height, width], [rows, columns]) = (images.dims(), [filter.len(), filter[0].len()]);
    let margins = |taps: usize| [(taps - 1) / 2, taps / 2];
    let images = Beyond::Symmetric.extend(images, 2, margins(rows));
    let images = Beyond::Symmetric.extend(images, 3, margins(columns));
    let term = |at: usize| {
        let (row, column) = (at / columns, at % columns);
        let shifted = images.clone().narrow(2, row, height).narrow(3, column, width);
        shifted * filter[rows - 1 - row][columns - 1 - column]
    };
    (1..rows * columns).fold(term(0), |sum, at| sum + term(at))
}
