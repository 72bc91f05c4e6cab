//! The structural similarity index.

use burn::prelude::*;
use serde::Serialize;

use super::quality::{self, check_range};
use crate::custom::{Batch, Measure, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::graph::Operands;
use crate::input::Paired;
use crate::options::{with_convention, with_fill, with_nan};
use crate::regression::outputs::Tables;
use crate::state::Totals;
use crate::{Convention, Differentiable, NanPolicy, Result};

/// The structural similarity of Wang et al., averaged over windows, channels and images.
///
/// Only windows that lie wholly inside the image count. The constants are K₁ = 0.01 and K₂ = 0.03.
///
/// # Shapes
///
/// Predictions and targets are tensors of shape `[images, channels, height, width]`.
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
    similarity: Similarity,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Ssim {
    /// The index for values that span `data_range`, with an 11×11 Gaussian window of σ = 1.5.
    pub fn new(data_range: f64) -> Self {
        let (nan, convention) = Default::default();
        let similarity = Similarity { data_range, size: 11, sigma: 1.5, nan, convention };
        Self { similarity, fill: None }
    }

    /// Sets the window's side and its standard deviation, both in pixels.
    #[must_use]
    pub fn with_window(self, size: usize, sigma: f64) -> Self {
        Self { similarity: Similarity { size, sigma, ..self.similarity }, ..self }
    }

    with_nan!(similarity.nan);
    with_convention!(similarity.convention);
    with_fill!();
}

impl Measure for Ssim {
    const NAME: &str = "Ssim";
    type Statistic = Similarity;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let Similarity { data_range, size, sigma, .. } = self.similarity;
        ensure!(
            size % 2 == 1 && sigma > 0.0,
            Config,
            "the window has size {size} and sigma {sigma}; give an odd size and a positive sigma"
        );
        check_range(data_range)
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
        let dims = self.similarity.dims(&operands.predictions.shape)?;
        let tables = Tables::new(operands, &dims[..1], self.similarity.nan)?;
        let each = self.similarity.of(tables.predictions, tables.targets, dims);
        Ok(tables.weights.mean(each).reshape([1]))
    }
}

/// The total of the images' similarities.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Similarity {
    #[serde(rename = "data_range")]
    data_range: f64,
    #[serde(rename = "size")]
    size: usize,
    #[serde(rename = "sigma")]
    sigma: f64,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
}

impl Similarity {
    fn dims(&self, shape: &[usize]) -> Result<[usize; 4]> {
        let size = self.size - self.padding();
        ensure!(
            shape.len() == 4 && shape[2].min(shape[3]) >= size,
            Shape,
            "the input has shape {shape:?}; give [images, channels, height, width] with sides of \
             at least {size}, or a smaller window"
        );
        Ok(std::array::from_fn(|axis| shape[axis]))
    }

    /// How far each side is extended by its mirror image.
    fn padding(&self) -> usize {
        if self.convention.is_torchmetrics() { self.size / 2 } else { 0 }
    }

    /// Each image's similarity, as `[images, 1]`.
    fn of(
        &self,
        x: Tensor<2>,
        y: Tensor<2>,
        [images, channels, height, width]: [usize; 4],
    ) -> Tensor<2> {
        let planes = images * channels;
        let [x, y] = [x, y].map(|image| image.reshape([planes, height, width]) / self.data_range);
        // Variances are differences of raw moments. Centring each plane first keeps them in f32.
        let level = y.clone().mean_dim(2).mean_dim(1);
        let (x, y) = (x - level.clone(), y - level.clone());
        let moments = vec![x.clone(), y.clone(), x.clone().square() + y.clone().square(), x * y];
        let local = self.blur(self.blur(Tensor::cat(moments, 0), 1), 2);
        let [x, y, squares, products] =
            [0, 1, 2, 3].map(|at| local.clone().narrow(0, at * planes, planes));

        let (c1, c2) = (0.01_f64.powi(2), 0.03_f64.powi(2));
        let variances = squares - x.clone().square() - y.clone().square();
        let structure = ((products - x.clone() * y.clone()) * 2.0 + c2) / (variances + c2);
        let (x, y) = (x + level.clone(), y + level);
        let luminance = (x.clone() * y.clone() * 2.0 + c1) / (x.square() + y.square() + c1);
        let map = luminance * structure;
        let windows = map.shape().num_elements() / images;
        map.reshape([images, windows]).mean_dim(1)
    }

    /// A sum of shifted copies, since a GPU may run a convolution in reduced precision.
    fn blur(&self, planes: Tensor<3>, axis: usize) -> Tensor<3> {
        let bell =
            |at: usize| (-0.5 * (at.abs_diff(self.size / 2) as f64 / self.sigma).powi(2)).exp();
        let total: f64 = (0..self.size).map(bell).sum();
        let planes = match (self.padding(), planes.dims()[axis]) {
            (0, _) => planes,
            (width, side) => {
                let mirror =
                    |start| planes.clone().narrow(axis, start, width).flip([axis as isize]);
                Tensor::cat(vec![mirror(1), planes.clone(), mirror(side - 1 - width)], axis)
            }
        };
        let len = planes.dims()[axis] + 1 - self.size;
        let tap = |at: usize| planes.clone().narrow(axis, at, len) * (bell(at) / total);
        (1..self.size).fold(tap(0), |sum, at| sum + tap(at))
    }
}

impl Statistic for Similarity {
    type Input = Paired;
    type State = Totals;

    fn stage(&self, input: &Paired) -> Result<Batch> {
        let dims = self.dims(input.predictions.shape())?;
        quality::stage(input, self.nan, |x, y| self.of(x, y, dims))
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        quality::screen(screen, self.nan)
    }

    fn fold(&self, totals: &mut Totals, rows: &Rows) {
        rows.iter().for_each(|row| totals.add(row.value(0), row.weight()));
    }
}
