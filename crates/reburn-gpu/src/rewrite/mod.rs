//! Passes that leave a graph with only what kernels are written for.

mod folds;
mod lines;
mod parts;
mod scatters;

use reburn_graph::{Graph, Node, Op, Reduction, Value, prune, rewrite, scalar};

pub use self::folds::fold_products;
pub use self::lines::is_long_sort;
use crate::plan::{Sum, is_given};

/// The most operands of one join. Each is read for every element, and takes a binding.
const JOINED: usize = 4;

/// A straight-line graph as it is planned. Its outputs are distinct, and each is computed.
pub fn for_kernels(graph: &Graph) -> Graph {
    let simple = each_node(graph, |g, node, args| {
        let simple =
            without_empty(g, graph, node, args).or_else(|| lines::expand(g, graph, node, args));
        simple.or_else(|| match node.op {
            Op::Concat { axis } => Some(vec![join(g, args, axis)]),
            _ => Some(vec![scatters::as_gather(g, graph, node, args)?]),
        })
    });
    let mut g = prune(&each_node(&simple, |g, node, args| {
        Some(vec![parts::split(g, &simple, node, args)?])
    }));
    let mut outputs = g.outputs().to_vec();
    let mut is_taken = vec![false; g.value_count()];
    for output in &mut outputs {
        if std::mem::replace(&mut is_taken[output.index()], true) || is_given(g.producer(*output)) {
            *output = g.push(Op::StopGradient, &[*output], g.ty(*output).clone());
        }
    }
    g.finish(outputs)
}

/// The graph, with other nodes for those that `replace` appends some for. Bodies stay as they are.
fn each_node(
    graph: &Graph,
    replace: impl Fn(&mut Graph, &Node, &[Value]) -> Option<Vec<Value>>,
) -> Graph {
    rewrite(graph, &Graph::clone, &replace)
}

/// The results of a node that reads or gives no elements.
fn without_empty(g: &mut Graph, old: &Graph, node: &Node, args: &[Value]) -> Option<Vec<Value>> {
    let types = old.result_types(node);
    let gives_none = types.iter().all(|ty| ty.count() == 0);
    let reads_none = args.iter().any(|&arg| g.ty(arg).count() == 0);
    if !gives_none && (!reads_none || matches!(node.op, Op::Concat { .. })) {
        return None;
    }
    let sum = (!gives_none).then(|| Sum::of(old, node)).flatten();
    let reduction = sum.map_or(Reduction::Sum, |sum| sum.reduction);
    Some(
        types.iter().map(|&ty| g.fill(scalar::identity(reduction, ty.dtype), ty.clone())).collect(),
    )
}

/// A tree of joins, without the parts that are empty.
fn join(g: &mut Graph, parts: &[Value], axis: usize) -> Value {
    let mut parts: Vec<_> = parts.iter().copied().filter(|&part| g.ty(part).count() > 0).collect();
    while parts.len() > 1 {
        parts = parts.chunks(JOINED).map(|parts| g.concat(parts, axis)).collect();
    }
    parts[0]
}
