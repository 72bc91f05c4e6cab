//! Turns a recording into the graph that an engine runs.

mod import;
mod link;

use reburn_graph::{Kernels, lower_for_tape, optimize_for};

pub(crate) use self::link::{Built, SEED_WORDS};
use crate::Error;
use crate::trace::recording::Recording;

/// Imports the operations, applies the transforms, and simplifies what they give. `tracked` says which
/// inputs burn's tape follows, if the results are to go on it. `kernels` says which composites
/// the engine takes whole.
pub(crate) fn graph(
    name: &'static str,
    recording: &Recording,
    tracked: Option<&[bool]>,
    kernels: Kernels<'_>,
) -> Result<Built, Error> {
    let Built { graph, draws } = link::link(name, recording)?;
    let graph = match tracked {
        None => optimize_for(&graph, kernels),
        Some(tracked) => {
            lower_for_tape(&graph, &[tracked, &[false][..usize::from(draws)]].concat())
                .map_err(|reason| Error::NotDifferentiable(format!("{name}: {reason}")))?
        }
    };
    Ok(Built { graph, draws })
}
