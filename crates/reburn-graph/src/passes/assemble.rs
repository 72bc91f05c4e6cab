//! Builds a large array from its many small pieces at once.
//!
//! The cotangent of a slice is a pad, and that of a gather is a scatter: zeros of the whole array
//! around a few elements. To add up n of them writes the whole array n times, and so does a chain
//! of n joins. Here the cost becomes that of the pieces. Only the order of a sum changes, and the
//! sign of a zero.

use rustc_hash::FxHashMap;

use super::mosaic;
use crate::graph::Table;
use crate::{Binary, DType, Graph, Node, Op, Reduction, Value};

/// Fewer pieces cost a small multiple of the array, and are left to fuse with their readers.
const MIN_PIECES: usize = 8;

/// The same function, if it has a long sum of pieces or a long chain of joins. It needs tidying.
pub(super) fn assemble(graph: &Graph) -> Option<Graph> {
    is_needed(graph).then(|| rewrite(graph))
}

fn is_needed(graph: &Graph) -> bool {
    let in_bodies = |node: &Node| match &node.op {
        Op::Control(control) => control.bodies().into_iter().any(|body| is_needed(body)),
        _ => false,
    };
    roles(graph).contains(&Role::Root) || graph.operations().any(in_bodies)
}

/// A value's place in a tree of sums, or of joins along one axis, that is worth assembling.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Outside,
    /// Its one reader continues the tree.
    Inner,
    Root,
}

fn is_sum(graph: &Graph, node: &Node) -> bool {
    match node.op {
        Op::Binary(Binary::Add | Binary::Sub) => graph.dtype(node.result()).is_float(),
        Op::Binary(Binary::Or) => graph.dtype(node.result()) == DType::Bool,
        _ => false,
    }
}

/// The elements in a pad or a scatter, if that is mostly zeros.
fn piece_size(graph: &Graph, value: Value) -> Option<usize> {
    let node = graph.producer(value);
    let sparse = match node.op {
        Op::Scatter { reduction: Reduction::Sum, .. } => graph.dtype(value).is_float(),
        ref op => matches!(op, Op::Pad(_)),
    };
    let size = sparse.then(|| graph.ty(node.args[0]).count())?;
    (1..=graph.ty(value).count() / 2).contains(&size).then_some(size)
}

/// Whether a piece is a pad with a step. That fuses with no reader, so it counts as two.
fn has_gaps(graph: &Graph, piece: Value) -> bool {
    matches!(&graph.producer(piece).op, Op::Pad(spans) if spans.iter().any(|span| span.step > 1))
}

fn roles(graph: &Graph) -> Vec<Role> {
    let mut uses = vec![0_u32; graph.value_count()];
    let operands = graph.operations().flat_map(|node| &node.args);
    operands.chain(graph.outputs()).for_each(|value| uses[value.index()] += 1);
    let is_join = |node: &Node| matches!(node.op, Op::Concat { .. });
    let continues = |node: &Node, arg: Value| {
        let inner = graph.producer(arg);
        uses[arg.index()] == 1
            && if is_join(node) { inner.op == node.op } else { is_sum(graph, inner) }
    };
    let trees = || graph.operations().filter(|node| is_join(node) || is_sum(graph, node));

    let mut pieces = vec![0; graph.value_count()];
    for node in trees() {
        let own = |&arg: &Value| match continues(node, arg) {
            true => pieces[arg.index()] + usize::from(is_join(node)),
            false if is_join(node) || piece_size(graph, arg).is_none() => 0,
            false => 1 + usize::from(has_gaps(graph, arg)),
        };
        pieces[node.result().index()] = node.args.iter().map(own).sum();
    }
    let mut roles = vec![Role::Outside; graph.value_count()];
    for node in trees().rev() {
        let at = node.result().index();
        if roles[at] == Role::Outside && pieces[at] >= MIN_PIECES {
            roles[at] = Role::Root;
        }
        if roles[at] != Role::Outside {
            let inner = node.args.iter().filter(|&&arg| continues(node, arg));
            inner.for_each(|arg| roles[arg.index()] = Role::Inner);
        }
    }
    roles
}

fn rewrite(graph: &Graph) -> Graph {
    let (roles, mut out) = (roles(graph), Graph::new());
    let mut values = Table::with_inputs(graph, out.inputs_of(&graph.types(graph.inputs())));
    let mut sums = FxHashMap::<Value, Sum>::default();
    for node in graph.operations() {
        if let Op::Control(control) = &node.op {
            let types = node.results().map(|value| graph.ty(value).clone()).collect();
            let results = out.control(control.map_bodies(rewrite), &values.all(&node.args), types);
            values.set_results(node, results);
            continue;
        }
        if node.results().all(|result| roles[result.index()] == Role::Outside) {
            let args = values.all(&node.args);
            values.set_results(node, out.copy_node(graph, node, &args).results());
            continue;
        }
        let result = node.result();
        let value = match (&node.op, roles[result.index()]) {
            (&Op::Binary(op), role) => {
                let [a, b] = [node.args[0], node.args[1]]
                    .map(|arg| sums.remove(&arg).unwrap_or_else(|| Sum::of(&out, values.get(arg))));
                let sum = a.combine(&mut out, op, b, graph.ty(result).count());
                if role == Role::Inner {
                    sums.insert(result, sum);
                    continue;
                }
                sum.finish(&mut out)
            }
            (_, Role::Inner) => continue,
            (join, _) => {
                let (mut pending, mut parts) = (node.args.to_vec(), Vec::new());
                while let Some(part) = pending.pop() {
                    match roles[part.index()] {
                        Role::Inner => pending.extend(&graph.producer(part).args),
                        _ => parts.push(values.get(part)),
                    }
                }
                parts.reverse();
                out.push(join.clone(), &parts, graph.ty(result).clone())
            }
        };
        values.set(result, value);
    }
    out.finish(values.all(graph.outputs()))
}

/// A sum whose pads and scatters wait to be added.
#[derive(Default)]
struct Sum {
    dense: Option<Value>,
    pieces: Vec<Value>,
    /// The elements in the pieces.
    size: usize,
}

impl Sum {
    fn of(g: &Graph, value: Value) -> Self {
        match piece_size(g, value) {
            Some(size) => Self { dense: None, pieces: vec![value], size },
            None => Self::dense(value),
        }
    }

    fn dense(value: Value) -> Self {
        Self { dense: Some(value), ..Self::default() }
    }

    /// `self op other`, for arrays of `whole` elements.
    fn combine(mut self, g: &mut Graph, op: Binary, mut other: Self, whole: usize) -> Self {
        if op == Binary::Sub {
            other = other.negated(g);
        }
        if self.size < other.size {
            std::mem::swap(&mut self, &mut other);
        }
        // Pieces that wait stay in memory. Once they are as many elements as the array, writing
        // that costs no more than they did.
        if self.size.saturating_add(other.size) > whole {
            self = Self::dense(self.finish(g));
        }
        let terms = self.dense.into_iter().chain(other.dense);
        self.dense = terms.reduce(|a, b| mosaic::add(g, a, b));
        self.pieces.append(&mut other.pieces);
        self.size += other.size;
        self
    }

    fn negated(mut self, g: &mut Graph) -> Self {
        let [piece] = self.pieces[..] else {
            let sum = self.finish(g);
            return Self::dense(g.neg(sum));
        };
        let mut node = g.producer(piece).clone();
        node.args[0] = g.neg(node.args[0]);
        self.pieces[0] = g.push(node.op, &node.args, g.ty(piece).clone());
        Self { dense: self.dense.map(|dense| g.neg(dense)), ..self }
    }

    fn finish(self, g: &mut Graph) -> Value {
        let terms = self.dense.into_iter().chain(mosaic::merge(g, self.pieces));
        terms.reduce(|a, b| mosaic::add(g, a, b)).expect("a sum has a term")
    }
}
