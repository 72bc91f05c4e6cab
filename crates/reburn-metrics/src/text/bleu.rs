//! BLEU on words as they are given.

use serde::Serialize;

use super::bleu_counts::{self, BleuSmoothing, Matches, Weights, with_orders};
use super::counts::Counts;
use super::tokenizers::BleuTokenizer;
use crate::custom::Measure;
use crate::options::{with_convention, with_fill};
use crate::state::Tally;
use crate::{Convention, Result};

/// Corpus BLEU, from 0 to 1. To compare with published scores, see [`SacreBleu`](super::SacreBleu).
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
    #[serde(rename = "weights", skip_serializing_if = "Option::is_none")]
    weights: Option<Weights>,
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
        Self {
            order: 4,
            weights: None,
            smoothed: false,
            convention: Convention::Standard,
            fill: None,
        }
    }

    /// Adds one match and one candidate to each order above the first, as Lin and Och do.
    #[must_use]
    pub fn smoothed(self) -> Self {
        Self { smoothed: true, ..self }
    }

    with_orders!();
    with_convention!(convention);
    with_fill!();
}

impl Default for Bleu {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Bleu {
    const NAME: &str = "Bleu";
    type Statistic = Counts<Matches>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        bleu_counts::check(self.order, self.weights)
    }

    fn statistic(&self) -> Counts<Matches> {
        let Self { order, convention, .. } = *self;
        Counts(Matches { order, tokenizer: BleuTokenizer::None, lowercase: false, convention })
    }

    fn value(&self, counts: &Tally) -> Option<f64> {
        let smoothing = if self.smoothed { BleuSmoothing::Add(1.0) } else { BleuSmoothing::None };
        let score =
            bleu_counts::score(counts, self.order, self.weights, smoothing, self.convention);
        score.or(self.convention.fill(self.fill, 0.0))
    }
}
