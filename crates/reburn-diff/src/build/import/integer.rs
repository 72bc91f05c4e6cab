//! Integers at the ends of their range, where backends differ or panic.
//!
//! These lowerings keep each primitive inside the range on which all engines agree.

use burn_ir::{BinaryOpIr, ScalarIr, ScalarOpIr};
use reburn_graph::{Binary, Compare, DType, Graph, Scalar, Value, rely};

use super::math::{compare_scalar, matched, scalar_compare};
use super::{INDEX, Operands, scalar};

/// `x` with another element type. Floats saturate as integers, and NaN becomes zero.
pub(super) fn convert(g: &mut Graph, x: Value, dtype: DType) -> Value {
    let Some(range) = dtype.range().filter(|_| g.dtype(x).is_float()) else {
        return g.cast(x, dtype);
    };
    // Both ends are zero or powers of two, which a float holds exactly or as an infinity.
    let x = g.stop_gradient(x);
    let low = compare_scalar(g, Compare::Le, x, range.start as f64);
    let high = scalar_compare(g, Compare::Le, range.end as f64, x);
    let (outside, nan) = (g.binary(Binary::Or, low, high), g.compare(Compare::Ne, x, x));
    let unusable = g.binary(Binary::Or, outside, nan);
    let inside = g.mask_fill(x, unusable, 0.0);
    let whole = g.cast(inside, dtype);
    let whole = g.mask_fill(whole, low, range.start as i64);
    g.mask_fill(whole, high, (range.end - 1) as i64)
}

/// The element of `dtype` that is nearest to a bound.
pub(super) fn saturated(bound: ScalarIr, dtype: DType) -> Scalar {
    rely_if_narrow(bound, dtype);
    match dtype.range().zip(whole(bound)) {
        Some((range, bound)) => Scalar::Int(bound.clamp(range.start, range.end - 1) as i64),
        None => scalar(bound),
    }
}

/// A tensor and a number, in a type that holds both.
pub(super) fn beside(g: &mut Graph, x: Value, number: ScalarIr) -> [Value; 2] {
    rely_if_narrow(number, g.dtype(x));
    let holds = |dtype: &DType| {
        dtype.range().zip(whole(number)).is_none_or(|(range, number)| range.contains(&number))
    };
    let narrow = (g.dtype(x).size() < INDEX.size()).then_some(INDEX);
    let dtype = [g.dtype(x)].into_iter().chain(narrow).find(holds).unwrap_or(DType::I64);
    let x = g.cast(x, dtype);
    [x, g.fill_like(saturated(number, dtype), x)]
}

/// A function of each element and a number, which would change if the number wrapped.
pub(super) fn exact(g: &mut Graph, function: Binary, op: &ScalarOpIr, v: Operands) -> Value {
    let [x, number] = beside(g, v(&op.lhs), op.rhs);
    g.binary(function, x, number)
}

pub(super) fn shift(g: &mut Graph, direction: Binary, op: &BinaryOpIr, v: Operands) -> Value {
    let [x, amount] = matched(g, v(&op.lhs), v(&op.rhs));
    shifted(g, direction, x, amount)
}

pub(super) fn shift_scalar(
    g: &mut Graph,
    direction: Binary,
    op: &ScalarOpIr,
    v: Operands,
) -> Value {
    let amount = g.fill_like(scalar(op.rhs), v(&op.lhs));
    shifted(g, direction, v(&op.lhs), amount)
}

/// The amount counts modulo the type's width, as on flex and in WGSL.
fn shifted(g: &mut Graph, direction: Binary, x: Value, amount: Value) -> Value {
    let width = 8 * g.dtype(x).size() as i64;
    let amount = g.binary_scalar(Binary::And, amount, width - 1);
    g.binary(direction, x, amount)
}

/// Another number may be outside the range of a narrow integer type.
fn rely_if_narrow(number: ScalarIr, dtype: DType) {
    if dtype.is_int() && dtype.size() < INDEX.size() {
        rely::on_scalar(scalar(number));
    }
}

fn whole(number: ScalarIr) -> Option<i128> {
    match number {
        ScalarIr::Int(x) => Some(x.into()),
        ScalarIr::UInt(x) => Some(x.into()),
        ScalarIr::Float(_) | ScalarIr::Bool(_) => None,
    }
}
