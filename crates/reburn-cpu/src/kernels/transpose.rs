//! Copies that swap the contiguous axis, in squares of eight.

use std::ops::Range;

use reburn_plan::ir::Elem;
use reburn_plan::view::Nest;

use super::simd::{Isa, Vector, with_vector};
use crate::Level;
use crate::command::{Address, Slots};
use crate::threads::share_ranges;

/// The side of a square. Both axes are at least this long.
pub const SIDE: usize = 8;

/// `to[j * to_stride + i] = from[i * from_stride + j]`, for each position of the outer axes.
pub struct Transpose {
    pub from: Address,
    pub to: Address,
    pub outer: Nest<2>,
    /// The lengths along `i` and `j`.
    pub lens: [usize; 2],
    pub from_stride: isize,
    pub to_stride: isize,
    pub kernel: Kernel,
    pub threads: usize,
}

/// Copies these strips, each of which is some whole rows of the result.
type Kernel = unsafe fn(&Transpose, Slots, Range<usize>);

pub fn kernel(level: Level, elem: Elem) -> Kernel {
    fn pick<V: Vector>() -> Kernel {
        strips::<V>
    }
    with_vector!(level, elem, pick())
}

impl Transpose {
    pub unsafe fn run(&self, slots: Slots) {
        let strips = self.outer.count() * self.strips();
        // SAFETY: the caller's contract, and no two strips write one element.
        let part = |range| unsafe { (self.kernel)(self, slots, range) };
        if self.threads == 1 { part(0..strips) } else { share_ranges(self.threads, strips, &part) }
    }

    /// A strip is two squares wide, to use whole cache lines. The last takes what is left too.
    fn strips(&self) -> usize {
        (self.lens[1] / (2 * SIDE)).max(1)
    }
}

unsafe fn strips<V: Vector>(copy: &Transpose, slots: Slots, range: Range<usize>) {
    V::Isa::run(
        #[inline(always)]
        // SAFETY: the caller's contract. The last square along an axis steps back to end with it.
        move || unsafe {
            let (strips, [height, width]) = (copy.strips(), copy.lens);
            for job in range {
                let ([from, to], strip) = (copy.outer.at(job / strips), job % strips);
                let from = slots.get::<V::Elem>(copy.from).offset(from);
                let to = slots.get::<V::Elem>(copy.to).offset(to);
                let end = if strip + 1 == strips { width } else { (strip + 1) * 2 * SIDE };
                for i in (0..height).step_by(SIDE) {
                    let i = i.min(height - SIDE) as isize;
                    for j in (strip * 2 * SIDE..end).step_by(SIDE) {
                        let j = j.min(end - SIDE) as isize;
                        let (from, to) = (
                            from.offset(i * copy.from_stride + j),
                            to.offset(j * copy.to_stride + i),
                        );
                        square::<V>(from, copy.from_stride, to, copy.to_stride);
                    }
                }
            }
        },
    );
}

/// `to[j * to_stride + i] = from[i * from_stride + j]`, for `i` and `j` below [`SIDE`].
#[inline(always)]
pub unsafe fn square<V: Vector>(
    from: *const V::Elem,
    from_stride: isize,
    to: *mut V::Elem,
    to_stride: isize,
) {
    #[cfg(target_arch = "x86_64")]
    if V::SINGLE && V::Isa::AVX {
        // SAFETY: the caller's contract, and this instruction set includes AVX.
        return unsafe { square_avx(from.cast(), from_stride, to.cast(), to_stride) };
    }
    for j in 0..SIDE as isize {
        for i in 0..SIDE as isize {
            // SAFETY: the caller has a whole square on both sides.
            unsafe { *to.offset(j * to_stride + i) = *from.offset(i * from_stride + j) };
        }
    }
}

/// `pulp` has no shuffles across vectors. This loads rows `i` and `i + 4` into the halves of a
/// register, so that transposing each half's four by four finishes the job.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn square_avx(from: *const f32, from_stride: isize, to: *mut f32, to_stride: isize) {
    use std::arch::x86_64::{
        _mm256_loadu2_m128, _mm256_shuffle_ps, _mm256_storeu_ps, _mm256_unpackhi_ps,
        _mm256_unpacklo_ps,
    };
    // SAFETY: the caller has AVX, and a whole square on both sides.
    unsafe {
        for j in [0, 4] {
            let row = |i: isize| from.offset(i * from_stride + j);
            let (a, b) = (_mm256_loadu2_m128(row(4), row(0)), _mm256_loadu2_m128(row(5), row(1)));
            let (c, d) = (_mm256_loadu2_m128(row(6), row(2)), _mm256_loadu2_m128(row(7), row(3)));
            let (ab, cd) = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
            _mm256_storeu_ps(to.offset(j * to_stride), _mm256_shuffle_ps::<0x44>(ab, cd));
            _mm256_storeu_ps(to.offset((j + 1) * to_stride), _mm256_shuffle_ps::<0xee>(ab, cd));
            let (ab, cd) = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
            _mm256_storeu_ps(to.offset((j + 2) * to_stride), _mm256_shuffle_ps::<0x44>(ab, cd));
            _mm256_storeu_ps(to.offset((j + 3) * to_stride), _mm256_shuffle_ps::<0xee>(ab, cd));
        }
    }
}
