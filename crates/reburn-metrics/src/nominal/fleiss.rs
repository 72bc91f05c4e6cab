//! Agreement among many raters.

use serde::Serialize;

use crate::custom::{Batch, Measure, Rows, Screen, StateOf, Statistic};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::input::{Input, Ratings};
use crate::math::ratio;
use crate::options::{with_convention, with_fill, with_nan};
use crate::state::{Extremes, Partial, Tally, Totals};
use crate::{Convention, NanPolicy, Result};

/// Fleiss' kappa: how much more often two raters of a subject agree than chance would have them. It is
/// undefined if only one category is ever chosen.
///
/// Subjects may have different numbers of raters. One with fewer than two counts only toward how common
/// each category is.
///
/// # Shapes
///
/// `[subjects, categories]`, holding how many raters chose each category.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let value = FleissKappa::new(2).evaluate([[3, 0], [0, 3], [2, 1], [1, 2]])?.unwrap();
/// assert!((value - 1.0 / 3.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct FleissKappa {
    #[serde(flatten)]
    votes: Votes,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl FleissKappa {
    /// The metric for that many categories.
    pub fn new(categories: usize) -> Self {
        let votes = Votes { categories, scores: false, nan: NanPolicy::Reject };
        Self { votes, convention: Convention::Standard, fill: None }
    }

    /// Takes scores of shape `[subjects, categories, raters]` in place of counts. Each rater chooses the
    /// category of highest score, or the first of several.
    #[must_use]
    pub fn of_scores(mut self) -> Self {
        self.votes.scores = true;
        self
    }

    with_nan!(votes.nan);
    with_convention!(convention);
    with_fill!();

    fn kappa(&self, (chosen, agreement, squares, raters): &StateOf<Self>) -> Option<f64> {
        let (agreement, votes, guard) = if self.convention.is_torchmetrics() {
            // It takes every subject to have as many raters as the one with most.
            let raters = raters.max()?;
            (
                ratio(squares.mean()? - raters, raters * (raters - 1.0))?,
                squares.weight() * raters,
                GUARD,
            )
        } else {
            (agreement.mean(None)?, chosen.iter().sum(), 0.0)
        };
        let chance: f64 = chosen.iter().map(|count| (count / votes).powi(2)).sum();
        ratio(agreement - chance, 1.0 - chance + guard)
    }
}

/// What TorchMetrics adds to the denominator.
const GUARD: f64 = 1e-5;

impl Measure for FleissKappa {
    const NAME: &str = "FleissKappa";
    type Statistic = Votes;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        ensure!(self.votes.categories > 0, Config, "there are 0 categories; give at least 1");
        Ok(())
    }

    fn statistic(&self) -> Votes {
        self.votes
    }

    fn value(&self, votes: &StateOf<Self>) -> Option<f64> {
        self.kappa(votes).or(self.fill)
    }
}

/// The votes for each category. Then, over subjects: the share of pairs of raters that agree, the sum
/// of the squared counts, and the number of raters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Votes {
    #[serde(rename = "categories")]
    categories: usize,
    #[serde(rename = "scores")]
    scores: bool,
    #[serde(rename = "nan")]
    nan: NanPolicy,
}

impl Votes {
    fn counts(&self, ratings: &[f64]) -> Vec<f64> {
        if !self.scores {
            return ratings.to_vec();
        }
        let (mut counts, raters) = (vec![0.0; self.categories], ratings.len() / self.categories);
        for rater in 0..raters {
            let score = |category: usize| ratings[category * raters + rater];
            let better = |best, next| if score(next) > score(best) { next } else { best };
            counts[(0..self.categories).fold(0, better)] += 1.0;
        }
        counts
    }
}

impl Statistic for Votes {
    type Input = Ratings;
    type State = (Tally, Partial, Totals, Extremes);

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<f64, ()>(self.categories, "categories")
    }

    fn empty(&self) -> Self::State {
        (Tally::new(self.categories), Partial::default(), Totals::default(), Extremes::default())
    }

    fn stage(&self, input: &Ratings) -> Result<Batch> {
        let (shape, categories) = (input.ratings.shape(), self.categories);
        ensure!(
            shape.len() == 2 + usize::from(self.scores) && shape[1] == categories,
            Shape,
            "ratings have shape {shape:?}; give counts as [subjects, {categories}], or after \
             `of_scores` give [subjects, {categories}, raters]"
        );
        input.elementwise()
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.nan)?;
        let valid = |count: f64| self.scores || (count >= 0.0 && count.fract() == 0.0);
        screen.require(0, valid, "a count of raters must be a whole number, and not negative")
    }

    fn fold(&self, (chosen, agreement, squares, raters): &mut Self::State, rows: &Rows) {
        for row in rows.iter() {
            let counts = self.counts(row.values(0));
            counts.iter().enumerate().for_each(|(category, &count)| chosen.add(category, count));
            let (all, square): (f64, f64) =
                (counts.iter().sum(), counts.iter().map(|n| n * n).sum());
            agreement.add(ratio(square - all, all * (all - 1.0)), 1.0);
            squares.add(square, 1.0);
            raters.add(all);
        }
    }
}
