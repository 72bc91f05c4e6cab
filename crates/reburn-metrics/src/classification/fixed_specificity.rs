//! The best point of the ROC curve, when sensitivity or specificity has a floor.

use serde::Serialize;

use super::curves::CurvePoint;
use super::operating_point::{OperatingPoint, check_least};
use super::ranking::{Ranking, Sides, Sorted};
use super::sweep::{Settings, Sweep, roc_points, with_settings};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure};

/// The greatest sensitivity, or recall, among the thresholds whose specificity is high enough. It is
/// undefined without both positives and negatives.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let best = SensitivityAtSpecificity::new(Task::binary(Predictions::Probabilities), 0.9);
/// let point = best.evaluate(([0.9, 0.7, 0.5, 0.3], [1, 0, 1, 0]))?.unwrap();
/// assert_eq!((point.value, point.threshold), (0.5, Some(0.9)));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SensitivityAtSpecificity {
    #[serde(flatten)]
    settings: Settings,
    #[serde(rename = "min_specificity")]
    min_specificity: f64,
}

impl SensitivityAtSpecificity {
    /// The exact metric for a least specificity from 0 to 1. Classes are pooled, unless `per_class`
    /// is used.
    pub fn new(task: Task, min_specificity: f64) -> Self {
        Self { settings: Settings::new(task), min_specificity }
    }

    with_settings!();
}

impl Sweep for SensitivityAtSpecificity {
    fn of(&self, ranking: &Ranking, sorted: &Sorted) -> Option<OperatingPoint> {
        let (least, theirs) = (self.min_specificity, ranking.task.convention.is_torchmetrics());
        // The subtraction may round a specificity that is exactly the least one to just below it.
        // TorchMetrics lets it, and in f32.
        let allowed = |fpr: f64| {
            if theirs {
                1.0 - fpr as f32 >= least as f32
            } else {
                1.0 - fpr >= least - f64::EPSILON
            }
        };
        best_point(ranking, sorted, |point| allowed(point.x).then_some(point.y))
    }
}

impl Measure for SensitivityAtSpecificity {
    const NAME: &str = "SensitivityAtSpecificity";
    type Statistic = Ranking;
    type Value = Option<OperatingPoint>;

    fn check(&self) -> Result<()> {
        check_least("specificity", self.min_specificity)?;
        self.settings.check()
    }

    fn statistic(&self) -> Ranking {
        self.settings.statistic()
    }

    fn value(&self, scores: &Sides) -> Self::Value {
        self.overall(&self.statistic(), scores)
    }
}

impl Breakdown for SensitivityAtSpecificity {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, scores: &Sides) -> Vec<Self::Value> {
        self.each(&self.statistic(), scores)
    }
}

/// The greatest specificity among the thresholds whose sensitivity, or recall, is high enough. It is
/// undefined without both positives and negatives.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let best = SpecificityAtSensitivity::new(Task::binary(Predictions::Probabilities), 0.9);
/// let point = best.evaluate(([0.9, 0.7, 0.5, 0.3], [1, 0, 1, 0]))?.unwrap();
/// assert_eq!((point.value, point.threshold), (0.5, Some(0.5)));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SpecificityAtSensitivity {
    #[serde(flatten)]
    settings: Settings,
    #[serde(rename = "min_sensitivity")]
    min_sensitivity: f64,
}

impl SpecificityAtSensitivity {
    /// The exact metric for a least sensitivity from 0 to 1. Classes are pooled, unless `per_class`
    /// is used.
    pub fn new(task: Task, min_sensitivity: f64) -> Self {
        Self { settings: Settings::new(task), min_sensitivity }
    }

    with_settings!();
}

impl Sweep for SpecificityAtSensitivity {
    fn of(&self, ranking: &Ranking, sorted: &Sorted) -> Option<OperatingPoint> {
        best_point(ranking, sorted, |point| {
            (point.y >= self.min_sensitivity).then_some(1.0 - point.x)
        })
    }
}

impl Measure for SpecificityAtSensitivity {
    const NAME: &str = "SpecificityAtSensitivity";
    type Statistic = Ranking;
    type Value = Option<OperatingPoint>;

    fn check(&self) -> Result<()> {
        check_least("sensitivity", self.min_sensitivity)?;
        self.settings.check()
    }

    fn statistic(&self) -> Ranking {
        self.settings.statistic()
    }

    fn value(&self, scores: &Sides) -> Self::Value {
        self.overall(&self.statistic(), scores)
    }
}

impl Breakdown for SpecificityAtSensitivity {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, scores: &Sides) -> Vec<Self::Value> {
        self.each(&self.statistic(), scores)
    }
}

/// `merit` gives an allowed point's value. Of equal ones the highest threshold wins.
fn best_point(
    ranking: &Ranking,
    sorted: &Sorted,
    merit: impl Fn(&CurvePoint) -> Option<f64>,
) -> Option<OperatingPoint> {
    let allowed = |point: CurvePoint| {
        Some(OperatingPoint { value: merit(&point)?, threshold: point.threshold })
    };
    let points = roc_points(ranking, sorted)?.into_iter().filter_map(allowed);
    let best = points.reduce(|best, next| if next.value > best.value { next } else { best });
    best.or(Some(OperatingPoint { value: 0.0, threshold: None }))
}
