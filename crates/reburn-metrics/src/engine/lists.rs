//! Columns in which each row has a number of values of its own, which may be zero.

/// The lists of all rows, end to end. `V` holds their values, on a device or on the host.
#[derive(Clone, Debug)]
pub(crate) struct Lists<V> {
    pub(crate) name: &'static str,
    pub(crate) values: V,
    /// Where each row's list starts, and then where the last one ends.
    pub(crate) bounds: Vec<usize>,
}

impl Lists<Vec<f64>> {
    pub(crate) fn from_rows<'a>(name: &'static str, rows: impl Iterator<Item = &'a [f64]>) -> Self {
        let mut lists = Self { name, values: Vec::new(), bounds: vec![0] };
        for row in rows {
            lists.values.extend_from_slice(row);
            lists.bounds.push(lists.values.len());
        }
        lists
    }

    pub(crate) fn row(&self, row: usize) -> &[f64] {
        &self.values[self.bounds[row]..self.bounds[row + 1]]
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = &[f64]> {
        (0..self.bounds.len() - 1).map(|row| self.row(row))
    }
}
