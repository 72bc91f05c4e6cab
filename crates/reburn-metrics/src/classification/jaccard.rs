//! Intersection over union.

use serde::Serialize;

use super::counts::{Average, Cell, Counts};
use super::ratios::{Ratio, Settings, with_settings};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::math::ratio;

/// Intersection over union: TP / (TP + FP + FN).
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let jaccard = Jaccard::new(Task::binary(Predictions::Labels));
/// assert_eq!(jaccard.evaluate(([1, 1, 0], [1, 0, 0])), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Jaccard {
    #[serde(flatten)]
    settings: Settings,
}

impl Jaccard {
    /// The metric for `task`, with [`Average::Macro`].
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task, Average::Macro) }
    }

    with_settings!();
}

impl Ratio for Jaccard {
    const THEY_COUNT_THE_IGNORED: bool = false;

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, cell: &Cell) -> Option<f64> {
        ratio(cell.tp, cell.actual() + cell.fp)
    }
}

impl Measure for Jaccard {
    const NAME: &str = "Jaccard";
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

impl Breakdown for Jaccard {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, counts: &StateOf<Self>) -> Vec<Option<f64>> {
        self.each(counts)
    }
}
