//! Tests across reburn's crates and burn's backends, as one binary.

mod metric_losses;
