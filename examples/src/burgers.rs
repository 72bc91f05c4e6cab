//! The exact solution of Burgers' equation, u_t + u·u_x = ν·u_xx, for u(x, 0) = −sin(πx) and
//! u(±1, t) = 0.

use std::f64::consts::PI;

/// The viscosity ν of Raissi, Perdikaris and Karniadakis.
pub const VISCOSITY: f64 = 0.01 / PI;

/// The number of positions in each row of the [`grid`].
pub const POSITIONS: usize = 256;

/// The `[x, t]` on which the paper measures its error, x fastest: 256 positions from −1 to 1 at 100
/// times from 0 to 0.99.
pub fn grid() -> Vec<[f64; 2]> {
    let position = |i| 2.0 * i as f64 / (POSITIONS - 1) as f64 - 1.0;
    (0..100)
        .flat_map(|t| (0..POSITIONS).map(move |i| [position(i), f64::from(t) / 100.0]))
        .collect()
}

/// u(x, t) for t from 0 to 1, by the Cole-Hopf formula: the mean of −sin(πy) under the weight
/// exp(−z² − cos(πy) / 2πν), where y = x − z·√(4νt).
pub fn exact([x, t]: [f64; 2]) -> f64 {
    // The cosine moves the exponent by 100 at most, so nothing is left past |z| = 12. On a smooth
    // integrand that dies away, a plain sum converges exponentially.
    let (mut sum, mut total) = (0.0, 0.0);
    for z in (-60..=60).map(|i| f64::from(i) / 5.0) {
        let (sin, cos) = (PI * (x - z * (4.0 * VISCOSITY * t).sqrt())).sin_cos();
        let weight = (-z * z - cos / (2.0 * PI * VISCOSITY)).exp();
        sum -= weight * sin;
        total += weight;
    }
    sum / total
}

/// ‖found − expected‖ / ‖expected‖.
pub fn relative_l2(found: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(found.len(), expected.len(), "relative_l2: the lengths differ");
    let error: f64 = found.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    (error / expected.iter().map(|b| b * b).sum::<f64>()).sqrt()
}
