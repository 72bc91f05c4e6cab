//! The variance ratio criterion.

use std::collections::BTreeMap;

use serde::Serialize;

use super::points::{Points, add_point};
use crate::Result;
use crate::custom::{Batch, Measure, Rows, Screen, StateOf, Statistic};
use crate::input::Labelled;
use crate::math::ratio;
use crate::options::{with_fill, with_nan};
use crate::state::Moments;

/// The Calinski–Harabasz score: the variance between clusters over that within them. Higher is better.
///
/// It keeps moments for each cluster, and no point. It is undefined for a single cluster, and if no
/// cluster has any spread.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([[0.0], [2.0], [10.0], [12.0]], [0, 0, 1, 1]);
/// assert_eq!(CalinskiHarabasz::new(1).evaluate(batch), Ok(Some(50.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CalinskiHarabasz {
    #[serde(flatten)]
    points: Points,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl CalinskiHarabasz {
    /// The metric for points with that many features.
    pub fn new(features: usize) -> Self {
        Self { points: Points::new(features), fill: None }
    }

    with_nan!(points.nan);
    with_fill!();
}

impl Measure for CalinskiHarabasz {
    const NAME: &str = "CalinskiHarabasz";
    type Statistic = Spreads;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.points.check()
    }

    fn statistic(&self) -> Spreads {
        Spreads(self.points)
    }

    fn value(&self, clusters: &StateOf<Self>) -> Option<f64> {
        variance_ratio(clusters).or(self.fill)
    }
}

fn variance_ratio(clusters: &BTreeMap<i64, Vec<Moments>>) -> Option<f64> {
    let (mut between, mut within) = (0.0, 0.0);
    for feature in 0..clusters.values().next()?.len() {
        let mut centroids = Moments::default();
        for moments in clusters.values().map(|cluster| &cluster[feature]) {
            centroids.add(moments.mean()?, moments.weight());
            within += moments.variance(0.0)? * moments.weight();
        }
        between += centroids.variance(0.0)? * centroids.weight();
    }
    let samples: f64 = clusters.values().map(|cluster| cluster[0].weight()).sum();
    let count = clusters.len() as f64;
    ratio(between * (samples - count), within * (count - 1.0))
}

/// The moments of each feature in each cluster.
#[derive(Clone, PartialEq)]
pub struct Spreads(Points);

impl Statistic for Spreads {
    type Input = Labelled;
    type State = BTreeMap<i64, Vec<Moments>>;

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        self.0.stage(input)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.0.screen(screen)
    }

    fn fold(&self, clusters: &mut Self::State, rows: &Rows) {
        let empty = || vec![Moments::default(); self.0.features];
        for row in rows.iter() {
            add_point(clusters.entry(row.value(1) as i64).or_insert_with(empty), row.values(0));
        }
    }
}
