//! Conversions between `f32` and the half floats. Ties round to even.

use half::{bf16, f16};
use reburn_plan::ir::Elem;

use super::fused::{Kernel, Operands, Operation};
use super::scalar::each;
use super::simd::Isa;

/// One side is `F32`, and the other a half type.
#[allow(irrefutable_let_patterns)]
pub fn kernel<S: Isa>(from: Elem, to: Elem) -> Kernel {
    #[cfg(target_arch = "x86_64")]
    if S::AVX && [from, to].contains(&Elem::F16) && is_x86_feature_detected!("f16c") {
        return if to == Elem::F32 { f16c::<true> } else { f16c::<false> };
    }
    match (from, to) {
        (Elem::F16, _) => each!(S, _, |x: f16| -> f32 { x.to_f32() }),
        (_, Elem::F16) => each!(S, _, |x: f32| -> f16 { f16::from_f32(x) }),
        (Elem::BF16, _) => each!(S, _, |x: u16| -> f32 { f32::from_bits(u32::from(x) << 16) }),
        _ => each!(S, _, |x: f32| -> bf16 { bf16::from_f32(x) }),
    }
}

/// `half` has these instructions too, but makes a call for each vector.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx,f16c")]
unsafe fn f16c<const WIDENS: bool>(operation: &Operation, operands: Operands, len: usize) {
    use std::arch::x86_64::{
        _MM_FROUND_TO_NEAREST_INT, _mm_loadu_si128, _mm_storeu_si128, _mm256_cvtph_ps,
        _mm256_cvtps_ph, _mm256_loadu_ps, _mm256_storeu_ps,
    };
    // SAFETY: both operands have `len` elements, and the caller has seen these instructions.
    unsafe {
        let wide = operation.operand::<f32>(operands, usize::from(!WIDENS));
        let narrow = operation.operand::<f16>(operands, usize::from(WIDENS));
        for i in (0..len / 8).map(|vector| 8 * vector) {
            let (wide, narrow) = (wide.add(i), narrow.add(i).cast());
            if WIDENS {
                _mm256_storeu_ps(wide, _mm256_cvtph_ps(_mm_loadu_si128(narrow)));
            } else {
                let vector = _mm256_loadu_ps(wide);
                _mm_storeu_si128(narrow, _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(vector));
            }
        }
        for i in len / 8 * 8..len {
            if WIDENS {
                *wide.add(i) = (*narrow.add(i)).to_f32();
            } else {
                *narrow.add(i) = f16::from_f32(*wide.add(i));
            }
        }
    }
}
