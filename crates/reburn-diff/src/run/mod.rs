//! Runs a graph: the choice of engine, the limits on its memory, and the cache of programs.

pub mod cache;
pub(crate) mod executable;
mod limits;
mod machine;
pub(crate) mod program;
mod replay;
