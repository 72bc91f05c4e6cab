//! Sums of so many `f32` terms that they are kept in `f64`. The few terms that one block has for a
//! sum are added in `f32` first.

use reburn_plan::ir::Elem;

use super::fused::{Kernel, Operands, Operation};
use super::runs::{Sum, down};
use super::simd::{Isa, Number, Vector, with_vector};
use crate::Level;

pub fn kernel(level: Level) -> Kernel {
    fn pick<V: Vector>() -> Kernel {
        add::<V>
    }
    with_vector!(level, Elem::F32, pick())
}

unsafe fn add<V: Vector>(operation: &Operation, operands: Operands, total: usize) {
    let runs = operation.runs.as_deref().expect("a move has runs");
    let (width, stride) = (runs.run.len, runs.run.stride);
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract. A block of several runs holds whole ones.
        move || unsafe {
            let sums = operation.operand::<f64>(operands, 0);
            let block = operation.operand::<V::Elem>(operands, 1);
            let mut done = 0;
            if stride == 1 && runs.repeats() {
                let mut lanes = [V::Elem::default(); 16];
                while done + V::LANES <= width {
                    down::<V, Sum>(block.add(done), width, total / width).store(lanes.as_mut_ptr());
                    for (i, lane) in lanes[..V::LANES].iter().enumerate() {
                        *sums.add(done + i) += lane.widen();
                    }
                    done += V::LANES;
                }
            }
            for (first, &start) in (0..total).step_by(width).zip(&runs.starts) {
                let (sums, terms) = (sums.offset(start), block.add(first));
                let len = width.min(total - first);
                if stride == 1 {
                    (done..len).for_each(|i| *sums.add(i) += (*terms.add(i)).widen());
                    continue;
                }
                let vectors = if stride == 0 { len / V::LANES } else { 0 };
                if vectors > 0 {
                    *sums += down::<V, Sum>(terms, V::LANES, vectors).sum().widen();
                }
                for i in vectors * V::LANES..len {
                    *sums.offset(i as isize * stride) += (*terms.add(i)).widen();
                }
            }
        },
    );
}
