//! Tests across reburn's crates and burn's backends.
