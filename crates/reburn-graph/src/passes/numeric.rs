//! Leaves only the functions of matrices that engines have kernels for.

use reburn_numeric::Kernel;

use super::lower::rewrite;
use super::tidy;
use crate::numeric::take_limits;
use crate::{Graph, Numeric, Op};

/// A tidy graph with no other [`Numeric`] than kernels, from a tidy one.
pub(super) fn to_kernels(graph: Graph) -> Graph {
    let mut has_any = false;
    graph.walk(&mut |_, node| has_any |= matches!(node.op, Op::Numeric(_)));
    if !has_any {
        return graph;
    }
    super::prune(&without_vectors(&tidy(&expand(&graph))))
}

/// A limit differentiates the bodies that it meets, so theirs are taken after it.
fn expand(graph: &Graph) -> Graph {
    let graph = &super::prune(&take_limits(graph));
    rewrite(graph, &|body| expand(&tidy(body)), &|g, node, args| {
        let Op::Numeric(op) = node.op else { return None };
        let body = op.expansion(&graph.types(&node.args))?;
        Some(g.inline(&expand(&body), args))
    })
}

/// A spectrum costs far less without its vectors.
fn without_vectors(graph: &Graph) -> Graph {
    let mut is_read = vec![false; graph.value_count()];
    let reads = graph.operations().flat_map(|node| &node.args).chain(graph.outputs());
    reads.for_each(|value| is_read[value.index()] = true);
    rewrite(graph, &without_vectors, &|g, node, args| {
        let kernel = match node.op {
            Op::Numeric(Numeric::Kernel(Kernel::Eigh)) => Kernel::Eigenvalues,
            Op::Numeric(Numeric::Kernel(Kernel::Svd)) => Kernel::SingularValues,
            _ => return None,
        };
        let unread = node.results().skip(1).all(|vectors| !is_read[vectors.index()]);
        unread.then(|| g.numeric(kernel, args).into_vec())
    })
}
