//! Positions that the type in which burn records them cannot count.
//!
//! A recording gives the `argmax` of a `u8` tensor the type `u8`, where flex widens it. If the axis
//! is too long for that, the graph holds the positions as [`INDEX`] all the same, and so it does
//! whatever is computed from them.

use std::ops::Range;

use burn_ir::{BaseOperationIr as Base, NumericOperationIr as Numeric, OperationIr, TensorIr};
use reburn_graph::{DType, Graph, Value, rely};

use super::{INDEX, Operands, type_of};

/// Whether the graph holds a tensor in a wider type than the recording's.
pub(crate) fn is_widened(g: &Graph, value: Value, tensor: &TensorIr) -> bool {
    g.dtype(value) == INDEX && type_of(tensor).dtype != INDEX
}

/// The operands, other than indices, that have the recorded type of a widened one.
pub(super) fn widened_operands<'a>(
    g: &Graph,
    op: &'a OperationIr,
    v: Operands,
) -> Vec<&'a TensorIr> {
    let numbers = || {
        let indices = op.inputs().position(|x| indices(op).is_some_and(|at| std::ptr::eq(at, x)));
        op.inputs().enumerate().filter(move |(i, _)| Some(*i) != indices).map(|(_, x)| x)
    };
    let widened = numbers().find(|x| is_widened(g, v(x), x));
    widened
        .map_or_else(Vec::new, |widened| numbers().filter(|x| x.dtype == widened.dtype).collect())
}

/// The element type that the graph gives an output of `op`.
pub(super) fn dtype(op: &OperationIr, output: &TensorIr, widened: &[&TensorIr]) -> DType {
    let recorded = type_of(output).dtype;
    let too_far = |(positions, len): (&TensorIr, usize)| {
        let is_past = |range: Range<i128>| !rely::is_at_most(&[len], range.end as usize);
        positions.id == output.id && recorded.range().is_some_and(is_past)
    };
    let is_narrow = recorded.size() < INDEX.size();
    let follows = widened.first().is_some_and(|x| x.dtype == output.dtype);
    if is_narrow && (follows || found(op).is_some_and(too_far)) { INDEX } else { recorded }
}

/// The positions that `op` finds, and the length of their axis.
fn found(op: &OperationIr) -> Option<(&TensorIr, usize)> {
    let (OperationIr::NumericFloat(_, op) | OperationIr::NumericInt(_, op)) = op else {
        return None;
    };
    Some(match op {
        Numeric::ArgMax(op) | Numeric::ArgMin(op) | Numeric::ArgTopK(op) => {
            (&op.out, op.input.shape[op.axis])
        }
        Numeric::MaxDimWithIndices(op) | Numeric::MinDimWithIndices(op) => {
            (&op.out_indices, op.tensor.shape[op.dim])
        }
        Numeric::ArgSort(op) => (&op.out, op.input.shape[op.dim]),
        Numeric::SortWithIndices(op) => (&op.out_indices, op.input.shape[op.dim]),
        Numeric::TopKWithIndices(op) => (&op.out_indices, op.tensor.shape[op.dim]),
        _ => return None,
    })
}

/// The operand that says where `op` reads or writes integers.
fn indices(op: &OperationIr) -> Option<&TensorIr> {
    let OperationIr::BaseInt(op) = op else { return None };
    Some(match op {
        Base::Select(op) => &op.indices,
        Base::SelectAssign(op) => &op.indices,
        Base::Gather(op) => &op.indices,
        Base::Scatter(op) => &op.indices,
        Base::GatherNd(op) => &op.indices,
        Base::ScatterNd(op) => &op.indices,
        _ => return None,
    })
}
