//! The scores of extractive question answering.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Serialize;

use super::counts::{Counter, Counts, all};
use super::ngrams::{Ngrams, words};
use crate::custom::Measure;
use crate::math::ratio;
use crate::options::{with_convention, with_fill};
use crate::state::Tally;
use crate::{Convention, Report, Reportable, Scalar};

/// SQuAD's exact match and F1, from 0 to 1: the means over answers, each against its best reference.
///
/// Case, ASCII punctuation and English articles are ignored. A question that has no answer takes the
/// empty text as its reference.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let score = Squad::new().evaluate((["The Nile.", "in 1876"], ["Nile", "in 1867"]))?.unwrap();
/// assert_eq!((score.exact_match, score.f1), (0.5, 0.75));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Squad {
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Squad {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_convention!(convention);
    with_fill!();
}

impl Measure for Squad {
    const NAME: &str = "Squad";
    type Statistic = Counts<Answers>;
    type Value = Option<SquadScore>;

    fn statistic(&self) -> Counts<Answers> {
        Counts(Answers)
    }

    fn value(&self, sums: &Tally) -> Option<SquadScore> {
        let scale = if self.convention.is_torchmetrics() { 100.0 } else { 1.0 };
        let mean = |at: usize| ratio(scale * sums[at], sums[2]).or(self.fill);
        Some(SquadScore { exact_match: mean(0)?, f1: mean(1)? })
    }
}

/// The value of [`Squad`]. Its scalar is the F1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SquadScore {
    /// The share of answers that have the words of a reference, in order.
    pub exact_match: f64,
    /// The mean F1 of an answer's words, in any order.
    pub f1: f64,
}

impl Scalar for Option<SquadScore> {
    fn scalar(&self) -> Option<f64> {
        self.map(|score| score.f1)
    }
}

impl Reportable for Option<SquadScore> {
    fn report(&self, name: &str, report: &mut Report) {
        self.map(|score| score.exact_match).report(&format!("{name}/exact_match"), report);
        self.scalar().report(&format!("{name}/f1"), report);
    }
}

/// The exact matches, the sum of F1, and the number of answers.
#[derive(Clone, PartialEq)]
pub struct Answers;

impl Counter for Answers {
    fn width(&self) -> usize {
        3
    }

    fn count(&self, prediction: &str, references: &[String]) -> Vec<f64> {
        let texts = words(&all(prediction, references).map(normalized).collect::<Vec<_>>());
        let unigrams = Ngrams::of_order(&texts, 1);
        let f1 = |reference| {
            let [matches, predicted, referenced] = unigrams.overlap(reference);
            ratio(2.0 * matches, predicted + referenced).unwrap_or(1.0)
        };
        vec![
            texts[1..].contains(&texts[0]).into(),
            (1..texts.len()).map(f1).fold(0.0, f64::max),
            1.0,
        ]
    }
}

fn normalized(text: &str) -> String {
    // What lies between the word boundaries of Python, in which the dataset's own script is written.
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\pL\pN]+").expect("the pattern is valid"));
    let text = text.to_lowercase().replace(|c: char| c.is_ascii_punctuation(), "");
    let unless_article = |word: &Captures| {
        if ["a", "an", "the"].contains(&&word[0]) { " " } else { &word[0] }.to_owned()
    };
    WORD.replace_all(&text, unless_article).into_owned()
}
