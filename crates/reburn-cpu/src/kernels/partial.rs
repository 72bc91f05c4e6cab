//! Reductions that several threads of one loop add to.
//!
//! The first thread works on the result itself, and each other on a copy of its own. The copies
//! are then combined in order, so the bits depend on the number of threads and on nothing else.

use reburn_graph::Reduction;
use reburn_plan::ir::Elem;

use super::runs::{Max, Min, Reducer, Sum};
use super::simd::Number;
use crate::command::{Address, Slots};

/// A buffer of floats that a loop reduces into.
pub struct Partial {
    /// The stream that moves through it.
    pub stream: u16,
    pub start: Address,
    pub count: usize,
    pub elem: Elem,
    pub reduction: Reduction,
    /// The bytes before its copy, among those of one thread.
    pub offset: usize,
}

impl Partial {
    /// Fills its copy among `copies` with what changes no result.
    pub unsafe fn clear(&self, copies: *mut u8) {
        let identity = match self.reduction {
            Reduction::Sum => 0.0,
            Reduction::Max => f64::NEG_INFINITY,
            Reduction::Min => f64::INFINITY,
        };
        // SAFETY: the caller has room for the copy.
        unsafe {
            let copy = copies.add(self.offset);
            match self.elem {
                Elem::F32 => {
                    (0..self.count).for_each(|i| *copy.cast::<f32>().add(i) = identity as f32)
                }
                _ => (0..self.count).for_each(|i| *copy.cast::<f64>().add(i) = identity),
            }
        }
    }

    /// The address in its copy for one in the buffer.
    #[inline]
    pub unsafe fn moved(&self, slots: Slots, address: *mut u8, copies: *mut u8) -> *mut u8 {
        // SAFETY: the caller's contract.
        let start = unsafe { slots.get::<u8>(self.start) };
        copies.wrapping_add(self.offset + (address.addr() - start.addr()))
    }

    /// Combines its copy into the buffer.
    pub unsafe fn collect(&self, slots: Slots, copies: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.elem {
                Elem::F32 => self.collect_as::<f32>(slots, copies),
                _ => self.collect_as::<f64>(slots, copies),
            }
        }
    }

    unsafe fn collect_as<T: Number>(&self, slots: Slots, copies: *mut u8) {
        // SAFETY: the buffer and its copy each have `count` elements.
        unsafe {
            let to = std::slice::from_raw_parts_mut(slots.get::<T>(self.start), self.count);
            let from = std::slice::from_raw_parts(copies.add(self.offset).cast::<T>(), self.count);
            let pairs = to.iter_mut().zip(from);
            match self.reduction {
                Reduction::Sum => pairs.for_each(|(to, x)| *to = Sum::scalars(*to, *x)),
                Reduction::Max => pairs.for_each(|(to, x)| *to = Max::scalars(*to, *x)),
                Reduction::Min => pairs.for_each(|(to, x)| *to = Min::scalars(*to, *x)),
            }
        }
    }
}
