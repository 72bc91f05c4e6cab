//! Accuracy under the best naming of the clusters.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::contingency::{Contingency, Table};
use crate::custom::Measure;
use crate::math::best_assignment;
use crate::options::with_fill;
use crate::state::PairTally;

/// The accuracy when each cluster stands for a class of its own, under the best such pairing. The
/// samples of a cluster that is left without a class are wrong.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(ClusterAccuracy::new().evaluate(([5, 5, 9, 7], [1, 1, 0, 0])), Ok(Some(0.75)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct ClusterAccuracy {
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl ClusterAccuracy {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_fill!();
}

impl Measure for ClusterAccuracy {
    const NAME: &str = "ClusterAccuracy";
    type Statistic = Contingency;
    type Value = Option<f64>;

    fn statistic(&self) -> Contingency {
        Contingency
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        Table::of(tally).map(accuracy).or(self.fill)
    }
}

fn accuracy(Table { rows, columns, cells, total }: Table) -> f64 {
    let cells: FxHashMap<_, _> = cells.into_iter().collect();
    let shared = |row, column| cells.get(&(row, column)).map_or(0.0, |&count| count as f64);
    let pairs = best_assignment(rows.len(), columns.len(), shared);
    pairs.into_iter().map(|(row, column)| shared(row, column)).sum::<f64>() / total as f64
}
