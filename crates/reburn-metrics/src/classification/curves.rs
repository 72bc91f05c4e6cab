//! ROC and precision-recall curves.

use serde::{Deserialize, Serialize};

use super::ranking::{Cutoff, Ranking, Sides, Sorted};
use super::sweep::{Settings, Sweep, trace, with_settings};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure};

/// The value of [`Roc`] or [`PrecisionRecallCurve`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Curve {
    /// The point at which nothing is called positive, then one for each distinct score, descending.
    pub points: Vec<CurvePoint>,
}

/// A point on a [`Curve`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CurvePoint {
    /// The false positive rate on a ROC curve, or the recall.
    pub x: f64,
    /// The true positive rate on a ROC curve, or the precision.
    pub y: f64,
    /// The least prediction that is called positive here, and `None` at the first point.
    /// For multiclass logits it is the logit of the class's softmax probability. By
    /// [`Convention::TorchMetrics`](crate::Convention::TorchMetrics) it is always a probability.
    pub threshold: Option<f64>,
}

/// The ROC curve, from (0, 0) to (1, 1). Classes are pooled, unless `per_class` is used.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let roc = Roc::new(Task::binary(Predictions::Probabilities));
/// let point = roc.evaluate(([0.9, 0.2], [1, 0]))?.unwrap().points[1];
/// assert_eq!((point.x, point.y, point.threshold), (0.0, 1.0, Some(0.9)));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Roc {
    #[serde(flatten)]
    settings: Settings,
}

impl Roc {
    /// The exact metric for `task`, which keeps every score. Each multiclass class is ranked
    /// against the rest.
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task) }
    }

    with_settings!();
}

impl Sweep for Roc {
    fn of(&self, _: &Ranking, sorted: &Sorted) -> Option<Curve> {
        let all = sorted.totals();
        let point = |step: Cutoff| (step.fp / all.fp, step.tp / all.tp);
        (all.tp > 0.0 && all.fp > 0.0).then(|| Curve { points: trace(sorted, 0.0, point) })
    }
}

impl Measure for Roc {
    const NAME: &str = "Roc";
    type Statistic = Ranking;
    type Value = Option<Curve>;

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

impl Breakdown for Roc {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, scores: &Sides) -> Vec<Self::Value> {
        self.each(&self.statistic(), scores)
    }
}

/// Precision against recall, from (0, 1). Classes are pooled, unless `per_class` is used.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let curve = PrecisionRecallCurve::new(Task::binary(Predictions::Probabilities));
/// let point = curve.evaluate(([0.9, 0.2], [0, 1]))?.unwrap().points[2];
/// assert_eq!((point.x, point.y), (1.0, 0.5));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PrecisionRecallCurve {
    #[serde(flatten)]
    settings: Settings,
}

impl PrecisionRecallCurve {
    /// The exact metric for `task`, which keeps every score. Each multiclass class is ranked
    /// against the rest.
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task) }
    }

    with_settings!();
}

impl Sweep for PrecisionRecallCurve {
    fn of(&self, _: &Ranking, sorted: &Sorted) -> Option<Curve> {
        let all = sorted.totals();
        let point = |step: Cutoff| (step.tp / all.tp, step.precision());
        (all.tp > 0.0).then(|| Curve { points: trace(sorted, 1.0, point) })
    }
}

impl Measure for PrecisionRecallCurve {
    const NAME: &str = "PrecisionRecallCurve";
    type Statistic = Ranking;
    type Value = Option<Curve>;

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

impl Breakdown for PrecisionRecallCurve {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, scores: &Sides) -> Vec<Self::Value> {
        self.each(&self.statistic(), scores)
    }
}
