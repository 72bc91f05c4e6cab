//! The tests of `reburn-metrics`, as one binary.

mod audio;
mod conventions;
mod custom;
mod detection;
mod divergence;
mod docs;
mod edges;
mod gpu;
mod gradients;
mod grouping;
mod image;
#[cfg(feature = "train")]
mod learner;
#[cfg(feature = "plot")]
mod pictures;
mod reference;
mod refusals;
mod regression;
mod samples;
mod sizes;
mod storage;
mod text;
mod wrappers;
