//! The mean with its confidence interval.

use serde::Serialize;

use super::student;
use crate::custom::{Batch, Measure, Rows, Screen, Statistic};
use crate::input::{Input, Values};
use crate::interval::check_level;
use crate::options::with_nan;
use crate::state::Moments;
use crate::{Interval, NanPolicy, Result};

/// The mean with its confidence interval, as few-shot results are reported.
///
/// Give it one value for each task or episode. The interval is Student's, which for hundreds of
/// tasks is the customary 1.96 standard errors, and is infinite for one. It takes no weights.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let mut accuracy = MeanInterval::new().init()?;
/// for task_accuracy in [0.8, 1.0, 0.9, 0.9] {
///     accuracy.update(task_accuracy)?;
/// }
/// assert_eq!(format!("{:.2}", accuracy.compute()?.unwrap()), "0.90 ± 0.13");
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MeanInterval {
    #[serde(rename = "level")]
    level: f64,
    #[serde(rename = "nan")]
    nan: NanPolicy,
}

impl MeanInterval {
    /// The mean with its 95% interval.
    pub fn new() -> Self {
        Self { level: 0.95, nan: NanPolicy::Reject }
    }

    /// Sets the confidence level, between 0 and 1.
    #[must_use]
    pub fn with_level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    with_nan!(nan);
}

impl Default for MeanInterval {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for MeanInterval {
    const NAME: &str = "MeanInterval";
    type Statistic = Sampled;
    type Value = Option<Interval>;

    fn check(&self) -> Result<()> {
        check_level(self.level)
    }

    fn statistic(&self) -> Sampled {
        Sampled(self.nan)
    }

    fn value(&self, moments: &Moments) -> Option<Interval> {
        let value = moments.mean()?;
        let count = moments.weight() as u64;
        let standard_error =
            moments.variance(1.0).map_or(f64::INFINITY, |v| (v / count as f64).sqrt());
        let reach = standard_error * student::critical_value(self.level, count.max(2) - 1);
        Some(Interval { value, low: value - reach, high: value + reach, standard_error, count })
    }
}

#[derive(Clone, PartialEq)]
pub struct Sampled(NanPolicy);

impl Statistic for Sampled {
    type Input = Values;
    type State = Moments;

    fn stage(&self, input: &Values) -> Result<Batch> {
        input.elementwise()?.unweighted()
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.0)
    }

    fn fold(&self, moments: &mut Moments, rows: &Rows) {
        rows.iter().for_each(|row| moments.add(row.value(0), 1.0));
    }
}
