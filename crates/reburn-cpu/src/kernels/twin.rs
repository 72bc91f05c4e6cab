//! Two vectors in step.
//!
//! A polynomial is a chain in which each instruction waits for the last, and longer than a processor
//! looks ahead. With two chains written side by side, one works while the other waits.

use std::ops::{Add, Div, Mul, Sub};

use super::simd::Vector;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Twin<V>(V, V);

/// Methods that do the same to both halves of each operand.
macro_rules! both {
    ($($method:ident($($arg:ident),*)),*) => {
        $(#[inline(always)]
        fn $method(self, $($arg: Self),*) -> Self {
            Self(self.0.$method($($arg.0),*), self.1.$method($($arg.1),*))
        })*
    };
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {
        $(impl<V: Vector> $trait for Twin<V> {
            type Output = Self;

            both!($method(other));
        })*
    };
}
operators!(Add add, Sub sub, Mul mul, Div div);

macro_rules! comparisons {
    ($($method:ident),*) => {
        $(#[inline(always)]
        fn $method(self, other: Self) -> Self::Mask {
            (self.0.$method(other.0), self.1.$method(other.1))
        })*
    };
}

impl<V: Vector> Vector for Twin<V> {
    type Elem = V::Elem;
    type Isa = V::Isa;
    type Mask = (V::Mask, V::Mask);

    both!(mul_add(factor, term), sqrt(), and(other), or(other), xor(other));
    both!(at_most(limit), at_least(limit));
    comparisons!(lt, le, eq);

    #[inline(always)]
    fn splat(x: V::Elem) -> Self {
        Self(V::splat(x), V::splat(x))
    }

    #[inline(always)]
    unsafe fn load_part(from: *const V::Elem, len: usize) -> Self {
        let first = len.min(V::LANES);
        // SAFETY: the caller has `len` elements there.
        unsafe { Self(V::load_part(from, first), V::load_part(from.add(first), len - first)) }
    }

    #[inline(always)]
    unsafe fn store_part(self, to: *mut V::Elem, len: usize) {
        let first = len.min(V::LANES);
        // SAFETY: the caller has room for `len` elements.
        unsafe {
            self.0.store_part(to, first);
            self.1.store_part(to.add(first), len - first);
        }
    }

    #[inline(always)]
    unsafe fn load(from: *const V::Elem) -> Self {
        // SAFETY: the caller has both vectors there.
        unsafe { Self(V::load(from), V::load(from.add(V::LANES))) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut V::Elem) {
        // SAFETY: the caller has room for both vectors.
        unsafe {
            self.0.store(to);
            self.1.store(to.add(V::LANES));
        }
    }

    #[inline(always)]
    fn sum(self) -> V::Elem {
        (self.0 + self.1).sum()
    }

    #[inline(always)]
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
        Self(V::select(mask.0, yes.0, no.0), V::select(mask.1, yes.1, no.1))
    }

    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        Self(V::from_bits(bits), V::from_bits(bits))
    }

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        Self(self.0.shift_left(bits), self.1.shift_left(bits))
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        Self(self.0.shift_right(bits), self.1.shift_right(bits))
    }
}
