//! The memorization-informed Fréchet inception distance.

use serde::Serialize;

use super::features::Samples;
use super::fid::{Gaussians, frechet};
use crate::custom::{Measure, StateOf, Statistic};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::math::{mean, ratio};
use crate::matrices::row_products;
use crate::options::{with_convention, with_fill, with_nan};
use crate::state::Covariance;
use crate::{Convention, Result};

/// How many images are taken at a time, which bounds the memory beside the state.
const BLOCK: usize = 256;

/// MiFID: [`Fid`](super::Fid) with a penalty for copying the real images. It keeps all features.
///
/// Each generated image has a cosine distance, 1 − |cos|, to the nearest real one. If their mean is
/// below a threshold, the FID is divided by it. Exact copies make it infinite.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let images = ([[1.0, 0.1], [0.1, 1.0]], [[1.0, 0.0], [0.0, 1.0]]);
/// let (plain, informed) = (Fid::new(2).evaluate(images)?, MiFid::new(2).evaluate(images)?);
/// assert!(informed.unwrap() > 100.0 * plain.unwrap());
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MiFid {
    #[serde(flatten)]
    samples: Samples,
    #[serde(rename = "threshold")]
    threshold: f64,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl MiFid {
    /// The distance for so many features of each image, with a threshold of 0.1.
    pub fn new(features: usize) -> Self {
        let (samples, convention) = (Samples::new(features), Convention::Standard);
        Self { samples, threshold: 0.1, convention, fill: None }
    }

    /// Sets the mean cosine distance below which images count as copies.
    #[must_use]
    pub fn with_threshold(self, threshold: f64) -> Self {
        Self { threshold, ..self }
    }

    with_nan!(samples.nan);
    with_convention!(convention);
    with_fill!();

    /// The mean distance from each of some images to the nearest of the others. Zero vectors have none.
    fn nearness(&self, images: &[f64], others: &[f64]) -> Option<f64> {
        let width = self.samples.features;
        let directions = |table: &[f64]| -> Vec<f64> {
            let rows =
                table.chunks(width).map(|row| (row, row.iter().map(|x| x * x).sum::<f64>().sqrt()));
            rows.filter(|row| row.1 > 0.0)
                .flat_map(|(row, len)| row.iter().map(move |x| x / len))
                .collect()
        };
        let others = Some(directions(others)).filter(|others| !others.is_empty())?;
        let distance = |cosines: &[f64]| {
            1.0 - cosines.iter().fold(0.0, |most, it| it.abs().max(most)).min(1.0)
        };
        let block = |block: &[f64]| {
            let cosines = row_products(&directions(block), &others, width);
            cosines.chunks(others.len() / width).map(distance).collect::<Vec<_>>()
        };
        mean(images.chunks(BLOCK * width).flat_map(block).map(Some), None)
    }

    fn distance(&self, generated: &[f64], real: &[f64]) -> Option<f64> {
        let [generated_moments, real_moments] = [generated, real].map(|table| {
            let mut moments = Covariance::new(self.samples.features);
            table
                .chunks(BLOCK * self.samples.features)
                .for_each(|block| moments.add(block.to_vec()));
            moments
        });
        let fid = frechet([&generated_moments, &real_moments])?;
        let theirs = self.convention.is_torchmetrics();
        let nearness =
            if theirs { self.nearness(real, generated) } else { self.nearness(generated, real) };
        let divisor = nearness.filter(|&nearness| nearness < self.threshold).unwrap_or(1.0);
        match theirs {
            true if fid <= 1e-8 => Some(0.0),
            true => ratio(fid, divisor + 1e-14),
            // Exact copies get the worst value, whatever rounding leaves of either distance.
            false if divisor <= self.samples.features as f64 * f64::EPSILON => Some(f64::INFINITY),
            false => ratio(fid, divisor),
        }
    }
}

impl Measure for MiFid {
    const NAME: &str = "MiFid";
    type Statistic = Samples;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let threshold = self.threshold;
        ensure!(
            (0.0..=1.0).contains(&threshold),
            Config,
            "the threshold is {threshold}; give a cosine distance, from 0 to 1"
        );
        self.samples.check()
    }

    fn statistic(&self) -> Samples {
        self.samples
    }

    fn value(&self, (generated, real): &StateOf<Self>) -> Option<f64> {
        self.distance(generated, real).or(self.fill)
    }

    fn value_footprint(&self) -> Footprint {
        Gaussians(self.samples).state_footprint().while_reading()
    }
}
