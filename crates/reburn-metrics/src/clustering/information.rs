//! Mutual information, and its scalings.

use std::collections::BTreeMap;

use serde::Serialize;

use super::contingency::{Contingency, Information, Table};
use crate::custom::Measure;
use crate::math::ratio;
use crate::options::with_fill;
use crate::state::PairTally;

/// The mutual information of the two partitions, in nats.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let value = MutualInfo::new().evaluate(([5, 5, 9, 9], [1, 1, 0, 0]))?.unwrap();
/// assert!((value - 2f64.ln()).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct MutualInfo {
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl MutualInfo {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_fill!();
}

impl Measure for MutualInfo {
    const NAME: &str = "MutualInfo";
    type Statistic = Contingency;
    type Value = Option<f64>;

    fn statistic(&self) -> Contingency {
        Contingency
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        Table::of(tally).map(|table| table.information().shared).or(self.fill)
    }
}

/// The mutual information divided by a mean of the two entropies, by default the arithmetic one.
/// It is undefined if that mean is 0, as when both partitions are a single cluster.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(NormalizedMutualInfo::new().evaluate(([5, 5, 9, 9], [1, 1, 0, 0])), Ok(Some(1.0)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct NormalizedMutualInfo {
    #[serde(rename = "mean", skip_serializing_if = "EntropyMean::is_arithmetic")]
    mean: EntropyMean,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl NormalizedMutualInfo {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets which mean of the two entropies to divide by.
    #[must_use]
    pub fn with_mean(self, mean: EntropyMean) -> Self {
        Self { mean, ..self }
    }

    with_fill!();
}

impl Measure for NormalizedMutualInfo {
    const NAME: &str = "NormalizedMutualInfo";
    type Statistic = Contingency;
    type Value = Option<f64>;

    fn statistic(&self) -> Contingency {
        Contingency
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        let information = Table::of(tally).map(|table| table.information());
        information.and_then(|both| ratio(both.shared, self.mean.of(both))).or(self.fill)
    }
}

/// [`NormalizedMutualInfo`] less what chance would give: 1 for equal partitions, and near 0 for
/// unrelated ones. It is undefined if both are a single cluster, or both all singletons.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let value = AdjustedMutualInfo::new().evaluate(([5, 5, 9, 9], [0, 1, 0, 1]))?.unwrap();
/// assert!((value + 0.5).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct AdjustedMutualInfo {
    #[serde(rename = "mean", skip_serializing_if = "EntropyMean::is_arithmetic")]
    mean: EntropyMean,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl AdjustedMutualInfo {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets which mean of the two entropies to divide by.
    #[must_use]
    pub fn with_mean(self, mean: EntropyMean) -> Self {
        Self { mean, ..self }
    }

    with_fill!();
}

impl Measure for AdjustedMutualInfo {
    const NAME: &str = "AdjustedMutualInfo";
    type Statistic = Contingency;
    type Value = Option<f64>;

    fn statistic(&self) -> Contingency {
        Contingency
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        Table::of(tally).and_then(|table| adjusted(&table, self.mean)).or(self.fill)
    }
}

/// A mean of two entropies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum EntropyMean {
    /// The lesser.
    Min,
    /// The root of their product.
    Geometric,
    /// Half their sum.
    #[default]
    Arithmetic,
    /// The greater.
    Max,
}

impl EntropyMean {
    fn is_arithmetic(&self) -> bool {
        *self == Self::Arithmetic
    }

    fn of(self, Information { predictions, targets, .. }: Information) -> f64 {
        match self {
            Self::Min => predictions.min(targets),
            Self::Geometric => (predictions * targets).sqrt(),
            Self::Arithmetic => predictions.midpoint(targets),
            Self::Max => predictions.max(targets),
        }
    }
}

fn adjusted(table: &Table, mean: EntropyMean) -> Option<f64> {
    let information = table.information();
    // No shuffle changes such a partition, and rounding must not hide that 0 is divided by 0.
    let trivial = |sizes: &[u64]| sizes.len() == 1 || sizes.len() as u64 == table.total;
    if trivial(&table.rows) || trivial(&table.columns) {
        return ratio(0.0, mean.of(information) - EntropyMean::Min.of(information));
    }
    let expected = expected_information(table);
    ratio(information.shared - expected, mean.of(information) - expected)
}

/// The mean mutual information over all shuffles of one partition (Vinh, Epps and Bailey, 2010).
fn expected_information(table: &Table) -> f64 {
    let [rows, columns] = [&table.rows, &table.columns].map(|sizes| {
        let mut repeats = BTreeMap::<u64, f64>::new();
        sizes.iter().for_each(|&size| *repeats.entry(size).or_default() += 1.0);
        repeats
    });
    let cells = rows.iter().flat_map(|row| columns.iter().map(move |column| (row, column)));
    let total = table.total as f64;
    cells.map(|((&a, m), (&b, n))| m * n * expected_in_cell(a as f64, b as f64, total)).sum()
}

/// A count that is this much less likely than the likeliest adds nothing to an f64.
const NEGLIGIBLE: f64 = 1e-20;

/// One cell's term, whose count is hypergeometric. Walking outward from the likeliest count needs no
/// factorials, and stops after some standard deviations.
fn expected_in_cell(row: f64, column: f64, total: f64) -> f64 {
    let term =
        |count: f64| if count > 0.0 { count * (total * count / (row * column)).ln() } else { 0.0 };
    // The chance of `count + 1` over that of `count`. Both ends of the range stop the walk.
    let odds = |count: f64| {
        (row - count) * (column - count) / ((count + 1.0) * (total - row - column + count + 1.0))
    };
    let likeliest = ((row + 1.0) * (column + 1.0) / (total + 2.0)).floor();
    let (mut sum, mut mass) = (term(likeliest), 1.0);
    for step in [1.0, -1.0] {
        let (mut count, mut chance) = (likeliest, 1.0);
        loop {
            chance *= if step > 0.0 { odds(count) } else { odds(count - 1.0).recip() };
            count += step;
            if chance < NEGLIGIBLE {
                break;
            }
            sum += chance * term(count);
            mass += chance;
        }
    }
    sum / mass / total
}
