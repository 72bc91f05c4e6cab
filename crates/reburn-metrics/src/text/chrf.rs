//! The F-score of character n-grams.

use serde::Serialize;

use super::counts::{Counter, Counts, all};
use super::ngrams::{Ngrams, Token, numbered};
use super::tokenizers::lowercase;
use crate::custom::Measure;
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::math::ratio;
use crate::options::{with_convention, with_fill};
use crate::state::Tally;
use crate::{Convention, Result};

/// Popović's chrF over a corpus, from 0 to 1, with the defaults of `sacrebleu`. `with_word_order(2)`
/// makes it chrF++.
///
/// Each prediction is compared with the reference that suits it best. The value is undefined if the
/// references are all empty.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let value = Chrf::new().with_char_order(1).evaluate((["ab"], ["a b c d"]))?.unwrap();
/// assert!((value - 5.0 / 9.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Chrf {
    #[serde(flatten)]
    overlaps: Overlaps,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Chrf {
    /// The score of 1- to 6-grams of characters without white space, with a beta of 2.
    pub fn new() -> Self {
        let overlaps = Overlaps {
            char_order: 6,
            word_order: 0,
            beta: 2.0,
            lowercase: false,
            whitespace: false,
            convention: Convention::Standard,
        };
        Self { overlaps, fill: None }
    }

    /// Sets the length of the longest n-grams of characters.
    #[must_use]
    pub fn with_char_order(mut self, char_order: usize) -> Self {
        self.overlaps.char_order = char_order;
        self
    }

    /// Adds n-grams of up to this many words, with a punctuation mark at the end or the start of a
    /// word as a word of its own.
    #[must_use]
    pub fn with_word_order(mut self, word_order: usize) -> Self {
        self.overlaps.word_order = word_order;
        self
    }

    /// Weighs recall `beta` times as much as precision.
    #[must_use]
    pub fn with_beta(mut self, beta: f64) -> Self {
        self.overlaps.beta = beta;
        self
    }

    /// Ignores case.
    #[must_use]
    pub fn lowercased(mut self) -> Self {
        self.overlaps.lowercase = true;
        self
    }

    /// Counts white space among the characters.
    #[must_use]
    pub fn with_whitespace(mut self) -> Self {
        self.overlaps.whitespace = true;
        self
    }

    with_convention!(overlaps.convention);
    with_fill!();
}

impl Default for Chrf {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Chrf {
    const NAME: &str = "Chrf";
    type Statistic = Counts<Overlaps>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let Overlaps { char_order, beta, .. } = self.overlaps;
        ensure!(char_order > 0, Config, "the order of characters is 0; give at least 1");
        ensure!(
            beta >= 0.0 && (beta * beta).is_finite(),
            Config,
            "beta is {beta}; give a finite number that is not negative"
        );
        Ok(())
    }

    fn statistic(&self) -> Counts<Overlaps> {
        Counts(self.overlaps)
    }

    fn value(&self, counts: &Tally) -> Option<f64> {
        self.overlaps.score(counts).or(self.overlaps.convention.fill(self.fill, 0.0))
    }
}

/// For each order of characters and then of words: the matches, the predictions' n-grams, and the
/// references'.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Overlaps {
    #[serde(rename = "char_order")]
    char_order: usize,
    #[serde(rename = "word_order")]
    word_order: usize,
    #[serde(rename = "beta")]
    beta: f64,
    #[serde(rename = "lowercase")]
    lowercase: bool,
    #[serde(rename = "whitespace")]
    whitespace: bool,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
}

impl Counter for Overlaps {
    fn width(&self) -> usize {
        3 * (self.char_order + self.word_order)
    }

    fn footprint(&self) -> Footprint {
        Footprint::each::<[f64; 3], ()>(self.char_order.saturating_add(self.word_order), "orders")
    }

    fn count(&self, prediction: &str, references: &[String]) -> Vec<f64> {
        let texts: Vec<_> = all(prediction, references)
            .map(|text| lowercase(text.into(), self.lowercase))
            .collect();
        let characters: Vec<_> = texts.iter().map(|text| self.characters(text)).collect();
        let mut candidates = vec![Vec::new(); references.len()];
        self.add_orders(&characters, self.char_order, &mut candidates);
        if self.word_order > 0 {
            self.add_orders(
                &numbered(texts.iter().map(|text| words(text))),
                self.word_order,
                &mut candidates,
            );
        }
        let scored =
            candidates.into_iter().map(|counts| (self.score(&counts).unwrap_or(0.0), counts));
        let (score, mut counts) = scored
            .reduce(|best, next| if next.0 > best.0 { next } else { best })
            .unwrap_or_default();
        if score == 0.0 && self.convention.is_torchmetrics() {
            // It takes no reference at all, rather than one that has nothing in common.
            counts.iter_mut().skip(2).step_by(3).for_each(|referenced| *referenced = 0.0);
        }
        counts
    }
}

impl Overlaps {
    fn characters(&self, text: &str) -> Vec<Token> {
        let mut tokens = Vec::with_capacity(text.len());
        match (self.whitespace, self.convention.is_torchmetrics()) {
            (true, _) => tokens.extend(text.chars().map(Token::from)),
            (false, true) => {
                tokens.extend(text.trim().chars().filter(|&c| c != ' ').map(Token::from))
            }
            (false, false) => {
                tokens.extend(text.chars().filter(|c| !c.is_whitespace()).map(Token::from))
            }
        }
        tokens
    }

    /// Appends the counts of so many orders to those of each reference.
    fn add_orders(&self, texts: &[Vec<Token>], orders: usize, candidates: &mut [Vec<f64>]) {
        let mut ngrams = Ngrams::new(texts);
        for _ in 0..orders {
            ngrams.lengthen();
            for (reference, counts) in candidates.iter_mut().enumerate() {
                let [matches, predicted, referenced] = ngrams.overlap(reference + 1);
                // A reference that is too short for an order doesn't lower its precision.
                let counted = referenced > 0.0 || self.convention.is_torchmetrics();
                counts.extend([matches, if counted { predicted } else { 0.0 }, referenced]);
            }
        }
    }

    fn score(&self, counts: &[f64]) -> Option<f64> {
        let (orders, weight) = (counts.as_chunks().0, self.beta * self.beta);
        let f = |[precision, recall]: [f64; 2]| {
            ratio((1.0 + weight) * precision * recall, weight * precision + recall).unwrap_or(0.0)
        };
        let shares = orders.iter().filter_map(|&[matches, predicted, referenced]| {
            Some([ratio(matches, predicted)?, ratio(matches, referenced)?])
        });
        let value = if self.convention.is_torchmetrics() {
            shares.map(f).fold(0.0, |sum, score| sum + score) / orders.len() as f64
        } else {
            let (sums, count) = shares.fold(([0.0; 2], 0.0), |([p, r], count), next| {
                ([p + next[0], r + next[1]], count + 1.0)
            });
            f(sums.map(|sum| ratio(sum, count).unwrap_or(0.0)))
        };
        (orders[0][2] > 0.0).then_some(value)
    }
}

/// Each word, with one punctuation mark parted from its end, or else from its start.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let mark = |character: char| character.is_ascii_punctuation();
    let parts = text.split_whitespace().flat_map(move |word| {
        let cut = if word.ends_with(mark) { word.len() - 1 } else { word.starts_with(mark).into() };
        [&word[..cut], &word[cut..]]
    });
    parts.filter(|part| !part.is_empty())
}
