//! Passes: functions from a graph to one with the same inputs and results.

mod algebra;
mod assemble;
mod factored;
mod kernels;
mod layout;
mod lower;
mod mosaic;
mod numeric;
mod prune;
mod signs;
mod simplify;
mod vectorize;

pub use kernels::Kernels;
pub use lower::{lower_for_tape, rewrite};
pub use prune::prune;
pub use vectorize::vectorize;

use crate::Graph;

/// Drops dead nodes, folds constants and merges common subexpressions. Every derivative of the
/// graph stays as it was, so transforms may follow.
pub fn tidy(graph: &Graph) -> Graph {
    prune::pruned(match prune::live_values(graph) {
        Some(live) => simplify::simplify_live(graph, &live),
        None => simplify::simplify(&prune(graph)),
    })
}

/// The graph as an engine without kernels for composites takes it: tidied, and without the nodes
/// that only derivatives care about.
pub fn optimize(graph: &Graph) -> Graph {
    optimize_for(graph, &|_, _| false)
}

/// [`optimize`] for an engine that has kernels for some composites.
pub fn optimize_for(graph: &Graph, kernels: Kernels<'_>) -> Graph {
    tune(settle(graph, kernels))
}

/// The first part of [`optimize_for`], which a [`Template`](crate::Template) can follow.
pub fn settle(graph: &Graph, kernels: Kernels<'_>) -> Graph {
    if kernels::has_any(graph, kernels) {
        // Only a tidy graph shows which work a decomposition shares.
        let named = tidy(&lower::lower(graph, lower::Names::Kept));
        tidy(&kernels::choose(&named, kernels))
    } else if lower::is_needed(graph) {
        tidy(&lower::lower(graph, lower::Names::Dropped))
    } else {
        tidy(graph)
    }
}

/// The last passes, which weigh lengths. No transform follows them, so they see each sum whole.
pub fn tune(graph: Graph) -> Graph {
    let graph = numeric::to_kernels(graph);
    let graph = factored::leave_out(&graph).map_or(graph, |factored| tidy(&factored));
    assemble::assemble(&graph).map_or(graph, |assembled| tidy(&assembled))
}
