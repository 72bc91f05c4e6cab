//! Sums of powers.

use super::{Stored, Words, read_floats, write_floats};

/// Σ |x|ᵖ, kept relative to the greatest |x| so that no power overflows or vanishes.
#[derive(Clone, Debug, Default)]
pub struct PowerSum {
    /// Zero until something is added.
    p: f64,
    scale: f64,
    sum: f64,
}

impl PowerSum {
    /// Adds `value`, `weight` times. Every call must give the same positive `p`.
    pub fn add(&mut self, value: f64, p: f64, weight: f64) {
        self.merge(&Self { p, scale: value.abs(), sum: weight });
    }

    /// The `p`th root of the sum, or `None` if nothing was added.
    pub fn norm(&self) -> Option<f64> {
        (self.p > 0.0).then(|| self.scale * self.sum.powf(self.p.recip()))
    }
}

impl Stored for PowerSum {
    fn merge(&mut self, other: &Self) {
        // `max` passes over a scale of NaN, which the quotient then carries into the sum.
        let (p, scale) = (self.p.max(other.p), self.scale.max(other.scale));
        let rescaled = |part: &Self| {
            if part.scale == scale { part.sum } else { part.sum * (part.scale / scale).powf(p) }
        };
        *self = Self { p, scale, sum: rescaled(self) + rescaled(other) };
    }

    fn write(&self, words: &mut Vec<u64>) {
        write_floats(&[self.p, self.scale, self.sum], words);
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        read_floats([&mut self.p, &mut self.scale, &mut self.sum], words)
    }
}
