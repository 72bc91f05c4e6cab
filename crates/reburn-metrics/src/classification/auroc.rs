//! The area under the ROC curve.

use serde::Serialize;

use super::counts::with_average;
use super::ranking::{Ranking, Sides, Sorted};
use super::sweep::{Area, Averaging, Settings, Sweep, area_within, roc_points, with_settings};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure};
use crate::error::ensure;
use crate::math::ratio;
use crate::options::with_fill;

/// The area under the ROC curve: the chance that a positive outranks a negative, with ties
/// counting half. It is undefined without both. The default average is macro.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let auroc = Auroc::new(Task::binary(Predictions::Logits));
/// assert_eq!(auroc.evaluate(([50.0, 60.0, 70.0, 80.0], [0, 1, 0, 1])), Ok(Some(0.75)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Auroc {
    #[serde(flatten)]
    settings: Settings,
    #[serde(flatten)]
    averaging: Averaging,
    #[serde(rename = "max_fpr", skip_serializing_if = "Option::is_none")]
    max_fpr: Option<f64>,
}

impl Auroc {
    /// The exact metric for `task`, which keeps every score. Each multiclass class is ranked
    /// against the rest.
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task), averaging: Averaging::MACRO, max_fpr: None }
    }

    /// Takes the area up to this false positive rate, scaled as McClish does: chance gives 0.5, and
    /// a perfect ranking 1.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let auroc = Auroc::new(Task::binary(Predictions::Logits)).with_max_fpr(0.5);
    /// assert_eq!(auroc.evaluate(([4.0, 3.0, 2.0, 1.0], [1, 1, 0, 0])), Ok(Some(1.0)));
    /// ```
    #[must_use]
    pub fn with_max_fpr(self, rate: f64) -> Self {
        Self { max_fpr: Some(rate), ..self }
    }

    with_average!(averaging.average);
    with_fill!(averaging.fill);
    with_settings!();
}

impl Area for Auroc {
    fn averaging(&self) -> &Averaging {
        &self.averaging
    }

    fn area(&self, ranking: &Ranking, sorted: &Sorted) -> Option<f64> {
        let all = sorted.totals();
        if let Some(limit) = self.max_fpr {
            let points = roc_points(ranking, sorted).filter(|_| all.tp > 0.0 && all.fp > 0.0)?;
            let (area, chance) = (area_within(&points, [0.0, limit], |x| x), limit * limit / 2.0);
            return Some((1.0 + (area - chance) / (limit - chance)) / 2.0);
        }
        let (mut twice, start) = (0.0, ranking.start());
        sorted.sweep(|before, step| {
            if Some(step.threshold) != start {
                twice += (step.fp - before.fp) * (step.tp + before.tp);
            }
        });
        ratio(twice / 2.0, all.tp * all.fp)
    }
}

impl Measure for Auroc {
    const NAME: &str = "Auroc";
    type Statistic = Ranking;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let rate = self.max_fpr.unwrap_or(1.0);
        ensure!(
            rate > 0.0 && rate <= 1.0,
            Config,
            "the greatest false positive rate is {rate}; give one above 0, up to 1"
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

impl Breakdown for Auroc {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, scores: &Sides) -> Vec<Self::Value> {
        self.each(&self.statistic(), scores)
    }
}
