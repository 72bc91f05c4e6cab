//! Checks one workload, and times it as `peers/bench.py` times the peers.

use std::time::Instant;

use anyhow::{Context, Result};
use burn::prelude::*;
use reburn::diff::cache;
use reburn::leak::measure;
use reburn_examples::{Backend, EngineChoice};

use crate::catalogue::{Build, Entry};
use crate::check::check;
use crate::report::{Details, Row};
use crate::workloads::Draws;

pub fn time(
    entry: &Entry,
    device: &Device,
    backend: Backend,
    engine: EngineChoice,
    seconds: f64,
) -> Result<Row> {
    let mut details = Details { backend: Some(backend), ..Details::default() };
    let (first_s, mut call): (_, Box<dyn FnMut()>) = match entry.build {
        Build::Metric(build) => {
            let mut call = build(device);
            let (first_s, heap) = measure(|| timed(device, &mut call))?;
            details.peak_bytes = heap.peak;
            (first_s?, call)
        }
        Build::Derivative(build) => {
            cache::clear();
            let (mut workload, settings) = (build(Draws::new(0, device)), engine.settings());
            let (first_s, heap) =
                measure(|| settings.scope(|| timed(device, &mut || workload.call())))?;
            let first_s = first_s?;

            let on_flex = Draws::new(0, &Backend::Flex.device()?);
            let error = check(workload.as_mut(), engine, build(on_flex).as_mut())
                .with_context(|| format!("{} on {backend}", entry.name))?;
            let program = settings.scope(|| workload.program());
            details = Details {
                engine: Some(engine),
                peak_bytes: heap.peak,
                nodes: Some(program.len()),
                operations: program.burn_operations(),
                error: Some(error),
                flops: (entry.multiplications > 0).then_some(2 * entry.multiplications),
                ..details
            };
            (first_s, Box::new(move || settings.scope(|| workload.call())))
        }
    };
    details.call_bytes = measure(&mut call)?.1.peak;
    let later = calls(device, seconds, &mut call)?;
    details.min_s = later.iter().copied().fold(f64::INFINITY, f64::min);
    let median_s = median(later);
    let replayed = engine == EngineChoice::Burn && details.engine.is_some();
    let peer = if replayed { "reburn/burn" } else { "reburn" };
    Ok(Row {
        workload: entry.name.into(),
        peer: peer.into(),
        first_s,
        median_s,
        details: Some(details),
    })
}

/// The times of five or more calls, which last `seconds` or more together.
pub fn calls(device: &Device, seconds: f64, call: &mut dyn FnMut()) -> Result<Vec<f64>> {
    let (mut times, mut total) = (Vec::new(), 0.0);
    while times.len() < 5 || total < seconds {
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
