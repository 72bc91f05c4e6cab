//! Operations on whole lines, as sums over pairs of positions. The pairs are never stored.

use reburn_graph::{Binary, Compare, DType, Extreme, Graph, Node, Op, Reduction, Type, Value};

/// A running sum is taken in blocks of this many, each element adding up its own part of its block.
const BLOCK: usize = 16;
/// Each element finds its rank by looking at its whole line. Longer lines are sorted on the host.
const SORTED: usize = 1024;

pub fn is_long_sort(graph: &Graph, node: &Node) -> bool {
    matches!(node.op, Op::Sort { axis, .. } if graph.shape(node.args[0])[axis] > SORTED)
}

pub fn expand(g: &mut Graph, old: &Graph, node: &Node, args: &[Value]) -> Option<Vec<Value>> {
    let dtype = old.dtype(node.results().last()?);
    Some(match node.op {
        Op::CumSum { axis } => {
            let wide = g.cast(args[0], dtype.for_sums());
            let sums = running_sums(g, wide, axis);
            vec![g.cast(sums, dtype)]
        }
        Op::ArgExtreme(extreme, axis) => {
            let position = first_extreme(g, args[0], extreme, axis);
            vec![g.cast(position, dtype)]
        }
        Op::Sort { axis, descending } => {
            let order = order(g, args[0], axis, descending);
            vec![g.gather(args[0], order, axis), g.cast(order, dtype)]
        }
        _ => return None,
    })
}

fn positions(g: &mut Graph, like: Value, axis: usize) -> Value {
    g.iota(axis, g.ty(like).with_dtype(DType::I32))
}

/// `x` at a position along `axis`, and at another along a new axis after it, and the two positions.
fn pairs(g: &mut Graph, x: Value, axis: usize) -> ([Value; 2], [Value; 2]) {
    let apart = [axis + 1, axis].map(|new| g.insert_axis(x, new));
    let elements = g.align(apart);
    (elements, [axis, axis + 1].map(|axis| positions(g, elements[0], axis)))
}

fn sum_of_pairs(g: &mut Graph, terms: Value, axis: usize) -> Value {
    let sums = g.sum(terms, &[axis + 1]);
    g.remove_axis(sums, axis + 1)
}

fn running_sums(g: &mut Graph, x: Value, axis: usize) -> Value {
    let Type { shape, .. } = g.ty(x).clone();
    let (len, blocks) = (shape[axis], shape[axis].div_ceil(BLOCK));
    if blocks == 1 {
        let ([_, other], [own, others]) = pairs(g, x, axis);
        let counts = g.compare(Compare::Le, others, own);
        let terms = g.keep(counts, other);
        return sum_of_pairs(g, terms, axis);
    }
    let padded = g.pad_axis(x, axis, 0, blocks * BLOCK - len);
    let cut = g.reshape(padded, &[&shape[..axis], &[blocks, BLOCK], &shape[axis + 1..]].concat());
    let (within, totals) = (running_sums(g, cut, axis + 1), g.sum(cut, &[axis + 1]));
    let earlier = g.narrow(totals, axis, 0..blocks - 1);
    let before = running_sums(g, earlier, axis);
    let before = g.pad_axis(before, axis, 1, 0);
    let sums = g.add(within, before);
    let sums = g.reshape(sums, &g.ty(padded).shape.clone());
    g.narrow(sums, axis, 0..len)
}

fn first_extreme(g: &mut Graph, x: Value, extreme: Extreme, axis: usize) -> Value {
    let reduction = if extreme == Extreme::Max { Reduction::Max } else { Reduction::Min };
    let best = g.reduce(reduction, x, &[axis]);
    let (is_best, is_nan) = (g.compare(Compare::Eq, x, best), g.compare(Compare::Ne, x, x));
    let (found, own) = (g.binary(Binary::Or, is_best, is_nan), positions(g, x, axis));
    let last = g.fill_like(g.shape(x)[axis] as i64 - 1, own);
    let candidates = g.select(found, own, last);
    g.reduce(Reduction::Min, candidates, &[axis])
}

/// Where each element of the sorted lines comes from.
fn order(g: &mut Graph, x: Value, axis: usize, descending: bool) -> Value {
    let ([own, other], [place, others]) = pairs(g, x, axis);
    // NaN is the largest.
    let mut is_less = |a: Value, b: Value| {
        let (less, a_is_number) = (g.compare(Compare::Lt, a, b), g.compare(Compare::Eq, a, a));
        let b_is_nan = g.compare(Compare::Ne, b, b);
        let only_b = g.binary(Binary::And, a_is_number, b_is_nan);
        g.binary(Binary::Or, less, only_b)
    };
    let (first, second) = if descending { (own, other) } else { (other, own) };
    let (ahead, behind) = (is_less(first, second), is_less(second, first));
    let is_earlier = g.compare(Compare::Lt, others, place);
    let wins_tie = g.mask_fill(is_earlier, behind, false);
    let precedes = g.binary(Binary::Or, ahead, wins_tie);
    let precedes = g.cast(precedes, DType::I32);
    let (ranks, shape) = (sum_of_pairs(g, precedes, axis), g.ty(x).shape.clone());
    // It changes nothing, but shows the planner that no index needs a check.
    let confined = |g: &mut Graph, indices: Value| {
        let indices = g.binary_scalar(Binary::Max, indices, 0_i64);
        g.binary_scalar(Binary::Min, indices, shape[axis] as i64 - 1)
    };
    let (ranks, places) = (confined(g, ranks), positions(g, x, axis));
    let order = g.scatter(Reduction::Sum, places, ranks, axis, &shape);
    confined(g, order)
}
