//! The area under the precision-recall curve.

use serde::Serialize;

use super::counts::with_average;
use super::ranking::{Ranking, Sides, Sorted};
use super::sweep::{Area, Averaging, Settings, Sweep, with_settings};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure};
use crate::math::ratio;
use crate::options::with_fill;

/// The mean of the precisions at which positives are found, without interpolation. It is
/// undefined without positives. The default average is macro.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let ap = AveragePrecision::new(Task::binary(Predictions::Probabilities));
/// assert_eq!(ap.evaluate(([0.9, 0.7, 0.5, 0.3], [1, 0, 0, 1])), Ok(Some(0.75)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct AveragePrecision {
    #[serde(flatten)]
    settings: Settings,
    #[serde(flatten)]
    averaging: Averaging,
}

impl AveragePrecision {
    /// The exact metric for `task`, which keeps every score. Each multiclass class is ranked
    /// against the rest.
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task), averaging: Averaging::MACRO }
    }

    with_average!(averaging.average);
    with_fill!(averaging.fill);
    with_settings!();
}

impl Area for AveragePrecision {
    fn averaging(&self) -> &Averaging {
        &self.averaging
    }

    fn area(&self, _: &Ranking, sorted: &Sorted) -> Option<f64> {
        let mut sum = 0.0;
        sorted.sweep(|before, step| sum += (step.tp - before.tp) * step.precision());
        ratio(sum, sorted.totals().tp)
    }

    fn their_fill(ranking: &Ranking) -> Option<f64> {
        (!ranking.task.is_multiclass() || ranking.bins().is_some()).then_some(0.0)
    }
}

impl Measure for AveragePrecision {
    const NAME: &str = "AveragePrecision";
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

impl Breakdown for AveragePrecision {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, scores: &Sides) -> Vec<Self::Value> {
        self.each(&self.statistic(), scores)
    }
}
