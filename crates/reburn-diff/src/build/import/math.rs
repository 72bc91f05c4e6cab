//! Arithmetic, comparisons and products.

use burn_ir::{BinaryOpIr, ScalarIr, ScalarOpIr};
use reburn_graph::rely::Element;
use reburn_graph::{Binary, Compare, Graph, Unary, Value};

use super::{Operands, integer, scalar, with_rank};

pub(super) fn binary(g: &mut Graph, function: Binary, op: &BinaryOpIr, v: Operands) -> Value {
    let [a, b] = matched(g, v(&op.lhs), v(&op.rhs));
    g.binary(function, a, b)
}

pub(super) fn binary_scalar(
    g: &mut Graph,
    function: Binary,
    op: &ScalarOpIr,
    v: Operands,
) -> Value {
    g.binary_scalar(function, v(&op.lhs), scalar(op.rhs))
}

pub(super) fn compare(g: &mut Graph, op: Compare, a: Value, b: Value) -> Value {
    let [a, b] = matched(g, a, b);
    g.compare(op, a, b)
}

/// Compares each element with a number that its type may not hold.
pub(super) fn compare_elem(g: &mut Graph, test: Compare, op: &ScalarOpIr, v: Operands) -> Value {
    let [x, number] = integer::beside(g, v(&op.lhs), op.rhs);
    g.compare(test, x, number)
}

/// [`compare_elem`] with the number first.
pub(super) fn elem_compare(g: &mut Graph, test: Compare, op: &ScalarOpIr, v: Operands) -> Value {
    let [x, number] = integer::beside(g, v(&op.lhs), op.rhs);
    g.compare(test, number, x)
}

pub(super) fn compare_scalar(g: &mut Graph, op: Compare, a: Value, b: impl Element) -> Value {
    let b = g.fill_like(b, a);
    g.compare(op, a, b)
}

pub(super) fn scalar_compare(g: &mut Graph, op: Compare, a: impl Element, b: Value) -> Value {
    let a = g.fill_like(a, b);
    g.compare(op, a, b)
}

/// Whether `0 <= x < len`.
pub(super) fn within(g: &mut Graph, x: Value, len: usize) -> Value {
    let above = scalar_compare(g, Compare::Le, 0.0, x);
    let [x, len] = integer::beside(g, x, ScalarIr::Int(len as i64));
    let below = g.compare(Compare::Lt, x, len);
    g.binary(Binary::And, above, below)
}

/// The `Max` or `Min` of each element and a bound.
pub(super) fn limit(g: &mut Graph, extreme: Binary, x: Value, bound: ScalarIr) -> Value {
    g.binary_scalar(extreme, x, integer::saturated(bound, g.dtype(x)))
}

/// `x` comes first in both, so the slope at either bound is one, as in burn.
pub(super) fn clamp(g: &mut Graph, x: Value, min: impl Element, max: impl Element) -> Value {
    let capped = g.binary_scalar(Binary::Min, x, max);
    g.binary_scalar(Binary::Max, capped, min)
}

pub(super) fn is_infinite(g: &mut Graph, x: Value) -> Value {
    let size = g.unary(Unary::Abs, x);
    compare_scalar(g, Compare::Eq, size, f64::INFINITY)
}

/// `s·√((a/s)² + (b/s)²)` for a constant `s > 0`. The larger operand keeps it in range.
pub(super) fn hypot(g: &mut Graph, a: Value, b: Value) -> Value {
    let [size_a, size_b] = [a, b].map(|x| g.unary(Unary::Abs, x));
    let scale = g.binary(Binary::Max, size_a, size_b);
    let scale = g.stop_gradient(scale);
    let (zero, infinite) = (compare_scalar(g, Compare::Eq, scale, 0.0), is_infinite(g, scale));
    let useless = g.binary(Binary::Or, zero, infinite);
    let scale = g.mask_fill(scale, useless, 1.0);
    let [a, b] = [a, b].map(|x| {
        let ratio = g.div(x, scale);
        g.mul(ratio, ratio)
    });
    let sum = g.add(a, b);
    let root = g.unary(Unary::Sqrt, sum);
    g.mul(scale, root)
}

/// A batch axis that one operand broadcasts is left out of that operand, not repeated.
pub(super) fn matmul(g: &mut Graph, a: Value, b: Value) -> Value {
    let [a, b] = matched(g, a, b);
    g.matmul(a, b)
}

pub(super) fn cross(g: &mut Graph, a: Value, b: Value, axis: usize) -> Value {
    let [a, b] = [a, b].map(|x| [0, 1, 2].map(|i| g.narrow(x, axis, i..i + 1)));
    let components = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| {
        let (plus, minus) = (g.mul(a[i], b[j]), g.mul(a[j], b[i]));
        g.sub(plus, minus)
    });
    g.concat(&components, axis)
}

/// Both operands in the first one's element type and the greater rank.
pub(super) fn matched(g: &mut Graph, a: Value, b: Value) -> [Value; 2] {
    let b = g.cast(b, g.dtype(a));
    let rank = g.ty(a).rank().max(g.ty(b).rank());
    [a, b].map(|x| with_rank(g, x, rank))
}
