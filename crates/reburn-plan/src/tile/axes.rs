//! Which axes of one operation's values are one and the same.

use reburn_graph::{Graph, Node, Op, Reduction, Span, Value};

/// One axis of an operand or a result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub value: Value,
    pub axis: u32,
    /// Axes with one label are indexed together, and one that the result lacks is summed over.
    /// Without a label, the operation needs the whole axis at once.
    pub label: Option<u32>,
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

/// Appends the axes longer than one of a node's operands and results.
pub fn links(graph: &Graph, node: &Node, reshapes: Reshapes, links: &mut Vec<Link>) {
    let is_opaque = node.args.is_empty() || matches!(node.op, Op::Control(_));
    let ends = node.args.first().zip(node.results().next()).filter(|_| !is_opaque);
    let shapes = ends.map(|(&x, out)| [x, out].map(|value| graph.shape(value)));
    for (place, value) in node.args.iter().copied().chain(node.results()).enumerate() {
        for (axis, _) in graph.shape(value).iter().enumerate().filter(|(_, len)| **len > 1) {
            let label = shapes.and_then(|shapes| label(node, shapes, place, axis, reshapes));
            links.push(Link { value, axis: axis as u32, label: label.map(|label| label as u32) });
        }
    }
}

/// The label of an axis of the operand at `place`, or of a result. Those come last. The shapes are
/// those of the first operand and the first result.
fn label(
    node: &Node,
    [x, out]: [&[usize]; 2],
    place: usize,
    axis: usize,
    reshapes: Reshapes,
) -> Option<usize> {
    let is_result = place >= node.args.len();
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
            return (0..other.len()).find(|&i| same(i)).map(|i| if is_result { i } else { axis });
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
