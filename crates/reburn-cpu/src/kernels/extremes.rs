//! The first extreme of a long contiguous line of floats.

use std::ops::Range;

use reburn_graph::Extreme;
use reburn_plan::ir::Elem;

use super::runs::{Max, Min, Reducer, down};
use super::simd::{Isa, Number, Vector, with_vector};
use crate::Level;

/// The elements that are reduced in vectors between two comparisons. Only the best such stretch is
/// then searched one element at a time.
pub const STRETCH: usize = 256;

/// Narrows a line of at least [`STRETCH`] elements to the stretch that holds its first extreme.
pub type Kernel = unsafe fn(*const u8, usize) -> Range<usize>;

pub fn kernel(level: Level, elem: Elem, extreme: Extreme) -> Kernel {
    fn pick<V: Vector>(extreme: Extreme) -> Kernel {
        if extreme == Extreme::Max { stretch::<V, Max> } else { stretch::<V, Min> }
    }
    with_vector!(level, elem, pick(extreme))
}

unsafe fn stretch<V: Vector, R: Reducer>(line: *const u8, len: usize) -> Range<usize> {
    let (line, mut found) = (line.cast::<V::Elem>(), 0);
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract. The last stretch steps back to end with the line.
        || unsafe {
            let mut best = *line;
            for start in (0..len).step_by(STRETCH).map(|start| start.min(len - STRETCH)) {
                let own = R::across(down::<V, R>(line.add(start), V::LANES, STRETCH / V::LANES));
                if !best.is_nan() && R::scalars(best, own) != best {
                    (best, found) = (own, start);
                }
            }
        },
    );
    found..found + STRETCH
}
