//! Which axes of one operation's values are one and the same.

use reburn_graph::{Graph, Node, Op, Reduction, Span, Value};
use smallvec::SmallVec;

/// One axis of an operand or a result.
#[derive(Clone, Copy)]
pub struct Link {
    pub value: Value,
    pub axis: usize,
    /// Axes with one label are indexed together, and one that the result lacks is summed over.
    /// Without a label, the operation needs the whole axis at once.
    pub label: Option<usize>,
}

/// What a reshape links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reshapes {
    /// The axes that it leaves as they are.
    Exact,
    /// Those, and an axis that it merges or splits with the outermost of its parts. A tile of
    /// sequences is then a tile of their tokens too.
    Merging,
}

/// The axes longer than one of a node's operands and results.
pub fn links(graph: &Graph, node: &Node, reshapes: Reshapes) -> SmallVec<[Link; 16]> {
    let values = node.args.iter().copied().chain(node.results()).enumerate();
    let mut links = SmallVec::new();
    for (place, value) in values {
        let axes = graph.shape(value).iter().enumerate().filter(|(_, len)| **len > 1);
        links.extend(axes.map(|(axis, _)| Link {
            value,
            axis,
            label: label(graph, node, place, axis, reshapes),
        }));
    }
    links
}

/// The label of an axis of the operand at `place`, or of a result. Those come last.
fn label(
    graph: &Graph,
    node: &Node,
    place: usize,
    axis: usize,
    reshapes: Reshapes,
) -> Option<usize> {
    if node.args.is_empty() || matches!(node.op, Op::Control(_)) {
        return None;
    }
    let is_result = place >= node.args.len();
    let result = node.results().nth(place.saturating_sub(node.args.len()))?;
    let (x, out) = (graph.shape(node.args[0]), graph.shape(result));
    let independent = match &node.op {
        Op::Contract(labels) => return Some([&labels.lhs, &labels.rhs, &labels.out][place][axis]),
        Op::Permute(axes) if is_result => return Some(axes[axis]),
        // After an empty axis, the elements before an axis no longer tell which it is.
        Op::Reshape if x.contains(&0) => false,
        Op::Reshape => {
            let (own, other) = if is_result { (out, x) } else { (x, out) };
            let before = |shape: &[usize], axis: usize| shape[..axis].iter().product::<usize>();
            let fits = |a: usize, b: usize| match reshapes {
                Reshapes::Exact => a == b,
                Reshapes::Merging => a.min(b) > 1 && a.max(b).is_multiple_of(a.min(b)),
            };
            let same =
                |i: usize| fits(other[i], own[axis]) && before(other, i) == before(own, axis);
            return (0..other.len()).any(same).then(|| before(own, axis));
        }
        Op::Flip(axes) => !axes.contains(&axis),
        Op::Slice(spans) | Op::Pad(spans) => spans[axis] == Span::ALL && x[axis] == out[axis],
        Op::Unfold(windows) | Op::Fold(windows) => {
            axis < x.len().min(out.len()) && windows.iter().all(|window| window.axis != axis)
        }
        Op::Reduce(reduction, axes) => *reduction == Reduction::Sum || !axes.contains(&axis),
        Op::Concat { axis: line }
        | Op::ArgExtreme(_, line)
        | Op::Sort { axis: line, .. }
        | Op::CumSum { axis: line } => axis != *line,
        Op::Numeric(_) => axis + 2 < x.len(),
        Op::Gather { axis: line } => place != 0 || axis != *line,
        Op::Scatter { axis: line, reduction } => {
            let kept = axis != *line && x[axis] == out[axis];
            kept || (!is_result && *reduction == Reduction::Sum)
        }
        op => op.is_elementwise() || matches!(op, Op::Permute(_) | Op::Broadcast),
    };
    independent.then_some(axis)
}

/// Whether the node is a reshape that links more if it may merge axes.
pub fn merges(graph: &Graph, node: &Node) -> bool {
    let count =
        |reshapes| links(graph, node, reshapes).iter().filter_map(|link| link.label).count();
    node.op == Op::Reshape && count(Reshapes::Merging) > count(Reshapes::Exact)
}
