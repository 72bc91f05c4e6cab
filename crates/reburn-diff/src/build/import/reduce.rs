//! Reductions and running reductions.

use burn_ir::ScalarIr;
use reburn_graph::{
    Axes, Binary, Compare, DType, Extreme, Graph, Op, Reduction, Unary, Value, rely,
};

use super::math::compare_scalar;
use super::{INDEX, integer, widened};

/// burn's normalisation layers swap and merge axes only to sum them. The sum is taken where the
/// elements lie, so that nothing is copied and an engine still sees the batch axis.
pub(super) fn sum(g: &mut Graph, x: Value, axes: &[usize]) -> Value {
    let mut shape = g.ty(x).shape.clone();
    axes.iter().for_each(|&axis| shape[axis] = 1);
    let (x, axes) = unmerged(g, x, axes).unwrap_or_else(|| (x, axes.into()));
    let node = g.producer(x);
    let total = if let Op::Permute(order) = node.op.clone() {
        let sources: Axes = axes.iter().map(|&axis| order[axis]).collect();
        let total = g.sum(node.args[0], &sources);
        g.permute(total, &order)
    } else {
        g.sum(x, &axes)
    };
    g.reshape(total, &shape)
}

pub(super) fn mean(g: &mut Graph, x: Value, axes: &[usize]) -> Value {
    let count: usize = axes.iter().map(|&axis| g.shape(x)[axis]).product();
    let wide = widened(g, x);
    let total = sum(g, wide, axes);
    let [total, count] = integer::beside(g, total, ScalarIr::Int(count as i64));
    let mean = g.div(total, count);
    g.cast(mean, g.dtype(x))
}

/// Multiplies halves together, so that no derivative divides by a factor.
pub(super) fn product(g: &mut Graph, mut x: Value, axes: &[usize]) -> Value {
    for &axis in axes {
        rely::on_lengths([g.shape(x)[axis]]);
        if g.shape(x)[axis] == 0 {
            x = g.fill(1.0, g.ty(x).with_len(axis, 1));
        }
        while let len @ 2.. = g.shape(x)[axis] {
            let half = len / 2;
            let [low, high] = [0..half, half..2 * half].map(|range| g.narrow(x, axis, range));
            let mut parts = vec![g.mul(low, high)];
            parts.extend((len % 2 == 1).then(|| g.narrow(x, axis, len - 1..len)));
            x = g.concat(&parts, axis);
        }
    }
    x
}

pub(super) fn extreme(g: &mut Graph, extreme: Extreme, x: Value, axes: &[usize]) -> Value {
    g.reduce(if extreme == Extreme::Max { Reduction::Max } else { Reduction::Min }, x, axes)
}

/// The extreme along an axis, and its position.
pub(super) fn located(g: &mut Graph, which: Extreme, x: Value, axis: usize) -> Vec<Value> {
    vec![extreme(g, which, x, &[axis]), g.arg_extreme(which, x, axis, INDEX)]
}

pub(super) fn max_abs(g: &mut Graph, x: Value, axes: &[usize]) -> Value {
    let sizes = g.unary(Unary::Abs, x);
    g.reduce(Reduction::Max, sizes, axes)
}

pub(super) fn any(g: &mut Graph, x: Value, axes: &[usize]) -> Value {
    let count = count(g, Compare::Ne, x, axes);
    g.cast(count, DType::Bool)
}

pub(super) fn all(g: &mut Graph, x: Value, axes: &[usize]) -> Value {
    let zeros = count(g, Compare::Eq, x, axes);
    compare_scalar(g, Compare::Eq, zeros, 0.0)
}

/// A running `op` in logarithmically many steps. The later element comes first, so that it takes
/// the derivative at a tie, as in burn.
pub(super) fn cumulative(g: &mut Graph, op: Binary, mut x: Value, axis: usize) -> Value {
    let len = g.shape(x)[axis];
    for shift in doublings(len) {
        let [done, earlier, later] =
            [0..shift, 0..len - shift, shift..len].map(|range| g.narrow(x, axis, range));
        let rest = g.binary(op, later, earlier);
        x = g.concat(&[done, rest], axis);
    }
    x
}

/// The powers of two below `len`.
pub(super) fn doublings(len: usize) -> impl Iterator<Item = usize> {
    rely::on_lengths([len]);
    (0..usize::BITS).map(|power| 1 << power).take_while(move |&shift| shift < len)
}

/// How many elements compare so with zero.
fn count(g: &mut Graph, op: Compare, x: Value, axes: &[usize]) -> Value {
    let hits = compare_scalar(g, op, x, 0.0);
    let hits = g.cast(hits, INDEX);
    g.sum(hits, axes)
}

/// If `x` is a reshape in which each of `axes` is a run of whole axes: its operand, and those runs.
fn unmerged(g: &Graph, x: Value, axes: &[usize]) -> Option<(Value, Axes)> {
    let node = g.producer(x);
    if node.op != Op::Reshape || g.ty(x).count() == 0 {
        return None;
    }
    let (merged, source) = (g.shape(x), g.shape(node.args[0]));
    let before = |shape: &[usize], axis: usize| shape[..axis].iter().product::<usize>();
    let boundary = |axis| (0..=source.len()).find(|&at| before(source, at) == before(merged, axis));
    let mut runs = Axes::new();
    for &axis in axes {
        runs.extend(boundary(axis)?..boundary(axis + 1)?);
    }
    Some((node.args[0], runs))
}
