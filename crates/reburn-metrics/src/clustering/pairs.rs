//! Metrics that count the pairs of samples on which two partitions agree.

use serde::Serialize;

use super::contingency::{Contingency, Table};
use crate::custom::Measure;
use crate::math::{pairs, ratio};
use crate::options::with_fill;
use crate::state::PairTally;

/// The Rand index: the share of pairs that both partitions join, or both part. It is undefined for
/// a single sample.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(RandIndex::new().evaluate(([5, 5, 9, 9], [0, 0, 0, 1])), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RandIndex {
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl RandIndex {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_fill!();
}

impl Measure for RandIndex {
    const NAME: &str = "RandIndex";
    type Statistic = Contingency;
    type Value = Option<f64>;

    fn statistic(&self) -> Contingency {
        Contingency
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        pair_counts(tally)
            .and_then(|[tp, fp, fn_, tn]| ratio(tp + tn, tp + fp + fn_ + tn))
            .or(self.fill)
    }
}

/// The adjusted Rand index: 1 for equal partitions, and near 0 for unrelated ones. It is
/// undefined if both are a single cluster, or both all singletons.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(AdjustedRand::new().evaluate(([5, 5, 9, 9], [0, 1, 0, 1])), Ok(Some(-0.5)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct AdjustedRand {
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl AdjustedRand {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_fill!();
}

impl Measure for AdjustedRand {
    const NAME: &str = "AdjustedRand";
    type Statistic = Contingency;
    type Value = Option<f64>;

    fn statistic(&self) -> Contingency {
        Contingency
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        let adjusted = |[tp, fp, fn_, tn]: [f64; 4]| {
            ratio(2.0 * (tp * tn - fp * fn_), (tp + fn_) * (fn_ + tn) + (tp + fp) * (fp + tn))
        };
        pair_counts(tally).and_then(adjusted).or(self.fill)
    }
}

/// The Fowlkes–Mallows index: the geometric mean of the precision and the recall of joined pairs. It
/// is undefined if either partition is all singletons.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(FowlkesMallows::new().evaluate(([5, 5, 9, 9], [1, 1, 0, 0])), Ok(Some(1.0)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct FowlkesMallows {
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl FowlkesMallows {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_fill!();
}

impl Measure for FowlkesMallows {
    const NAME: &str = "FowlkesMallows";
    type Statistic = Contingency;
    type Value = Option<f64>;

    fn statistic(&self) -> Contingency {
        Contingency
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        pair_counts(tally)
            .and_then(|[tp, fp, fn_, _]| ratio(tp, ((tp + fp) * (tp + fn_)).sqrt()))
            .or(self.fill)
    }
}

/// The pairs that are joined by both partitions, by the clusters alone, by the classes alone, and
/// by neither.
fn pair_counts(tally: &PairTally) -> Option<[f64; 4]> {
    let table = Table::of(tally)?;
    let ([cluster, class, both], all) = (table.sums(pairs), pairs(table.total));
    Some([both, cluster - both, class - both, all - cluster - class + both].map(|n| n as f64))
}
