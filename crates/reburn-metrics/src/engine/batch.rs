//! A batch as a table, before and after it is read to the host.

use crate::Result;
use crate::error::ensure;
use crate::input::Column;

/// A table of named columns that may still be on their device.
#[derive(Clone, Debug)]
pub struct Batch {
    len: usize,
    columns: Vec<(&'static str, Column)>,
    weights: Option<Column>,
}

impl Batch {
    /// A table with one row for each index into the `leading` axes.
    ///
    /// Each column's values are split evenly among the rows. The weights' shape must be a prefix of
    /// `leading`. Errors call the columns by their names, which should be plural.
    pub fn new(
        leading: &[usize],
        columns: impl IntoIterator<Item = (&'static str, Column)>,
        weights: Option<Column>,
    ) -> Result<Self> {
        let len: usize = leading.iter().product();
        let columns: Vec<_> = columns.into_iter().collect();
        for (name, column) in &columns {
            let values = column.len();
            ensure!(
                values.is_multiple_of(len) && values >= len,
                Shape,
                "{name} have shape {:?}, which doesn't give each of {len} rows the same, non-zero \
                 number of values",
                column.shape()
            );
        }
        if let Some(weights) = &weights {
            check_weights(weights.shape(), leading)?;
        }
        Ok(Self { len, columns, weights })
    }

    /// The batch, unless it has weights.
    pub(crate) fn unweighted(self) -> Result<Self> {
        ensure!(self.weights.is_none(), Config, "this metric takes no weights; leave them out");
        Ok(self)
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().map(|(_, column)| column).chain(&self.weights)
    }

    pub(crate) fn columns_mut(&mut self) -> impl Iterator<Item = &mut Column> {
        self.columns.iter_mut().map(|(_, column)| column).chain(&mut self.weights)
    }

    /// Reads the table, waiting for the device if need be.
    pub(crate) fn read(self) -> Result<Rows> {
        let len = self.len;
        let read = |(name, column): (_, Column)| {
            let width = column.len().checked_div(len).unwrap_or(1);
            Ok(Field { name, width, values: column.read()? })
        };
        let fields = self.columns.into_iter().map(read).collect::<Result<_>>()?;
        let weights = self.weights.map(Column::read).transpose()?.map(|weights| {
            let repeats = len.checked_div(weights.len()).unwrap_or(0);
            weights.into_iter().flat_map(|weight| std::iter::repeat_n(weight, repeats)).collect()
        });
        Ok(Rows { len, fields, weights })
    }
}

pub(crate) fn check_weights(weights: &[usize], leading: &[usize]) -> Result<()> {
    ensure!(
        leading.starts_with(weights),
        Shape,
        "weights have shape {weights:?}, and the rows to weigh {leading:?}; give one weight for \
         each sample or each row"
    );
    Ok(())
}

/// A table of plain numbers on the host.
#[derive(Clone, Debug)]
pub struct Rows {
    pub(crate) len: usize,
    pub(crate) fields: Vec<Field>,
    pub(crate) weights: Option<Vec<f64>>,
}

/// One column of [`Rows`], with `width` values in each row.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) width: usize,
    pub(crate) values: Vec<f64>,
}

impl Rows {
    /// The rows in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        (0..self.len).map(|index| Row { rows: self, index })
    }

    /// All the values of a column, row after row.
    ///
    /// # Panics
    ///
    /// If the batch was staged with fewer columns.
    pub fn column(&self, column: usize) -> &[f64] {
        &self.fields[column].values
    }
}

/// One row of [`Rows`]. Its methods panic if asked for a column that wasn't staged.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    rows: &'a Rows,
    index: usize,
}

impl<'a> Row<'a> {
    /// The row's first, and often only, value in a column.
    #[inline]
    pub fn value(self, column: usize) -> f64 {
        let field = &self.rows.fields[column];
        field.values[self.index * field.width]
    }

    /// The row's values in a column.
    #[inline]
    pub fn values(self, column: usize) -> &'a [f64] {
        let field = &self.rows.fields[column];
        &field.values[self.index * field.width..][..field.width]
    }

    /// How many times the row counts: positive, and 1 unless the caller gave weights.
    #[inline]
    pub fn weight(self) -> f64 {
        self.rows.weights.as_ref().map_or(1.0, |weights| weights[self.index])
    }

    /// The values of the first two columns, side by side.
    #[inline(always)]
    pub(crate) fn pairs(self) -> impl Iterator<Item = (f64, f64)> + Clone + 'a {
        self.values(0).iter().copied().zip(self.values(1).iter().copied())
    }
}
