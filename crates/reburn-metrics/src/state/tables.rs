//! States with many entries.

use std::collections::BTreeMap;
use std::ops::Deref;

use super::{Stored, Words, read_floats, read_len, write_floats};

/// A fixed number of counters. It reads as a slice.
#[derive(Clone, Debug, Default)]
pub struct Tally(Vec<f64>);

impl Tally {
    /// `len` counters at zero.
    pub fn new(len: usize) -> Self {
        Self(vec![0.0; len])
    }

    /// Adds `weight` to a counter.
    ///
    /// # Panics
    ///
    /// If there is no such counter.
    #[inline]
    pub fn add(&mut self, counter: usize, weight: f64) {
        self.0[counter] += weight;
    }
}

impl Deref for Tally {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.0
    }
}

impl Stored for Tally {
    fn merge(&mut self, other: &Self) {
        self.0.resize(self.len().max(other.len()), 0.0);
        self.0.iter_mut().zip(&other.0).for_each(|(count, other)| *count += other);
    }

    fn write(&self, words: &mut Vec<u64>) {
        write_slice(self, words);
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        // Freed first, since there may be no room for both.
        let least = std::mem::take(&mut self.0).len();
        self.0 = read_vec(words).filter(|counts| counts.len() >= least)?;
        Some(())
    }
}

/// Every value, in order of arrival. It reads as a slice, and grows with the data.
#[derive(Clone, Debug, Default)]
pub struct List(Vec<f64>);

impl List {
    /// Appends a value.
    #[inline]
    pub fn push(&mut self, value: f64) {
        self.0.push(value);
    }

    /// Appends several values.
    pub fn extend(&mut self, values: &[f64]) {
        self.0.extend_from_slice(values);
    }
}

impl Deref for List {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.0
    }
}

impl Stored for List {
    const GROWS: bool = true;

    fn merge(&mut self, other: &Self) {
        self.extend(other);
    }

    fn write(&self, words: &mut Vec<u64>) {
        write_slice(self, words);
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        self.0 = read_vec(words)?;
        Some(())
    }
}

fn write_slice(values: &[f64], words: &mut Vec<u64>) {
    words.push(values.len() as u64);
    write_floats(values, words);
}

fn read_vec(words: &mut Words) -> Option<Vec<f64>> {
    let mut values = vec![0.0; read_len(words)?];
    read_floats(&mut values, words).map(|()| values)
}

/// How often each pair of labels has occurred. It grows with the number of distinct pairs.
#[derive(Clone, Debug, Default)]
pub struct PairTally(BTreeMap<(i64, i64), u64>);

impl PairTally {
    /// Counts the pair once more.
    pub fn add(&mut self, pair: (i64, i64)) {
        *self.0.entry(pair).or_default() += 1;
    }

    /// The pairs in ascending order, each with its count.
    pub fn iter(&self) -> impl Iterator<Item = ((i64, i64), u64)> + Clone {
        self.0.iter().map(|(&pair, &count)| (pair, count))
    }
}

impl Stored for PairTally {
    const GROWS: bool = true;

    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(pair, count)| *self.0.entry(pair).or_default() += count);
    }

    fn write(&self, words: &mut Vec<u64>) {
        words.push(self.0.len() as u64);
        words.extend(self.iter().flat_map(|((a, b), count)| [a as u64, b as u64, count]));
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        for _ in 0..read_len(words)? {
            self.0.insert((*words.next()? as i64, *words.next()? as i64), *words.next()?);
        }
        Some(())
    }
}
