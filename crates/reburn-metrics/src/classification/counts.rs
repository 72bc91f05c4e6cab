//! The statistic behind every metric that looks only at decisions.

use serde::Serialize;

use super::summary::Summary;
use super::task::{Kind, Task, Unit};
use crate::Result;
use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::engine::memory::Footprint;
use crate::input::Labelled;
use crate::math::{mean, weighted_mean};
use crate::state::Tally;

/// How the values of several classes or labels become one. Each metric's `per_class` keeps them
/// apart.
///
/// The two means leave out a multiclass class that occurs in neither targets nor predictions. They
/// also leave out a class whose value is undefined, unless the metric has a fill value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Average {
    /// Pool the classes, then compute one value.
    Micro,
    /// The mean of the classes' values.
    Macro,
    /// Their mean, weighted by how often each class is the target.
    Weighted,
}

impl Average {
    /// Averages `(value, support)` pairs; `pooled` gives the micro average.
    pub(super) fn apply(
        self,
        task: &Task,
        pooled: impl FnOnce() -> Option<f64>,
        classes: impl Iterator<Item = (Option<f64>, f64)>,
        fill: Option<f64>,
    ) -> Option<f64> {
        // A binary task has nothing to average, and weighting by its positives could lose a value.
        match if task.kind == Kind::Binary { Self::Micro } else { self } {
            Self::Micro => pooled().or(fill),
            Self::Macro => mean(classes.map(|(value, _)| value), fill),
            Self::Weighted => weighted_mean(classes, fill),
        }
    }
}

macro_rules! with_average {
    ($($field:ident).+) => {
        /// Sets how classes or labels are averaged. A binary task has only its positive class.
        #[must_use]
        pub fn with_average(mut self, average: $crate::classification::Average) -> Self {
            self.$($field).+ = average;
            self
        }
    };
}
pub(super) use with_average;

/// Hits and misses of one class against the rest.
#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    pub(super) tp: f64,
    pub(super) fp: f64,
    pub(super) fn_: f64,
    pub(super) tn: f64,
}

impl Cell {
    pub(super) fn actual(&self) -> f64 {
        self.tp + self.fn_
    }

    pub(super) fn predicted(&self) -> f64 {
        self.tp + self.fp
    }

    pub(super) fn total(&self) -> f64 {
        self.tp + self.fp + self.fn_ + self.tn
    }

    /// A class's four counters.
    pub(super) fn of(counters: &[f64]) -> Self {
        Self { tp: counters[TP], fp: counters[FP], fn_: counters[FN], tn: counters[TN] }
    }

    /// Which of the four a binary decision goes to.
    #[inline]
    pub(super) fn counter(target: f64, decision: bool) -> usize {
        2 * usize::from(target == 1.0) + usize::from(decision)
    }

    pub(super) fn pool(cells: &[Self]) -> Self {
        cells.iter().fold(Self::default(), |a, b| Self {
            tp: a.tp + b.tp,
            fp: a.fp + b.fp,
            fn_: a.fn_ + b.fn_,
            tn: a.tn + b.tn,
        })
    }
}

/// Four counters for each class, and the whole multiclass confusion matrix if some metric needs it.
#[derive(Clone, PartialEq)]
pub struct Counts {
    pub(super) task: Task,
    pub(super) top_k: usize,
    pub(super) matrix: bool,
}

// A class's counters, at 2 × target + decision.
const TN: usize = 0;
const FP: usize = 1;
const FN: usize = 2;
const TP: usize = 3;

impl Counts {
    pub(super) fn new(task: Task) -> Self {
        Self { task, top_k: 1, matrix: false }
    }

    pub(super) fn cells(task: &Task, (counters, _): &(Tally, Tally)) -> Vec<Cell> {
        let mut cells: Vec<_> = counters.chunks_exact(4).map(Cell::of).collect();
        if task.is_multiclass() {
            // Counting true negatives would touch every class for every sample.
            let total: f64 = cells.iter().map(Cell::actual).sum();
            cells.iter_mut().for_each(|cell| cell.tn = (total - cell.actual() - cell.fp).max(0.0));
        }
        cells
    }
}

pub(super) fn matrix_footprint(classes: usize) -> Footprint {
    Footprint::each::<f64, ()>(classes, "classes").times(classes, "classes")
}

impl Statistic for Counts {
    type Input = Labelled;
    type State = (Tally, Tally);

    fn state_footprint(&self) -> Footprint {
        let classes = self.task.classes;
        let matrix = if self.matrix { matrix_footprint(classes) } else { Footprint::default() };
        Footprint::each::<[f64; 4], Cell>(classes, "classes").and(matrix)
    }

    fn empty(&self) -> Self::State {
        let classes = self.task.classes;
        (Tally::new(4 * classes), Tally::new(if self.matrix { classes * classes } else { 0 }))
    }

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        self.task.stage(input, Some(Summary::Decision(self.top_k)), Unit::Position)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.task.screen(screen, Some(Summary::Decision(self.top_k)))
    }

    fn fold(&self, (counters, matrix): &mut Self::State, rows: &Rows) {
        if !self.task.is_multiclass() {
            let cut = self.task.cut();
            return self.task.for_each_entry(rows, |label, prediction, target, weight| {
                counters.add(4 * label + Cell::counter(target, prediction > cut), weight);
            });
        }
        for row in rows.iter() {
            let (predicted, target) = (row.value(0) as usize, row.value(1) as usize);
            if predicted == target {
                counters.add(4 * target + TP, row.weight());
            } else {
                counters.add(4 * target + FN, row.weight());
                counters.add(4 * predicted + FP, row.weight());
            }
            if self.matrix {
                matrix.add(target * self.task.classes + predicted, row.weight());
            }
        }
    }

    fn covers(&self, other: &Self) -> bool {
        self.task == other.task && self.top_k == other.top_k && (self.matrix || !other.matrix)
    }
}
