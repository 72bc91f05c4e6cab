//! Changes a signal's sample rate, with the filter of Octave's `resample`, which STOI's authors use.

use std::f64::consts::PI;

/// How far the filter rejects aliases, in decibels.
const REJECTION: f64 = 60.0;

/// The signal at `to` samples a second, from `from`.
pub(super) fn resample(signal: &[f64], from: usize, to: usize) -> Vec<f64> {
    if from == to {
        return signal.to_vec();
    }
    let common = (1..=from.min(to))
        .rfind(|&it| from.is_multiple_of(it) && to.is_multiple_of(it))
        .unwrap_or(1);
    let (up, down) = (to / common, from / common);
    let taps = low_pass(0.5 / up.max(down) as f64);
    let (reach, total) = (taps.len() - 1, 2.0 * taps.iter().sum::<f64>() - taps[0]);
    let sample = |at: usize| {
        let middle = at * down;
        let near =
            middle.saturating_sub(reach).div_ceil(up)..signal.len().min((middle + reach) / up + 1);
        near.map(|at| signal[at] * taps[middle.abs_diff(at * up)]).sum::<f64>()
            * (up as f64 / total)
    };
    (0..(signal.len() * up).div_ceil(down)).map(sample).collect()
}

/// A sinc under a Kaiser window, from its middle outwards, with Kaiser's estimates of length and shape.
fn low_pass(cutoff: f64) -> Vec<f64> {
    let reach = ((REJECTION - 8.0) / (28.714 * (cutoff / 10.0))).ceil();
    let beta = 0.1102 * (REJECTION - 8.7);
    let tap = |at: usize| {
        let phase = 2.0 * PI * cutoff * at as f64;
        let sinc = if at == 0 { 1.0 } else { phase.sin() / phase };
        sinc * bessel_i0(beta * (1.0 - (at as f64 / reach).powi(2)).sqrt())
    };
    (0..=reach as usize).map(tap).collect()
}

/// By its power series, of which 24 terms reach f64's precision for the window's arguments, below 6.
fn bessel_i0(x: f64) -> f64 {
    (1..24).rev().fold(1.0, |rest, k| 1.0 + rest * (x / f64::from(2 * k)).powi(2))
}
