//! Estimates of time, in cycles. They need only rank the planner's choices.

use reburn_graph::{Graph, Node, Op};

/// The cycles that it takes to start one operation on one tile.
pub const DISPATCH: usize = 60;

/// Whether the node becomes strides, and so costs nothing.
pub fn is_view(node: &Node) -> bool {
    use Op::{Broadcast, Constant, Fill, Flip, Permute, Reshape, Slice, StopGradient, Unfold};
    matches!(node.op, Reshape | Permute(_) | Broadcast | Flip(_) | Slice(_) | Unfold(_))
        || matches!(node.op, Fill(_) | Constant(_) | StopGradient)
}

/// A rough count of the cycles that a node takes.
pub fn cycles(graph: &Graph, node: &Node) -> usize {
    if is_view(node) || matches!(node.op, Op::Control(_)) {
        return 0;
    }
    let results = node.results().map(|value| graph.ty(value).count()).max().unwrap_or(0);
    let read = node.args.first().map_or(0, |&arg| graph.ty(arg).count());
    match &node.op {
        Op::Contract(labels) => {
            let axes = labels.lhs.iter().zip(graph.shape(node.args[0]));
            let summed = axes.filter(|(label, _)| !labels.out.contains(label));
            summed.fold(results, |count, (_, &len)| count.saturating_mul(len)) / 14
        }
        Op::Unary(_) => results,
        Op::Gather { .. } | Op::Scatter { .. } | Op::ArgExtreme(..) | Op::Sort { .. } => {
            results.max(read).saturating_mul(2)
        }
        _ => results.max(read) / 4,
    }
}

/// The sizes of a matrix product, in elements.
#[derive(Clone, Copy)]
pub struct Product {
    /// The multiplications.
    pub terms: usize,
    pub results: usize,
    /// The elements in a vector.
    pub lanes: usize,
}

impl Product {
    /// By a kernel that runs vectors along `width` elements of one factor, for `rows` of the other.
    pub fn by_kernel(self, rows: usize, width: usize) -> f64 {
        let vectors = width.div_ceil(self.lanes);
        // Fewer than eight sums in flight leave the multipliers waiting.
        let in_flight = (rows.min(6) * vectors.min(3)).min(8) as f64;
        let per_result = if width < self.lanes { 6.0 } else { 1.5 };
        let cycles = self.terms as f64 * 4.0 / in_flight + self.results as f64 * per_result;
        cycles * vectors as f64 / width as f64
    }

    /// By an elementwise loop whose innermost axis has this length.
    pub fn by_loop(self, inner: usize) -> f64 {
        self.terms as f64 * (3.0 / self.lanes as f64 + 12.0 / inner as f64)
    }
}

/// A copy of so many elements into another order. Overlapping windows copy slowly, and what stays
/// the same in a loop is copied only once, ahead of it.
pub fn copy(count: usize, windows: bool, invariant: bool) -> f64 {
    let per_element = match (invariant, windows) {
        (_, true) => 3.0,
        (true, _) => 0.01,
        _ => 0.4,
    };
    per_element * count as f64
}
