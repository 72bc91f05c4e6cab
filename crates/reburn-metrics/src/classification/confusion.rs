//! The confusion matrix.

use serde::{Deserialize, Serialize};

use super::counts::{Cell, Counts, matrix_footprint};
use super::task::Task;
use crate::Result;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::engine::memory::Footprint;
use crate::math::ratio;
use crate::options::per_class;
use crate::wrappers::per_sample::per_sample;

/// How often each class is taken for each other.
///
/// A binary task gives a 2×2 matrix, and so does a multilabel task, for its labels pooled.
/// `per_class` gives one 2×2 matrix for each label, or for each class against the rest.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let matrix = ConfusionMatrix::new(Task::multiclass(2, Predictions::Labels));
/// let confusion = matrix.evaluate(([0, 1, 1], [0, 0, 1]))?.unwrap();
/// assert_eq!(confusion.counts, [[1.0, 1.0], [0.0, 1.0]]);
/// assert_eq!(confusion.normalized(Normalize::Targets)[0], [Some(0.5), Some(0.5)]);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ConfusionMatrix {
    #[serde(rename = "task")]
    task: Task,
}

/// The value of a [`ConfusionMatrix`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Confusion {
    /// The total weight of samples, as `counts[target][predicted]`.
    pub counts: Vec<Vec<f64>>,
}

/// What [`Confusion::normalized`] makes sum to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Normalize {
    /// Each row, so that the diagonal holds recalls.
    Targets,
    /// Each column, so that the diagonal holds precisions.
    Predictions,
    /// The whole matrix.
    All,
}

impl ConfusionMatrix {
    /// The metric for `task`.
    pub fn new(task: Task) -> Self {
        Self { task }
    }

    per_class!();
    per_sample!();
}

impl Confusion {
    /// The counts as shares, which are undefined in a row or column without samples.
    pub fn normalized(&self, over: Normalize) -> Vec<Vec<Option<f64>>> {
        let rows: Vec<f64> = self.counts.iter().map(|row| row.iter().sum()).collect();
        let column = |at: usize| self.counts.iter().filter_map(|row| row.get(at)).sum();
        let widest = self.counts.iter().map(Vec::len).max().unwrap_or(0);
        let (columns, all): (Vec<f64>, f64) =
            ((0..widest).map(column).collect(), rows.iter().sum());
        let shares = |(row, &total): (&Vec<f64>, &f64)| {
            let share = |(&count, &column): (&f64, &f64)| match over {
                Normalize::Targets => ratio(count, total),
                Normalize::Predictions => ratio(count, column),
                Normalize::All => ratio(count, all),
            };
            row.iter().zip(&columns).map(share).collect()
        };
        self.counts.iter().zip(&rows).map(shares).collect()
    }

    fn of(counts: &[f64], classes: usize) -> Option<Self> {
        let seen = counts.iter().any(|&count| count > 0.0);
        seen.then(|| Self { counts: counts.chunks(classes).map(<[f64]>::to_vec).collect() })
    }

    fn of_cell(cell: &Cell) -> Option<Self> {
        Self::of(&[cell.tn, cell.fp, cell.fn_, cell.tp], 2)
    }
}

impl Measure for ConfusionMatrix {
    const NAME: &str = "ConfusionMatrix";
    type Statistic = Counts;
    type Value = Option<Confusion>;

    fn check(&self) -> Result<()> {
        self.task.check()
    }

    fn statistic(&self) -> Counts {
        Counts { matrix: self.task.is_multiclass(), ..Counts::new(self.task) }
    }

    fn value(&self, state: &StateOf<Self>) -> Option<Confusion> {
        if self.task.is_multiclass() {
            Confusion::of(&state.1, self.task.classes)
        } else {
            Confusion::of_cell(&Cell::pool(&Counts::cells(&self.task, state)))
        }
    }

    fn value_footprint(&self) -> Footprint {
        matrix_footprint(if self.task.is_multiclass() { self.task.classes } else { 2 })
            .while_reading()
    }
}

impl Breakdown for ConfusionMatrix {
    fn parts(&self) -> usize {
        self.task.classes
    }

    fn values(&self, state: &StateOf<Self>) -> Vec<Option<Confusion>> {
        Counts::cells(&self.task, state).iter().map(Confusion::of_cell).collect()
    }
}
