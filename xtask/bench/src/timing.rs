//! Checks one workload, and times it as `peers/bench.py` times the peers.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use burn::prelude::*;
use reburn::diff::cache;
use reburn::leak::measure;
use reburn_examples::{Backend, EngineChoice, note};

use crate::catalogue::{Build, Entry};
use crate::report::{Details, Row};
use crate::workloads::{Draws, Workload};

/// The largest distance between two engines' results, relative to their length. Where a sum
/// rounds to the other side of a ReLU's kink, a whole term of a gradient differs.
const TOLERANCE: f64 = 2e-3;

/// Among millions of ReLUs that happens to most inputs, if two devices round differently. So a
/// workload that misses gets other inputs, until it agrees to [`ROUNDING`] on one set, as a wrong
/// program would not.
const RETRIES: u64 = 20;
const ROUNDING: f64 = 2e-5;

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
            let (first_s, result) = (first_s?, workload.take_result());

            let error = check(entry.name, build, &result, device, backend, engine)?;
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
    let mut later = calls(device, seconds, &mut call)?;
    later.sort_by(f64::total_cmp);
    details.min_s = later[0];
    let median_s = later[(later.len() - 1) / 2].midpoint(later[later.len() / 2]);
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

/// Compares the result for seed 0 with the other engine's on flex, and returns their distance. After
/// a retry it is the distance on the inputs that agreed.
fn check(
    name: &str,
    build: fn(Draws) -> Box<dyn Workload>,
    result: &[Vec<f64>],
    device: &Device,
    backend: Backend,
    engine: EngineChoice,
) -> Result<f64> {
    let other =
        if engine == EngineChoice::Burn { EngineChoice::Compiled } else { EngineChoice::Burn };
    let flex = Backend::Flex.device()?;
    let reference = |seed| result_of(build(Draws::new(seed, &flex)), other);
    let mut error = distance(result, &reference(0));
    if error > TOLERANCE && error.is_finite() {
        note!(
            "{name}: the engines differ by {error:e}, which may be a kink; checking other inputs"
        );
        let at =
            |seed| distance(&result_of(build(Draws::new(seed, device)), engine), &reference(seed));
        error = (1..=RETRIES).map(at).find(|&error| error <= ROUNDING).unwrap_or(error);
    }
    ensure!(
        error <= TOLERANCE,
        "{name}: the {engine} engine on {backend} and the {other} engine on flex differ by {error:e}, \
         and {TOLERANCE:e} is allowed; this is a bug in reburn, so no time is reported"
    );
    Ok(error)
}

fn result_of(mut workload: Box<dyn Workload>, engine: EngineChoice) -> Vec<Vec<f64>> {
    engine.settings().scope(|| workload.call());
    workload.take_result()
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
fn timed(device: &Device, call: &mut dyn FnMut()) -> Result<f64> {
    let start = Instant::now();
    call();
    device.sync().context("the device failed")?;
    Ok(start.elapsed().as_secs_f64())
}

/// The worst relative distance between matching tensors. A tensor whose true value is zero holds
/// only rounding, so each is measured against a hundredth of the whole result at least.
fn distance(got: &[Vec<f64>], expected: &[Vec<f64>]) -> f64 {
    if !got.iter().map(Vec::len).eq(expected.iter().map(Vec::len)) || got.is_empty() {
        return f64::INFINITY;
    }
    let squares = |values: &Vec<f64>| values.iter().map(|x| x * x).sum::<f64>();
    let floor = 1e-4 * expected.iter().map(squares).sum::<f64>();
    let relative = |(got, expected): (&Vec<f64>, &Vec<f64>)| {
        let gap: f64 = got.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
        (gap / squares(expected).max(floor)).sqrt()
    };
    let finite = |error: f64| if error.is_nan() { f64::INFINITY } else { error };
    got.iter().zip(expected).map(relative).map(finite).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::distance;

    #[test]
    fn the_check_sees_a_wrong_tensor_nan_and_a_missing_one() {
        let expected = [vec![3.0, 4.0], vec![0.5]];
        assert_eq!(distance(&expected, &expected), 0.0);
        assert_eq!(distance(&[vec![3.0, 4.0], vec![0.25]], &expected), 0.5);
        assert_eq!(distance(&[vec![3.0, f64::NAN], vec![0.5]], &expected), f64::INFINITY);
        assert_eq!(distance(&expected[..1], &expected), f64::INFINITY);
    }
}
