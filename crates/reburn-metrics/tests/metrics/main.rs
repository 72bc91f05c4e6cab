//! The tests of `reburn-metrics`, as one binary.

mod conventions;
mod custom;
mod divergence;
mod docs;
mod edges;
mod gradients;
#[cfg(feature = "train")]
mod learner;
#[cfg(feature = "plot")]
mod pictures;
mod reference;
mod refusals;
mod samples;
mod sizes;
mod storage;
mod wrappers;
