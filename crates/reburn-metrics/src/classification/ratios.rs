//! What the metrics share that are a ratio of one class's hits and misses.

use serde::Serialize;

use super::counts::{Average, Cell, Counts};
use super::task::{Predictions, Task};
use crate::Result;
use crate::custom::{Measure, StateOf};
use crate::error::ensure;

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Settings {
    #[serde(rename = "task")]
    pub(super) task: Task,
    /// Unset means 1. Only the saved states of `Accuracy` spell that out.
    #[serde(rename = "top_k", skip_serializing_if = "Option::is_none")]
    pub(super) top_k: Option<usize>,
    #[serde(rename = "average")]
    pub(super) average: Average,
    #[serde(rename = "fill")]
    pub(super) fill: Option<f64>,
}

impl Settings {
    pub(super) fn new(task: Task, average: Average) -> Self {
        Self { task, top_k: None, average, fill: None }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Counts { task, top_k: k, .. } = self.statistic();
        let ranks = task.is_multiclass() && task.predictions != Predictions::Labels;
        ensure!(k == 1 || ranks, Config, "top-{k} needs multiclass logits or probabilities");
        ensure!(
            k == 1 || (1..=task.classes).contains(&k),
            Config,
            "k is {k}; give one from 1 to the task's {} classes",
            task.classes
        );
        task.check()
    }

    pub(super) fn statistic(&self) -> Counts {
        Counts { top_k: self.top_k.unwrap_or(1), ..Counts::new(self.task) }
    }
}

/// A metric that has a value for each class's cell. The constants hold under TorchMetrics' convention.
pub(super) trait Ratio: Measure<Statistic = Counts> {
    /// The value for 0/0.
    const THEIR_FILL: f64 = 0.0;
    /// Whether an ignored class that is predicted counts in the averages.
    const THEY_COUNT_THE_IGNORED: bool = true;
    /// Whether a top-k mean leaves out a class that is predicted, but never the target.
    const THEIR_TOP_K_NEEDS_TARGETS: bool = false;

    fn settings(&self) -> &Settings;

    fn of(&self, cell: &Cell) -> Option<f64>;

    fn each(&self, counts: &StateOf<Self>) -> Vec<Option<f64>> {
        let Settings { task, fill, .. } = self.settings();
        let fill = task.convention.fill(*fill, Self::THEIR_FILL);
        Counts::cells(task, counts).iter().map(|cell| self.of(cell).or(fill)).collect()
    }

    fn overall(&self, counts: &StateOf<Self>) -> Option<f64> {
        let Settings { task, top_k, average, fill } = *self.settings();
        let (mut cells, theirs) = (Counts::cells(&task, counts), task.convention.is_torchmetrics());
        let left_out = |class: usize| {
            task.is_multiclass()
                && task.ignores(class as f64)
                && !(theirs && Self::THEY_COUNT_THE_IGNORED)
        };
        if theirs && let Some(class) = (0..cells.len()).find(|&class| left_out(class)) {
            // It leaves the micro average too.
            cells[class] = Cell::default();
        }
        let needs_targets = theirs && Self::THEIR_TOP_K_NEEDS_TARGETS && top_k > Some(1);
        let occurs = |&(class, cell): &(usize, &Cell)| {
            let predicted = cell.fp > 0.0 && !needs_targets;
            !task.is_multiclass() || ((cell.actual() > 0.0 || predicted) && !left_out(class))
        };
        let classes =
            cells.iter().enumerate().filter(occurs).map(|(_, cell)| (self.of(cell), cell.actual()));
        let fill = task.convention.fill(fill, Self::THEIR_FILL);
        average.apply(&task, || self.of(&Cell::pool(&cells)), classes, fill)
    }
}

/// The builder methods for a metric's `settings`.
macro_rules! with_settings {
    () => {
        /// Takes the decision to be the target if that is among the `k` best multiclass scores, and
        /// else the best class.
        #[must_use]
        pub fn with_top_k(mut self, k: usize) -> Self {
            self.settings.top_k = Some(k);
            self
        }

        $crate::classification::counts::with_average!(settings.average);
        $crate::options::with_fill!(settings.fill);
        $crate::options::per_class!();
        $crate::wrappers::per_sample::per_sample!();
    };
}
pub(super) use with_settings;
