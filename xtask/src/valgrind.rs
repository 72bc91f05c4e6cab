//! `cargo xtask valgrind`: the compiled engine's small tests, with every access to memory checked.

use anyhow::Result;

use crate::shell::{Run, command};

/// The engine's threads poll for each other, so valgrind must let them take turns.
const RUNNER: &str = "target.'cfg(all())'.runner = \
                      'valgrind --quiet --error-exitcode=1 --fair-sched=yes'";

/// The tests whose size is their point, which would take valgrind many minutes.
const LARGE: [&str; 4] =
    ["a_very_long_chain", "a_long_sum", "functions_keep_their_bounds", "a_widely_spaced_factor"];

/// Runs the tests, with 20 random programs of each kind unless `REBURN_SEEDS` says otherwise.
pub fn run() -> Result<()> {
    command("valgrind --version").read()?;
    command("cargo test --package reburn-cpu --tests --config")
        .args([RUNNER, "--"])
        .args(LARGE.into_iter().flat_map(|name| ["--skip", name]))
        .env("REBURN_SEEDS", std::env::var_os("REBURN_SEEDS").unwrap_or("0..20".into()))
        .run()
}
