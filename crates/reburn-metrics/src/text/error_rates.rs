//! Error rates from edit distances.

use serde::Serialize;

use super::counts::{Counter, Counts};
use super::distance::{Levenshtein, characters};
use super::ngrams::words;
use crate::custom::Measure;
use crate::math::ratio;
use crate::options::with_fill;
use crate::state::Tally;

/// The words to insert, delete or replace, for each word of the references.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = (["the cat sat", "hello"], ["the cat sat down", "hallo"]);
/// assert_eq!(WordErrorRate::new().evaluate(batch), Ok(Some(0.4)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct WordErrorRate {
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl WordErrorRate {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_fill!();
}

impl Measure for WordErrorRate {
    const NAME: &str = "WordErrorRate";
    type Statistic = Counts<Edits>;
    type Value = Option<f64>;

    fn statistic(&self) -> Counts<Edits> {
        Counts(Edits::Words)
    }

    fn value(&self, counts: &Tally) -> Option<f64> {
        ratio(counts[0], counts[1]).or(self.fill)
    }
}

/// The characters to insert, delete or replace, for each character of the references. A
/// character is a Unicode scalar value, spaces included.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(CharErrorRate::new().evaluate((["cafe"], ["café"])), Ok(Some(0.25)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct CharErrorRate {
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl CharErrorRate {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_fill!();
}

impl Measure for CharErrorRate {
    const NAME: &str = "CharErrorRate";
    type Statistic = Counts<Edits>;
    type Value = Option<f64>;

    fn statistic(&self) -> Counts<Edits> {
        Counts(Edits::Characters)
    }

    fn value(&self, counts: &Tally) -> Option<f64> {
        ratio(counts[0], counts[1]).or(self.fill)
    }
}

/// The total edit distance, and the total length of the references.
#[derive(Clone, PartialEq)]
pub enum Edits {
    Words,
    Characters,
}

impl Counter for Edits {
    const SEVERAL_REFERENCES: bool = false;

    fn width(&self) -> usize {
        2
    }

    fn count(&self, prediction: &str, references: &[String]) -> Vec<f64> {
        let texts = [prediction, &references[0]];
        let texts = match self {
            Self::Words => words(&texts),
            Self::Characters => texts.map(characters).into(),
        };
        vec![Levenshtein::EXACT.distance(&texts[0], &texts[1]) as f64, texts[1].len() as f64]
    }
}
