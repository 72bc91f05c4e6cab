//! Which indices are sure to be in range. A call need not ask the device about those.

use reburn_graph::{Binary, Graph, Node, Op, Reduction, Scalar, Value};

/// The least and the greatest element.
type Bounds = (i128, i128);

/// What is known of each value's integers.
pub struct Ranges(Vec<Bounds>);

impl Ranges {
    pub fn of(graph: &Graph) -> Self {
        let mut ranges = Self(vec![(0, 1); graph.value_count()]);
        for node in graph.nodes() {
            let Some(all) = graph.dtype(node.result()).range() else { continue };
            let fits = |(least, most): &Bounds| all.contains(least) && all.contains(most);
            let known = ranges.follow(graph, node).filter(fits);
            ranges.0[node.result().index()] = known.unwrap_or((all.start, all.end - 1));
        }
        ranges
    }

    pub fn is_within(&self, indices: Value, len: usize) -> bool {
        matches!(self.0[indices.index()], (0.., most) if most < len as i128)
    }

    fn follow(&self, graph: &Graph, node: &Node) -> Option<Bounds> {
        let arg = |place: usize| self.0[node.args[place].index()];
        let only = |x: Scalar| (x.to_i64().into(), x.to_i64().into());
        let either = |a: Bounds, b: Bounds| (a.0.min(b.0), a.1.max(b.1));
        Some(match &node.op {
            Op::Fill(x) => only(*x),
            Op::Iota { axis } => (0, graph.shape(node.result())[*axis] as i128 - 1),
            Op::Constant(array) => array.scalars().map(only).reduce(either)?,
            Op::Cast if graph.dtype(node.args[0]).is_float() => return None,
            Op::Cast | Op::StopGradient | Op::Gather { .. } => arg(0),
            Op::Reshape | Op::Permute(_) | Op::Broadcast | Op::Flip(_) | Op::Slice(_) => arg(0),
            Op::Reduce(Reduction::Max | Reduction::Min, _) => arg(0),
            Op::Pad(_) | Op::Unfold(_) => either(arg(0), (0, 0)),
            Op::Select => either(arg(1), arg(2)),
            Op::Concat { .. } => (0..node.args.len()).map(arg).reduce(either)?,
            Op::Binary(op) => {
                let (a, b) = (arg(0), arg(1));
                match op {
                    Binary::Add => (a.0 + b.0, a.1 + b.1),
                    Binary::Sub => (a.0 - b.1, a.1 - b.0),
                    Binary::Mul if a.0 >= 0 && b.0 >= 0 => (a.0 * b.0, a.1 * b.1),
                    Binary::Div if a.0 >= 0 && b.0 > 0 => (a.0 / b.1, a.1 / b.0),
                    Binary::Rem if b.0 > 0 => (0, b.1 - 1),
                    Binary::Max => (a.0.max(b.0), a.1.max(b.1)),
                    Binary::Min => (a.0.min(b.0), a.1.min(b.1)),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }
}
