//! The one place where an engine chooses among composites.

use super::lower::rewrite;
use crate::{Composite, Graph, Node, Op, Type, Value};

/// Whether an engine has a kernel for a composite on operands of these types, and prefers it.
pub type Kernels<'a> = &'a dyn Fn(&Composite, &[Type]) -> bool;

/// Whether the engine has a kernel for any composite, those of bodies included.
pub(super) fn has_any(graph: &Graph, kernels: Kernels<'_>) -> bool {
    let mut found = false;
    graph.walk(&mut |graph, node| found |= has_kernel(graph, node, kernels));
    found
}

/// Makes an [`Op::Kernel`] of each composite that the engine takes, and drops the others' names.
///
/// A kernel saves nothing if what the decomposition's last step reads is computed anyway, as the
/// patches of a convolution are for its weight's gradient. The decomposition then stays.
pub(super) fn choose(graph: &Graph, kernels: Kernels<'_>) -> Graph {
    let needed = needed_beside_kernels(graph, kernels);
    let is_half_done = |node: &Node| {
        let is_work =
            |&x: &Value| !graph.producer(x).args.is_empty() && !is_operand(graph, node, x);
        let last_step =
            |x: &Value| graph.producer(*x).args.iter().copied().filter(is_work).chain([*x]);
        node.definitions().iter().flat_map(last_step).any(|x| needed[x.index()])
    };
    rewrite(graph, &|body| choose(body, kernels), &|g, node, args| {
        let Op::Composite(composite) = &node.op else { return None };
        let (operands, defined) = args.split_at(node.operands().len());
        if !has_kernel(graph, node, kernels) || is_half_done(node) {
            return Some(defined.to_vec());
        }
        let kernel = g.push_node(Op::Kernel(composite.clone()), operands, g.types(defined));
        Some(kernel.results().collect())
    })
}

fn has_kernel(graph: &Graph, node: &Node, kernels: Kernels<'_>) -> bool {
    matches!(&node.op, Op::Composite(op) if kernels(op, &graph.types(node.operands())))
}

/// Whether `x` is an operand of the node, in any shape.
fn is_operand(graph: &Graph, node: &Node, x: Value) -> bool {
    let unshaped = |x: Value| {
        let producer = graph.producer(x);
        if producer.op == Op::Reshape { producer.args[0] } else { x }
    };
    node.operands().iter().any(|&operand| unshaped(operand) == unshaped(x))
}

/// The values that the outputs would depend on if the engine took all that it can.
fn needed_beside_kernels(graph: &Graph, kernels: Kernels<'_>) -> Vec<bool> {
    let mut needed = vec![false; graph.value_count()];
    graph.outputs().iter().for_each(|output| needed[output.index()] = true);
    for node in graph.operations().rev() {
        if node.results().any(|result| needed[result.index()]) {
            let expands = matches!(node.op, Op::Composite(_)) && !has_kernel(graph, node, kernels);
            let read = if expands { node.definitions() } else { node.operands() };
            read.iter().for_each(|x| needed[x.index()] = true);
        }
    }
    needed
}
