//! BLEU.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::custom::{Batch, Measure, Rows, Statistic};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::input::Texts;
use crate::math::ratio;
use crate::options::{with_convention, with_fill};
use crate::state::Tally;
use crate::{Convention, Result};

/// Corpus BLEU, from 0 to 1.
///
/// Without smoothing it is undefined if no prediction is as long as the order. Of two references
/// that are equally near a prediction in length, the brevity penalty uses the shorter.
///
/// ```
/// use reburn_metrics::{input::Texts, prelude::*};
///
/// let texts = Texts::from_references(["the cat sat"], [["a cat sat", "the cat lay"]]);
/// assert_eq!(Bleu::new().with_order(2).evaluate(texts), Ok(Some(1.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Bleu {
    #[serde(rename = "order")]
    order: usize,
    #[serde(rename = "smoothed")]
    smoothed: bool,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Bleu {
    /// BLEU over 1- to 4-grams, without smoothing.
    pub fn new() -> Self {
        Self { order: 4, smoothed: false, convention: Convention::Standard, fill: None }
    }

    /// Sets the length of the longest n-grams.
    #[must_use]
    pub fn with_order(self, order: usize) -> Self {
        Self { order, ..self }
    }

    /// Adds one match and one candidate to each order above the first, as Lin and Och do.
    #[must_use]
    pub fn smoothed(self) -> Self {
        Self { smoothed: true, ..self }
    }

    with_convention!(convention);
    with_fill!();

    fn score(&self, counts: &[f64]) -> Option<f64> {
        let (reference_length, orders) = (counts[0], counts[1..].as_chunks().0);
        let mut log_precision = 0.0;
        for (order, &[matches, candidates]) in orders.iter().enumerate() {
            let extra = f64::from(self.smoothed && order > 0);
            log_precision += ratio(matches + extra, candidates + extra)?.ln() / self.order as f64;
        }
        if self.convention.is_torchmetrics() && orders.iter().any(|&[matches, _]| matches == 0.0) {
            return Some(0.0);
        }
        let log_brevity = (1.0 - reference_length / orders[0][1]).min(0.0);
        Some((log_precision + log_brevity).exp())
    }
}

impl Default for Bleu {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Bleu {
    const NAME: &str = "Bleu";
    type Statistic = Ngrams;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        ensure!(self.order > 0, Config, "the order is 0; give at least 1");
        Ok(())
    }

    fn statistic(&self) -> Ngrams {
        Ngrams { order: self.order, convention: self.convention }
    }

    fn value(&self, counts: &Tally) -> Option<f64> {
        self.score(counts).or(self.convention.fill(self.fill, 0.0))
    }
}

/// The references' length, then for each order its clipped matches and its candidates.
#[derive(Clone, PartialEq)]
pub struct Ngrams {
    order: usize,
    convention: Convention,
}

impl Statistic for Ngrams {
    type Input = Texts;
    type State = Tally;

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<[f64; 2], ()>(self.order, "orders")
    }

    fn empty(&self) -> Tally {
        Tally::new(1 + 2 * self.order)
    }

    fn stage(&self, input: &Texts) -> Result<Batch> {
        // Each prediction's row is as large as the state, and the table grows by doubling.
        self.state_footprint().times(input.predictions.len(), "predictions").check(0, 3)?;
        input.batch(|prediction, references| {
            let words: Vec<_> = prediction.split_whitespace().collect();
            let references: Vec<Vec<_>> =
                references.iter().map(|text| text.split_whitespace().collect()).collect();
            let lengths = references.iter().map(Vec::len);
            // TorchMetrics takes the first of two that are equally near.
            let tie = |length| (!self.convention.is_torchmetrics()).then_some(length);
            let nearest = lengths.min_by_key(|&length| (length.abs_diff(words.len()), tie(length)));
            let mut counts = vec![nearest.unwrap_or(0)];
            for order in 1..=self.order {
                let allowed: Vec<_> = references.iter().map(|words| ngrams(words, order)).collect();
                let clip = |(ngram, count): (&[&str], usize)| {
                    let most = allowed.iter().filter_map(|counts| counts.get(ngram)).max();
                    count.min(*most.unwrap_or(&0))
                };
                counts.extend([
                    ngrams(&words, order).into_iter().map(clip).sum(),
                    words.windows(order).len(),
                ]);
            }
            counts.into_iter().map(|count| count as f64).collect()
        })
    }

    fn fold(&self, counts: &mut Tally, rows: &Rows) {
        super::add_counts(counts, rows);
    }
}

fn ngrams<'a>(words: &'a [&'a str], order: usize) -> BTreeMap<&'a [&'a str], usize> {
    let mut counts = BTreeMap::new();
    words.windows(order).for_each(|ngram| *counts.entry(ngram).or_default() += 1);
    counts
}
