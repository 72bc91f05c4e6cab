//! Functions of contiguous elements as plain loops: those of integers and booleans, which the
//! compiler vectorises, and the rarer ones of floats.

use reburn_graph::{Binary, Compare, DType, Scalar, scalar};
use reburn_plan::ir::{Elem, Func};

use super::fused::{Kernel, Operands, Operation};
use super::halves;
use super::simd::{Isa, Number};
use crate::Level;

/// A kernel from a closure of typed elements, which may look at the operation's function.
macro_rules! each {
    ($isa:ty, $func:pat, |$($arg:ident: $ty:ty),*| -> $out:ty $body:block) => {
        |operation: &Operation, operands: Operands, len: usize| {
            let $func = operation.func else { unreachable!("a kernel is picked for its function") };
            <$isa>::run(
                #[inline(always)]
                // SAFETY: each operand has `len` elements, and the result is none of the arguments.
                move || unsafe {
                    let out = operation.operand::<$out>(operands, 0);
                    let mut index = 0;
                    $(index += 1;
                    let $arg = operation.operand::<$ty>(operands, index);)*
                    for i in 0..len {
                        $(let $arg = *$arg.add(i);)*
                        *out.add(i) = $body;
                    }
                },
            )
        }
    };
}
pub(super) use each;

type Plain = pulp::Scalar128b;

#[cfg_attr(not(target_arch = "x86_64"), allow(clippy::match_single_binding))]
pub fn kernel(level: Level, func: Func, from: Elem, to: Elem) -> Kernel {
    let common = match level {
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 | Level::Avx512 => common::<pulp::x86::V3>(func, from, to),
        _ => common::<Plain>(func, from, to),
    };
    common.unwrap_or_else(|| match from {
        Elem::F32 => rare_float::<f32>(func),
        Elem::F64 => rare_float::<f64>(func),
        Elem::Int | Elem::Bool => rare_int(func),
        Elem::F16 | Elem::BF16 => unreachable!("half floats are widened for {func:?}"),
    })
}

#[allow(irrefutable_let_patterns)]
fn common<S: Isa>(func: Func, from: Elem, to: Elem) -> Option<Kernel> {
    use Elem::{Bool, F32, F64, Int};
    Some(match (func, from) {
        (Func::Iota, F32) => iota::<S, f32>,
        (Func::Iota, _) => iota::<S, i64>,
        (Func::Cast, _) if from.is_half() || to.is_half() => halves::kernel::<S>(from, to),
        (Func::Copy, _) if from.is_half() => each!(S, _, |x: u16| -> u16 { x }),
        (Func::Cast, _) => match (from, to) {
            (F32, F64) => each!(S, _, |x: f32| -> f64 { x.into() }),
            (F64, F32) => each!(S, _, |x: f64| -> f32 { x as f32 }),
            (F32, Int) => each!(S, _, |x: f32| -> i64 { x as i64 }),
            (F64, Int) => each!(S, _, |x: f64| -> i64 { x as i64 }),
            (Int, F32) => each!(S, _, |x: i64| -> f32 { x as f64 as f32 }),
            (Int, F64) => each!(S, _, |x: i64| -> f64 { x as f64 }),
            (Bool, F32) => each!(S, _, |x: u8| -> f32 { x.into() }),
            (Bool, F64) => each!(S, _, |x: u8| -> f64 { x.into() }),
            (Bool, _) => each!(S, _, |x: u8| -> i64 { x.into() }),
            (F32, _) => each!(S, _, |x: f32| -> bool { x != 0.0 }),
            (F64, _) => each!(S, _, |x: f64| -> bool { x != 0.0 }),
            _ => each!(S, _, |x: i64| -> bool { x != 0 }),
        },
        (Func::Compare(op), F32) => compare::<S, f32>(op),
        (Func::Compare(op), F64) => compare::<S, f64>(op),
        (Func::Compare(op), _) => compare::<S, i64>(op),
        (Func::Select, F32) => select::<S, u32>(),
        (Func::Select, Bool) => select::<S, u8>(),
        (Func::Select, _) => select::<S, u64>(),
        (Func::Copy, Bool) => each!(S, _, |x: u8| -> u8 { x }),
        (Func::Copy, _) => each!(S, _, |x: i64| -> i64 { x }),
        (Func::Unary(_), Bool) => each!(S, _, |x: u8| -> u8 { x ^ 1 }),
        (Func::Binary(Binary::And), Bool) => each!(S, _, |a: u8, b: u8| -> u8 { a & b }),
        (Func::Binary(Binary::Or), Bool) => each!(S, _, |a: u8, b: u8| -> u8 { a | b }),
        (Func::Binary(_), Bool) => each!(S, _, |a: u8, b: u8| -> u8 { a ^ b }),
        (Func::Binary(Binary::Add), Int) => {
            each!(S, _, |a: i64, b: i64| -> i64 { a.wrapping_add(b) })
        }
        (Func::Binary(Binary::Sub), Int) => {
            each!(S, _, |a: i64, b: i64| -> i64 { a.wrapping_sub(b) })
        }
        (Func::Binary(Binary::Mul), Int) => {
            each!(S, _, |a: i64, b: i64| -> i64 { a.wrapping_mul(b) })
        }
        (Func::Binary(Binary::Shr), Int) => each!(S, _, |a: i64, b: i64| -> i64 { a >> (b & 63) }),
        (Func::Binary(Binary::Mix), _) => {
            each!(S, _, |key: i64, at: i64| -> i64 { scalar::mix(key as u32, at as u32).into() })
        }
        (Func::Wrap(DType::I32), _) => each!(S, _, |x: i64| -> i64 { (x as i32).into() }),
        (Func::Wrap(DType::U32), _) => each!(S, _, |x: i64| -> i64 { (x as u32).into() }),
        _ => return None,
    })
}

/// A type that positions are counted in.
trait Count: Number {
    /// `first + step`, where a block's `step` is small and so converts in vectors.
    fn at(first: usize, step: i32) -> Self;
}

impl Count for f32 {
    #[inline(always)]
    fn at(first: usize, step: i32) -> Self {
        first as f32 + step as f32
    }
}

impl Count for i64 {
    #[inline(always)]
    fn at(first: usize, step: i32) -> Self {
        first as i64 + i64::from(step)
    }
}

unsafe fn iota<S: Isa, T: Count>(operation: &Operation, operands: Operands, len: usize) {
    S::run(
        #[inline(always)]
        // SAFETY: the result has `len` elements. The other operand is a number, and is not followed.
        move || unsafe {
            let out = operation.operand::<T>(operands, 0);
            let first = operation.operand::<u8>(operands, 1).addr();
            (0..len).for_each(|i| *out.add(i) = T::at(first, i as i32));
        },
    );
}

#[allow(irrefutable_let_patterns)]
fn compare<S: Isa, T: Number>(op: Compare) -> Kernel {
    match op {
        Compare::Eq => each!(S, _, |a: T, b: T| -> bool { a == b }),
        Compare::Ne => each!(S, _, |a: T, b: T| -> bool { a != b }),
        Compare::Lt => each!(S, _, |a: T, b: T| -> bool { a < b }),
        Compare::Le => each!(S, _, |a: T, b: T| -> bool { a <= b }),
    }
}

#[allow(irrefutable_let_patterns)]
fn select<S: Isa, T: Copy>() -> Kernel {
    each!(S, _, |mask: u8, a: T, b: T| -> T { std::hint::select_unpredictable(mask != 0, a, b) })
}

fn rare_float<T: Number<Wide = f64>>(func: Func) -> Kernel {
    match func {
        Func::Unary(_) => {
            each!(Plain, Func::Unary(op), |x: T| -> T {
                T::narrow(scalar::unary_float(op, x.widen()))
            })
        }
        _ => each!(Plain, Func::Binary(op), |a: T, b: T| -> T {
            T::narrow(scalar::binary_float(op, a.widen(), b.widen()))
        }),
    }
}

fn rare_int(func: Func) -> Kernel {
    use Scalar::Int;
    match func {
        Func::Wrap(_) => {
            each!(Plain, Func::Wrap(dtype), |x: i64| -> i64 { Int(x).to_dtype(dtype).to_i64() })
        }
        Func::Unary(_) => each!(Plain, Func::Unary(op), |x: i64| -> i64 {
            scalar::unary(op, Int(x), DType::I64).to_i64()
        }),
        _ => each!(Plain, Func::Binary(op), |a: i64, b: i64| -> i64 {
            match op {
                Binary::And => a & b,
                Binary::Or => a | b,
                Binary::Xor => a ^ b,
                Binary::Max => a.max(b),
                Binary::Min => a.min(b),
                _ => scalar::binary(op, Int(a), Int(b), DType::I64).to_i64(),
            }
        }),
    }
}
