//! ROC and precision-recall curves, and the areas under them.

use serde::{Deserialize, Serialize};

use super::counts::Average;
use super::ranking::{Cutoff, Ranking, Sorted};
use super::ratios::with_average;
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::error::ensure;
use crate::math::ratio;
use crate::options::{per_class, with_fill};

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

/// What the four metrics share. `$of` reads one class, or all of them pooled.
macro_rules! ranking {
    (
        $(#[$doc:meta])*
        $name:ident as $stored:literal
        { $(#[$key:meta] $field:ident: $type:ty = $default:expr),* } -> $value:ty,
        |$this:ident, $state:ident| $whole:expr, |$sorted:ident| $part:expr
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Serialize)]
        pub struct $name {
            #[serde(rename = "task")]
            task: Task,
            #[serde(rename = "thresholds")]
            thresholds: Option<usize>,
            $(#[$key] $field: $type,)*
        }

        impl $name {
            /// The exact metric for `task`, which keeps every score. Each multiclass class is
            /// ranked against the rest.
            pub fn new(task: Task) -> Self {
                Self { task, thresholds: None, $($field: $default,)* }
            }

            /// Uses `count` thresholds, spaced evenly from probability 0 to 1, in constant memory.
            #[must_use]
            pub fn with_thresholds(self, count: usize) -> Self {
                Self { thresholds: Some(count), ..self }
            }

            per_class!();
        }

        impl Measure for $name {
            const NAME: &str = $stored;
            type Statistic = Ranking;
            type Value = $value;

            fn check(&self) -> Result<()> {
                let count = self.thresholds.unwrap_or(2);
                ensure!(count >= 2, Config, "there are {count} thresholds; give at least 2");
                self.task.check_scores()
            }

            fn statistic(&self) -> Ranking {
                Ranking { task: self.task, thresholds: self.thresholds }
            }

            fn value(&self, $state: &StateOf<Self>) -> $value {
                let $this = self;
                $whole
            }
        }

        impl Breakdown for $name {
            fn parts(&self) -> usize {
                self.task.classes
            }

            fn values(&self, state: &StateOf<Self>) -> Vec<$value> {
                let ($this, ranking) = (self, self.statistic());
                let classes = (0..self.task.classes).map(|class| ranking.sorted(state, class..class + 1));
                classes.map(|$sorted| $part).collect()
            }
        }
    };
}

macro_rules! areas {
    ($($(#[$doc:meta])* $name:ident as $stored:literal: $area:ident;)+) => {$(
        ranking! {
            $(#[$doc])*
            $name as $stored {
                #[serde(rename = "average")]
                average: Average = Average::Macro,
                #[serde(rename = "fill")]
                fill: Option<f64> = None
            } -> Option<f64>,
            |m, state| averaged(&m.statistic(), state, m.average, m.fill, $area),
            |sorted| class_area(&m.statistic(), &sorted, m.fill, $area)
        }

        impl $name {
            with_average!();
            with_fill!();
        }
    )+};
}

macro_rules! curves {
    ($($(#[$doc:meta])* $name:ident as $stored:literal: $curve:ident;)+) => {$(
        ranking! {
            $(#[$doc])*
            $name as $stored {} -> Option<Curve>,
            |_m, state| $curve(&_m.statistic().sorted(state, 0.._m.task.classes)),
            |sorted| $curve(&sorted)
        }
    )+};
}

areas! {
    /// The area under the ROC curve: the chance that a positive outranks a negative, with ties
    /// counting half. It is undefined without both. The default average is macro.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let auroc = Auroc::new(Task::binary(Predictions::Logits));
    /// assert_eq!(auroc.evaluate(([50.0, 60.0, 70.0, 80.0], [0, 1, 0, 1])), Ok(Some(0.75)));
    /// ```
    Auroc as "Auroc": AUROC;

    /// The mean of the precisions at which positives are found, without interpolation. It is
    /// undefined without positives. The default average is macro.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let ap = AveragePrecision::new(Task::binary(Predictions::Probabilities));
    /// assert_eq!(ap.evaluate(([0.9, 0.7, 0.5, 0.3], [1, 0, 0, 1])), Ok(Some(0.75)));
    /// ```
    AveragePrecision as "AveragePrecision": AVERAGE_PRECISION;
}

curves! {
    /// The ROC curve, from (0, 0) to (1, 1). Classes are pooled, unless `per_class` is used.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let roc = Roc::new(Task::binary(Predictions::Probabilities));
    /// let point = roc.evaluate(([0.9, 0.2], [1, 0]))?.unwrap().points[1];
    /// assert_eq!((point.x, point.y, point.threshold), (0.0, 1.0, Some(0.9)));
    /// # Ok::<(), reburn_metrics::Error>(())
    /// ```
    Roc as "Roc": roc;

    /// Precision against recall, from (0, 1). Classes are pooled, unless `per_class` is used.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let curve = PrecisionRecallCurve::new(Task::binary(Predictions::Probabilities));
    /// let point = curve.evaluate(([0.9, 0.2], [0, 1]))?.unwrap().points[2];
    /// assert_eq!((point.x, point.y), (1.0, 0.5));
    /// # Ok::<(), reburn_metrics::Error>(())
    /// ```
    PrecisionRecallCurve as "PrecisionRecallCurve": precision_recall;
}

/// An area, and whether TorchMetrics leaves it undefined for a class that is never the target.
#[derive(Clone, Copy)]
struct Area {
    of: fn(&Ranking, &Sorted) -> Option<f64>,
    needs_positives: fn(&Ranking) -> bool,
}

const AUROC: Area = Area { of: auroc, needs_positives: |_| false };
const AVERAGE_PRECISION: Area = Area {
    of: |_, sorted| average_precision(sorted),
    needs_positives: |ranking| ranking.task.is_multiclass() && ranking.thresholds.is_none(),
};

fn class_area(ranking: &Ranking, sorted: &Sorted, fill: Option<f64>, area: Area) -> Option<f64> {
    let zero = ranking.task.convention.fill(None, 0.0).filter(|_| !(area.needs_positives)(ranking));
    (area.of)(ranking, sorted).or(fill).or(zero)
}

fn averaged(
    ranking: &Ranking,
    state: &StateOf<Auroc>,
    average: Average,
    fill: Option<f64>,
    area: Area,
) -> Option<f64> {
    let task = &ranking.task;
    let classes = (0..task.classes).map(|class| ranking.sorted(state, class..class + 1));
    // Scores predict no class, so a multiclass class occurs only as a target.
    let all_occur = !task.is_multiclass() || task.convention.is_torchmetrics();
    let classes = classes.filter(|sorted| all_occur || sorted.totals().tp > 0.0);
    // The user's fill value is left to the mean, which knows it from a value that has diverged.
    let of = |sorted: &Sorted| match fill {
        Some(_) => (area.of)(ranking, sorted),
        None => class_area(ranking, sorted, None, area),
    };
    let classes = classes.map(|sorted| (of(&sorted), sorted.totals().tp));
    let value = average.apply(task, || of(&ranking.sorted(state, 0..task.classes)), classes, fill);
    task.convention.fill(value, 0.0)
}

fn auroc(ranking: &Ranking, sorted: &Sorted) -> Option<f64> {
    // TorchMetrics' binned curve starts at its last threshold, and so lacks the area before it.
    let cut_off = ranking.task.convention.is_torchmetrics() && ranking.thresholds.is_some();
    let (mut twice, all) = (0.0, sorted.totals());
    sorted.sweep(|before, step| {
        if !(cut_off && step.threshold == 1.0) {
            twice += (step.fp - before.fp) * (step.tp + before.tp);
        }
    });
    ratio(twice / 2.0, all.tp * all.fp)
}

fn average_precision(sorted: &Sorted) -> Option<f64> {
    let mut sum = 0.0;
    sorted.sweep(|before, step| sum += (step.tp - before.tp) * precision(step));
    ratio(sum, sorted.totals().tp)
}

fn roc(sorted: &Sorted) -> Option<Curve> {
    let all = sorted.totals();
    let point = |step: Cutoff| (step.fp / all.fp, step.tp / all.tp);
    (all.tp > 0.0 && all.fp > 0.0).then(|| trace(sorted, 0.0, point))
}

fn precision_recall(sorted: &Sorted) -> Option<Curve> {
    let all = sorted.totals();
    (all.tp > 0.0).then(|| trace(sorted, 1.0, |step| (step.tp / all.tp, precision(step))))
}

fn precision(step: Cutoff) -> f64 {
    step.tp / (step.tp + step.fp)
}

fn trace(sorted: &Sorted, first_y: f64, point: impl Fn(Cutoff) -> (f64, f64)) -> Curve {
    let mut points = vec![CurvePoint { x: 0.0, y: first_y, threshold: None }];
    sorted.sweep(|_, step| {
        let (x, y) = point(step);
        points.push(CurvePoint { x, y, threshold: Some(step.threshold) });
    });
    Curve { points }
}
