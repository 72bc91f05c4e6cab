//! Which axes of different values are one and the same.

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

/// The axes longer than one of a node's operands and results.
pub fn links(graph: &Graph, node: &Node) -> SmallVec<[Link; 16]> {
    let values = node.args.iter().copied().chain(node.results()).enumerate();
    let mut links = SmallVec::new();
    for (place, value) in values {
        let axes = graph.shape(value).iter().enumerate().filter(|(_, len)| **len > 1);
        links.extend(axes.map(|(axis, _)| Link {
            value,
            axis,
            label: label(graph, node, place, axis),
        }));
    }
    links
}

/// The label of an axis of the operand at `place`, or of a result. Those come last.
fn label(graph: &Graph, node: &Node, place: usize, axis: usize) -> Option<usize> {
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
            let same = |i: usize| other[i] == own[axis] && before(other, i) == before(own, axis);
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

/// The classes of axes that labels join, directly or not.
pub struct Classes {
    /// Where each value's axes start in `class`.
    starts: Vec<usize>,
    class: Vec<usize>,
}

impl Classes {
    pub fn of(graph: &Graph) -> Self {
        let (mut starts, mut parent) = (Vec::new(), Vec::new());
        for value in graph.nodes().iter().flat_map(Node::results) {
            starts.push(parent.len());
            parent.extend(parent.len()..parent.len() + graph.ty(value).rank());
        }
        for node in graph.operations() {
            let mut links = links(graph, node);
            links.retain(|link| link.label.is_some());
            links.sort_by_key(|link| link.label);
            for pair in links.windows(2).filter(|pair| pair[0].label == pair[1].label) {
                let [a, b] = [pair[0], pair[1]]
                    .map(|link| root(&mut parent, starts[link.value.index()] + link.axis));
                let [first, second] =
                    [pair[0], pair[1]].map(|link| graph.shape(link.value)[link.axis]);
                assert_eq!(first, second, "tiles of one axis must fit every value that has it");
                parent[a.max(b)] = a.min(b);
            }
        }
        (0..parent.len()).for_each(|axis| parent[axis] = parent[parent[axis]]);
        Self { starts, class: parent }
    }

    pub fn get(&self, link: &Link) -> usize {
        self.class[self.starts[link.value.index()] + link.axis]
    }
}

fn root(parent: &mut [usize], mut axis: usize) -> usize {
    while parent[axis] != axis {
        parent[axis] = parent[parent[axis]];
        axis = parent[axis];
    }
    axis
}
