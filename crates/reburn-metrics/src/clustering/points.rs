//! Points in space, each in a cluster.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::input::Labelled;
use crate::state::{List, Moments};
use crate::{NanPolicy, Result};

/// What a metric of geometry takes. As a statistic, it keeps each cluster's points end to end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Points {
    #[serde(rename = "features")]
    pub(super) features: usize,
    #[serde(rename = "nan")]
    pub(super) nan: NanPolicy,
}

impl Points {
    pub(super) fn new(features: usize) -> Self {
        Self { features, nan: NanPolicy::Reject }
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.features > 0, Config, "there are 0 features; give at least 1");
        Ok(())
    }

    /// Each cluster's centroid, and how far its points lie from that by the `p`-norm.
    pub(super) fn clusters(&self, kept: &BTreeMap<i64, List>, p: f64) -> Vec<Cluster> {
        let cluster = |values: &List| {
            let points = values.chunks(self.features);
            let mut moments = vec![Moments::default(); self.features];
            points.clone().for_each(|point| add_point(&mut moments, point));
            let centroid: Vec<f64> = moments.iter().filter_map(Moments::mean).collect();
            Cluster { radii: points.map(|point| distance(point, &centroid, p)).collect(), centroid }
        };
        kept.values().map(cluster).collect()
    }
}

impl Statistic for Points {
    type Input = Labelled;
    type State = BTreeMap<i64, List>;

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        let (points, clusters) = (input.predictions.shape(), input.targets.shape());
        ensure!(
            points.split_last() == Some((&self.features, clusters)),
            Shape,
            "points have shape {points:?} and clusters {clusters:?}; give [samples, {}] and [samples]",
            self.features
        );
        let columns = [("points", input.predictions.clone()), ("clusters", input.targets.clone())];
        Batch::new(clusters, columns, input.weights.clone())?.unweighted()
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.nan)?;
        let remedy = "a point must be finite, and small enough to square, so rescale the features";
        screen.require(0, |x| (x * x).is_finite(), remedy)?;
        screen.require_ids(1)
    }

    fn fold(&self, clusters: &mut Self::State, rows: &Rows) {
        for row in rows.iter() {
            clusters.entry(row.value(1) as i64).or_default().extend(row.values(0));
        }
    }
}

pub(super) struct Cluster {
    pub(super) centroid: Vec<f64>,
    pub(super) radii: Vec<f64>,
}

pub(super) fn add_point(features: &mut [Moments], point: &[f64]) {
    features.iter_mut().zip(point).for_each(|(moments, &x)| moments.add(x, 1.0));
}

/// The `p`-norm of the difference. It is taken relative to the widest gap, so no power overflows.
pub(super) fn distance(a: &[f64], b: &[f64], p: f64) -> f64 {
    let gaps = a.iter().zip(b).map(|(a, b)| (a - b).abs());
    let widest = gaps.clone().fold(0.0, f64::max);
    if widest == 0.0 || p.is_infinite() {
        return widest;
    }
    let power = |share: f64| if p == 2.0 { share * share } else { share.powf(p) };
    widest * gaps.map(|gap| power(gap / widest)).sum::<f64>().powf(p.recip())
}
