//! Sums and extremes.

use super::{Stored, Words, read_floats, write_floats};
use crate::math::ratio;

/// A weighted sum and the sum of its weights, both without the rounding error of a long chain.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    sum: Compensated,
    weight: Compensated,
}

impl Totals {
    /// Adds `value`, `weight` times.
    #[inline]
    pub fn add(&mut self, value: f64, weight: f64) {
        if weight != 0.0 {
            self.sum.add(value * weight);
            self.weight.add(weight);
        }
    }

    /// The sum of the weights.
    pub fn weight(&self) -> f64 {
        self.weight.get()
    }

    /// The weighted sum, or `None` if nothing was added.
    pub fn sum(&self) -> Option<f64> {
        (self.weight() != 0.0).then(|| self.sum.get())
    }

    /// The weighted mean, or `None` if nothing was added.
    pub fn mean(&self) -> Option<f64> {
        ratio(self.sum.get(), self.weight())
    }
}

impl Stored for Totals {
    fn merge(&mut self, other: &Self) {
        self.sum.merge(other.sum);
        self.weight.merge(other.weight);
    }

    fn write(&self, words: &mut Vec<u64>) {
        write_floats(&[self.sum.high, self.sum.low, self.weight.high, self.weight.low], words);
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        let Self { sum, weight } = self;
        read_floats([&mut sum.high, &mut sum.low, &mut weight.high, &mut weight.low], words)
    }
}

/// A sum, and what rounding has taken from it.
#[derive(Clone, Copy, Debug, Default)]
struct Compensated {
    high: f64,
    low: f64,
}

impl Compensated {
    /// Knuth's two-sum.
    #[inline]
    fn add(&mut self, value: f64) {
        let sum = self.high + value;
        let taken = sum - self.high;
        self.low += (self.high - (sum - taken)) + (value - taken);
        self.high = sum;
    }

    fn merge(&mut self, other: Self) {
        self.add(other.high);
        self.low += other.low;
    }

    fn get(self) -> f64 {
        // An infinite sum leaves NaN in the low part.
        if self.high.is_finite() { self.high + self.low } else { self.high }
    }
}

/// The least and the greatest value.
#[derive(Clone, Debug)]
pub struct Extremes {
    min: f64,
    max: f64,
}

impl Extremes {
    /// Takes `value` into account, unless it is NaN.
    pub fn add(&mut self, value: f64) {
        self.merge(&Self { min: value, max: value });
    }

    /// The least value, or `None` if nothing was added.
    pub fn min(&self) -> Option<f64> {
        (self.min <= self.max).then_some(self.min)
    }

    /// The greatest value, or `None` if nothing was added.
    pub fn max(&self) -> Option<f64> {
        (self.min <= self.max).then_some(self.max)
    }
}

impl Default for Extremes {
    fn default() -> Self {
        Self { min: f64::INFINITY, max: f64::NEG_INFINITY }
    }
}

impl Stored for Extremes {
    fn merge(&mut self, other: &Self) {
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
    }

    fn write(&self, words: &mut Vec<u64>) {
        write_floats(&[self.min, self.max], words);
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        read_floats([&mut self.min, &mut self.max], words)
    }
}

/// [`Totals`] of values of which some may be undefined.
#[derive(Clone, Debug, Default)]
pub struct Partial {
    defined: Totals,
    undefined: Totals,
}

impl Partial {
    /// Adds `value`, `weight` times.
    pub fn add(&mut self, value: Option<f64>, weight: f64) {
        match value {
            Some(value) => self.defined.add(value, weight),
            None => self.undefined.add(0.0, weight),
        }
    }

    /// The weighted mean with `fill` for each undefined value, or else without them.
    pub fn mean(&self, fill: Option<f64>) -> Option<f64> {
        self.filled(fill).mean().or(fill)
    }

    /// The totals with `fill` for each undefined value, or else without them.
    pub fn filled(&self, fill: Option<f64>) -> Totals {
        let mut all = self.defined.clone();
        fill.into_iter().for_each(|fill| all.add(fill, self.undefined.weight()));
        all
    }
}

impl Stored for Partial {
    fn merge(&mut self, other: &Self) {
        self.defined.merge(&other.defined);
        self.undefined.merge(&other.undefined);
    }

    fn write(&self, words: &mut Vec<u64>) {
        self.defined.write(words);
        self.undefined.write(words);
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        self.defined.read(words)?;
        self.undefined.read(words)
    }
}
