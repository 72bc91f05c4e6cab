//! Precision and recall in one number.

use serde::Serialize;

use super::counts::{Average, Cell, Counts};
use super::ratios::{Ratio, Settings, with_settings};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::error::ensure;
use crate::math::ratio;

/// The harmonic mean of precision and recall: 2 TP / (2 TP + FP + FN).
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let f1 = F1::new(Task::binary(Predictions::Labels));
/// assert_eq!(f1.evaluate(([1, 1, 0], [1, 0, 1])), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct F1 {
    #[serde(flatten)]
    settings: Settings,
}

impl F1 {
    /// The metric for `task`, with [`Average::Macro`].
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task, Average::Macro) }
    }

    with_settings!();
}

impl Ratio for F1 {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, cell: &Cell) -> Option<f64> {
        ratio(2.0 * cell.tp, cell.actual() + cell.predicted())
    }
}

impl Measure for F1 {
    const NAME: &str = "F1";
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

impl Breakdown for F1 {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, counts: &StateOf<Self>) -> Vec<Option<f64>> {
        self.each(counts)
    }
}

/// [`F1`] with recall counting `beta` times as much as precision.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let f2 = FBeta::new(Task::binary(Predictions::Labels), 2.0);
/// assert_eq!(f2.evaluate(([1, 1], [1, 0])), Ok(Some(5.0 / 6.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct FBeta {
    #[serde(flatten)]
    settings: Settings,
    #[serde(rename = "beta")]
    beta: f64,
}

impl FBeta {
    /// The metric for `task`, with [`Average::Macro`].
    pub fn new(task: Task, beta: f64) -> Self {
        Self { settings: Settings::new(task, Average::Macro), beta }
    }

    with_settings!();
}

impl Ratio for FBeta {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, cell: &Cell) -> Option<f64> {
        let square = self.beta * self.beta;
        ratio((1.0 + square) * cell.tp, square * cell.actual() + cell.predicted())
    }
}

impl Measure for FBeta {
    const NAME: &str = "FBeta";
    type Statistic = Counts;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let beta = self.beta;
        ensure!(beta > 0.0 && beta.is_finite(), Config, "beta is {beta}; give a positive number");
        self.settings.check()
    }

    fn statistic(&self) -> Counts {
        self.settings.statistic()
    }

    fn value(&self, counts: &StateOf<Self>) -> Option<f64> {
        self.overall(counts)
    }
}

impl Breakdown for FBeta {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, counts: &StateOf<Self>) -> Vec<Option<f64>> {
        self.each(counts)
    }
}
