//! The distinct lengths and scalars of a program, and its outline, which has their places instead.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::{Scalar, Substitution};

/// Distinct lengths and scalars, each in the order that they were first met.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Numbers {
    pub(super) lengths: Vec<usize>,
    pub(super) scalars: Vec<Scalar>,
}

impl Numbers {
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.lengths[..]) + size_of_val(&self.scalars[..])
    }
}

/// Puts its place among the [`Numbers`] for each number, which makes an outline. Programs with one
/// outline differ in their numbers alone, and have equal numbers at the same places.
#[derive(Clone, Debug, Default)]
pub struct Numbering {
    numbers: Numbers,
    lengths: FxHashMap<usize, usize>,
    scalars: FxHashMap<Scalar, usize>,
}

impl Numbering {
    /// Those that it has met.
    pub fn numbers(&self) -> &Numbers {
        &self.numbers
    }
}

impl Substitution for Numbering {
    fn length(&mut self, len: usize) -> usize {
        enter(&mut self.numbers.lengths, &mut self.lengths, len)
    }

    fn scalar(&mut self, scalar: Scalar) -> Scalar {
        Scalar::Int(enter(&mut self.numbers.scalars, &mut self.scalars, scalar) as i64)
    }
}

/// Fills in an outline.
impl Substitution for &Numbers {
    fn length(&mut self, place: usize) -> usize {
        self.lengths[place]
    }

    fn scalar(&mut self, scalar: Scalar) -> Scalar {
        self.scalars[place(scalar)]
    }
}

/// The place that a scalar of an outline stands for.
pub(super) fn place(scalar: Scalar) -> usize {
    scalar.to_i64() as usize
}

fn enter<T: Copy + Eq + Hash>(list: &mut Vec<T>, places: &mut FxHashMap<T, usize>, x: T) -> usize {
    *places.entry(x).or_insert_with(|| {
        list.push(x);
        list.len() - 1
    })
}
