//! How much of each side is found.

use serde::Serialize;

use super::counts::{Average, Cell, Counts};
use super::ratios::{Ratio, Settings, with_settings};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::math::ratio;

/// The share of positives that are found: TP / (TP + FN).
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let recall = Recall::new(Task::multiclass(3, Predictions::Labels));
/// let batch = ([0, 1, 1], [0, 0, 1]);
/// assert_eq!(recall.evaluate(batch), Ok(Some(0.75)));
/// assert_eq!(recall.per_class().evaluate(batch), Ok(vec![Some(0.5), Some(1.0), None]));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Recall {
    #[serde(flatten)]
    settings: Settings,
}

impl Recall {
    /// The metric for `task`, with [`Average::Macro`].
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task, Average::Macro) }
    }

    with_settings!();
}

impl Ratio for Recall {
    const THEIR_TOP_K_NEEDS_TARGETS: bool = true;

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, cell: &Cell) -> Option<f64> {
        ratio(cell.tp, cell.actual())
    }
}

impl Measure for Recall {
    const NAME: &str = "Recall";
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

impl Breakdown for Recall {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, counts: &StateOf<Self>) -> Vec<Option<f64>> {
        self.each(counts)
    }
}

/// The share of negatives that are found: TN / (TN + FP).
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let specificity = Specificity::new(Task::binary(Predictions::Labels));
/// assert_eq!(specificity.evaluate(([1, 0, 1], [0, 0, 1])), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Specificity {
    #[serde(flatten)]
    settings: Settings,
}

impl Specificity {
    /// The metric for `task`, with [`Average::Macro`].
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task, Average::Macro) }
    }

    with_settings!();
}

impl Ratio for Specificity {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, cell: &Cell) -> Option<f64> {
        ratio(cell.tn, cell.tn + cell.fp)
    }
}

impl Measure for Specificity {
    const NAME: &str = "Specificity";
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

impl Breakdown for Specificity {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, counts: &StateOf<Self>) -> Vec<Option<f64>> {
        self.each(counts)
    }
}
