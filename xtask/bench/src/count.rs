//! Counts a workload's launches and device memory, which needs no real GPU and no quiet machine.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use burn::prelude::*;
use reburn::diff::cache;
use reburn_examples::meter::Meter;
use reburn_examples::{EngineChoice, say};
use serde::Serialize;

use crate::catalogue::Entry;
use crate::report::{columns, digits};
use crate::runner::Runner;

/// A line of `--count --json`.
#[derive(Serialize)]
pub struct Counts {
    workload: &'static str,
    peer: &'static str,
    pub launches: usize,
    pub device_peak_mb: f64,
    kernels: BTreeMap<&'static str, usize>,
}

/// Prints the counts of these workloads.
pub fn run(
    entries: &[&Entry],
    engines: &[EngineChoice],
    device: &Device,
    json: bool,
) -> Result<()> {
    let meter = Meter::new(device)?;
    meter.context("--count: a CPU backend launches no kernels; pass --backend wgpu")?;
    if !json {
        say!("{:<22}{:<15}{}", "workload", "peer", columns(["launches", "device MB"]))?;
    }
    for entry in entries {
        for runner in Runner::all(entry, engines) {
            let counts = count(entry, runner, device)?;
            if json {
                say!("{}", serde_json::to_string(&counts)?)?;
            } else {
                let cells = columns([counts.launches.to_string(), digits(counts.device_peak_mb)]);
                say!("{:<22}{:<15}{cells}", counts.workload, counts.peer)?;
            }
        }
    }
    Ok(())
}

/// The launches of a second call on a GPU, and its peak beyond the arguments. That includes its
/// results, and whatever the first call left on the device.
pub fn count(entry: &Entry, runner: Runner, device: &Device) -> Result<Counts> {
    cache::clear();
    let mut call = runner.prepare(device);
    let meter = Meter::new(device)?.context("the device is no GPU")?;
    let _skipping = (!entry.reads_back).then(|| meter.skip_arithmetic());
    call();
    let usage = meter.read(&mut call)?;
    // These programs' constants may never have been computed.
    cache::clear();
    Ok(Counts {
        workload: entry.name,
        peer: runner.peer(),
        launches: usage.launches(),
        device_peak_mb: usage.peak as f64 / 1e6,
        kernels: usage.kernels,
    })
}
