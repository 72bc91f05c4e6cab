//! What the losses and accuracies of many tasks come to.

use std::fmt;

use reburn_metrics::prelude::MeanInterval;
use reburn_metrics::prelude::*;
use serde::{Deserialize, Serialize};

/// How far a loss must rise, in units of its size before adaptation, to count as diverged. A step that
/// only overfits a few examples raises it by a small multiple, and an unstable one soon by far more.
const DIVERGENT_RISE: f64 = 10.0;

/// How well the tasks' queries are predicted after some number of adaptation steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Score {
    /// The objective's loss, over all the tasks.
    pub loss: Estimate,
    /// The share of right answers, for a classification objective.
    pub accuracy: Option<Estimate>,
    /// The number of tasks whose loss isn't finite, or has risen by more than ten times its size before
    /// adaptation. That size is taken to be at least the mean one of all the tasks.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub diverged: usize,
    /// The loss over the other tasks, if some diverged and some didn't.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loss_of_rest: Option<Estimate>,
}

/// A mean over tasks. It prints as `0.9870 ± 0.0040`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The mean. It isn't finite if any task's value isn't.
    #[serde(deserialize_with = "null_as_nan")]
    pub mean: f64,
    /// Half the width of its 95% confidence interval; `None` for one task, or a mean that isn't finite.
    pub ci95: Option<f64>,
}

impl Score {
    /// From each task's loss before adaptation, its loss now, and its accuracy now.
    pub(super) fn of(before: &[f64], losses: Vec<f64>, accuracies: Option<Vec<f64>>) -> Self {
        let sizes: Vec<_> =
            before.iter().map(|loss| loss.abs()).filter(|it| it.is_finite()).collect();
        let typical = sizes.iter().sum::<f64>() / sizes.len() as f64;
        let diverged = |loss: f64, before: f64| {
            !loss.is_finite() || loss - before > DIVERGENT_RISE * before.abs().max(typical)
        };
        let pairs = losses.iter().zip(before).filter(|(loss, before)| !diverged(**loss, **before));
        let rest: Vec<f64> = pairs.map(|(loss, _)| *loss).collect();
        Self {
            diverged: losses.len() - rest.len(),
            loss_of_rest: (1..losses.len()).contains(&rest.len()).then(|| Estimate::of(rest)),
            loss: Estimate::of(losses),
            accuracy: accuracies.map(Estimate::of),
        }
    }
}

impl Estimate {
    fn of(values: Vec<f64>) -> Self {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let interval =
            mean.is_finite().then(|| MeanInterval::new().evaluate(values).ok()).flatten();
        let ci95 = interval.flatten().map(|interval| interval.half_width());
        Self { mean, ci95: ci95.filter(|width| width.is_finite()) }
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(4);
        write!(f, "{:.digits$}", self.mean)?;
        self.ci95.map_or(Ok(()), |width| write!(f, " ± {width:.digits$}"))
    }
}

/// JSON has no NaN or infinity, and writes them as null.
fn null_as_nan<'de, D: serde::Deserializer<'de>>(value: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(value)?.unwrap_or(f64::NAN))
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}
