//! What each elementwise primitive gives for one element: the definition that engines follow.

use crate::{Binary, Compare, DType, Reduction, Scalar, Unary};

/// A function of one element of `dtype`.
///
/// # Panics
///
/// If the function doesn't take that type.
pub fn unary(op: Unary, x: Scalar, dtype: DType) -> Scalar {
    let result = match (op, x) {
        (_, Scalar::Float(x)) => Scalar::Float(unary_float(op, x)),
        (Unary::Neg, Scalar::Int(x)) => Scalar::Int(x.wrapping_neg()),
        (Unary::Abs, Scalar::Int(x)) if dtype == DType::U64 => Scalar::Int(x),
        (Unary::Abs, Scalar::Int(x)) => Scalar::Int(x.wrapping_abs()),
        (Unary::Sign, Scalar::Int(x)) => Scalar::Int(widen(x, dtype).signum() as i64),
        (Unary::Not, Scalar::Int(x)) => Scalar::Int(!x),
        (Unary::Not, Scalar::Bool(x)) => Scalar::Bool(!x),
        _ => panic!("{op:?} does not take {dtype:?}"),
    };
    result.to_dtype(dtype)
}

/// [`unary`] for a float.
#[inline]
pub fn unary_float(op: Unary, x: f64) -> f64 {
    match op {
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Sign if x == 0.0 || x.is_nan() => 0.0,
        Unary::Sign => x.signum(),
        Unary::Not => panic!("Not does not take floats"),
        Unary::Recip => x.recip(),
        Unary::Sqrt => x.sqrt(),
        Unary::Exp => x.exp(),
        Unary::Log => x.ln(),
        Unary::Log1p => x.ln_1p(),
        Unary::Tanh => x.tanh(),
        Unary::Sigmoid => (1.0 + (-x).exp()).recip(),
        Unary::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
        Unary::Erf => libm::erf(x),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Tan => x.tan(),
        Unary::Sinh => x.sinh(),
        Unary::Cosh => x.cosh(),
        Unary::Asin => x.asin(),
        Unary::Acos => x.acos(),
        Unary::Atan => x.atan(),
        Unary::Asinh => x.asinh(),
        Unary::Acosh => x.acosh(),
        // The standard library's loses digits near minus one.
        Unary::Atanh => x.abs().atanh().copysign(x),
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Round => x.round_ties_even(),
        Unary::Trunc => x.trunc(),
    }
}

/// A function of two elements of `dtype`. Integers wrap.
///
/// # Panics
///
/// If the function doesn't take that type.
pub fn binary(op: Binary, a: Scalar, b: Scalar, dtype: DType) -> Scalar {
    let result = match a {
        Scalar::Float(a) => Scalar::Float(binary_float(op, a, b.to_f64())),
        _ => Scalar::Int(binary_int(op, widen(a.to_i64(), dtype), widen(b.to_i64(), dtype)) as i64),
    };
    result.to_dtype(dtype)
}

/// [`binary`] for floats.
#[inline]
pub fn binary_float(op: Binary, a: f64, b: f64) -> f64 {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Rem => match a % b {
            rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        },
        Binary::Pow => a.powf(b),
        Binary::Atan2 => a.atan2(b),
        Binary::Max if a >= b || a.is_nan() => a,
        Binary::Min if a <= b || a.is_nan() => a,
        Binary::Max | Binary::Min => b,
        Binary::And | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr | Binary::Mix => {
            panic!("{op:?} does not take floats")
        }
    }
}

fn binary_int(op: Binary, a: i128, b: i128) -> i128 {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div | Binary::Rem if b == 0 => 0,
        Binary::Div => a / b,
        Binary::Rem => (a % b + b) % b,
        Binary::Pow if b < 0 && a.abs() != 1 => 0,
        // Rust's exponents have 32 bits.
        Binary::Pow => {
            let (high, low) = ((b.unsigned_abs() >> 32) as u32, b.unsigned_abs() as u32);
            let long = if high == 0 { 1 } else { a.wrapping_pow(1 << 16).wrapping_pow(1 << 16) };
            long.wrapping_pow(high).wrapping_mul(a.wrapping_pow(low))
        }
        Binary::Atan2 => panic!("Atan2 does not take integers"),
        Binary::Max => a.max(b),
        Binary::Min => a.min(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a << (b & 63),
        Binary::Shr => a >> (b & 63),
        Binary::Mix => i128::from(mix(a as u32, b as u32)),
    }
}

/// A comparison of two elements of `dtype`.
pub fn compare(op: Compare, a: Scalar, b: Scalar, dtype: DType) -> bool {
    let order = match a {
        Scalar::Float(a) => a.partial_cmp(&b.to_f64()),
        _ => Some(widen(a.to_i64(), dtype).cmp(&widen(b.to_i64(), dtype))),
    };
    order.map_or(op == Compare::Ne, |order| match op {
        Compare::Eq => order.is_eq(),
        Compare::Ne => order.is_ne(),
        Compare::Lt => order.is_lt(),
        Compare::Le => order.is_le(),
    })
}

/// Conversion between element types. Integers wrap. Floats truncate to integers, and engines need
/// agree only on those that the type can hold.
pub fn cast(x: Scalar, from: DType, to: DType) -> Scalar {
    match x {
        Scalar::Int(x) if to.is_float() => Scalar::Float(widen(x, from) as f64).to_dtype(to),
        Scalar::Float(x) if to == DType::U64 => Scalar::Int((x as u64).cast_signed()),
        _ => x.to_dtype(to),
    }
}

/// The result of reducing no elements.
pub fn identity(reduction: Reduction, dtype: DType) -> Scalar {
    let result = match (reduction, dtype.range()) {
        (Reduction::Sum, _) => Scalar::Int(0),
        (Reduction::Max, Some(range)) => Scalar::Int(range.start as i64),
        (Reduction::Min, Some(range)) => Scalar::Int((range.end - 1) as i64),
        (_, None) if dtype == DType::Bool => Scalar::Bool(reduction == Reduction::Min),
        (Reduction::Max, None) => Scalar::Float(f64::NEG_INFINITY),
        (Reduction::Min, None) => Scalar::Float(f64::INFINITY),
    };
    result.to_dtype(dtype)
}

/// The multipliers of [`mix`]: those of MurmurHash3's finaliser.
pub const MIX_MULTIPLIERS: [u32; 2] = [0x85eb_ca6b, 0xc2b2_ae35];

/// Random bits for a key and a counter. For each key it is a permutation of the counters.
///
/// It needs 32-bit arithmetic only, so every device computes the same bits.
#[inline]
pub fn mix(key: u32, counter: u32) -> u32 {
    let scramble = |mut x: u32| {
        x = (x ^ (x >> 16)).wrapping_mul(MIX_MULTIPLIERS[0]);
        x = (x ^ (x >> 13)).wrapping_mul(MIX_MULTIPLIERS[1]);
        x ^ (x >> 16)
    };
    scramble(scramble(counter) ^ key)
}

fn widen(x: i64, dtype: DType) -> i128 {
    if dtype == DType::U64 { i128::from(x as u64) } else { i128::from(x) }
}
