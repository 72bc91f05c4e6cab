//! How far a decision can be trusted.

use serde::Serialize;

use super::counts::{Average, Cell, Counts};
use super::ratios::{Ratio, Settings, with_settings};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::math::ratio;

/// The share of positive decisions that are right: TP / (TP + FP).
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let precision = Precision::new(Task::binary(Predictions::Probabilities));
/// assert_eq!(precision.evaluate(([0.9, 0.8], [1, 0])), Ok(Some(0.5)));
/// assert_eq!(precision.evaluate(([0.1, 0.2], [1, 0])), Ok(None));
/// assert_eq!(precision.with_fill(0.0).evaluate(([0.1, 0.2], [1, 0])), Ok(Some(0.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Precision {
    #[serde(flatten)]
    settings: Settings,
}

impl Precision {
    /// The metric for `task`, with [`Average::Macro`].
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task, Average::Macro) }
    }

    with_settings!();
}

impl Ratio for Precision {
    const THEIR_TOP_K_NEEDS_TARGETS: bool = true;

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, cell: &Cell) -> Option<f64> {
        ratio(cell.tp, cell.predicted())
    }
}

impl Measure for Precision {
    const NAME: &str = "Precision";
    type Statistic = Counts;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.settings.check()
    }

    fn statistic(&self) -> Counts {
        self.settings.statistic()
    }

    fn value(&self, counts: &StateOf<Self>) -> Option<f64> {
        self.overall(counts)
    }
}

impl Breakdown for Precision {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, counts: &StateOf<Self>) -> Vec<Option<f64>> {
        self.each(counts)
    }
}

/// The share of negative decisions that are right: TN / (TN + FN).
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let npv = NegativePredictiveValue::new(Task::binary(Predictions::Labels));
/// assert_eq!(npv.evaluate(([0, 0, 1], [0, 1, 1])), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct NegativePredictiveValue {
    #[serde(flatten)]
    settings: Settings,
}

impl NegativePredictiveValue {
    /// The metric for `task`, with [`Average::Macro`].
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task, Average::Macro) }
    }

    with_settings!();
}

impl Ratio for NegativePredictiveValue {
    const THEIR_TOP_K_NEEDS_TARGETS: bool = true;

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, cell: &Cell) -> Option<f64> {
        ratio(cell.tn, cell.tn + cell.fn_)
    }
}

impl Measure for NegativePredictiveValue {
    const NAME: &str = "NegativePredictiveValue";
    type Statistic = Counts;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.settings.check()
    }

    fn statistic(&self) -> Counts {
        self.settings.statistic()
    }

    fn value(&self, counts: &StateOf<Self>) -> Option<f64> {
        self.overall(counts)
    }
}

impl Breakdown for NegativePredictiveValue {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, counts: &StateOf<Self>) -> Vec<Option<f64>> {
        self.each(counts)
    }
}
