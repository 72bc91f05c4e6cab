//! Scalar arithmetic in which 0/0 is `None`, and ∞ − ∞ is NaN.
//!
//! The two must never meet. An undefined value may be left out of a mean or filled, but one that
//! has diverged must show in all that is computed from it.

mod assignment;

pub(crate) use assignment::best_assignment;

use crate::state::Totals;

/// The quotient, unless a finite number is divided by zero. An infinite denominator is a sum that
/// has overflowed, and gives NaN where division would give a plausible zero.
pub(crate) fn ratio(numerator: f64, denominator: f64) -> Option<f64> {
    let undefined = denominator == 0.0 && numerator.is_finite();
    (!undefined).then(|| if denominator.is_finite() { numerator / denominator } else { f64::NAN })
}

/// The weighted mean of the parts that are defined, once `fill` has replaced those that aren't. A
/// part that has diverged counts even with weight zero.
pub(crate) fn weighted_mean(
    parts: impl IntoIterator<Item = (Option<f64>, f64)>,
    fill: Option<f64>,
) -> Option<f64> {
    let mut totals = Totals::default();
    for (value, weight) in parts {
        let diverged = value.is_some_and(|value| !value.is_finite());
        if let Some(value) = value.or(fill) {
            totals.add(value, if diverged && weight == 0.0 { 1.0 } else { weight });
        }
    }
    totals.mean().or(fill)
}

/// [`weighted_mean`] with equal weights.
pub(crate) fn mean(parts: impl IntoIterator<Item = Option<f64>>, fill: Option<f64>) -> Option<f64> {
    weighted_mean(parts.into_iter().map(|value| (value, 1.0)), fill)
}

/// The quantile of sorted values, interpolated linearly.
pub(crate) fn quantile(sorted: &[f64], q: f64) -> Option<f64> {
    let position = q * sorted.len().checked_sub(1)? as f64;
    let (low, high) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    let share = position.fract();
    Some(if low == high { low } else { (1.0 - share) * low + share * high })
}

/// The values over the greatest size among them, so that their sums and squares stay in range.
pub(crate) fn scaled(values: &[f64]) -> impl Iterator<Item = f64> + Clone {
    let size = values.iter().fold(f64::MIN_POSITIVE, |size, value| size.max(value.abs()));
    values.iter().map(move |value| value / size)
}

pub(crate) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

pub(crate) fn logit(p: f64) -> f64 {
    (p / (1.0 - p)).ln()
}

/// ln(1 + eˣ), without overflow.
pub(crate) fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// ln Σ eˣ, without overflow.
pub(crate) fn log_sum_exp(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let top = values.clone().fold(f64::NEG_INFINITY, f64::max);
    if top.is_infinite() { top } else { top + values.map(|x| (x - top).exp()).sum::<f64>().ln() }
}

/// How many pairs `count` things make.
pub(crate) fn pairs(count: u64) -> i128 {
    i128::from(count) * (i128::from(count) - 1) / 2
}
