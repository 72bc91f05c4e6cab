//! What both forms of BLEU count, and how they score it.

use std::borrow::Cow;

use serde::{Serialize, Serializer};

use super::counts::{Counter, all};
use super::ngrams::{Ngrams, words};
use super::tokenizers::{BleuTokenizer, lowercase};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::math::ratio;
use crate::{Convention, Result};

/// What keeps an order without a match from making BLEU 0. See Chen and Cherry (2014).
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub enum BleuSmoothing {
    /// Nothing does.
    None,
    /// The first such order gets half a match, the next a quarter, and so on: `exp` in `sacrebleu`.
    Exponential,
    /// Each such order gets this fraction of a match: `floor`.
    Floor(f64),
    /// Each order above the first gets this many more matches and candidates: `add-k`.
    Add(f64),
}

/// The references' length, then for each order its clipped matches and its candidates.
#[derive(Clone, PartialEq)]
pub struct Matches {
    pub(super) order: usize,
    pub(super) tokenizer: BleuTokenizer,
    pub(super) lowercase: bool,
    pub(super) convention: Convention,
}

impl Matches {
    fn prepared<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.convention.is_torchmetrics() {
            lowercase(self.tokenizer.apply(text.into()), self.lowercase)
        } else {
            self.tokenizer.apply(lowercase(text.trim_end().into(), self.lowercase))
        }
    }
}

impl Counter for Matches {
    fn width(&self) -> usize {
        1 + 2 * self.order
    }

    fn footprint(&self) -> Footprint {
        Footprint::each::<[f64; 2], ()>(self.order, "orders")
    }

    fn count(&self, prediction: &str, references: &[String]) -> Vec<f64> {
        let texts =
            words(&all(prediction, references).map(|text| self.prepared(text)).collect::<Vec<_>>());
        // TorchMetrics takes the first of two that are equally near.
        let tie = |length| (!self.convention.is_torchmetrics()).then_some(length);
        let lengths = texts[1..].iter().map(Vec::len);
        let nearest = lengths.min_by_key(|&length| (length.abs_diff(texts[0].len()), tie(length)));
        let (mut counts, mut ngrams) = (vec![nearest.unwrap_or(0) as f64], Ngrams::new(&texts));
        for _ in 0..self.order {
            ngrams.lengthen();
            counts.extend([ngrams.matches(1..texts.len()), ngrams.count(0)]);
        }
        counts
    }
}

/// The geometric mean of the first `orders` precisions, times the penalty for brevity.
pub(super) fn score(
    counts: &[f64],
    orders: usize,
    weights: Option<Weights>,
    smoothing: BleuSmoothing,
    convention: Convention,
) -> Option<f64> {
    let (reference_length, orders) = (counts[0], &counts[1..].as_chunks().0[..orders]);
    let [found, length] = *orders.first()?;
    let (mut log_precision, mut share) = (0.0, 1.0);
    for (at, &[matches, candidates]) in orders.iter().enumerate() {
        let weight = weights.map_or((orders.len() as f64).recip(), |weights| weights.values[at]);
        let precision = match smoothing {
            BleuSmoothing::Add(extra) if at > 0 => ratio(matches + extra, candidates + extra),
            BleuSmoothing::Floor(floor) if matches == 0.0 => ratio(floor, candidates),
            BleuSmoothing::Exponential if matches == 0.0 => {
                share /= 2.0;
                ratio(share, candidates)
            }
            _ => ratio(matches, candidates),
        };
        if weight > 0.0 {
            log_precision += weight * precision?.ln();
        }
    }
    let unmatched =
        convention.is_torchmetrics() && orders.iter().any(|&[matches, _]| matches == 0.0);
    let log_brevity = (1.0 - ratio(reference_length, length)?).min(0.0);
    Some(if found == 0.0 || unmatched { 0.0 } else { (log_precision + log_brevity).exp() })
}

/// The most orders that can have weights of their own. They are kept in place, so a metric is `Copy`.
const MOST_WEIGHTS: usize = 8;

/// The weight of each order.
#[derive(Clone, Copy, Debug)]
pub(super) struct Weights {
    values: [f64; MOST_WEIGHTS],
    /// How many were given, which may be too many.
    len: usize,
}

impl Weights {
    pub(super) fn new(given: &[f64]) -> Self {
        Self {
            values: std::array::from_fn(|at| given.get(at).copied().unwrap_or(0.0)),
            len: given.len(),
        }
    }
}

impl Serialize for Weights {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.values.iter().take(self.len))
    }
}

pub(super) fn check(order: usize, weights: Option<Weights>) -> Result<()> {
    ensure!(order > 0, Config, "the order is 0; give at least 1");
    let Some(Weights { values, len }) = weights else { return Ok(()) };
    ensure!(
        len == order && len <= MOST_WEIGHTS,
        Config,
        "there are {len} weights for {order} orders; give one each, and at most {MOST_WEIGHTS}"
    );
    let values = &values[..len];
    ensure!(
        values.iter().all(|weight| (0.0..f64::INFINITY).contains(weight))
            && values.iter().any(|&weight| weight > 0.0),
        Config,
        "the weights are {values:?}; they must be finite and not negative, and some positive"
    );
    Ok(())
}

/// The builder methods for a metric's `order` and `weights`.
macro_rules! with_orders {
    () => {
        /// Sets the length of the longest n-grams.
        #[must_use]
        pub fn with_order(self, order: usize) -> Self {
            Self { order, ..self }
        }

        /// Gives the exponent of each order's precision, from unigrams up to 8-grams at most, in place
        /// of 1 / order. It sets the order too. An order of weight 0 plays no part.
        #[must_use]
        pub fn with_weights(self, weights: &[f64]) -> Self {
            Self { order: weights.len(), weights: Some(Weights::new(weights)), ..self }
        }
    };
}
pub(super) use with_orders;
