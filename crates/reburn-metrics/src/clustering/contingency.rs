//! The table of how many samples each predicted id shares with each target id.

use std::collections::BTreeMap;

use crate::Result;
use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::input::{Input, Labelled};
use crate::state::PairTally;

/// How many samples each cluster shares with each class.
#[derive(Clone, PartialEq)]
pub struct Contingency;

impl Statistic for Contingency {
    type Input = Labelled;
    type State = PairTally;

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        input.elementwise()?.unweighted()
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.require_ids(0)?;
        screen.require_ids(1)
    }

    fn fold(&self, table: &mut PairTally, rows: &Rows) {
        rows.iter().for_each(|row| table.add((row.value(0) as i64, row.value(1) as i64)));
    }
}

/// The table with its ids renumbered from 0. Predictions are the rows, and targets the columns.
pub(crate) struct Table {
    pub(crate) rows: Vec<u64>,
    pub(crate) columns: Vec<u64>,
    /// The row, column and count of each cell that isn't empty, in ascending order.
    pub(crate) cells: Vec<((usize, usize), u64)>,
    pub(crate) total: u64,
}

impl Table {
    /// `None` if there is no sample.
    pub(crate) fn of(tally: &PairTally) -> Option<Self> {
        let [mut rows, mut columns] = <[BTreeMap<i64, u64>; 2]>::default();
        for ((row, column), count) in tally.iter() {
            *rows.entry(row).or_default() += count;
            *columns.entry(column).or_default() += count;
        }
        let (row_ids, rows): (Vec<i64>, Vec<u64>) = rows.into_iter().unzip();
        let (column_ids, columns): (Vec<i64>, Vec<u64>) = columns.into_iter().unzip();
        let place = |ids: &[i64], id| ids.partition_point(|&other| other < id);
        let cell =
            |((row, column), count)| ((place(&row_ids, row), place(&column_ids, column)), count);
        let (cells, total) = (tally.iter().map(cell).collect(), rows.iter().sum());
        (total > 0).then_some(Self { rows, columns, cells, total })
    }

    /// The sum of a function of the size of each row, of each column, and of each cell.
    pub(crate) fn sums<T: std::iter::Sum>(&self, term: impl Fn(u64) -> T) -> [T; 3] {
        let [rows, columns] =
            [&self.rows, &self.columns].map(|sizes| sizes.iter().map(|&size| term(size)).sum());
        [rows, columns, self.cells.iter().map(|&(_, size)| term(size)).sum()]
    }

    pub(crate) fn information(&self) -> Information {
        let total = self.total as f64;
        let [predictions, targets, joint] =
            self.sums(|size| size as f64 * (total / size as f64).ln()).map(|sum| sum / total);
        let shared = (predictions + targets - joint).clamp(0.0, predictions.min(targets));
        Information { predictions, targets, shared }
    }
}

/// The entropies of the two sides and their mutual information, in nats.
#[derive(Clone, Copy)]
pub(crate) struct Information {
    pub(crate) predictions: f64,
    pub(crate) targets: f64,
    pub(crate) shared: f64,
}
