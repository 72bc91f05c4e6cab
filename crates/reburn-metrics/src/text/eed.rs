//! The extended edit distance.

use std::sync::LazyLock;

use serde::Serialize;
use unicode_normalization::UnicodeNormalization;

use super::counts::{Counter, Counts};
use super::tokenizers::Rules;
use crate::Result;
use crate::custom::Measure;
use crate::error::ensure;
use crate::math::ratio;
use crate::options::with_fill;
use crate::state::Tally;

/// The extended edit distance of Stanchev, Wang and Ney (2019), from 0 to 1: an edit distance on
/// characters that may jump at the spaces of the reference, and pays for what it skips or repeats.
///
/// It is the mean over predictions, each against its nearest reference. An exact prediction scores
/// slightly above 0.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let value = ExtendedEditDistance::new().evaluate((["tide"], ["tide"]))?.unwrap();
/// assert!((value - 0.3 / 6.3).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ExtendedEditDistance {
    #[serde(flatten)]
    costs: Costs,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl ExtendedEditDistance {
    /// The distance for English. A jump costs 2, coverage 0.3, a deletion 0.2 and an insertion 1.
    pub fn new() -> Self {
        let costs =
            Costs { jump: 2.0, coverage: 0.3, deletion: 0.2, insertion: 1.0, japanese: false };
        Self { costs, fill: None }
    }

    /// Sets the cost of a jump, α.
    #[must_use]
    pub fn with_jump_cost(mut self, jump: f64) -> Self {
        self.costs.jump = jump;
        self
    }

    /// Sets the cost of a predicted character that is skipped or used again, ρ.
    #[must_use]
    pub fn with_coverage_cost(mut self, coverage: f64) -> Self {
        self.costs.coverage = coverage;
        self
    }

    /// Sets the cost of deleting a predicted character.
    #[must_use]
    pub fn with_deletion_cost(mut self, deletion: f64) -> Self {
        self.costs.deletion = deletion;
        self
    }

    /// Sets the cost of inserting a character of the reference.
    #[must_use]
    pub fn with_insertion_cost(mut self, insertion: f64) -> Self {
        self.costs.insertion = insertion;
        self
    }

    /// Normalises the texts to NFKC, in place of setting English punctuation apart.
    #[must_use]
    pub fn japanese(mut self) -> Self {
        self.costs.japanese = true;
        self
    }

    with_fill!();
}

impl Default for ExtendedEditDistance {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for ExtendedEditDistance {
    const NAME: &str = "ExtendedEditDistance";
    type Statistic = Counts<Costs>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let Costs { jump, coverage, deletion, insertion, .. } = self.costs;
        for (name, cost) in [
            ("jump", jump),
            ("coverage", coverage),
            ("deletion", deletion),
            ("insertion", insertion),
        ] {
            ensure!(
                (0.0..f64::INFINITY).contains(&cost),
                Config,
                "the {name} cost is {cost}; give a finite one that is not negative"
            );
        }
        Ok(())
    }

    fn statistic(&self) -> Counts<Costs> {
        Counts(self.costs)
    }

    fn value(&self, sums: &Tally) -> Option<f64> {
        ratio(sums[0], sums[1]).or(self.fill)
    }
}

/// The sum of the distances, and the number of predictions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Costs {
    #[serde(rename = "jump")]
    jump: f64,
    #[serde(rename = "coverage")]
    coverage: f64,
    #[serde(rename = "deletion")]
    deletion: f64,
    #[serde(rename = "insertion")]
    insertion: f64,
    #[serde(rename = "japanese")]
    japanese: bool,
}

impl Counter for Costs {
    fn width(&self) -> usize {
        2
    }

    fn count(&self, prediction: &str, references: &[String]) -> Vec<f64> {
        let prediction = self.prepared(prediction);
        let distances =
            references.iter().map(|text| self.distance(&prediction, &self.prepared(text)));
        vec![distances.fold(1.0, f64::min), 1.0]
    }
}

/// The authors' rules: punctuation gets a space before it, but in numbers and some abbreviations.
static ENGLISH: LazyLock<Rules> = LazyLock::new(|| {
    Rules::new(&[
        ("[.!?,]", " $0"),
        (r"\s+", " "),
        (r"(\d) ([.,]) (\d)", "$1$2$3"),
        ("(Dr|Jr|Prof|Rev|Gen|Mr|Mt|Mrs|Ms) .", "$1."),
        (r"e \. g \.", "e.g."),
        (r"i \. e \.", "i.e."),
        (r"U \. S \.", "U.S."),
    ])
});

impl Costs {
    fn prepared(&self, text: &str) -> Vec<char> {
        if self.japanese {
            return text.trim_end().nfkc().collect();
        }
        format!(" {} ", ENGLISH.apply(text.trim_end().to_owned())).chars().collect()
    }

    fn distance(&self, prediction: &[char], reference: &[char]) -> f64 {
        let (mut costs, mut visits) =
            (vec![1.0; prediction.len() + 1], vec![0_usize; prediction.len() + 1]);
        costs[0] = 0.0;
        for &wanted in reference {
            let (mut diagonal, mut cheapest): (f64, usize) = (costs[0], 0);
            costs[0] += 1.0;
            for (&given, at) in prediction.iter().zip(1..) {
                let paired = diagonal + f64::from(given != wanted);
                diagonal = costs[at];
                costs[at] =
                    paired.min(costs[at - 1] + self.deletion).min(diagonal + self.insertion);
                cheapest = if costs[at] < costs[cheapest] { at } else { cheapest };
            }
            visits[cheapest] += 1;
            if wanted == ' ' {
                let jump = costs[cheapest] + self.jump;
                costs.iter_mut().for_each(|cost| *cost = cost.min(jump));
            }
        }
        let uneven =
            self.coverage * visits.iter().map(|visits| visits.abs_diff(1)).sum::<usize>() as f64;
        let cost = costs[prediction.len()];
        ratio(cost + uneven, reference.len() as f64 + uneven).unwrap_or(cost)
    }
}
