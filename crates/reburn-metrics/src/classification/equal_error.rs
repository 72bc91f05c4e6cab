//! Where the two kinds of error are equally common.

use serde::Serialize;

use super::counts::with_average;
use super::curves::CurvePoint;
use super::ranking::{Ranking, Sides, Sorted};
use super::sweep::{Area, Averaging, Settings, Sweep, roc_points, with_settings};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure};
use crate::options::with_fill;

/// The false positive rate at which the ROC curve has the same false negative rate. It is undefined
/// without both positives and negatives. The default average is macro.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let eer = EqualErrorRate::new(Task::binary(Predictions::Logits));
/// assert_eq!(eer.evaluate(([4.0, 3.0, 2.0, 1.0], [1, 0, 1, 0])), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct EqualErrorRate {
    #[serde(flatten)]
    settings: Settings,
    #[serde(flatten)]
    averaging: Averaging,
}

impl EqualErrorRate {
    /// The exact metric for `task`, which keeps every score. Each multiclass class is ranked
    /// against the rest.
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task), averaging: Averaging::MACRO }
    }

    with_average!(averaging.average);
    with_fill!(averaging.fill);
    with_settings!();
}

impl Area for EqualErrorRate {
    fn averaging(&self) -> &Averaging {
        &self.averaging
    }

    fn area(&self, ranking: &Ranking, sorted: &Sorted) -> Option<f64> {
        let points = roc_points(ranking, sorted)?;
        if ranking.task.convention.is_torchmetrics() {
            // The first of the nearest points, by distances in f32.
            let gap = |point: &CurvePoint| (point.x as f32 - (1.0 - point.y as f32)).abs();
            let nearest = points.iter().min_by(|a, b| gap(a).total_cmp(&gap(b)))?;
            return Some((nearest.x + 1.0 - nearest.y) / 2.0);
        }
        // This rises from −1 at the first point to 1 at the last.
        let gap = |point: &CurvePoint| point.x + point.y - 1.0;
        let after = points.partition_point(|point| gap(point) < 0.0);
        let (a, b) = (&points[after - 1], points.get(after)?);
        Some(a.x + (b.x - a.x) * gap(a) / (gap(a) - gap(b)))
    }
}

impl Measure for EqualErrorRate {
    const NAME: &str = "EqualErrorRate";
    type Statistic = Ranking;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.settings.check()
    }

    fn statistic(&self) -> Ranking {
        self.settings.statistic()
    }

    fn value(&self, scores: &Sides) -> Self::Value {
        self.overall(&self.statistic(), scores)
    }
}

impl Breakdown for EqualErrorRate {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, scores: &Sides) -> Vec<Self::Value> {
        self.each(&self.statistic(), scores)
    }
}
