//! Runs a graph: the choice of engine, the limits on its memory, and the cache of programs.

mod backward;
pub mod cache;
pub(crate) mod executable;
mod families;
#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
pub(crate) mod gpu;
mod kept;
mod limits;
mod machine;
pub(crate) mod products;
pub(crate) mod program;
mod replay;
mod results;
