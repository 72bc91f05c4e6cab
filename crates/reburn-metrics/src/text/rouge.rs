//! ROUGE, as `rouge-score` computes it.

use std::borrow::Cow;

use serde::Serialize;

use super::counts::{Counter, Counts, all};
use super::ngrams::{Ngrams, Token, numbered};
use super::tokenizers::lowercase;
use super::{lcs, porter};
use crate::custom::Measure;
use crate::error::ensure;
use crate::math::ratio;
use crate::options::with_fill;
use crate::state::Tally;
use crate::{Report, Reportable, Result, Scalar};

/// The mean over predictions of their overlap with the reference that gives the best F1.
///
/// As in `rouge-score`, a word is a run of ASCII letters and digits, and case is ignored. **All other
/// characters are dropped**, so for most languages but English use [`pretokenized`](Self::pretokenized).
/// If neither a prediction nor its references have anything to compare, it is left out; the peers
/// count it as `with_fill(0.0)` does.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = (["The cat sat down."], ["the cat lay"]);
/// let score = Rouge::n(2).evaluate(batch)?.unwrap();
/// assert_eq!((score.precision, score.recall), (1.0 / 3.0, 0.5));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rouge {
    #[serde(flatten)]
    scores: Scores,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Rouge {
    /// ROUGE-N: the n-grams in common.
    pub fn n(order: usize) -> Self {
        Self::new(Unit::Ngrams(order))
    }

    /// ROUGE-L: the longest common subsequence of words.
    pub fn l() -> Self {
        Self::new(Unit::Subsequence)
    }

    /// ROUGE-Lsum: the words of each sentence of the reference that are in its longest common
    /// subsequence with some predicted sentence. **Each sentence must have a line of its own.**
    pub fn l_sum() -> Self {
        Self::new(Unit::Sentences)
    }

    /// Reduces each ASCII word of more than three characters to its stem, as NLTK's Porter stemmer does.
    #[must_use]
    pub fn stemmed(mut self) -> Self {
        self.scores.stemmed = true;
        self
    }

    /// Takes the words as they stand between white space, so that any tokenizer can come first.
    #[must_use]
    pub fn pretokenized(mut self) -> Self {
        self.scores.pretokenized = true;
        self
    }

    /// Takes the mean of a prediction's scores with its references, in place of the best.
    #[must_use]
    pub fn averaged(mut self) -> Self {
        self.scores.averaged = true;
        self
    }

    with_fill!();

    fn new(unit: Unit) -> Self {
        Self {
            scores: Scores { unit, stemmed: false, pretokenized: false, averaged: false },
            fill: None,
        }
    }
}

impl Measure for Rouge {
    const NAME: &str = "Rouge";
    type Statistic = Counts<Scores>;
    type Value = Option<RougeScore>;

    fn check(&self) -> Result<()> {
        ensure!(self.scores.unit != Unit::Ngrams(0), Config, "the order is 0; give at least 1");
        Ok(())
    }

    fn statistic(&self) -> Counts<Scores> {
        Counts(self.scores)
    }

    fn value(&self, sums: &Tally) -> Option<RougeScore> {
        let (filled, fill) = self.fill.map_or((0.0, 0.0), |fill| (sums[4], fill));
        let mean = |at: usize| ratio(sums[at] + filled * fill, sums[3] + filled).or(self.fill);
        Some(RougeScore { precision: mean(0)?, recall: mean(1)?, f1: mean(2)? })
    }
}

/// The value of [`Rouge`]. Its scalar is the F1, which is what papers report.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RougeScore {
    /// The mean share of a prediction that overlaps.
    pub precision: f64,
    /// The mean share of a reference that overlaps.
    pub recall: f64,
    /// The mean of each prediction's harmonic mean of the two.
    pub f1: f64,
}

impl Scalar for Option<RougeScore> {
    fn scalar(&self) -> Option<f64> {
        self.map(|score| score.f1)
    }
}

impl Reportable for Option<RougeScore> {
    fn report(&self, name: &str, report: &mut Report) {
        self.scalar().report(name, report);
        self.map(|score| score.precision).report(&format!("{name}/precision"), report);
        self.map(|score| score.recall).report(&format!("{name}/recall"), report);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum Unit {
    Ngrams(usize),
    Subsequence,
    Sentences,
}

/// The sums of precision, recall and F1, and the numbers of predictions with and without them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Scores {
    #[serde(rename = "unit")]
    unit: Unit,
    #[serde(rename = "stemmed")]
    stemmed: bool,
    #[serde(rename = "pretokenized")]
    pretokenized: bool,
    #[serde(rename = "averaged")]
    averaged: bool,
}

impl Counter for Scores {
    fn width(&self) -> usize {
        5
    }

    fn count(&self, prediction: &str, references: &[String]) -> Vec<f64> {
        let texts: Vec<_> = all(prediction, references)
            .map(|text| lowercase(text.into(), !self.pretokenized))
            .collect();
        let overlaps = self.overlaps(&texts);
        if overlaps.iter().all(|&[_, predicted, referenced]| predicted + referenced == 0.0) {
            return vec![0.0, 0.0, 0.0, 0.0, 1.0];
        }
        let scores = overlaps.into_iter().map(|[matches, predicted, referenced]| {
            let [precision, recall] = [predicted, referenced].map(|whole| matches / whole.max(1.0));
            [precision, recall, ratio(2.0 * precision * recall, precision + recall).unwrap_or(0.0)]
        });
        let [precision, recall, f1] = if self.averaged {
            let sums = scores.fold([0.0; 3], |sums, next| [0, 1, 2].map(|at| sums[at] + next[at]));
            sums.map(|sum| sum / references.len() as f64)
        } else {
            scores.fold([0.0; 3], |best, next| if next[2] > best[2] { next } else { best })
        };
        vec![precision, recall, f1, 1.0, 0.0]
    }
}

impl Scores {
    fn words<'a>(&self, text: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
        let between = |c: char| {
            if self.pretokenized { c.is_whitespace() } else { !c.is_ascii_alphanumeric() }
        };
        text.split(between).filter(|word| !word.is_empty()).map(|word| {
            let stems = self.stemmed && word.len() > 3 && word.is_ascii();
            if stems { porter::stem(&word.to_ascii_lowercase()).into() } else { word.into() }
        })
    }

    /// For each reference: the size of the overlap, of the prediction, and of the reference.
    fn overlaps(&self, texts: &[Cow<str>]) -> Vec<[f64; 3]> {
        let whole = || numbered(texts.iter().map(|text| self.words(text)));
        match self.unit {
            Unit::Ngrams(order) => {
                let texts = whole();
                let ngrams = Ngrams::of_order(&texts, order);
                (1..texts.len()).map(|reference| ngrams.overlap(reference)).collect()
            }
            Unit::Subsequence => {
                let texts = whole();
                let sizes =
                    |text: &Vec<Token>| [lcs::length(text, &texts[0]), texts[0].len(), text.len()];
                texts[1..].iter().map(|text| sizes(text).map(|size| size as f64)).collect()
            }
            Unit::Sentences => {
                let lines = texts.iter().flat_map(|text| text.lines());
                let mut lines = numbered(lines.map(|line| self.words(line))).into_iter();
                let texts: Vec<Vec<_>> = texts
                    .iter()
                    .map(|text| lines.by_ref().take(text.lines().count()).collect())
                    .collect();
                texts[1..].iter().map(|reference| summary_overlap(&texts[0], reference)).collect()
            }
        }
    }
}

fn summary_overlap(prediction: &[Vec<Token>], reference: &[Vec<Token>]) -> [f64; 3] {
    let mut shared = Vec::new();
    for sentence in reference {
        let mut marks = vec![false; sentence.len()];
        prediction.iter().for_each(|predicted| lcs::mark(sentence, predicted, &mut marks));
        shared.extend(
            sentence.iter().zip(marks).filter_map(|(&word, marked)| marked.then_some(word)),
        );
    }
    // A predicted word counts once, however many sentences it matches.
    let [matches, predicted, _] = Ngrams::of_order(&[prediction.concat(), shared], 1).overlap(1);
    [matches, predicted, reference.iter().map(Vec::len).sum::<usize>() as f64]
}
