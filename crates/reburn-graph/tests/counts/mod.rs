//! What a graph computes, for tests that count.

use reburn_graph::{Control, Graph, Node, Op};

/// The multiplications of all products, for every step of a scan.
pub fn multiplications(graph: &Graph) -> usize {
    let of = |node: &Node| match &node.op {
        Op::Contract(labels) => {
            let axes = labels.lhs.iter().zip(graph.shape(node.args[0]));
            let summed = axes.filter(|(label, _)| !labels.out.contains(label));
            graph.ty(node.result()).count() * summed.map(|(_, len)| len).product::<usize>()
        }
        Op::Control(Control::Scan(scan)) => scan.length * multiplications(&scan.body),
        Op::Control(control) => control.bodies().iter().map(|body| multiplications(body)).sum(),
        _ => 0,
    };
    graph.operations().map(of).sum()
}

/// The elements of the largest value that is computed.
pub fn largest(graph: &Graph) -> usize {
    let mut most = 0;
    graph.walk(&mut |graph, node| {
        if !matches!(node.op, Op::Input | Op::Fill(_) | Op::Broadcast) {
            most = node.results().map(|value| graph.ty(value).count()).fold(most, usize::max);
        }
    });
    most
}
