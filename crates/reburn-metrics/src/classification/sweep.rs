//! What the metrics share that sweep a threshold over the scores.

use std::sync::Arc;

use serde::Serialize;

use super::counts::Average;
use super::curves::CurvePoint;
use super::ranking::{Cutoff, Ranking, Sides, Sorted, Thresholds};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure};
use crate::error::ensure;
use crate::math::ratio;
use crate::options::per_class;

/// A metric of a curve, at thresholds of your own. The metric's `at_thresholds` makes it.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let roc = Roc::new(Task::binary(Predictions::Probabilities)).at_thresholds([0.5, 0.99]);
/// let curve = roc.evaluate(([0.999, 0.9, 0.8, 0.1], [1, 1, 0, 0]))?.unwrap();
/// let thresholds: Vec<_> = curve.points.iter().map(|point| point.threshold).collect();
/// assert_eq!(thresholds, [None, Some(0.99), Some(0.5), Some(0.0)]);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct AtThresholds<M> {
    #[serde(rename = "binned")]
    measure: M,
    #[serde(rename = "at")]
    thresholds: Arc<[f64]>,
}

impl<M: Sweep> AtThresholds<M> {
    pub(super) fn new(measure: M, thresholds: impl IntoIterator<Item = f64>) -> Self {
        let mut thresholds: Vec<_> = thresholds.into_iter().collect();
        thresholds.sort_unstable_by(f64::total_cmp);
        thresholds.dedup();
        Self { measure, thresholds: thresholds.into() }
    }

    per_class!();
}

impl<M: Sweep> Measure for AtThresholds<M> {
    const NAME: &str = M::NAME;
    type Statistic = Ranking;
    type Value = M::Value;

    fn check(&self) -> Result<()> {
        self.measure.check()?;
        ensure!(
            self.measure.statistic().thresholds == Thresholds::Exact,
            Config,
            "there is both a count of thresholds and a list; give one of the two"
        );
        ensure!(!self.thresholds.is_empty(), Config, "there are 0 thresholds; give at least 1");
        for threshold in self.thresholds.iter() {
            ensure!(
                (0.0..=1.0).contains(threshold),
                Config,
                "a threshold is {threshold}; give probabilities, also for logits"
            );
        }
        Ok(())
    }

    fn statistic(&self) -> Ranking {
        Ranking {
            thresholds: Thresholds::Listed(self.thresholds.clone()),
            ..self.measure.statistic()
        }
    }

    fn value(&self, scores: &Sides) -> M::Value {
        self.measure.overall(&self.statistic(), scores)
    }
}

impl<M: Sweep> Breakdown for AtThresholds<M> {
    fn parts(&self) -> usize {
        self.measure.statistic().task.classes
    }

    fn values(&self, scores: &Sides) -> Vec<M::Value> {
        self.measure.each(&self.statistic(), scores)
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Settings {
    #[serde(rename = "task")]
    pub(super) task: Task,
    #[serde(rename = "thresholds")]
    pub(super) thresholds: Option<usize>,
}

impl Settings {
    pub(super) fn new(task: Task) -> Self {
        Self { task, thresholds: None }
    }

    pub(super) fn check(&self) -> Result<()> {
        let count = self.thresholds.unwrap_or(2);
        ensure!(count >= 2, Config, "there are {count} thresholds; give at least 2");
        self.task.check_scores()
    }

    pub(super) fn statistic(&self) -> Ranking {
        Ranking {
            task: self.task,
            thresholds: self.thresholds.map_or(Thresholds::Exact, Thresholds::Even),
        }
    }
}

/// A metric that reads sorted scores, at whichever thresholds the `ranking` has.
pub trait Sweep: Measure<Statistic = Ranking> {
    /// The value of one class, or of several pooled.
    fn of(&self, ranking: &Ranking, sorted: &Sorted) -> Self::Value;

    fn overall(&self, ranking: &Ranking, scores: &Sides) -> Self::Value {
        self.of(ranking, &ranking.sorted(scores, 0..ranking.task.classes))
    }

    fn each(&self, ranking: &Ranking, scores: &Sides) -> Vec<Self::Value> {
        classes(ranking, scores).map(|sorted| self.of(ranking, &sorted)).collect()
    }
}

fn classes(ranking: &Ranking, scores: &Sides) -> impl Iterator<Item = Sorted> {
    (0..ranking.task.classes).map(|class| ranking.sorted(scores, class..class + 1))
}

/// How an [`Area`]'s classes become one number.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Averaging {
    #[serde(rename = "average")]
    pub(super) average: Average,
    #[serde(rename = "fill")]
    pub(super) fill: Option<f64>,
}

impl Averaging {
    pub(super) const MACRO: Self = Self { average: Average::Macro, fill: None };
}

/// A sweep that gives one number for each class.
pub trait Area: Measure<Statistic = Ranking, Value = Option<f64>> {
    fn averaging(&self) -> &Averaging;

    fn area(&self, ranking: &Ranking, sorted: &Sorted) -> Option<f64>;

    /// What TorchMetrics puts for a class without an area, unless that is NaN.
    fn their_fill(_: &Ranking) -> Option<f64> {
        Some(0.0)
    }
}

impl<A: Area> Sweep for A {
    fn of(&self, ranking: &Ranking, sorted: &Sorted) -> Option<f64> {
        let theirs = A::their_fill(ranking).filter(|_| ranking.task.convention.is_torchmetrics());
        self.area(ranking, sorted).or(self.averaging().fill).or(theirs)
    }

    fn overall(&self, ranking: &Ranking, scores: &Sides) -> Option<f64> {
        let (task, Averaging { average, fill }) = (&ranking.task, *self.averaging());
        // Scores predict no class, so a multiclass class occurs only as a target.
        let all_occur = !task.is_multiclass() || task.convention.is_torchmetrics();
        let classes = classes(ranking, scores).filter(|it| all_occur || it.totals().tp > 0.0);
        // The user's fill value is left to the mean, which knows it from a value that has diverged.
        let of = |sorted: &Sorted| match fill {
            Some(_) => self.area(ranking, sorted),
            None => self.of(ranking, sorted),
        };
        let classes = classes.map(|sorted| (of(&sorted), sorted.totals().tp));
        let pooled = || of(&ranking.sorted(scores, 0..task.classes));
        let value = average.apply(task, pooled, classes, fill);
        value.or(A::their_fill(ranking).filter(|_| task.convention.is_torchmetrics()))
    }
}

/// The point at which nothing is called positive, and then one for each threshold.
pub(super) fn trace(
    sorted: &Sorted,
    first_y: f64,
    point: impl Fn(Cutoff) -> (f64, f64),
) -> Vec<CurvePoint> {
    let mut points = vec![CurvePoint { x: 0.0, y: first_y, threshold: None }];
    sorted.sweep(|_, step| {
        let (x, y) = point(step);
        points.push(CurvePoint { x, y, threshold: Some(step.threshold) });
    });
    points
}

/// The ROC curve, unless a side has no samples. TorchMetrics takes that side's rate to be 0.
pub(super) fn roc_points(ranking: &Ranking, sorted: &Sorted) -> Option<Vec<CurvePoint>> {
    let all = sorted.totals();
    if !(all.tp > 0.0 && all.fp > 0.0 || ranking.task.convention.is_torchmetrics()) {
        return None;
    }
    let rate = |some, all| ratio(some, all).unwrap_or(0.0);
    let mut points = trace(sorted, 0.0, |step| (rate(step.fp, all.fp), rate(step.tp, all.tp)));
    if points.get(1).is_some_and(|first| first.threshold == ranking.start()) {
        points.remove(0);
    }
    Some(points)
}

/// The area under a curve between two values of x, by trapezoids whose widths are on the given `scale`.
pub(super) fn area_within(
    points: &[CurvePoint],
    [low, high]: [f64; 2],
    scale: fn(f64) -> f64,
) -> f64 {
    let trapezoid = |(a, b): (&CurvePoint, &CurvePoint)| {
        let (left, right) = (a.x.max(low), b.x.min(high));
        let height = |x: f64| a.y + (b.y - a.y) * ((x - a.x) / (b.x - a.x));
        if left < right {
            (scale(right) - scale(left)) * (height(left) + height(right)) / 2.0
        } else {
            0.0
        }
    };
    points.iter().zip(&points[1..]).map(trapezoid).sum()
}

/// The builder methods for a metric's `settings`.
macro_rules! with_settings {
    () => {
        /// Uses `count` thresholds, spaced evenly from probability 0 to 1, in constant memory.
        #[must_use]
        pub fn with_thresholds(mut self, count: usize) -> Self {
            self.settings.thresholds = Some(count);
            self
        }

        /// Uses these probabilities and 0 as the thresholds, in constant memory.
        #[must_use]
        pub fn at_thresholds(
            self,
            probabilities: impl IntoIterator<Item = f64>,
        ) -> $crate::classification::AtThresholds<Self> {
            $crate::classification::AtThresholds::new(self, probabilities)
        }

        $crate::options::per_class!();
    };
}
pub(super) use with_settings;
