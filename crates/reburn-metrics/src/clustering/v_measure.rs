//! Rosenberg and Hirschberg's homogeneity, completeness and V-measure.

use serde::Serialize;

use super::contingency::{Contingency, Table};
use crate::Result;
use crate::custom::Measure;
use crate::error::ensure;
use crate::math::ratio;
use crate::options::with_fill;
use crate::state::PairTally;

/// The share of the classes' entropy that the clusters explain: 1 if no cluster mixes classes. It is
/// undefined for a single class.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let value = Homogeneity::new().evaluate(([1, 2, 3, 4], [0, 0, 1, 1]))?.unwrap();
/// assert!((value - 1.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Homogeneity {
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Homogeneity {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_fill!();
}

impl Measure for Homogeneity {
    const NAME: &str = "Homogeneity";
    type Statistic = Contingency;
    type Value = Option<f64>;

    fn statistic(&self) -> Contingency {
        Contingency
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        let information = Table::of(tally).map(|table| table.information());
        information.and_then(|both| ratio(both.shared, both.targets)).or(self.fill)
    }
}

/// The share of the clusters' entropy that the classes explain: 1 if no class is split. It is
/// undefined for a single cluster.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let value = Completeness::new().evaluate(([1, 2, 3, 4], [0, 0, 1, 1]))?.unwrap();
/// assert!((value - 0.5).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Completeness {
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Completeness {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_fill!();
}

impl Measure for Completeness {
    const NAME: &str = "Completeness";
    type Statistic = Contingency;
    type Value = Option<f64>;

    fn statistic(&self) -> Contingency {
        Contingency
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        let information = Table::of(tally).map(|table| table.information());
        information.and_then(|both| ratio(both.shared, both.predictions)).or(self.fill)
    }
}

/// The harmonic mean of [`Homogeneity`] and [`Completeness`]. It is undefined if both partitions are
/// a single cluster.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let value = VMeasure::new().with_beta(2.0).evaluate(([1, 2, 3, 4], [0, 0, 1, 1]))?.unwrap();
/// assert!((value - 0.6).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct VMeasure {
    #[serde(rename = "beta")]
    beta: f64,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl VMeasure {
    /// The mean with equal weights.
    pub fn new() -> Self {
        Self { beta: 1.0, fill: None }
    }

    /// Weighs completeness `beta` times as much as homogeneity.
    #[must_use]
    pub fn with_beta(self, beta: f64) -> Self {
        Self { beta, ..self }
    }

    with_fill!();
}

impl Default for VMeasure {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for VMeasure {
    const NAME: &str = "VMeasure";
    type Statistic = Contingency;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let beta = self.beta;
        ensure!(beta > 0.0 && beta.is_finite(), Config, "beta is {beta}; give a positive number");
        Ok(())
    }

    fn statistic(&self) -> Contingency {
        Contingency
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        let measure = |table: Table| {
            let both = table.information();
            ratio((1.0 + self.beta) * both.shared, self.beta * both.predictions + both.targets)
        };
        Table::of(tally).and_then(measure).or(self.fill)
    }
}
