//! Checks a batch's values before any of them reaches a state.

use burn::prelude::*;

use super::batch::Rows;
use super::lists::Lists;
use crate::error::ensure;
use crate::{NanPolicy, Result};

/// Stands for a NaN that arose as a row without one was reduced to a score, which is never −∞.
/// [`NanPolicy::Skip`] is for missing input, and must not leave such a row out.
pub(crate) const DIVERGED: f64 = f64::NEG_INFINITY;

/// Rows' scores, which are NaN only where the mask says that their input holds NaN.
pub(crate) fn mark_diverged(scores: Tensor<2>, holds_nan: Tensor<2, Bool>) -> Tensor<2> {
    scores.clone().mask_fill(scores.is_nan(), DIVERGED).mask_fill(holds_nan, f64::NAN)
}

/// A batch under inspection. Rows that are left out escape all later checks.
///
/// Rows of weight zero are left out from the start. The methods panic if asked for a column that
/// wasn't staged.
#[derive(Debug)]
pub struct Screen {
    rows: Rows,
    /// Empty until some row is left out.
    dropped: Vec<bool>,
}

impl Screen {
    /// Leaves out the entries at which `column` equals `value`.
    ///
    /// A row goes when all its entries do. Otherwise the fold must skip them, and other columns of
    /// the same width are set to zero there, so that padding may hold anything.
    pub fn ignore(&mut self, column: usize, value: f64) {
        let (width, marks) = (self.rows.fields[column].width, self.rows.column(column));
        let rows = marks.chunks(width).enumerate();
        let whole = rows.filter(|(_, marks)| marks.iter().all(|&mark| mark == value));
        self.leave_out(whole.map(|(row, _)| row).collect());
        if width > 1 {
            self.blank(column, value);
        }
    }

    /// Sets the other columns of the same width to zero, where `column` equals `value`.
    pub(crate) fn blank(&mut self, column: usize, value: f64) {
        let (width, marks) = (self.rows.fields[column].width, self.rows.column(column));
        let ignored: Vec<bool> = marks.iter().map(|&mark| mark == value).collect();
        for (index, field) in self.rows.fields.iter_mut().enumerate() {
            if index != column && field.width == width {
                let entries = field.values.iter_mut().zip(&ignored);
                entries.filter(|(_, ignored)| **ignored).for_each(|(entry, _)| *entry = 0.0);
            }
        }
    }

    /// The same for a column of `scores` that has several, side by side, for each entry of `column`.
    pub(crate) fn blank_scores(&mut self, scores: usize, column: usize, value: f64) {
        let ignored: Vec<bool> =
            self.rows.column(column).iter().map(|&mark| mark == value).collect();
        let each = self.rows.fields[scores].width / self.rows.fields[column].width;
        let entries = self.rows.fields[scores].values.chunks_mut(each).zip(ignored);
        entries.filter(|(_, ignored)| *ignored).for_each(|(entry, _)| entry.fill(0.0));
    }

    /// Applies the policy to rows that hold NaN in any column or list, or as their weight.
    pub fn nan(&mut self, policy: NanPolicy) -> Result<()> {
        let fields = self.rows.fields.iter().map(|field| (field.name, field.width, &field.values));
        let mut faults = Vec::new();
        for (name, width, values) in
            fields.chain(self.rows.weights.iter().map(|w| ("weights", 1, w)))
        {
            let rows = self.faults(values, width, |value| !value.is_nan());
            faults.extend(rows.map(|(row, _)| (name, row)));
        }
        for lists in &self.rows.lists {
            let rows = self.faulty_lists(lists, |list| !list.iter().any(|value| value.is_nan()));
            faults.extend(rows.map(|row| (lists.name, row)));
        }
        let (name, row) = faults.first().copied().unwrap_or_default();
        ensure!(
            faults.is_empty() || policy == NanPolicy::Skip,
            Value,
            "{name} give NaN in row {row}; mend the input, or leave such rows out with \
             `with_nan(NanPolicy::Skip)`"
        );
        self.leave_out(faults.into_iter().map(|(_, row)| row).collect());
        Ok(())
    }

    /// Refuses the batch unless each value in `column` is `valid`. The error ends with `remedy`.
    pub fn require(
        &self,
        column: usize,
        valid: impl Fn(f64) -> bool,
        remedy: impl std::fmt::Display,
    ) -> Result<()> {
        let field = &self.rows.fields[column];
        let fault = self.faults(&field.values, field.width, valid).next();
        let (row, value) = fault.unwrap_or_default();
        ensure!(fault.is_none(), Value, "{} hold {value} in row {row}; {remedy}", field.name);
        Ok(())
    }

    /// Refuses the batch unless each row's `list` is `valid`. The error ends with `remedy`.
    pub fn require_list(
        &self,
        list: usize,
        valid: impl Fn(&[f64]) -> bool,
        remedy: impl std::fmt::Display,
    ) -> Result<()> {
        let lists = &self.rows.lists[list];
        let fault = self.faulty_lists(lists, valid).next();
        let row = fault.unwrap_or_default();
        ensure!(fault.is_none(), Value, "{} are not valid in row {row}; {remedy}", lists.name);
        Ok(())
    }

    /// Refuses the batch unless each row of `column` has some value that is `valid`.
    pub(crate) fn require_any(
        &self,
        column: usize,
        valid: impl Fn(f64) -> bool,
        remedy: &str,
    ) -> Result<()> {
        let field = &self.rows.fields[column];
        for (row, values) in field.values.chunks(field.width).enumerate() {
            ensure!(
                !self.kept(row) || values.iter().any(|&value| valid(value)),
                Value,
                "{} hold only {} in row {row}; {remedy}",
                field.name,
                values[0]
            );
        }
        Ok(())
    }

    /// Refuses the batch if a score in column 0 is [`DIVERGED`].
    pub(crate) fn refuse_diverged(&self) -> Result<()> {
        let field = &self.rows.fields[0];
        let fault = self.faults(&field.values, field.width, |score| score != DIVERGED).next();
        ensure!(
            fault.is_none(),
            Value,
            "{} have diverged in row {}, where infinite or huge values give ∞ − ∞; mend the model \
             or the input",
            field.name,
            fault.unwrap_or_default().0
        );
        Ok(())
    }

    /// Refuses ids that f64 might have rounded onto each other.
    pub(crate) fn require_ids(&self, column: usize) -> Result<()> {
        let exact = |id: f64| id.abs() < (1_u64 << 53) as f64 && id.fract() == 0.0;
        self.require(
            column,
            exact,
            "ids must be whole numbers below 2^53 in size, so renumber them",
        )
    }

    pub(crate) fn new(rows: Rows) -> Self {
        let weights = rows.weights.iter().flatten().enumerate();
        let weightless =
            weights.filter(|(_, weight)| **weight == 0.0).map(|(row, _)| row).collect();
        let mut screen = Self { rows, dropped: Vec::new() };
        screen.leave_out(weightless);
        screen
    }

    /// Checks the weights, and returns the rows that remain.
    pub(crate) fn finish(self) -> Result<Rows> {
        let weights = self.rows.weights.as_deref().unwrap_or_default();
        let fault = self.faults(weights, 1, |weight| (0.0..f64::INFINITY).contains(&weight)).next();
        let (row, weight) = fault.unwrap_or_default();
        ensure!(
            fault.is_none(),
            Value,
            "weights hold {weight} in row {row}; a weight must be finite and not negative"
        );
        let Self { mut rows, dropped } = self;
        if !dropped.is_empty() {
            let fields = rows.fields.iter_mut().map(|field| (field.width, &mut field.values));
            for (width, values) in fields.chain(rows.weights.iter_mut().map(|weights| (1, weights)))
            {
                let mut gone = dropped.iter().flat_map(|&gone| std::iter::repeat_n(gone, width));
                values.retain(|_| gone.next() == Some(false));
            }
            for lists in &mut rows.lists {
                let kept = lists.rows().zip(&dropped).filter(|(_, gone)| !**gone);
                *lists = Lists::from_rows(lists.name, kept.map(|(list, _)| list));
            }
            rows.len = dropped.iter().filter(|&&gone| !gone).count();
            rows.dropped = dropped;
        }
        Ok(rows)
    }

    fn kept(&self, row: usize) -> bool {
        self.dropped.get(row) != Some(&true)
    }

    fn leave_out(&mut self, rows: Vec<usize>) {
        for row in rows {
            self.dropped.resize(self.rows.len, false);
            self.dropped[row] = true;
        }
    }

    /// The rows that are kept, and whose list is invalid.
    fn faulty_lists(
        &self,
        lists: &Lists<Vec<f64>>,
        valid: impl Fn(&[f64]) -> bool,
    ) -> impl Iterator<Item = usize> {
        (0..self.rows.len).filter(move |&row| self.kept(row) && !valid(lists.row(row)))
    }

    /// The invalid values in rows that are kept, each with its row.
    fn faults(
        &self,
        values: &[f64],
        width: usize,
        valid: impl Fn(f64) -> bool,
    ) -> impl Iterator<Item = (usize, f64)> {
        // Nearly every batch is clean, and a loop without an early exit vectorises.
        let clean = values.iter().fold(true, |clean, &value| clean & valid(value));
        let suspects = if clean { &[] } else { values };
        let entries = suspects.iter().enumerate().map(move |(at, &value)| (at / width, value));
        entries.filter(move |&(row, value)| !valid(value) && self.kept(row))
    }
}
