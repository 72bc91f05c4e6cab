//! Student's t distribution.

use std::f64::consts::{FRAC_PI_2, SQRT_2};

/// The t for which P(|T| ≤ t) is `level`, with at least one degree of freedom.
pub(super) fn critical_value(level: f64, freedom: u64) -> f64 {
    let n = freedom as f64;
    if freedom <= 10_000 {
        return n.sqrt() * solve(|angle| coverage(angle, freedom), level, FRAC_PI_2).tan();
    }
    // The Cornish-Fisher expansion about the normal quantile. Its next term is of order 1/n³.
    let z = solve(|z| libm::erf(z / SQRT_2), level, 10.0);
    let (z3, z5) = (z.powi(3), z.powi(5));
    z + (z3 + z) / (4.0 * n) + (5.0 * z5 + 16.0 * z3 + 3.0 * z) / (96.0 * n * n)
}

/// P(|T| ≤ √n tan θ), which for a whole number n is a finite series in cos θ.
fn coverage(angle: f64, freedom: u64) -> f64 {
    let (sin, cos) = angle.sin_cos();
    let odd = freedom % 2;
    let (mut term, mut series) = (if odd == 1 { cos } else { 1.0 }, 0.0);
    for power in (odd..freedom - 1).step_by(2) {
        series += term;
        term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
    }
    if odd == 1 { (angle + sin * series) / FRAC_PI_2 } else { sin * series }
}

/// Where an increasing function reaches `target` between 0 and `high`, by bisection.
fn solve(function: impl Fn(f64) -> f64, target: f64, mut high: f64) -> f64 {
    let mut low = 0.0;
    for _ in 0..64 {
        let middle = f64::midpoint(low, high);
        *(if function(middle) < target { &mut low } else { &mut high }) = middle;
    }
    high
}
