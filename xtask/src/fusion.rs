//! `cargo xtask fusion`: the GPU engine's tests, with the two features that burn has by default.

use anyhow::Result;

use crate::shell::{Run, command};

/// The tests name burn's extension crates themselves, so burn doesn't pass `fusion` on to them, and
/// their kernels don't build for a fused backend without it.
const FEATURES: &str = "reburn/fusion,reburn/autotune,burn-linalg/fusion,burn-signal/fusion";

/// Runs the tests, and gives `args` to their harness.
pub fn run(args: &[&str]) -> Result<()> {
    // `--workspace` keeps the other features of the tests' build, so that only the crates that
    // these change are built again.
    command("cargo test --workspace --test gpu --features")
        .args([FEATURES, "--"])
        .args(args)
        // Without an adapter the tests would skip themselves, and prove nothing.
        .env("REBURN_REQUIRE_WGPU", "1")
        .run()
}
