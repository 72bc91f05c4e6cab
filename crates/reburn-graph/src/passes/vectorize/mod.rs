//! Makes vector operations of a program that was written one scalar at a time.
//!
//! Small values that are computed in the same way from the same arrays form a class, and a class
//! becomes one operation with a row for each member, as under `vmap`. Their slices of an array become
//! one slice or gather, and a long sum becomes a reduction. Only the order of a sum changes.
//!
//! It runs before the transforms, so that they and all later stages see a short graph.

mod classes;
mod emit;
mod phases;
mod uses;

use crate::{Graph, Node, Op, Value, rely, tidy};

/// Values with more elements than this are vectors already.
const SMALL: usize = 16;

/// Fewer members take fewer steps apart than it takes to stack their operands.
const MIN_MEMBERS: usize = 4;

/// Shorter sums and joins are operations like any other.
const MIN_TERMS: usize = 8;

/// A graph is left as it is unless so many operations go, and one in [`MIN_SHARE`] of them all.
const MIN_SAVED: usize = 32;
const MIN_SHARE: usize = 8;

/// The graph [tidied](tidy), and with its like operations on small values made one. Every derivative
/// stays as it was. `None` if it plainly has too few of them.
pub fn vectorize(graph: &Graph) -> Option<Graph> {
    let enough = |graph: &Graph, saved| saved >= MIN_SAVED.max(graph.nodes().len() / MIN_SHARE);
    let is_work = |op: &Op| op.is_elementwise() || matches!(op, Op::Reduce(..) | Op::Contract(_));
    let small =
        graph.operations().filter(|node| is_work(&node.op) && is_small(graph, node.result()));
    if !enough(graph, small.count()) {
        return None;
    }
    let graph = tidy(graph);
    let values = graph.nodes().iter().flat_map(Node::results).filter(|&x| is_small(&graph, x));
    values.for_each(|x| rely::on_lengths(graph.shape(x).iter().copied()));
    let classes = classes::classes(&graph);
    if !enough(&graph, classes.iter().map(classes::Class::saved).sum()) {
        return Some(graph);
    }
    rely::on_all_of(&graph);
    Some(tidy(&emit::emit(&graph, &classes)))
}

fn is_small(graph: &Graph, value: Value) -> bool {
    let shape = graph.shape(value);
    !shape.contains(&0) && rely::is_at_most(shape, SMALL)
}
