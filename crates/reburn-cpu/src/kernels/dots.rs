//! A product of one column, whose terms are contiguous in both factors. Vectors run along the sum.

use std::ops::Range;

use reburn_plan::ir::Elem;

use super::matrix::{Kernel, Product};
use super::simd::{Isa, Number, Vector, with_vector};
use crate::Level;
use crate::command::Slots;

/// The rows that are read side by side. Memory is twice as fast for several streams as for one.
const ROWS: usize = 8;

pub fn kernel(level: Level, elem: Elem) -> Kernel {
    fn pick<V: Vector>() -> Kernel {
        pieces::<V>
    }
    with_vector!(level, elem, pick())
}

unsafe fn pieces<V: Vector>(product: &Product, slots: Slots, range: Range<usize>) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract. Each row, and `b`, has its terms one after another.
        move || unsafe {
            let (count, len) = (product.pieces.len(), product.terms.len());
            let whole = len - len % V::LANES;
            for index in range {
                let offsets = product.batch.at(index / count);
                let [a, b, c] =
                    [0, 1, 2].map(|i| slots.get::<V::Elem>(product.starts[i]).offset(offsets[i]));
                for rows in product.rows[product.pieces[index % count].rows()].chunks(ROWS) {
                    // A short group repeats its last row.
                    let lefts: [_; ROWS] =
                        std::array::from_fn(|i| a.offset(rows[i.min(rows.len() - 1)][0]));
                    let mut sums = [V::of(0.0); ROWS];
                    for term in (0..whole).step_by(V::LANES) {
                        let right = V::load(b.add(term));
                        for (sum, left) in sums.iter_mut().zip(lefts) {
                            *sum = V::load(left.add(term)).mul_add(right, *sum);
                        }
                    }
                    for ((mut sum, left), &[_, to]) in sums.into_iter().zip(lefts).zip(rows) {
                        if whole < len {
                            let right = V::load_part(b.add(whole), len - whole);
                            sum = V::load_part(left.add(whole), len - whole).mul_add(right, sum);
                        }
                        let to = c.offset(to);
                        *to = if product.add { (*to).plus(sum.sum()) } else { sum.sum() };
                    }
                }
            }
        },
    );
}
