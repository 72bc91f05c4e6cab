//! All that reburn assumes of burn's insides: what burn does, but doesn't promise.
//!
//! Each assumption has a canary in `canaries.rs`, which fails when a new burn breaks it. Those of
//! `node.rs` and `signal.rs` are tested by `tape.rs` and `fourier.rs` in `tests/transforms` instead.

pub(crate) mod backends;
#[cfg(test)]
mod canaries;
pub(crate) mod capture;
pub(crate) mod cells;
pub(crate) mod convert;
pub(crate) mod edges;
pub(crate) mod hook;
pub(crate) mod layers;
pub(crate) mod module;
pub(crate) mod node;
pub(crate) mod panics;
pub(crate) mod peek;
pub(crate) mod printing;
pub(crate) mod raw;
pub(crate) mod signal;
pub(crate) mod tape;
pub(crate) mod walk;
