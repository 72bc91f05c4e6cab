//! The inception score.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use serde::Serialize;

use super::features::{check_table, sorted_rows};
use super::spread::Spread;
use crate::custom::{Batch, Measure, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::input::Values;
use crate::math::log_sum_exp;
use crate::options::with_nan;
use crate::state::List;
use crate::{NanPolicy, Result};

/// The inception score: exp of the mean KL divergence of an image's classes from those of all images.
///
/// It takes a classifier's logits for generated images, as `[images, classes]`, and keeps them. They are
/// dealt into splits from a seed. The deviation of the splits' scores is the sample's.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let sure_and_varied = [[900.0, 0.0], [0.0, 900.0]];
/// let score = InceptionScore::new(2).with_splits(1).evaluate(sure_and_varied)?;
/// assert!((score.mean.unwrap() - 2.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct InceptionScore {
    #[serde(flatten)]
    logits: AllLogits,
    #[serde(rename = "splits")]
    splits: usize,
    #[serde(rename = "seed")]
    seed: u64,
}

impl InceptionScore {
    /// The score on 10 splits, for a classifier with so many classes.
    pub fn new(classes: usize) -> Self {
        Self { logits: AllLogits { classes, nan: NanPolicy::Reject }, splits: 10, seed: 0 }
    }

    /// Sets the number of splits. With fewer images than that, the score is undefined.
    #[must_use]
    pub fn with_splits(self, splits: usize) -> Self {
        Self { splits, ..self }
    }

    /// Sets the seed that the images are dealt from.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    with_nan!(logits.nan);
}

impl Measure for InceptionScore {
    const NAME: &str = "InceptionScore";
    type Statistic = AllLogits;
    type Value = Spread;

    fn check(&self) -> Result<()> {
        let (classes, splits) = (self.logits.classes, self.splits);
        ensure!(classes > 1, Config, "there are {classes} classes; give at least 2");
        ensure!(splits > 0, Config, "there are 0 splits; give at least 1");
        Ok(())
    }

    fn statistic(&self) -> AllLogits {
        self.logits
    }

    fn value(&self, logits: &List) -> Spread {
        let mut images = sorted_rows(logits, self.logits.classes);
        images.shuffle(&mut Pcg64::seed_from_u64(self.seed));
        let splits = if images.len() < self.splits { 0 } else { self.splits };
        let bound = |split: usize| split * images.len() / splits;
        Spread::of((0..splits).map(|split| score(&images[bound(split)..bound(split + 1)])), 1.0)
    }
}

/// The mean divergence is the entropy of the mean distribution, less the mean entropy.
fn score(images: &[&[f64]]) -> f64 {
    let surprise = |p: f64| if p > 0.0 { -p * p.ln() } else { 0.0 };
    let (share, mut marginal, mut entropy) =
        ((images.len() as f64).recip(), vec![0.0; images[0].len()], 0.0);
    for logits in images {
        let total = log_sum_exp(logits.iter().copied());
        for (marginal, logit) in marginal.iter_mut().zip(*logits) {
            let p = (logit - total).exp();
            *marginal += p * share;
            entropy += surprise(p) * share;
        }
    }
    (marginal.into_iter().map(surprise).sum::<f64>() - entropy).exp()
}

/// Every image's logits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct AllLogits {
    #[serde(rename = "classes")]
    classes: usize,
    #[serde(rename = "nan")]
    nan: NanPolicy,
}

impl Statistic for AllLogits {
    type Input = Values;
    type State = List;

    fn stage(&self, Values { values, weights }: &Values) -> Result<Batch> {
        check_table(values, self.classes, "logits")?;
        Batch::new(&values.shape()[..1], [("logits", values.clone())], weights.clone())?
            .unweighted()
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.nan)?;
        let remedy = "logits must be below +∞, and some finite";
        screen.require(0, |logit| logit < f64::INFINITY, remedy)?;
        screen.require_any(0, f64::is_finite, remedy)
    }

    fn fold(&self, logits: &mut List, rows: &Rows) {
        logits.extend(rows.column(0));
    }
}
