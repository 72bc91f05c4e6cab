//! The shares of right and of wrong decisions.

use serde::Serialize;

use super::counts::{Average, Cell, Counts};
use super::ratios::{Ratio, Settings, with_settings};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::math::ratio;

/// The share of decisions that are right.
///
/// A multiclass class's accuracy is its recall, so the macro average is the balanced accuracy.
/// For a multilabel task each label is a decision; see also [`ExactMatch`](super::ExactMatch).
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let accuracy = Accuracy::new(Task::multiclass(3, Predictions::Logits));
/// let batch = ([[3.0, 2.0, 1.0], [1.0, 2.0, 3.0]], [0, 1]);
/// assert_eq!(accuracy.evaluate(batch), Ok(Some(0.5)));
/// assert_eq!(accuracy.with_top_k(2).evaluate(batch), Ok(Some(1.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Accuracy {
    #[serde(flatten)]
    settings: Settings,
}

impl Accuracy {
    /// The metric for `task`, with [`Average::Micro`].
    pub fn new(task: Task) -> Self {
        Self { settings: Settings { top_k: Some(1), ..Settings::new(task, Average::Micro) } }
    }

    with_settings!();
}

impl Ratio for Accuracy {
    const THEIR_TOP_K_NEEDS_TARGETS: bool = true;

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, cell: &Cell) -> Option<f64> {
        if self.settings.task.is_multiclass() {
            ratio(cell.tp, cell.actual())
        } else {
            ratio(cell.tp + cell.tn, cell.total())
        }
    }
}

impl Measure for Accuracy {
    const NAME: &str = "Accuracy";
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

impl Breakdown for Accuracy {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, counts: &StateOf<Self>) -> Vec<Option<f64>> {
        self.each(counts)
    }
}

/// The Hamming distance: the share of decisions that are wrong, or one less the [`Accuracy`].
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let hamming = HammingDistance::new(Task::multilabel(2, Predictions::Labels));
/// assert_eq!(hamming.evaluate(([[1, 0], [1, 1]], [[1, 0], [0, 1]])), Ok(Some(0.25)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct HammingDistance {
    #[serde(flatten)]
    settings: Settings,
}

impl HammingDistance {
    /// The metric for `task`, with [`Average::Micro`].
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task, Average::Micro) }
    }

    with_settings!();
}

impl Ratio for HammingDistance {
    const THEIR_FILL: f64 = 1.0;

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn of(&self, cell: &Cell) -> Option<f64> {
        if self.settings.task.is_multiclass() {
            ratio(cell.fn_, cell.actual())
        } else {
            ratio(cell.fp + cell.fn_, cell.total())
        }
    }
}

impl Measure for HammingDistance {
    const NAME: &str = "HammingDistance";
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

impl Breakdown for HammingDistance {
    fn parts(&self) -> usize {
        self.settings.task.classes
    }

    fn values(&self, counts: &StateOf<Self>) -> Vec<Option<f64>> {
        self.each(counts)
    }
}
