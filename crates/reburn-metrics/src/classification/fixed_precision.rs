//! The best point of the precision-recall curve, when one of the two has a floor.

use serde::Serialize;

use super::operating_point::{OperatingPoint, check_least};
use super::ranking::{Ranking, Sides, Sorted};
use super::sweep::{Settings, Sweep, with_settings};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure};

/// The greatest recall among the thresholds whose precision is high enough, or 0 if none is. It is
/// undefined without positives.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let best = RecallAtFixedPrecision::new(Task::binary(Predictions::Probabilities), 0.9);
/// let point = best.evaluate(([0.9, 0.7, 0.5, 0.3], [1, 0, 1, 0]))?.unwrap();
/// assert_eq!((point.value, point.threshold), (0.5, Some(0.9)));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RecallAtFixedPrecision {
    #[serde(flatten)]
    settings: Settings,
    #[serde(rename = "min_precision")]
    min_precision: f64,
}

impl RecallAtFixedPrecision {
    /// The exact metric for a least precision from 0 to 1. Classes are pooled, unless `per_class`
    /// is used.
    pub fn new(task: Task, min_precision: f64) -> Self {
        Self { settings: Settings::new(task), min_precision }
    }

    with_settings!();
}

impl Sweep for RecallAtFixedPrecision {
    fn of(&self, ranking: &Ranking, sorted: &Sorted) -> Option<OperatingPoint> {
        best_point(ranking, sorted, |precision, recall| {
            (precision >= self.min_precision).then_some((recall, precision))
        })
    }
}

impl Measure for RecallAtFixedPrecision {
    const NAME: &str = "RecallAtFixedPrecision";
    type Statistic = Ranking;
    type Value = Option<OperatingPoint>;

    fn check(&self) -> Result<()> {
        check_least("precision", self.min_precision)?;
        self.settings.check()
    }

    fn statistic(&self) -> Ranking {
        self.settings.statistic()
    }

    fn value(&self, scores: &Sides) -> Self::Value {
        self.overall(&self.statistic(), scores)
    }
}

impl Breakdown for RecallAtFixedPrecision {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, scores: &Sides) -> Vec<Self::Value> {
        self.each(&self.statistic(), scores)
    }
}

/// The greatest precision among the thresholds whose recall is high enough. It is undefined without
/// positives.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let best = PrecisionAtFixedRecall::new(Task::binary(Predictions::Probabilities), 0.9);
/// let point = best.evaluate(([0.9, 0.7, 0.5, 0.3], [1, 0, 1, 0]))?.unwrap();
/// assert_eq!((point.value, point.threshold), (2.0 / 3.0, Some(0.5)));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PrecisionAtFixedRecall {
    #[serde(flatten)]
    settings: Settings,
    #[serde(rename = "min_recall")]
    min_recall: f64,
}

impl PrecisionAtFixedRecall {
    /// The exact metric for a least recall from 0 to 1. Classes are pooled, unless `per_class`
    /// is used.
    pub fn new(task: Task, min_recall: f64) -> Self {
        Self { settings: Settings::new(task), min_recall }
    }

    with_settings!();
}

impl Sweep for PrecisionAtFixedRecall {
    fn of(&self, ranking: &Ranking, sorted: &Sorted) -> Option<OperatingPoint> {
        best_point(ranking, sorted, |precision, recall| {
            (recall >= self.min_recall).then_some((precision, recall))
        })
    }
}

impl Measure for PrecisionAtFixedRecall {
    const NAME: &str = "PrecisionAtFixedRecall";
    type Statistic = Ranking;
    type Value = Option<OperatingPoint>;

    fn check(&self) -> Result<()> {
        check_least("recall", self.min_recall)?;
        self.settings.check()
    }

    fn statistic(&self) -> Ranking {
        self.settings.statistic()
    }

    fn value(&self, scores: &Sides) -> Self::Value {
        self.overall(&self.statistic(), scores)
    }
}

impl Breakdown for PrecisionAtFixedRecall {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, scores: &Sides) -> Vec<Self::Value> {
        self.each(&self.statistic(), scores)
    }
}

/// `merit` gives an allowed point's value, and what breaks a tie, from its precision and recall.
fn best_point(
    ranking: &Ranking,
    sorted: &Sorted,
    merit: impl Fn(f64, f64) -> Option<(f64, f64)>,
) -> Option<OperatingPoint> {
    let positives = sorted.totals().tp;
    let (mut best, mut threshold) = ((0.0, 0.0), None);
    sorted.sweep(|_, step| {
        let merit = merit(step.precision(), step.tp / positives);
        if let Some(better) = merit.filter(|&merit| step.tp > 0.0 && merit > best) {
            (best, threshold) = (better, Some(step.threshold));
        }
    });
    let defined = positives > 0.0 || ranking.task.convention.is_torchmetrics();
    defined.then_some(OperatingPoint { value: best.0, threshold })
}
