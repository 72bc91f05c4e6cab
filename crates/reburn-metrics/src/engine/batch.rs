//! A batch as a table, before and after it is read to the host.

use super::lists::Lists;
use crate::Result;
use crate::error::ensure;
use crate::input::Column;

/// A table of named columns that may still be on their device.
#[derive(Clone, Debug)]
pub struct Batch {
    len: usize,
    /// The length of the first leading axis.
    pub(crate) samples: usize,
    columns: Vec<(&'static str, Column)>,
    lists: Vec<Lists<Column>>,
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
        let samples = leading.first().copied().unwrap_or(1);
        Ok(Self { len, samples, columns, lists: Vec::new(), weights })
    }

    /// Gives each row a list, such as an image's boxes, which [`Row::list`] reads.
    ///
    /// `items` holds the lists end to end along its first axis, and `counts` says how many items
    /// each row has. A row may have none.
    pub fn with_lists(
        mut self,
        name: &'static str,
        items: impl Into<Column>,
        counts: impl IntoIterator<Item = usize>,
    ) -> Result<Self> {
        let (values, counts): (Column, Vec<usize>) = (items.into(), counts.into_iter().collect());
        let (shape, rows) = (values.shape(), self.len);
        let total = counts.iter().fold(0, |total: usize, &count| total.saturating_add(count));
        ensure!(
            counts.len() == rows && shape.first() == Some(&total),
            Shape,
            "{name} have shape {shape:?}, and {} counts that add up to {total}; give each of {rows} \
             rows its number of items along the first axis",
            counts.len()
        );
        let (width, mut bounds) = (shape[1..].iter().product::<usize>(), vec![0]);
        counts.iter().for_each(|count| bounds.push(bounds[bounds.len() - 1] + count * width));
        self.lists.push(Lists { name, values, bounds });
        Ok(self)
    }

    /// Gives each row a text, which [`Row::text`] reads. It is a list of characters, and is numbered
    /// among the lists.
    pub fn with_texts(
        self,
        name: &'static str,
        texts: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self> {
        let (mut characters, mut counts) = (Vec::new(), Vec::new());
        for text in texts {
            let before = characters.len();
            characters.extend(text.as_ref().chars().map(|c| f64::from(u32::from(c))));
            counts.push(characters.len() - before);
        }
        self.with_lists(name, characters, counts)
    }

    /// Adds a column that is known to have the same number of values for each row.
    pub(crate) fn with_column(mut self, name: &'static str, column: Column) -> Self {
        self.columns.push((name, column));
        self
    }

    /// The batch, unless it has weights.
    pub(crate) fn unweighted(self) -> Result<Self> {
        ensure!(self.weights.is_none(), Config, "this metric takes no weights; leave them out");
        Ok(self)
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = &Column> {
        let lists = self.lists.iter().map(|lists| &lists.values);
        self.columns.iter().map(|(_, column)| column).chain(lists).chain(&self.weights)
    }

    pub(crate) fn columns_mut(&mut self) -> impl Iterator<Item = &mut Column> {
        let lists = self.lists.iter_mut().map(|lists| &mut lists.values);
        self.columns.iter_mut().map(|(_, column)| column).chain(lists).chain(&mut self.weights)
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
        let read = |Lists::<Column> { name, values, bounds }| {
            Ok(Lists { name, values: values.read()?, bounds })
        };
        let lists = self.lists.into_iter().map(read).collect::<Result<_>>()?;
        Ok(Rows { len, fields, lists, weights, samples: self.samples, dropped: Vec::new() })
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
    pub(crate) lists: Vec<Lists<Vec<f64>>>,
    pub(crate) weights: Option<Vec<f64>>,
    /// How many samples the staged rows were shared evenly among.
    pub(crate) samples: usize,
    /// Which of the staged rows the screen left out; empty if none.
    pub(crate) dropped: Vec<bool>,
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

    /// A table for each sample, with those of its rows that remain.
    pub(crate) fn by_sample(&self) -> impl Iterator<Item = Self> {
        let size = self.len.max(self.dropped.len()).checked_div(self.samples).unwrap_or(0);
        let mut end = 0;
        (0..self.samples).map(move |sample| {
            let dropped = self.dropped.get(sample * size..(sample + 1) * size).unwrap_or_default();
            let start = end;
            end += size - dropped.iter().filter(|&&gone| gone).count();
            self.select(start..end)
        })
    }

    /// Some of the rows, as one sample.
    pub(crate) fn select(&self, indices: impl Iterator<Item = usize> + Clone) -> Self {
        let rows = || indices.clone().map(|index| Row { rows: self, index });
        let field = |(column, field): (usize, &Field)| Field {
            values: rows().flat_map(|row| row.values(column)).copied().collect(),
            ..*field
        };
        let list = |lists: &Lists<Vec<f64>>| {
            Lists::from_rows(lists.name, indices.clone().map(|index| lists.row(index)))
        };
        Self {
            len: rows().count(),
            fields: self.fields.iter().enumerate().map(field).collect(),
            lists: self.lists.iter().map(list).collect(),
            weights: self.weights.as_ref().map(|_| rows().map(Row::weight).collect()),
            samples: 1,
            dropped: Vec::new(),
        }
    }
}

/// One row of [`Rows`]. Its methods panic if asked for a column or a list that wasn't staged.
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

    /// The values of the row's items in a list. Lists are numbered from 0, apart from the columns.
    pub fn list(self, list: usize) -> &'a [f64] {
        self.rows.lists[list].row(self.index)
    }

    /// A list that [`Batch::with_texts`] made, as its text.
    pub fn text(self, list: usize) -> String {
        self.list(list).iter().filter_map(|&code| char::from_u32(code as u32)).collect()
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
