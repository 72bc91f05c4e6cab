//! The relative average spectral error.

use std::collections::BTreeMap;

use burn::prelude::*;
use serde::Serialize;

use crate::custom::{Batch, Measure, Rows, Screen, StateOf, Statistic};
use crate::image::quality::{planes, reduce, screen};
use crate::image::rmse_window::{least_side, local_means};
use crate::image::window::check_size;
use crate::input::{Paired, same_shape};
use crate::math::ratio;
use crate::options::{with_convention, with_fill, with_nan};
use crate::state::{Partial, Tally};
use crate::{Convention, NanPolicy, Result};

/// RASE: a window's RMSE over all bands as a percentage of its true mean, averaged over all windows
/// inside the images. A window whose mean is 0 is left out, unless there is a fill value.
///
/// # Shapes
///
/// Predictions and targets are tensors of shape `[images, bands, height, width]`.
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let image = Tensor::<4>::ones([2, 3, 8, 8], &Device::flex());
/// assert_eq!(Rase::new().evaluate((image.clone() * 1.5, image)), Ok(Some(50.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rase {
    #[serde(flatten)]
    errors: RelativeErrors,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Rase {
    /// The metric with a window of 8×8.
    pub fn new() -> Self {
        let (nan, convention) = Default::default();
        Self { errors: RelativeErrors { size: 8, nan, convention }, fill: None }
    }

    /// Sets the window's side.
    #[must_use]
    pub fn with_window(mut self, size: usize) -> Self {
        self.errors.size = size;
        self
    }

    with_nan!(errors.nan);
    with_convention!(errors.convention);
    with_fill!();
}

impl Default for Rase {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Rase {
    const NAME: &str = "Rase";
    type Statistic = RelativeErrors;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        check_size(self.errors.size)
    }

    fn statistic(&self) -> RelativeErrors {
        self.errors
    }

    fn value(&self, (errors, sums): &StateOf<Self>) -> Option<f64> {
        // TorchMetrics divides the windows' means by their area once more.
        let (mut errors, percent) = (errors.clone(), 100.0 * (self.errors.size as f64).powi(2));
        for (&(bands, _), sums) in sums {
            let (maps, weight) = (&sums[1..], sums[0]);
            windows(maps, bands as usize)
                .for_each(|it| errors.add(it.map(|it| percent * it), weight));
        }
        errors.mean(self.fill)
    }
}

/// Each window's relative error, from a map of RMSEs for each band and then a map of means.
fn windows(maps: &[f64], bands: usize) -> impl Iterator<Item = Option<f64>> {
    let len = maps.len() / (bands + 1);
    (0..len).map(move |at| {
        let squares: f64 = (0..bands).map(|band| maps[band * len + at].powi(2)).sum();
        ratio((squares / bands as f64).sqrt(), maps[bands * len + at])
    })
}

/// The total of the windows' errors.
///
/// TorchMetrics first adds up the images' maps. So under its convention the state is, for each number
/// of bands and each size, the images' weight and then the sums of their maps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RelativeErrors {
    #[serde(rename = "size")]
    size: usize,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
}

impl Statistic for RelativeErrors {
    type Input = Paired;
    type State = (Partial, BTreeMap<(i64, (i64, i64)), Tally>);

    fn grows(&self) -> bool {
        self.convention.is_torchmetrics()
    }

    fn stage(&self, Paired { predictions, targets, weights }: &Paired) -> Result<Batch> {
        same_shape(predictions.shape(), targets.shape())?;
        let mut dims = planes(targets.shape(), least_side(self.size, self.convention))?;
        let pooled = self.convention.is_torchmetrics();
        let maps = reduce(&[predictions, targets], self.nan, |both| {
            let [x, y] = [0, 1].map(|at| both[at].clone().reshape(dims));
            let errors = (x - y.clone()).square();
            let errors = if pooled { errors } else { errors.mean_dim(1) };
            let [errors, means] =
                [errors, y.mean_dim(1)].map(|it| local_means(it, self.size, self.convention));
            Tensor::cat(vec![errors.sqrt(), means], 1).flatten(1, 3)
        })?;
        dims[1] = if pooled { dims[1] } else { 1 };
        let shapes = [1, 2, 3].map(|axis| dims[axis] as f64).repeat(dims[0]);
        Batch::new(&dims[..1], [("images", maps), ("shapes", shapes.into())], weights.clone())
    }

    fn screen(&self, batch: &mut Screen) -> Result<()> {
        screen(batch, self.nan)
    }

    fn fold(&self, (errors, sums): &mut Self::State, rows: &Rows) {
        for row in rows.iter() {
            let (maps, weight) = (row.values(0), row.weight());
            if self.convention.is_torchmetrics() {
                let [bands, height, width] = [0, 1, 2].map(|at| row.values(1)[at] as i64);
                let sums = sums
                    .entry((bands, (height, width)))
                    .or_insert_with(|| Tally::new(1 + maps.len()));
                [1.0]
                    .iter()
                    .chain(maps)
                    .enumerate()
                    .for_each(|(at, value)| sums.add(at, value * weight));
            } else {
                windows(maps, 1).for_each(|error| errors.add(error.map(|it| 100.0 * it), weight));
            }
        }
    }
}
