//! Kendall's rank correlation, and its test.

use std::f64::consts::SQRT_2;

use serde::Serialize;

use super::outputs::{Outputs, with_outputs};
use super::pair_counts::PairCounts;
use super::ranks::{Points, sorted};
use super::summary::Each;
use crate::Result;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::math::{mean, ratio};

/// Kendall's tau, by default tau-b, which allows for ties. It keeps every pair, and takes no weights.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Kendall::new().evaluate(([1.0, 2.0, 3.0], [1.0, 3.0, 2.0])), Ok(Some(1.0 / 3.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Kendall {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "variant", skip_serializing_if = "Tau::is_b")]
    variant: Tau,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Kendall {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::ONE, variant: Tau::B, fill: None }
    }

    /// Sets how ties are allowed for.
    #[must_use]
    pub fn with_variant(self, variant: Tau) -> Self {
        Self { variant, ..self }
    }

    /// Reports each output's p-value in place of tau. In a tuple the two share their state.
    #[must_use]
    pub fn p_values(self, alternative: Alternative) -> KendallPValues {
        KendallPValues { kendall: self, alternative }
    }

    with_outputs!();

    fn tau(&self, counts: &PairCounts) -> Option<f64> {
        let PairCounts { samples, all, untied, balance, ties: [x, y] } = *counts;
        let scale = match self.variant {
            Tau::A if self.layout.convention.is_torchmetrics() => untied,
            Tau::A => all,
            Tau::B => ((all - x.pairs) * (all - y.pairs)).sqrt(),
            Tau::C => samples * samples * (1.0 - ratio(1.0, x.distinct.min(y.distinct))?) / 2.0,
        };
        ratio(balance, scale)
    }
}

impl Default for Kendall {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Kendall {
    const NAME: &str = "Kendall";
    type Statistic = Each<Points>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<Points> {
        Each(self.layout, Points)
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for Kendall {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|list| self.tau(&PairCounts::of(&sorted(list))).or(self.fill)).collect()
    }
}

/// What [`Kendall`] divides the concordant less the discordant pairs by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Tau {
    /// All pairs. TorchMetrics takes those without a tie, which gives Goodman and Kruskal's gamma.
    A,
    /// The geometric mean of the pairs that don't tie in predictions, and that don't in targets.
    B,
    /// Stuart's bound, for two scales with different numbers of levels.
    C,
}

impl Tau {
    fn is_b(&self) -> bool {
        *self == Self::B
    }
}

/// The hypothesis against which a correlation of 0 is tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Alternative {
    /// It is not 0.
    TwoSided,
    /// It is negative.
    Less,
    /// It is positive.
    Greater,
}

/// Each output's p-value, by the normal approximation with its correction for ties, which is rough below
/// some 30 samples. [`Kendall::p_values`] makes it.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let test = Kendall::new().p_values(Alternative::Greater);
/// assert_eq!(test.evaluate(([1.0, 2.0, 3.0], [1.0, 2.0, 1.0])), Ok(vec![Some(0.5)]));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct KendallPValues {
    #[serde(flatten)]
    kendall: Kendall,
    #[serde(rename = "alternative")]
    alternative: Alternative,
}

impl KendallPValues {
    fn of(&self, counts: &PairCounts) -> Option<f64> {
        let Kendall { variant, layout, .. } = self.kendall;
        let heeds_ties = !(variant == Tau::A && layout.convention.is_torchmetrics());
        let z = ratio(counts.balance, counts.variance(heeds_ties).sqrt())?;
        let above = |z: f64| libm::erfc(z / SQRT_2) / 2.0;
        Some(match self.alternative {
            Alternative::TwoSided => 2.0 * above(z.abs()),
            Alternative::Less => above(-z),
            Alternative::Greater => above(z),
        })
    }
}

impl Measure for KendallPValues {
    const NAME: &str = "KendallPValues";
    type Statistic = Each<Points>;
    type Value = Vec<Option<f64>>;

    fn check(&self) -> Result<()> {
        self.kendall.check()
    }

    fn statistic(&self) -> Each<Points> {
        self.kendall.statistic()
    }

    fn value(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs
            .iter()
            .map(|list| self.of(&PairCounts::of(&sorted(list))).or(self.kendall.fill))
            .collect()
    }
}
