//! The kernel inception distance.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use serde::Serialize;

use super::features::{Samples, sorted_rows};
use super::spread::Spread;
use crate::Result;
use crate::custom::{Measure, StateOf};
use crate::error::ensure;
use crate::matrices::row_products;
use crate::options::with_nan;

/// How many rows of a kernel matrix are held at a time.
const BLOCK: usize = 512;

/// KID: an unbiased estimate of the squared maximum mean discrepancy between the
/// [`Features`](super::Features) of generated and of real images, with a polynomial kernel.
///
/// It keeps all features, and draws subsets of them from a seed. Their deviation is the population's.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let images = ([[1.0], [1.0]], [[0.0], [0.0]]);
/// assert_eq!(Kid::new(1).evaluate(images)?.mean, Some(7.0)); // 2³ + 1³ − 2 × 1³
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Kid {
    #[serde(flatten)]
    samples: Samples,
    #[serde(rename = "subsets")]
    subsets: usize,
    #[serde(rename = "subset_size")]
    subset_size: usize,
    #[serde(rename = "degree")]
    degree: u8,
    #[serde(rename = "gamma")]
    gamma: f64,
    #[serde(rename = "offset")]
    offset: f64,
    #[serde(rename = "seed")]
    seed: u64,
}

impl Kid {
    /// The distance on 100 subsets of 1,000 images, with the kernel (x·y / features + 1)³.
    pub fn new(features: usize) -> Self {
        let (samples, gamma) = (Samples::new(features), (features as f64).recip());
        Self { samples, subsets: 100, subset_size: 1000, degree: 3, gamma, offset: 1.0, seed: 0 }
    }

    /// Sets the number of subsets, and how many generated and real images each has. If there are fewer
    /// of either, it has that many.
    #[must_use]
    pub fn with_subsets(self, subsets: usize, size: usize) -> Self {
        Self { subsets, subset_size: size, ..self }
    }

    /// Sets the kernel to (gamma × x·y + offset)^degree.
    #[must_use]
    pub fn with_kernel(self, degree: u8, gamma: f64, offset: f64) -> Self {
        Self { degree, gamma, offset, ..self }
    }

    /// Sets the seed that subsets are drawn from.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    with_nan!(samples.nan);

    /// The kernel's mean over all pairs of rows, or if `within` one set, over pairs of two of them.
    fn mean_kernel(&self, a: &[f64], b: &[f64], within: bool) -> f64 {
        let (width, mut sum) = (self.samples.features, 0.0);
        let size = b.len() / width;
        for (block, rows) in a.chunks(BLOCK * width).enumerate() {
            for (row, dots) in row_products(rows, b, width).chunks(size).enumerate() {
                let others =
                    dots.iter().enumerate().filter(|it| !within || it.0 != block * BLOCK + row);
                let kernel = |dot: f64| (self.gamma * dot + self.offset).powi(self.degree.into());
                sum += others.map(|(_, &dot)| kernel(dot)).sum::<f64>();
            }
        }
        sum / (size as f64 * (size - usize::from(within)) as f64)
    }
}

impl Measure for Kid {
    const NAME: &str = "Kid";
    type Statistic = Samples;
    type Value = Spread;

    fn check(&self) -> Result<()> {
        self.samples.check()?;
        let Self { subsets, subset_size, degree, gamma, offset, .. } = *self;
        ensure!(
            subsets > 0 && subset_size > 1,
            Config,
            "there are {subsets} subsets of {subset_size} images; give at least 1 subset of 2"
        );
        ensure!(
            degree > 0 && gamma > 0.0 && offset >= 0.0 && (gamma + offset).is_finite(),
            Config,
            "the kernel has degree {degree}, gamma {gamma} and offset {offset}; give positive \
             numbers, or 0 for the offset"
        );
        Ok(())
    }

    fn statistic(&self) -> Samples {
        self.samples
    }

    fn value(&self, (generated, real): &StateOf<Self>) -> Spread {
        let mut sides = [generated, real].map(|table| sorted_rows(table, self.samples.features));
        let size = self.subset_size.min(sides[0].len()).min(sides[1].len());
        let subsets = match size {
            0 | 1 => 0,
            // Each would hold all the images.
            _ if sides.iter().all(|side| side.len() == size) => 1,
            _ => self.subsets,
        };
        let mut rng = Pcg64::seed_from_u64(self.seed);
        let estimate = |_| {
            let [x, y] =
                sides.each_mut().map(|rows| rows.partial_shuffle(&mut rng, size).0.concat());
            self.mean_kernel(&x, &x, true) + self.mean_kernel(&y, &y, true)
                - 2.0 * self.mean_kernel(&x, &y, false)
        };
        Spread::of((0..subsets).map(estimate), 0.0)
    }
}
