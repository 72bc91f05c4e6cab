//! The peak signal-to-noise ratio with a penalty for blocking.

use burn::prelude::*;
use burn::tensor::Slice;
use serde::Serialize;

use super::quality::{self, check_range, planes};
use super::variation::steps;
use crate::custom::{Batch, Measure, Rows, Screen, StateOf, Statistic};
use crate::error::ensure;
use crate::input::Paired;
use crate::options::{with_convention, with_fill, with_nan};
use crate::state::Totals;
use crate::{Convention, NanPolicy, Result};

/// The PSNR-B of Yim and Bovik in decibels, averaged over images. It adds to an image's squared error
/// how much more its pixels jump at the edges of blocks than elsewhere.
///
/// # Shapes
///
/// Predictions and targets are tensors of shape `[images, channels, height, width]`, larger than a block.
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let clean = Tensor::<4>::zeros([1, 1, 16, 16], &Device::flex());
/// let blocky = clean.clone().slice_fill(s![.., .., ..8, ..8], 0.1);
/// let batch = (&blocky, &clean);
/// assert!(PsnrB::new(1.0).evaluate(batch)? < Psnr::new(1.0).evaluate(batch)?);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PsnrB {
    #[serde(rename = "data_range")]
    data_range: f64,
    #[serde(flatten)]
    blocking: Blocking,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl PsnrB {
    /// The ratio for values that span `data_range`, and blocks of 8×8.
    pub fn new(data_range: f64) -> Self {
        let (nan, convention) = Default::default();
        Self { data_range, blocking: Blocking { block: 8, nan, convention }, fill: None }
    }

    /// Sets the blocks' side.
    #[must_use]
    pub fn with_block(mut self, size: usize) -> Self {
        self.blocking.block = size;
        self
    }

    with_nan!(blocking.nan);
    with_convention!(blocking.convention);
    with_fill!();
}

impl Measure for PsnrB {
    const NAME: &str = "PsnrB";
    type Statistic = Blocking;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let block = self.blocking.block;
        ensure!(block >= 2, Config, "the blocks have size {block}; give at least 2");
        check_range(self.data_range)
    }

    fn statistic(&self) -> Blocking {
        self.blocking
    }

    fn value(&self, (logs, errors, excesses): &StateOf<Self>) -> Option<f64> {
        let pooled = || Some(penalised(errors.mean()?, excesses.sum()?));
        let log = if self.blocking.convention.is_torchmetrics() { pooled() } else { logs.mean() };
        log.map(|log| 20.0 * self.data_range.log10() - 10.0 * log).or(self.fill)
    }
}

/// The logarithm of an error with its penalty.
fn penalised(error: f64, excess: f64) -> f64 {
    (error + if excess < 0.0 { 0.0 } else { excess }).log10()
}

/// The logarithm of each image's penalised error; and for TorchMetrics the squared error of all
/// pixels, and the images' excess of jumps at the edges.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Blocking {
    #[serde(rename = "block")]
    block: usize,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
}

impl Blocking {
    /// Each image's mean squared jump at the edges less that elsewhere, times the paper's η.
    fn excess(&self, images: Tensor<4>) -> Tensor<2> {
        let ([_, channels, height, width], block) = (images.dims(), self.block);
        let total = |jumps: Tensor<4>| jumps.flatten::<2>(1, 3).sum_dim(1) / channels as f64;
        let (down, across) = (steps(&images, 2).square(), steps(&images, 3).square());
        let edges = || Slice::new(block as isize - 1, None, block as isize);
        let at_edges =
            total(down.clone().slice_dim(2, edges())) + total(across.clone().slice_dim(3, edges()));
        let elsewhere = total(down) + total(across) - at_edges.clone();
        let edge_count = if self.convention.is_torchmetrics() {
            2.0 * ((height * width) as f64 / block as f64 - 1.0)
        } else {
            ((height - 1) / block * width + (width - 1) / block * height) as f64
        };
        let other_count = ((height - 1) * width + (width - 1) * height) as f64 - edge_count;
        let eta = (block as f64).log(height.min(width) as f64);
        (at_edges / edge_count - elsewhere / other_count) * eta
    }
}

impl Statistic for Blocking {
    type Input = Paired;
    type State = (Totals, Totals, Totals);

    fn stage(&self, input: &Paired) -> Result<Batch> {
        let dims = planes(input.targets.shape(), self.block.saturating_add(1))?;
        quality::stage(input, self.nan, |x, y| {
            let errors = (x.clone() - y).square().mean_dim(1);
            Tensor::cat(vec![errors, self.excess(x.reshape(dims))], 1)
        })
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        quality::screen(screen, self.nan)
    }

    fn fold(&self, (logs, errors, excesses): &mut Self::State, rows: &Rows) {
        for row in rows.iter() {
            let (error, excess) = (row.values(0)[0], row.values(0)[1]);
            logs.add(penalised(error, excess), row.weight());
            errors.add(error, row.weight() * row.value(1));
            excesses.add(excess, row.weight());
        }
    }
}
