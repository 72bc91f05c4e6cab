//! Compares a workload's result with another engine's, once.

use anyhow::{Result, ensure};
use reburn_examples::{Backend, EngineChoice};

use crate::workloads::{Leaves, Workload};

/// The largest distance between two engines' results, relative to their length. No kink is near,
/// so only rounding parts them: 6e-8 for each `f32` operation, which as a random walk over the
/// longest sums, of 100,000 terms, makes 2e-5. This is five times that.
const TOLERANCE: f64 = 1e-4;

/// Checks the program that `timed` has just run on `engine`, and returns its distance from that of
/// `reference`, which is the same workload on flex, on the `other` engine.
pub fn check(
    timed: &mut dyn Workload,
    engine: EngineChoice,
    reference: &mut dyn Workload,
    other: EngineChoice,
) -> Result<f64> {
    let mut result = timed.take_result();
    let expected = match timed.kinked().zip(reference.kinked()) {
        Some((timed, reference)) => {
            let arguments =
                EngineChoice::Compiled.settings().scope(|| reference.clear_of_kinks())?;
            result = engine.settings().scope(|| timed.result_on(&arguments));
            other.settings().scope(|| reference.result_on(&arguments))
        }
        None => {
            other.settings().scope(|| reference.call());
            reference.take_result()
        }
    };
    agree(engine, &result, &expected)
}

/// The engine on flex that checks this one. Either of a GPU's gets the CPU's faster.
pub fn reference_engine(backend: Backend, engine: EngineChoice) -> EngineChoice {
    match (backend, engine) {
        (Backend::Wgpu, _) | (_, EngineChoice::Burn) => EngineChoice::Compiled,
        _ => EngineChoice::Burn,
    }
}

/// The distance of an engine's result from another's, if it is small enough.
pub fn agree(engine: EngineChoice, result: &Leaves, expected: &Leaves) -> Result<f64> {
    let error = distance(result, expected);
    ensure!(
        error <= TOLERANCE,
        "the {engine} engine and its reference differ by {error:e}, and {TOLERANCE:e} is \
         allowed; this is a bug in reburn, so no time is reported"
    );
    Ok(error)
}

/// The worst relative distance between matching tensors. A tensor whose true value is zero holds
/// only rounding, so each is measured against a hundredth of the whole result at least.
fn distance(got: &Leaves, expected: &Leaves) -> f64 {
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
    use burn::prelude::Device;
    use reburn_test_support::{backends, flex};

    use super::*;
    use crate::workloads::maml::{Convnet, Sinusoids, conv, sine};
    use crate::workloads::{Draws, curvature, images};

    const SINE: Sinusoids = Sinusoids { width: 8, tasks: 3, points: 4, rate: 0.01 };
    const CONV: Convnet = Convnet { channels: 4, tasks: 2, side: 16, pooled: true, rate: 0.4 };

    type Build<'a> = &'a dyn Fn(Draws) -> Box<dyn Workload>;

    fn compare(
        build: Build,
        device: &Device,
        engine: EngineChoice,
        reference: Build,
    ) -> Result<f64> {
        let mut timed = build(Draws::new(0, device));
        engine.settings().scope(|| timed.call());
        let other = reference_engine(Backend::Flex, engine);
        check(timed.as_mut(), engine, reference(Draws::new(0, &flex())).as_mut(), other)
    }

    #[test]
    fn a_right_program_passes_on_every_backend() {
        let builds: [Build; 2] = [&|draws| sine(SINE, draws), &|draws| conv(CONV, draws)];
        for (backend, device) in backends() {
            let engine =
                if backend == "flex" { EngineChoice::Compiled } else { EngineChoice::Burn };
            for build in builds {
                compare(build, &device, engine, build).expect(backend);
            }
        }
    }

    #[test]
    fn plain_burn_computes_the_gradient_that_it_is_set_beside() {
        let ours: Build = &|draws| images::compiled_pair(2, 1, draws);
        let plain: Build = &|draws| images::plain_pair(2, 1, draws);
        compare(ours, &flex(), EngineChoice::Compiled, plain).unwrap();
    }

    #[test]
    fn a_slightly_wrong_program_fails() {
        let pairs: [[Build; 2]; 3] = [
            [&|draws| sine(Sinusoids { rate: 0.0101, ..SINE }, draws), &|draws| sine(SINE, draws)],
            [&|draws| conv(Convnet { rate: 0.4004, ..CONV }, draws), &|draws| conv(CONV, draws)],
            [&|draws| curvature::chain(20, draws), &|draws| curvature::chain(21, draws)],
        ];
        for [wrong, right] in pairs {
            let error = compare(wrong, &flex(), EngineChoice::Compiled, right).unwrap_err();
            assert!(error.to_string().contains("differ by"), "{error}");
        }
    }

    #[test]
    fn the_distance_sees_a_wrong_tensor_nan_and_a_missing_one() {
        let expected = vec![vec![3.0, 4.0], vec![0.5]];
        assert_eq!(distance(&expected, &expected), 0.0);
        assert_eq!(distance(&vec![vec![3.0, 4.0], vec![0.25]], &expected), 0.5);
        assert_eq!(distance(&vec![vec![3.0, f64::NAN], vec![0.5]], &expected), f64::INFINITY);
        assert_eq!(distance(&vec![vec![3.0, 4.0]], &expected), f64::INFINITY);
    }
}
