//! Metrics that compare the width of clusters with the distance between their centroids.

use serde::Serialize;

use super::points::{Cluster, Points, distance};
use crate::Result;
use crate::custom::{Measure, StateOf};
use crate::error::ensure;
use crate::math::{mean, ratio};
use crate::options::{with_fill, with_nan};

/// The Davies–Bouldin score: the mean over clusters of the worst ratio, with any other, of the two
/// mean radii to the distance between the centroids. Lower is better.
///
/// It keeps every point. As in scikit-learn, two clusters with one centroid are not compared. It is
/// undefined if no two clusters are.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([[0.0], [2.0], [10.0], [12.0]], [0, 0, 1, 1]);
/// assert_eq!(DaviesBouldin::new(1).evaluate(batch), Ok(Some(0.2)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct DaviesBouldin {
    #[serde(flatten)]
    points: Points,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl DaviesBouldin {
    /// The metric for points with that many features.
    pub fn new(features: usize) -> Self {
        Self { points: Points::new(features), fill: None }
    }

    with_nan!(points.nan);
    with_fill!();
}

impl Measure for DaviesBouldin {
    const NAME: &str = "DaviesBouldin";
    type Statistic = Points;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.points.check()
    }

    fn statistic(&self) -> Points {
        self.points
    }

    fn value(&self, kept: &StateOf<Self>) -> Option<f64> {
        let widths = |Cluster { centroid, radii }| {
            (centroid, radii.iter().sum::<f64>() / radii.len() as f64)
        };
        let clusters: Vec<_> = self.points.clusters(kept, 2.0).into_iter().map(widths).collect();
        let worst = |(centroid, radius): &(Vec<f64>, f64)| {
            let others = clusters.iter();
            let ratios = others
                .filter_map(|other| ratio(radius + other.1, distance(centroid, &other.0, 2.0)));
            ratios.reduce(f64::max)
        };
        mean(clusters.iter().map(worst), self.fill)
    }
}

/// The Dunn index, in TorchMetrics' form: the least distance between two centroids over the greatest
/// distance of a point from its own. Higher is better.
///
/// It keeps every point. It is undefined for a single cluster, and if no cluster has any spread.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([[0.0], [2.0], [10.0], [12.0]], [0, 0, 1, 1]);
/// assert_eq!(Dunn::new(1).evaluate(batch), Ok(Some(10.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Dunn {
    #[serde(flatten)]
    points: Points,
    #[serde(rename = "p")]
    p: f64,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Dunn {
    /// The metric for points with that many features.
    pub fn new(features: usize) -> Self {
        Self { points: Points::new(features), p: 2.0, fill: None }
    }

    /// Measures distances by the `p`-norm, from 1 to infinity, in place of the Euclidean one.
    #[must_use]
    pub fn with_norm(self, p: f64) -> Self {
        Self { p, ..self }
    }

    with_nan!(points.nan);
    with_fill!();
}

impl Measure for Dunn {
    const NAME: &str = "Dunn";
    type Statistic = Points;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        ensure!(self.p >= 1.0, Config, "the norm's p is {}; give at least 1", self.p);
        self.points.check()
    }

    fn statistic(&self) -> Points {
        self.points
    }

    fn value(&self, kept: &StateOf<Self>) -> Option<f64> {
        let clusters = self.points.clusters(kept, self.p);
        let widest =
            clusters.iter().flat_map(|cluster| &cluster.radii).copied().fold(0.0, f64::max);
        let gaps = clusters.iter().enumerate().flat_map(|(at, one)| {
            clusters[..at].iter().map(|other| distance(&one.centroid, &other.centroid, self.p))
        });
        gaps.reduce(f64::min).and_then(|nearest| ratio(nearest, widest)).or(self.fill)
    }
}
