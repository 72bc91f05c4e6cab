//! When an engine's element counts as the interpreter's.

use reburn_graph::{DType, Scalar};

/// Whether a float is within so many roundings of its type, and anything else is equal.
pub fn agrees(got: Scalar, expected: Scalar, dtype: DType, roundings: f64) -> bool {
    let (Scalar::Float(got), Scalar::Float(expected)) = (got, expected) else {
        return got == expected;
    };
    let epsilon = match dtype {
        DType::F16 => half::f16::EPSILON.into(),
        DType::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    };
    let error = (got - expected).abs();
    let is_close = expected.is_finite() && error <= roundings * epsilon * expected.abs();
    got == expected || is_close || (got.is_nan() && expected.is_nan())
}
