//! Newton's method, made safe far from a minimum.

use anyhow::{Result, ensure};

use super::line_search::search;
use super::{Iterate, Objective, add_scaled, dot};

/// The next point of Newton's method; `None` once rounding allows no better one.
///
/// `hessian` is the row-major Hessian at `at`. If it is not positive definite, a multiple of the
/// identity is added until it is, so the step always leads downhill.
///
/// # Errors
///
/// If the objective fails, or the Hessian is not finite or has the wrong size.
pub fn newton_step(
    objective: &mut impl Objective,
    at: &Iterate,
    hessian: &[f64],
) -> Result<Option<Iterate>> {
    let n = at.x.len();
    ensure!(hessian.len() == n * n, "Newton's method: the Hessian must be {n} by {n}");
    ensure!(hessian.iter().all(|h| h.is_finite()), "Newton's method: the Hessian is not finite");

    let largest = hessian.iter().fold(f64::MIN_POSITIVE.sqrt(), |most, h| most.max(h.abs()));
    let mut shift = 0.0;
    let factor = loop {
        match cholesky(hessian, n, shift) {
            Some(factor) => break factor,
            None => shift = f64::max(4.0 * shift, 1e-8 * largest),
        }
    };
    let direction = solve(&factor, at.gradient.iter().map(|slope| -slope).collect());
    if let Some(next) = search(objective, at, &direction, 1.0, 0.0)? {
        return Ok(Some(next));
    }

    // Next to a minimum the value is flat to rounding, but the gradient still shows progress.
    let mut x = at.x.clone();
    add_scaled(&mut x, 1.0, &direction);
    let next = Iterate::new(objective, x)?;
    Ok((shift == 0.0 && next.gradient_norm() < 0.5 * at.gradient_norm()).then_some(next))
}

/// The rows of the lower triangle L with L·Lᵀ = A + shift·I, if that is positive definite.
fn cholesky(matrix: &[f64], n: usize, shift: f64) -> Option<Vec<Vec<f64>>> {
    let mut factor = Vec::<Vec<f64>>::with_capacity(n);
    for i in 0..n {
        let mut row = Vec::with_capacity(i + 1);
        for (j, above) in factor.iter().enumerate() {
            row.push((matrix[i * n + j] - dot(&row, &above[..j])) / above[j]);
        }
        let pivot = matrix[i * n + i] + shift - dot(&row, &row);
        row.push((pivot > 0.0).then(|| pivot.sqrt())?);
        factor.push(row);
    }
    Some(factor)
}

/// Solves L·Lᵀ·x = b.
fn solve(factor: &[Vec<f64>], mut b: Vec<f64>) -> Vec<f64> {
    for (i, row) in factor.iter().enumerate() {
        b[i] = (b[i] - dot(&row[..i], &b[..i])) / row[i];
    }
    for (i, row) in factor.iter().enumerate().rev() {
        b[i] /= row[i];
        let solved = b[i];
        add_scaled(&mut b[..i], -solved, row);
    }
    b
}
