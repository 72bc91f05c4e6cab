//! The area under the ROC curve, on a logarithmic axis.

use serde::Serialize;

use super::counts::with_average;
use super::ranking::{Ranking, Sides, Sorted};
use super::sweep::{Area, Averaging, Settings, Sweep, area_within, roc_points, with_settings};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure};
use crate::error::ensure;
use crate::options::with_fill;

/// The mean true positive rate over the logarithm of the false positive rate, from 0.001 to 0.1 by
/// default. It favours finding positives early. The curve's points are joined by straight lines on that
/// axis. It is undefined without both positives and negatives, and the default average is macro.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let log_auc = LogAuc::new(Task::binary(Predictions::Logits));
/// assert_eq!(log_auc.evaluate(([4.0, 3.0, 2.0, 1.0], [1, 0, 1, 0])), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LogAuc {
    #[serde(flatten)]
    settings: Settings,
    #[serde(flatten)]
    averaging: Averaging,
    #[serde(rename = "fpr_range")]
    fpr_range: [f64; 2],
}

impl LogAuc {
    /// The exact metric for `task`, which keeps every score. Each multiclass class is ranked
    /// against the rest.
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task), averaging: Averaging::MACRO, fpr_range: [0.001, 0.1] }
    }

    /// Sets the false positive rates between which the area is taken.
    #[must_use]
    pub fn with_fpr_range(self, low: f64, high: f64) -> Self {
        Self { fpr_range: [low, high], ..self }
    }

    with_average!(averaging.average);
    with_fill!(averaging.fill);
    with_settings!();
}

impl Area for LogAuc {
    fn averaging(&self) -> &Averaging {
        &self.averaging
    }

    fn area(&self, ranking: &Ranking, sorted: &Sorted) -> Option<f64> {
        let points = roc_points(ranking, sorted).filter(|_| sorted.totals().fp > 0.0)?;
        let [low, high] = self.fpr_range.map(f64::ln);
        Some(area_within(&points, self.fpr_range, f64::ln) / (high - low))
    }

    fn their_fill(_: &Ranking) -> Option<f64> {
        None
    }
}

impl Measure for LogAuc {
    const NAME: &str = "LogAuc";
    type Statistic = Ranking;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let [low, high] = self.fpr_range;
        ensure!(
            0.0 < low && low < high && high <= 1.0,
            Config,
            "the false positive rates run from {low} to {high}; give rising ones above 0, up to 1"
        );
        self.settings.check()
    }

    fn statistic(&self) -> Ranking {
        self.settings.statistic()
    }

    fn value(&self, scores: &Sides) -> Self::Value {
        self.overall(&self.statistic(), scores)
    }
}

impl Breakdown for LogAuc {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, scores: &Sides) -> Vec<Self::Value> {
        self.each(&self.statistic(), scores)
    }
}
