//! Total variation.

use burn::prelude::*;
use serde::Serialize;

use super::quality::{self, planes};
use crate::custom::{Batch, Measure, Rows, Screen, Statistic};
use crate::graph::Operands;
use crate::input::Values;
use crate::options::{with_fill, with_nan};
use crate::state::Totals;
use crate::{Differentiable, NanPolicy, Result};

/// The sum of the absolute differences between an image's neighbouring pixels, averaged over images.
///
/// # Shapes
///
/// It takes one tensor of shape `[images, channels, height, width]`, with sides of at least 2.
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let image = Tensor::<4>::from_floats([[[[0.0, 1.0], [0.0, 3.0]]]], &Device::flex());
/// assert_eq!(TotalVariation::new().evaluate(image), Ok(Some(6.0)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct TotalVariation {
    #[serde(rename = "summed")]
    summed: bool,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl TotalVariation {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the sum over images, as TorchMetrics does by default.
    #[must_use]
    pub fn summed(self) -> Self {
        Self { summed: true, ..self }
    }

    with_nan!(nan);
    with_fill!();
}

impl Measure for TotalVariation {
    const NAME: &str = "TotalVariation";
    type Statistic = Variations;
    type Value = Option<f64>;

    fn statistic(&self) -> Variations {
        Variations(self.nan)
    }

    fn value(&self, totals: &Totals) -> Option<f64> {
        if self.summed { totals.sum() } else { totals.mean() }.or(self.fill)
    }
}

impl Differentiable for TotalVariation {
    type Targets = ();

    fn build(&self, operands: Operands<()>) -> Result<Tensor<1>> {
        let dims = planes(&operands.predictions.shape, 2)?;
        let mut weights = operands.weights(&dims[..1])?;
        let table = operands.predictions.flat.reshape(quality::images(&dims)?);
        let [table] = weights.screen([table], self.nan);
        let each = variations(table.reshape(dims));
        Ok(if self.summed { weights.sum(each) } else { weights.mean(each) }.reshape([1]))
    }
}

/// Each image's variation, as `[images, 1]`.
fn variations(images: Tensor<4>) -> Tensor<2> {
    let along = |axis: usize| steps(&images, axis).abs().flatten::<2>(1, 3).sum_dim(1);
    along(2) + along(3)
}

/// The difference between each pixel and the next along an axis.
pub(super) fn steps(images: &Tensor<4>, axis: usize) -> Tensor<4> {
    let len = images.dims()[axis] - 1;
    images.clone().narrow(axis, 1, len) - images.clone().narrow(axis, 0, len)
}

/// The total of the images' variations.
#[derive(Clone, PartialEq)]
pub struct Variations(NanPolicy);

impl Statistic for Variations {
    type Input = Values;
    type State = Totals;

    fn stage(&self, Values { values, weights }: &Values) -> Result<Batch> {
        let dims = planes(values.shape(), 2)?;
        let each =
            quality::reduce(&[values], self.0, |all| variations(all[0].clone().reshape(dims)))?;
        Batch::new(&dims[..1], [("images", each)], weights.clone())
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        quality::screen(screen, self.0)
    }

    fn fold(&self, totals: &mut Totals, rows: &Rows) {
        rows.iter().for_each(|row| totals.add(row.value(0), row.weight()));
    }
}
