//! BLEU with a standard tokenizer.

use serde::Serialize;

use super::bleu_counts::{self, BleuSmoothing, Matches, Weights, with_orders};
use super::counts::Counts;
use super::tokenizers::BleuTokenizer;
use crate::custom::Measure;
use crate::error::ensure;
use crate::options::{with_convention, with_fill};
use crate::state::Tally;
use crate::{Convention, Result};

/// Corpus BLEU of text that is not yet tokenized, from 0 to 1, with the defaults of `sacrebleu`.
///
/// It is undefined if no prediction is as long as the order.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = (["Yes, it rains."], ["Yes , it rains ."]);
/// assert_eq!(SacreBleu::new().evaluate(batch), Ok(Some(1.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SacreBleu {
    #[serde(rename = "order")]
    order: usize,
    #[serde(rename = "weights", skip_serializing_if = "Option::is_none")]
    weights: Option<Weights>,
    #[serde(rename = "tokenizer")]
    tokenizer: BleuTokenizer,
    #[serde(rename = "lowercase")]
    lowercase: bool,
    #[serde(rename = "smoothing")]
    smoothing: BleuSmoothing,
    #[serde(rename = "effective_order")]
    effective_order: bool,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl SacreBleu {
    /// BLEU over 1- to 4-grams, with the tokenizer 13a and exponential smoothing. Case counts.
    pub fn new() -> Self {
        Self {
            order: 4,
            weights: None,
            tokenizer: BleuTokenizer::Mteval13a,
            lowercase: false,
            smoothing: BleuSmoothing::Exponential,
            effective_order: false,
            convention: Convention::Standard,
            fill: None,
        }
    }

    /// Sets how words are found.
    #[must_use]
    pub fn with_tokenizer(self, tokenizer: BleuTokenizer) -> Self {
        Self { tokenizer, ..self }
    }

    /// Ignores case.
    #[must_use]
    pub fn lowercased(self) -> Self {
        Self { lowercase: true, ..self }
    }

    /// Sets what an order without a match gets.
    #[must_use]
    pub fn with_smoothing(self, smoothing: BleuSmoothing) -> Self {
        Self { smoothing, ..self }
    }

    /// Leaves out the orders that no prediction is long enough for, which suits single sentences.
    #[must_use]
    pub fn with_effective_order(self) -> Self {
        Self { effective_order: true, ..self }
    }

    with_orders!();
    with_convention!(convention);
    with_fill!();
}

impl Default for SacreBleu {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for SacreBleu {
    const NAME: &str = "SacreBleu";
    type Statistic = Counts<Matches>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        if let BleuSmoothing::Floor(value) | BleuSmoothing::Add(value) = self.smoothing {
            ensure!(
                value > 0.0 && value.is_finite(),
                Config,
                "the smoothing value is {value}; give a positive number"
            );
        }
        bleu_counts::check(self.order, self.weights)
    }

    fn statistic(&self) -> Counts<Matches> {
        let Self { order, tokenizer, lowercase, convention, .. } = *self;
        Counts(Matches { order, tokenizer, lowercase, convention })
    }

    fn value(&self, counts: &Tally) -> Option<f64> {
        // Adding candidates gives some to every order.
        let all = !self.effective_order || matches!(self.smoothing, BleuSmoothing::Add(_));
        let orders = counts[1..].chunks(2).take_while(|order| all || order[1] > 0.0).count();
        let score =
            bleu_counts::score(counts, orders, self.weights, self.smoothing, self.convention);
        score.or(self.convention.fill(self.fill, 0.0))
    }
}
