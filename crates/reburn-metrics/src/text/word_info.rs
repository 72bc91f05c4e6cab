//! The word-level scores of Morris, Maier and Green (2004).
//!
//! As in TorchMetrics, a pair of texts has as many hits as the longer has words, less the edits. An
//! alignment that both inserts and deletes words has more, so tools that count along one may differ.

use serde::Serialize;

use super::counts::{Counter, Counts};
use super::distance::Levenshtein;
use super::ngrams::words;
use crate::custom::Measure;
use crate::math::ratio;
use crate::options::with_fill;
use crate::state::Tally;

/// The edits over the edits and hits, from 0 to 1. The hits of a pair of texts are the words of the
/// longer one, less the edits.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = (["the cat sat"], ["the cat sat down"]);
/// assert_eq!(MatchErrorRate::new().evaluate(batch), Ok(Some(0.25)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct MatchErrorRate {
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl MatchErrorRate {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_fill!();
}

impl Measure for MatchErrorRate {
    const NAME: &str = "MatchErrorRate";
    type Statistic = Counts<Hits>;
    type Value = Option<f64>;

    fn statistic(&self) -> Counts<Hits> {
        Counts(Hits)
    }

    fn value(&self, counts: &Tally) -> Option<f64> {
        ratio(counts[1], counts[0] + counts[1]).or(self.fill)
    }
}

/// The hits, as in [`MatchErrorRate`], as a share of the predictions' words times their share of the
/// references'. It is undefined if either side has no word.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = (["the cat sat"], ["the cat sat down"]);
/// assert_eq!(WordInfoPreserved::new().evaluate(batch), Ok(Some(0.75)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct WordInfoPreserved {
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl WordInfoPreserved {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_fill!();
}

impl Measure for WordInfoPreserved {
    const NAME: &str = "WordInfoPreserved";
    type Statistic = Counts<Hits>;
    type Value = Option<f64>;

    fn statistic(&self) -> Counts<Hits> {
        Counts(Hits)
    }

    fn value(&self, counts: &Tally) -> Option<f64> {
        preserved(counts).or(self.fill)
    }
}

/// 1 − [`WordInfoPreserved`].
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = (["the cat sat"], ["the cat sat down"]);
/// assert_eq!(WordInfoLost::new().evaluate(batch), Ok(Some(0.25)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct WordInfoLost {
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl WordInfoLost {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_fill!();
}

impl Measure for WordInfoLost {
    const NAME: &str = "WordInfoLost";
    type Statistic = Counts<Hits>;
    type Value = Option<f64>;

    fn statistic(&self) -> Counts<Hits> {
        Counts(Hits)
    }

    fn value(&self, counts: &Tally) -> Option<f64> {
        preserved(counts).map(|share| 1.0 - share).or(self.fill)
    }
}

fn preserved(counts: &Tally) -> Option<f64> {
    ratio(counts[0] * counts[0], counts[2] * counts[3])
}

/// The hits, the edits, the predictions' words and the references'.
#[derive(Clone, PartialEq)]
pub struct Hits;

impl Counter for Hits {
    const SEVERAL_REFERENCES: bool = false;

    fn width(&self) -> usize {
        4
    }

    fn count(&self, prediction: &str, references: &[String]) -> Vec<f64> {
        let texts = words(&[prediction, &references[0]]);
        let edits = Levenshtein::EXACT.distance(&texts[0], &texts[1]) as f64;
        let (predicted, referenced) = (texts[0].len() as f64, texts[1].len() as f64);
        vec![predicted.max(referenced) - edits, edits, predicted, referenced]
    }
}
