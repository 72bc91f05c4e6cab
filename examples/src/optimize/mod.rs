//! Newton's method and L-BFGS, on plain `f64` slices. reburn supplies their derivatives.
//!
//! burn has an L-BFGS too, but it keeps its history in the model's precision and ignores any step
//! whose curvature is below a fixed 1e-10, which a physics-informed loss reaches long before it has
//! converged.

mod kkt;
mod lbfgs;
mod line_search;
mod newton;

pub use kkt::{Derivatives, Kkt};
pub use lbfgs::Lbfgs;
pub use newton::newton_step;

use anyhow::Result;

/// A function to minimise: its value and gradient at a point.
pub trait Objective: FnMut(&[f64]) -> Result<(f64, Vec<f64>)> {}

impl<F: FnMut(&[f64]) -> Result<(f64, Vec<f64>)>> Objective for F {}

/// A point, with the objective's value and gradient there.
#[derive(Clone, Debug)]
pub struct Iterate {
    /// The point.
    pub x: Vec<f64>,
    /// The objective's value.
    pub value: f64,
    /// The objective's gradient.
    pub gradient: Vec<f64>,
}

impl Iterate {
    /// Evaluates the objective at `x`.
    ///
    /// # Errors
    ///
    /// If the objective fails.
    pub fn new(objective: &mut impl Objective, x: Vec<f64>) -> Result<Self> {
        let (value, gradient) = objective(&x)?;
        Ok(Self { x, value, gradient })
    }

    /// The gradient's Euclidean norm.
    pub fn gradient_norm(&self) -> f64 {
        dot(&self.gradient, &self.gradient).sqrt()
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    // Separate sums let the compiler use vector instructions.
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// y ← y + scale · x
fn add_scaled(y: &mut [f64], scale: f64, x: &[f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += scale * x);
}
