//! Gathers and scatters of whole rows, as steps of a fused loop.
//!
//! An earlier command has refused any index that is out of range. These clamp theirs all the same,
//! so that no address rests on that.

use reburn_plan::ir::{Elem, Func};

use super::fused::{Kernel, Operands, Operation};
use super::simd::{Isa, Number, Vector, with_vector};
use crate::Level;

/// The operands are the side that is written, the indices, and the side that is read.
pub fn kernel(level: Level, func: Func, elem: Elem) -> Kernel {
    fn pick<V: Vector>(func: Func) -> Kernel {
        if matches!(func, Func::Scatter(_)) { rows::<V, true> } else { rows::<V, false> }
    }
    with_vector!(level, elem, pick(func))
}

unsafe fn rows<V: Vector, const ADDS: bool>(
    operation: &Operation,
    operands: Operands,
    total: usize,
) {
    let (Func::Gather(axis) | Func::Scatter(axis), Some(runs)) = (operation.func, &operation.runs)
    else {
        unreachable!("a kernel is picked for its function")
    };
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract, and each index is brought within the table's axis.
        move || unsafe {
            let [table, mut block] = if ADDS { [0, 2] } else { [2, 0] }
                .map(|index| operation.operand::<V::Elem>(operands, index));
            let (indices, mut left) = (operation.operand::<i64>(operands, 1), total);
            for (&start, &at) in runs.starts.iter().zip(&runs.indices) {
                let index = (*indices.offset(at) as usize).min(axis.len - 1);
                let row = table.offset(start + index as isize * axis.stride);
                let (len, mut i) = (runs.run.len.min(left), 0);
                while i + V::LANES <= len {
                    let (row, block) = (row.add(i), block.add(i));
                    if ADDS {
                        (V::load(row) + V::load(block)).store(row);
                    } else {
                        V::load(row).store(block);
                    }
                    i += V::LANES;
                }
                for (row, block) in (i..len).map(|i| (row.add(i), block.add(i))) {
                    if ADDS { *row = (*row).plus(*block) } else { *block = *row }
                }
                (block, left) = (block.add(len), left - len);
                if left == 0 {
                    break;
                }
            }
        },
    );
}
