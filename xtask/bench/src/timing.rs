//! Checks one workload, and times it as `peers/bench.py` times the peers.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use burn::prelude::*;
use clap::Args;
use reburn::diff::cache;
use reburn::leak::measure;
use reburn_examples::Backend;

use crate::catalogue::Entry;
use crate::check::{check, reference_engine};
use crate::count::count;
use crate::report::{Details, Row};
use crate::runner::Runner;
use crate::workloads::Draws;

/// How long to go on.
#[derive(Args, Clone, Copy)]
pub struct Effort {
    /// Keep calling each workload until this many seconds have passed
    #[arg(long, default_value_t = 1.5)]
    pub seconds: f64,
    /// And until it has been called this many times, after the first two
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    pub calls: u16,
    /// Don't compare the result with the other engine's, as when profiling
    #[arg(long)]
    pub unchecked: bool,
}

pub fn time(
    entry: &Entry,
    device: &Device,
    backend: Backend,
    runner: Runner,
    effort: Effort,
) -> Result<Row> {
    let mut details = Details { backend: Some(backend), ..Details::default() };
    let (first_s, mut call): (_, Box<dyn FnMut()>) = match runner {
        Runner::Metric(_) | Runner::Backward(_) => {
            let mut call = runner.prepare(device);
            let (first_s, heap) = measure(|| timed(device, &mut call))?;
            details.peak_bytes = heap.peak;
            (first_s?, call)
        }
        Runner::Engine(build, engine) => {
            cache::clear();
            let (mut workload, settings) = (build(Draws::new(0, device)), engine.settings());
            let (first_s, heap) =
                measure(|| settings.scope(|| timed(device, &mut || workload.call())))?;
            let first_s = first_s?;

            let on_flex = Draws::new(0, &Backend::Flex.device()?);
            let other = reference_engine(backend, engine);
            let error = match entry.checked_as {
                _ if effort.unchecked => None,
                Some(smaller) => {
                    // A GPU tells of a kernel that failed only when its result is read.
                    let finite = workload.take_result().iter().flatten().all(|x| x.is_finite());
                    ensure!(finite, "{} on {backend}: the result is not finite", entry.name);
                    let mut small = smaller(Draws::new(0, device));
                    settings.scope(|| small.call());
                    Some(check(small.as_mut(), engine, smaller(on_flex).as_mut(), other))
                }
                None => Some(check(workload.as_mut(), engine, build(on_flex).as_mut(), other)),
            };
            let error =
                error.transpose().with_context(|| format!("{} on {backend}", entry.name))?;
            let program = settings.scope(|| workload.program());
            details = Details {
                engine: Some(engine),
                peak_bytes: heap.peak,
                nodes: Some(program.len()),
                operations: program.burn_operations(),
                bytes_moved: program.bytes_moved(),
                error,
                flops: entry.flops(),
                ..details
            };
            (first_s, Box::new(move || settings.scope(|| workload.call())))
        }
    };
    let (second, heap) = measure(|| timed(device, &mut call))?;
    details.call_bytes = second.map(|_| heap.peak)?;
    let later = calls(device, effort, &mut call)?;
    details.min_s = later.iter().copied().fold(f64::INFINITY, f64::min);
    let median_s = median(later);
    drop(call);
    let counts = (backend == Backend::Wgpu).then(|| count(entry, runner, device)).transpose()?;
    Ok(Row {
        workload: entry.name.into(),
        peer: runner.peer().into(),
        first_s,
        median_s,
        peak_mb: Some(details.peak_bytes as f64 / 1e6),
        launches: counts.as_ref().map(|counts| counts.launches),
        device_peak_mb: counts.map(|counts| counts.device_peak_mb),
        details: Some(details),
    })
}

/// The times of as many calls as `effort` asks for.
pub fn calls(device: &Device, effort: Effort, call: &mut dyn FnMut()) -> Result<Vec<f64>> {
    let (mut times, mut total) = (Vec::new(), 0.0);
    while times.len() < effort.calls.into() || total < effort.seconds {
        let time = timed(device, call)?;
        times.push(time);
        total += time;
    }
    Ok(times)
}

/// A call ends when its results are ready.
pub fn timed(device: &Device, call: &mut dyn FnMut()) -> Result<f64> {
    let start = Instant::now();
    call();
    device.sync().context("the device failed")?;
    Ok(start.elapsed().as_secs_f64())
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
