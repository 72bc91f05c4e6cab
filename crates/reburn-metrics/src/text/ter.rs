//! The translation edit rate.

use serde::Serialize;

use super::counts::{Counter, Counts};
use super::ngrams::{Token, words};
use super::shifts;
use super::tokenizers::{apart, lowercase, tercom};
use crate::Convention;
use crate::custom::Measure;
use crate::math::ratio;
use crate::options::{with_convention, with_fill};
use crate::state::Tally;

/// TER: the edits that turn each prediction into its nearest reference, over the mean length of its
/// references. Moving a phrase is one edit. The defaults are those of `sacrebleu`, and the value is
/// undefined if the references are all empty.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = (["At noon the tide turns"], ["the tide turns at noon"]);
/// assert_eq!(TranslationEditRate::new().evaluate(batch), Ok(Some(0.2)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct TranslationEditRate {
    #[serde(flatten)]
    edits: Moves,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl TranslationEditRate {
    /// The rate on words between white space, whatever their case.
    pub fn new() -> Self {
        Self::default()
    }

    /// Tells capital from small letters.
    #[must_use]
    pub fn case_sensitive(mut self) -> Self {
        self.edits.case_sensitive = true;
        self
    }

    /// Sets ASCII punctuation and the possessive apart as words, as Tercom does.
    #[must_use]
    pub fn normalized(mut self) -> Self {
        self.edits.normalized = true;
        self
    }

    /// Drops full stops, commas, colons, semicolons, question and exclamation marks, double quotes
    /// and parentheses.
    #[must_use]
    pub fn without_punctuation(mut self) -> Self {
        self.edits.without_punctuation = true;
        self
    }

    /// Extends [`normalized`](Self::normalized) to each CJK ideograph, and both it and
    /// [`without_punctuation`](Self::without_punctuation) to Asian punctuation.
    #[must_use]
    pub fn with_asian_support(mut self) -> Self {
        self.edits.asian = true;
        self
    }

    with_convention!(edits.convention);
    with_fill!();
}

impl Measure for TranslationEditRate {
    const NAME: &str = "TranslationEditRate";
    type Statistic = Counts<Moves>;
    type Value = Option<f64>;

    fn statistic(&self) -> Counts<Moves> {
        Counts(self.edits)
    }

    fn value(&self, counts: &Tally) -> Option<f64> {
        ratio(counts[0], counts[1]).or(self.edits.convention.fill(self.fill, counts[0].min(1.0)))
    }
}

/// The total of edits, and of the mean lengths of references.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Moves {
    #[serde(rename = "case_sensitive")]
    case_sensitive: bool,
    #[serde(rename = "normalized")]
    normalized: bool,
    #[serde(rename = "without_punctuation")]
    without_punctuation: bool,
    #[serde(rename = "asian")]
    asian: bool,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
}

impl Counter for Moves {
    fn width(&self) -> usize {
        2
    }

    fn count(&self, prediction: &str, references: &[String]) -> Vec<f64> {
        let theirs = self.convention.is_torchmetrics();
        // `sacrebleu` prepares a reference twice, which parts the possessive in "John's."
        let again = |text: String| if theirs { text } else { self.prepared(&text) };
        let mut texts = vec![self.prepared(prediction)];
        texts.extend(references.iter().map(|text| again(self.prepared(text))));
        let texts = words(&texts);
        let edits = |reference: &Vec<Token>| match theirs {
            false => shifts::edits(&texts[0], reference, LONGEST_PHRASE),
            // TorchMetrics edits the reference, and finds nothing wrong with an empty prediction.
            true if texts[0].is_empty() => 0,
            true => shifts::edits(reference, &texts[0], LONGEST_PHRASE - 1),
        };
        let length =
            texts[1..].iter().map(Vec::len).sum::<usize>() as f64 / references.len() as f64;
        vec![texts[1..].iter().map(edits).min().unwrap_or(0) as f64, length]
    }
}

/// The most words that Tercom moves at once.
const LONGEST_PHRASE: usize = 10;

impl Moves {
    fn prepared(&self, text: &str) -> String {
        let mut text = lowercase(text.trim_end().into(), !self.case_sensitive).into_owned();
        if self.normalized {
            text = apart(&tercom(&text), |c| {
                self.asian && (is_ideograph(c) || is_asian_punctuation(c))
            });
        }
        if self.without_punctuation {
            text.retain(|c| !(".,?:;!\"()".contains(c) || (self.asian && is_asian_punctuation(c))));
        }
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

fn is_ideograph(character: char) -> bool {
    matches!(u32::from(character), 0x2e80..=0x2eff | 0x31c0..=0x31ef | 0x3200..=0x4dbf | 0x4e00..=0x9fff | 0xf900..=0xfaff | 0xfe30..=0xfe4f)
}

fn is_asian_punctuation(character: char) -> bool {
    matches!(u32::from(character), 0x3008..=0x3011 | 0x3014..=0x301f | 0xff61..=0xff65)
        || "、。・．，？：；！＂（）".contains(character)
}
