//! Centred moments, merged by the formulas of Chan, Golub and LeVeque.

use super::{Stored, Words, read_floats, write_floats};
use crate::math::ratio;

/// The mean and the spread of one variable, accurate however far it lies from zero.
#[derive(Clone, Debug, Default)]
pub struct Moments {
    weight: f64,
    /// The first value seen. A mean kept relative to it doesn't round at the scale of the values.
    origin: f64,
    offset: f64,
    squares: f64,
}

impl Moments {
    /// Adds `value`, `weight` times.
    #[inline]
    pub fn add(&mut self, value: f64, weight: f64) {
        self.merge(&Self::of(value, weight));
    }

    /// The sum of the weights.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// The mean, or `None` if nothing was added.
    pub fn mean(&self) -> Option<f64> {
        (self.weight > 0.0).then_some(self.origin + self.offset)
    }

    /// The squared deviations divided by `weight - correction`, if that is positive.
    pub fn variance(&self, correction: f64) -> Option<f64> {
        ratio(self.squares, (self.weight - correction).max(0.0))
    }

    fn of(value: f64, weight: f64) -> Self {
        // Zero, or NaN for an infinite value, whose spread is ∞ − ∞.
        Self { weight, origin: value, offset: 0.0, squares: value * 0.0 }
    }

    /// The other's mean less this one's.
    fn distance_to(&self, other: &Self) -> f64 {
        (other.origin - self.origin) + (other.offset - self.offset)
    }

    /// The weight that the distance between two means has in their merged squares.
    fn leverage(&self, other: &Self) -> f64 {
        self.weight * (other.weight / (self.weight + other.weight))
    }
}

impl Stored for Moments {
    #[inline]
    fn merge(&mut self, other: &Self) {
        if self.weight == 0.0 {
            *self = other.clone();
        } else if other.weight != 0.0 {
            let distance = self.distance_to(other);
            self.squares += other.squares + distance * distance * self.leverage(other);
            self.weight += other.weight;
            let share = other.weight / self.weight;
            if distance.is_finite() {
                self.offset += distance * share;
            } else {
                // An offset from an infinite origin would be ∞ − ∞, in some orders of arrival.
                let (own, others) = (self.origin + self.offset, other.origin + other.offset);
                (self.origin, self.offset) = (own * (1.0 - share) + others * share, 0.0);
            }
        }
    }

    fn write(&self, words: &mut Vec<u64>) {
        write_floats(&[self.weight, self.origin, self.offset, self.squares], words);
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        read_floats(
            [&mut self.weight, &mut self.origin, &mut self.offset, &mut self.squares],
            words,
        )
    }
}

/// The [`Moments`] of two variables, and their covariance.
#[derive(Clone, Debug, Default)]
pub struct CoMoments {
    x: Moments,
    y: Moments,
    products: f64,
}

impl CoMoments {
    /// Adds the pair, `weight` times.
    #[inline]
    pub fn add(&mut self, x: f64, y: f64, weight: f64) {
        self.merge(&Self { x: Moments::of(x, weight), y: Moments::of(y, weight), products: 0.0 });
    }

    /// The moments of the first variable.
    pub fn x(&self) -> &Moments {
        &self.x
    }

    /// The moments of the second variable.
    pub fn y(&self) -> &Moments {
        &self.y
    }

    /// The products of deviations divided by `weight - correction`, if that is positive.
    pub fn covariance(&self, correction: f64) -> Option<f64> {
        ratio(self.products, (self.x.weight - correction).max(0.0))
    }

    /// Pearson's correlation, or `None` if either variable is constant.
    pub fn correlation(&self) -> Option<f64> {
        let spread = self.x.squares.sqrt() * self.y.squares.sqrt();
        ratio(self.products, spread).map(|r| r.clamp(-1.0, 1.0))
    }
}

impl Stored for CoMoments {
    #[inline]
    fn merge(&mut self, other: &Self) {
        self.products += other.products;
        if self.x.weight != 0.0 && other.x.weight != 0.0 {
            let distances = self.x.distance_to(&other.x) * self.y.distance_to(&other.y);
            self.products += distances * self.x.leverage(&other.x);
        }
        self.x.merge(&other.x);
        self.y.merge(&other.y);
    }

    fn write(&self, words: &mut Vec<u64>) {
        self.x.write(words);
        self.y.write(words);
        write_floats(&[self.products], words);
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        self.x.read(words)?;
        self.y.read(words)?;
        read_floats([&mut self.products], words)
    }
}
