//! Tests across reburn's crates and burn's backends, as one binary.

mod gradient_penalty;
mod metric_losses;
mod operations;
mod remote;
mod threads;
