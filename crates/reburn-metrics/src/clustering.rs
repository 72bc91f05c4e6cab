//! Metrics that compare two partitions of the same samples.
//!
//! Both take [`Labelled`] input without weights: `(clusters, classes)` of one shape. The ids may be
//! any integers below 2⁵³ in size, and only their equality matters.

use std::collections::BTreeMap;

use crate::Result;
use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::input::{Input, Labelled};
use crate::math::{pairs, ratio};
use crate::options::plain_measures;
use crate::state::PairTally;

plain_measures! {
    /// The adjusted Rand index: 1 for equal partitions, and near 0 for unrelated ones. It is
    /// undefined if both are a single cluster, or both all singletons.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(AdjustedRand::new().evaluate(([5, 5, 9, 9], [0, 1, 0, 1])), Ok(Some(-0.5)));
    /// ```
    AdjustedRand as "AdjustedRand": sealed::Contingency = sealed::Contingency, adjusted_rand;

    /// The mutual information divided by the arithmetic mean of the two entropies. It is undefined
    /// if both partitions are a single cluster.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(NormalizedMutualInfo::new().evaluate(([5, 5, 9, 9], [1, 1, 0, 0])), Ok(Some(1.0)));
    /// ```
    NormalizedMutualInfo as "NormalizedMutualInfo": sealed::Contingency = sealed::Contingency, normalized_mutual_info;
}

/// The sizes of the clusters, of the classes, and of their intersections.
fn sizes(table: &PairTally) -> [Vec<u64>; 3] {
    let (mut clusters, mut classes) = (BTreeMap::new(), BTreeMap::new());
    for ((cluster, class), count) in table.iter() {
        *clusters.entry(cluster).or_default() += count;
        *classes.entry(class).or_default() += count;
    }
    let both = table.iter().map(|(_, count)| count).collect();
    [clusters.into_values().collect(), classes.into_values().collect(), both]
}

fn adjusted_rand(table: &PairTally) -> Option<f64> {
    let all = pairs(table.iter().map(|(_, count)| count).sum());
    let [cluster, class, both] =
        sizes(table).map(|sizes| sizes.into_iter().map(pairs).sum::<i128>());
    let [tp, fp, fn_, tn] = [both, cluster - both, class - both, all - cluster - class + both]
        .map(|count| count as f64);
    ratio(2.0 * (tp * tn - fp * fn_), (tp + fn_) * (fn_ + tn) + (tp + fp) * (fp + tn))
}

fn normalized_mutual_info(table: &PairTally) -> Option<f64> {
    let total = table.iter().map(|(_, count)| count).sum::<u64>() as f64;
    let surprise = |size: u64| size as f64 * (total / size as f64).ln();
    let [cluster, class, both] =
        sizes(table).map(|sizes| sizes.into_iter().map(surprise).sum::<f64>());
    ratio(2.0 * (cluster + class - both), cluster + class).map(|share| share.clamp(0.0, 1.0))
}

mod sealed {
    /// How many samples each cluster shares with each class.
    #[derive(Clone, PartialEq)]
    pub struct Contingency;
}

impl Statistic for sealed::Contingency {
    type Input = Labelled;
    type State = PairTally;

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        input.elementwise()?.unweighted()
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.require_ids(0)?;
        screen.require_ids(1)
    }

    fn fold(&self, table: &mut PairTally, rows: &Rows) {
        rows.iter().for_each(|row| table.add((row.value(0) as i64, row.value(1) as i64)));
    }
}
