//! Operations that move elements to places given by a tensor.

use burn::tensor::IndexingUpdateOp as Update;
use burn_ir::{ScatterNdOpIr, SelectAssignOpIr};
use reburn_graph::{Binary, Compare, DType, Graph, Reduction, Shape, Type, Value, rely};

use super::math::{compare_scalar, within};
use super::{INDEX, Operands, along, with_rank};

pub(super) fn select(g: &mut Graph, x: Value, indices: Value, axis: usize) -> Value {
    let shape = g.ty(x).with_len(axis, g.ty(indices).count()).shape;
    let indices = spread(g, indices, axis, &shape);
    g.gather(x, indices, axis)
}

pub(super) fn select_assign(g: &mut Graph, op: &SelectAssignOpIr, v: Operands) -> Value {
    let indices = spread(g, v(&op.indices), op.dim, &op.value.shape);
    scatter(g, v(&op.tensor), indices, v(&op.value), op.dim, op.update)
}

/// `x` with each of `values` combined into the element that its index names.
pub(super) fn scatter(
    g: &mut Graph,
    x: Value,
    indices: Value,
    values: Value,
    axis: usize,
    update: Update,
) -> Value {
    if g.ty(values).count() == 0 {
        return x;
    }
    if g.dtype(x) == DType::Bool {
        let [x, values] = [x, values].map(|flags| g.cast(flags, INDEX));
        let counts = scatter(g, x, indices, values, axis, update);
        return g.cast(counts, DType::Bool);
    }
    let reduction = match update {
        Update::Add => Reduction::Sum,
        Update::Max => Reduction::Max,
        Update::Min => Reduction::Min,
        Update::Assign => return assign(g, x, indices, values, axis),
        Update::Mul => return multiply(g, x, indices, values, axis),
    };
    let combined = g.scatter(reduction, values, indices, axis, &g.ty(x).shape.clone());
    g.binary(reduction.binary(), x, combined)
}

/// The rows of a matrix, in an array of the shape of `indices`.
pub(super) fn rows(g: &mut Graph, matrix: Value, indices: Value) -> Value {
    let (rank, width) = (g.ty(indices).rank(), g.shape(matrix)[1]);
    let (matrix, indices) = (with_rank(g, matrix, rank + 1), across_rows(g, indices, width));
    g.gather(matrix, indices, rank - 1)
}

/// The transpose of [`rows`], for a matrix of `shape`.
pub(super) fn add_rows(g: &mut Graph, rows: Value, indices: Value, shape: &[usize]) -> Value {
    let axis = g.ty(indices).rank() - 1;
    let indices = across_rows(g, indices, shape[1]);
    let shape: Shape = std::iter::repeat_n(1, axis).chain(shape.iter().copied()).collect();
    g.scatter(Reduction::Sum, rows, indices, axis, &shape)
}

pub(super) fn gather_nd(g: &mut Graph, x: Value, indices: Value) -> Value {
    let (matrix, positions) = as_rows(g, x, indices);
    rows(g, matrix, positions)
}

pub(super) fn scatter_nd(g: &mut Graph, op: &ScatterNdOpIr, v: Operands) -> Value {
    let (matrix, positions) = as_rows(g, v(&op.data), v(&op.indices));
    let shape = [g.ty(positions).count(), g.shape(matrix)[1]];
    let (indices, values) = (spread(g, positions, 0, &shape), g.reshape(v(&op.values), &shape));
    scatter(g, matrix, indices, values, 0, op.reduction)
}

/// The sorted values, and where they were.
pub(super) fn sort(g: &mut Graph, x: Value, axis: usize, descending: bool) -> Vec<Value> {
    g.sort(x, axis, descending, INDEX).into()
}

/// The `k` largest values, and where they were.
pub(super) fn top(g: &mut Graph, x: Value, axis: usize, k: usize) -> Vec<Value> {
    // Gathering them gives the others no derivative to carry.
    let [_, order] = g.sort(x, axis, true, INDEX);
    let order = g.narrow(order, axis, 0..k);
    vec![g.gather(x, order, axis), order]
}

/// Of several values for one element the last wins, and it alone has a derivative.
fn assign(g: &mut Graph, x: Value, indices: Value, values: Value, axis: usize) -> Value {
    // Positions are floats where that is exact: an engine that cannot stop at a bad index marks
    // floats with NaN, which then shows in the result.
    let exact = g.dtype(x).is_float()
        && rely::is_at_most(&g.shape(values)[axis..=axis], 1 << f32::MANTISSA_DIGITS);
    let dtype = if exact { DType::F32 } else { INDEX };
    let positions = g.iota(axis, g.ty(values).with_dtype(dtype));
    let last = g.scatter(Reduction::Max, positions, indices, axis, &g.ty(x).shape.clone());
    let untouched = compare_scalar(g, Compare::Lt, last, 0.0);
    let spoilt = g.compare(Compare::Ne, last, last);
    let unusable = g.binary(Binary::Or, untouched, spoilt);
    let source = g.mask_fill(last, unusable, 0.0);
    let source = g.cast(source, INDEX);
    let written = g.gather(values, source, axis);
    let written = if exact { g.mask_fill(written, spoilt, f64::NAN) } else { written };
    g.select(untouched, x, written)
}

/// Sorting makes the factors of each element neighbours, whose running product ends in their
/// whole product. Nothing is divided, so zeros are safe.
fn multiply(g: &mut Graph, x: Value, indices: Value, values: Value, axis: usize) -> Value {
    let sorted = sort(g, indices, axis, false);
    let (indices, len) = (sorted[0], g.shape(values)[axis]);
    let mut products = g.gather(values, sorted[1], axis);
    for shift in super::reduce::doublings(len) {
        let [earlier, later] = [0..len - shift, shift..len]
            .map(|range| [indices, products].map(|x| g.narrow(x, axis, range.clone())));
        let apart = g.compare(Compare::Ne, earlier[0], later[0]);
        let factor = g.mask_fill(earlier[1], apart, 1.0);
        let parts = [g.narrow(products, axis, 0..shift), g.mul(later[1], factor)];
        products = g.concat(&parts, axis);
    }
    let ones = g.fill_like(1.0, x);
    let factors = assign(g, ones, indices, products, axis);
    g.mul(x, factors)
}

/// `x` as a matrix, and the row that each tuple along the last axis of `indices` names.
fn as_rows(g: &mut Graph, x: Value, indices: Value) -> (Value, Value) {
    let (shape, tuples) = (g.ty(x).shape.clone(), g.ty(indices).shape.clone());
    let (&depth, batch) = tuples.split_last().expect("a tensor has an axis");
    let (indexed, rest) = shape.split_at(depth);
    let count: usize = batch.iter().product();
    let indices = g.reshape(indices, &[count, depth]);
    let mut position = g.fill(0.0, Type::new(INDEX, [count, 1]));
    let mut valid = g.fill(true, Type::new(DType::Bool, [count, 1]));
    for (axis, &len) in indexed.iter().enumerate() {
        // The gather reports a bad index with its own axis's length. An engine that cannot stop
        // there still meets a bad row below, not a neighbouring one.
        let (index, range) = (g.narrow(indices, 1, axis..axis + 1), Type::new(INDEX, [len, 1]));
        let range = g.iota(0, range);
        let checked = g.gather(range, index, 0);
        let base = g.binary_scalar(Binary::Mul, position, len as i64);
        position = g.add(base, checked);
        let inside = within(g, index, len);
        valid = g.binary(Binary::And, valid, inside);
    }
    let nowhere = g.fill_like(-1.0, position);
    let position = g.select(valid, position, nowhere);
    let matrix = g.reshape(x, &[indexed.iter().product(), rest.iter().product()]);
    (matrix, g.reshape(position, &[count]))
}

/// A vector of indices along one axis of `shape`, repeated along the others.
fn spread(g: &mut Graph, indices: Value, axis: usize, shape: &[usize]) -> Value {
    let indices = along(g, indices, shape.len(), axis);
    g.broadcast(indices, shape)
}

fn across_rows(g: &mut Graph, indices: Value, width: usize) -> Value {
    let axis = g.ty(indices).rank();
    let column = g.insert_axis(indices, axis);
    g.broadcast(column, &g.ty(column).with_len(axis, width).shape)
}
