//! How large a call is, on any engine.

use reburn_graph::{Graph, Node, Op, Type};

/// The most elements that one operation may reach. Sizes in bytes, strides, and the sums of a few
/// of those then fit an `isize`.
const MOST_ELEMENTS: usize = isize::MAX as usize / 16;

/// The memory that one call allocates, in bytes. Each figure saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// The most that is in use at once, results included.
    pub total: usize,
    /// The largest single array.
    pub largest: usize,
}

/// The result of the first operation that reaches so many elements that arithmetic on its sizes
/// could overflow. In a graph without one, that arithmetic needs no further checks.
pub fn uncountable(graph: &Graph) -> Option<Type> {
    let mut found = None;
    graph.walk(&mut |graph, node| {
        for ty in node.results().map(|value| graph.ty(value)) {
            if found.is_none() && reach(graph, node, ty).is_none_or(|count| count > MOST_ELEMENTS) {
                found = Some(ty.clone());
            }
        }
    });
    found
}

/// The elements of a result, or more: all the terms of a product, or windows with their padding.
/// An empty axis counts as one, since the other axes still have strides.
// Inlined, a product's labels are read ahead of the match, which valgrind takes for a fault.
#[inline(never)]
fn reach(graph: &Graph, node: &Node, ty: &Type) -> Option<usize> {
    let times = |count: usize, &len: &usize| count.checked_mul(len.max(1));
    let count = ty.shape.iter().try_fold(1, times)?;
    match &node.op {
        Op::Contract(labels) => labels
            .summed(graph.shape(node.args[0]))
            .try_fold(count, |count, len| times(count, &len)),
        Op::Unfold(windows) | Op::Fold(windows) => {
            let mut sides = [graph.ty(node.args[0]), ty];
            sides.sort_by_key(|side| side.rank());
            let (mut padded, unfolded) = (sides[0].shape.clone(), &sides[1].shape);
            for window in windows {
                let starts = unfolded[window.axis].saturating_sub(1).checked_mul(window.stride)?;
                let width = window.size.saturating_sub(1).checked_mul(window.dilation)?;
                let end = padded[window.axis].checked_add(window.padding)?;
                padded[window.axis] = starts.checked_add(width)?.checked_add(1)?.max(end);
            }
            Some(padded.iter().try_fold(1, times)?.max(count))
        }
        _ => Some(count),
    }
}
