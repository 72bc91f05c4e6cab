//! The places of a sparse matrix's entries.

/// Compressed sparse columns: the rows of each column's entries, in increasing order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    height: usize,
    starts: Vec<usize>,
    rows: Vec<usize>,
}

impl Pattern {
    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.height, self.starts.len() - 1]
    }

    /// Where each column starts among the entries, and where the last one ends.
    pub fn starts(&self) -> &[usize] {
        &self.starts
    }

    /// The row of each entry.
    pub fn rows(&self) -> &[usize] {
        &self.rows
    }

    /// The row and column of each entry.
    pub fn entries(&self) -> impl Iterator<Item = [usize; 2]> + '_ {
        (0..self.shape()[1]).flat_map(|j| self.column(j).iter().map(move |&i| [i, j]))
    }

    /// A pattern that has no columns yet.
    pub(super) fn new(height: usize) -> Self {
        Self { height, starts: vec![0], rows: Vec::new() }
    }

    pub(super) fn push_column(&mut self, rows: impl IntoIterator<Item = usize>) {
        self.rows.extend(rows);
        self.starts.push(self.rows.len());
    }

    pub(super) fn column(&self, j: usize) -> &[usize] {
        &self.rows[self.starts[j]..self.starts[j + 1]]
    }

    /// The most entries that a column has.
    pub(super) fn widest(&self) -> usize {
        self.starts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0)
    }

    pub(super) fn transposed(&self) -> Self {
        let mut starts = vec![0; self.height + 1];
        self.rows.iter().for_each(|&i| starts[i + 1] += 1);
        (0..self.height).for_each(|i| starts[i + 1] += starts[i]);
        let (mut next, mut rows) = (starts.clone(), vec![0; self.rows.len()]);
        for [i, j] in self.entries() {
            rows[next[i]] = j;
            next[i] += 1;
        }
        Self { height: self.shape()[1], starts, rows }
    }

    /// The entries of a square pattern and of its transpose.
    pub(super) fn symmetrized(&self) -> Self {
        let (mirror, mut both) = (self.transposed(), Self::new(self.height));
        for j in 0..self.height {
            let mut rows = [self.column(j), mirror.column(j)].concat();
            rows.sort();
            rows.dedup();
            both.push_column(rows);
        }
        both
    }
}
