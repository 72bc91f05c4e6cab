//! The edit distance itself.

use serde::Serialize;

use super::counts::{Counter, Counts};
use super::distance::{Levenshtein, characters};
use crate::Convention;
use crate::custom::Measure;
use crate::math::ratio;
use crate::options::{with_convention, with_fill};
use crate::state::Tally;

/// The mean number of characters to insert, delete or replace in a prediction. A character is a Unicode
/// scalar value.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = (["rain", "lane"], ["shine", "lane"]);
/// assert_eq!(EditDistance::new().evaluate(batch), Ok(Some(1.5)));
/// assert_eq!(EditDistance::new().with_substitution_cost(2).summed().evaluate(batch), Ok(Some(5.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct EditDistance {
    #[serde(flatten)]
    distances: Distances,
    #[serde(rename = "summed")]
    summed: bool,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl EditDistance {
    /// The distance in which every edit costs 1.
    pub fn new() -> Self {
        let distances = Distances { substitution: 1, convention: Convention::Standard };
        Self { distances, summed: false, fill: None }
    }

    /// Sets the cost of replacing a character. Inserting or deleting one costs 1.
    #[must_use]
    pub fn with_substitution_cost(mut self, substitution: u32) -> Self {
        self.distances.substitution = substitution;
        self
    }

    /// Reports the sum over predictions, in place of the mean.
    #[must_use]
    pub fn summed(mut self) -> Self {
        self.summed = true;
        self
    }

    with_convention!(distances.convention);
    with_fill!();
}

impl Default for EditDistance {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for EditDistance {
    const NAME: &str = "EditDistance";
    type Statistic = Counts<Distances>;
    type Value = Option<f64>;

    fn statistic(&self) -> Counts<Distances> {
        Counts(self.distances)
    }

    fn value(&self, counts: &Tally) -> Option<f64> {
        let value =
            ratio(counts[0], counts[1]).map(|mean| if self.summed { counts[0] } else { mean });
        value.or(self.distances.convention.fill(self.fill, 0.0))
    }
}

/// The total distance, and the number of predictions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Distances {
    #[serde(rename = "substitution")]
    substitution: u32,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
}

impl Counter for Distances {
    const SEVERAL_REFERENCES: bool = false;

    fn width(&self) -> usize {
        2
    }

    fn count(&self, prediction: &str, references: &[String]) -> Vec<f64> {
        let search = Levenshtein {
            substitution: self.substitution,
            beam: self.convention.is_torchmetrics(),
        };
        vec![search.distance(&characters(prediction), &characters(&references[0])) as f64, 1.0]
    }
}
