//! The mean and the covariance matrix of vectors.

use super::{Stored, Words, read_floats, write_floats};
use crate::matrices::add_column_products;

/// Centred moments of vectors of one length, merged by the formulas of Chan, Golub and LeVeque.
#[derive(Clone, Debug, Default)]
pub struct Covariance {
    count: f64,
    mean: Vec<f64>,
    /// The sum of the outer products of the deviations.
    scatter: Vec<f64>,
}

impl Covariance {
    pub(crate) fn new(len: usize) -> Self {
        Self { count: 0.0, mean: vec![0.0; len], scatter: vec![0.0; len * len] }
    }

    /// Adds vectors that lie end to end.
    pub(crate) fn add(&mut self, mut vectors: Vec<f64>) {
        let len = self.mean.len();
        let (count, mut mean) = ((vectors.len() / len) as f64, vec![0.0; len]);
        for vector in vectors.chunks(len) {
            mean.iter_mut().zip(vector).for_each(|(mean, value)| *mean += value / count);
        }
        vectors.iter_mut().zip(mean.iter().cycle()).for_each(|(value, mean)| *value -= mean);
        vectors.extend(self.move_mean(&mean, count));
        add_column_products(&mut self.scatter, &vectors, &vectors, len);
    }

    pub(crate) fn count(&self) -> f64 {
        self.count
    }

    pub(crate) fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The covariance matrix times one less than the count.
    pub(crate) fn scatter(&self) -> &[f64] {
        &self.scatter
    }

    /// Takes in the mean of more vectors, and returns the vector whose outer product the distance
    /// between the two means adds to the scatter.
    fn move_mean(&mut self, mean: &[f64], count: f64) -> Vec<f64> {
        let share = if count > 0.0 { count / (self.count + count) } else { 0.0 };
        let leverage = (self.count * share).sqrt();
        self.count += count;
        let step = |(own, other): (&mut f64, &f64)| {
            let distance = other - *own;
            *own += distance * share;
            distance * leverage
        };
        self.mean.iter_mut().zip(mean).map(step).collect()
    }
}

impl Stored for Covariance {
    fn merge(&mut self, other: &Self) {
        let between = self.move_mean(&other.mean, other.count);
        self.scatter.iter_mut().zip(&other.scatter).for_each(|(own, other)| *own += other);
        add_column_products(&mut self.scatter, &between, &between, between.len());
    }

    fn write(&self, words: &mut Vec<u64>) {
        [&[self.count], &self.mean[..], &self.scatter]
            .iter()
            .for_each(|it| write_floats(it, words));
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        let Self { count, mean, scatter } = self;
        read_floats([count].into_iter().chain(mean).chain(scatter), words)
    }
}
