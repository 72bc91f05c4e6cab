//! One step of each method with a short recurrence. The right side has norm 1 or 0.

use burn::prelude::*;
use reburn_diff::{Tree, vjp};

use super::minres::Lanczos;
use super::{Operator, dot, or_one};
use crate::leaves::scalar;

/// What a method carries from step to step.
#[derive(Tree)]
pub(super) struct Iterate {
    pub x: Tensor<1>,
    /// `b - A x`.
    pub residual: Tensor<1>,
    /// The last search direction; zero at first.
    direction: Tensor<1>,
    /// The squared norm of the last steepest direction; zero at first.
    steepness: Tensor<1>,
    /// What MINRES carries in place of those two.
    pub lanczos: Option<Lanczos>,
}

impl Iterate {
    pub fn start(b: &Tensor<1>, lanczos: Option<Lanczos>) -> Self {
        let zeros = b.zeros_like();
        Self {
            x: zeros.clone(),
            residual: b.clone(),
            direction: zeros,
            steepness: scalar(0.0, b),
            lanczos,
        }
    }

    pub fn moved_to(self, x: Tensor<1>, residual: Tensor<1>) -> Self {
        Self { x, residual, ..self }
    }

    /// Turns the search direction towards `steepest`, keeping it conjugate to the earlier ones.
    fn turned(self, steepest: Tensor<1>) -> Self {
        let steepness = dot(&steepest, &steepest);
        let direction = steepest + self.direction * (steepness.clone() / or_one(self.steepness));
        Self { direction, steepness, ..self }
    }

    /// The step length that minimises along the direction. Once the residual is all rounding
    /// error it is zero, since further fixed steps would divide nothing by nothing.
    fn length(&self, curvature: Tensor<1>, epsilon: f64) -> Tensor<1> {
        let solved = dot(&self.residual, &self.residual).lower_equal_elem(epsilon.powi(2));
        (self.steepness.clone() / curvature).mask_fill(solved, 0.0)
    }

    /// Moves along the direction, whose product with the matrix is given.
    fn advanced(self, length: Tensor<1>, product: Tensor<1>) -> Self {
        let x = self.x.clone() + self.direction.clone() * length.clone();
        let residual = self.residual.clone() - product * length;
        self.moved_to(x, residual)
    }
}

pub(super) fn cg(apply: Operator, iterate: Iterate, epsilon: f64, truncate: bool) -> Iterate {
    let first = iterate.steepness.clone().equal_elem(0.0);
    let steepest = iterate.residual.clone();
    let iterate = iterate.turned(steepest);
    let product = apply(iterate.direction.clone());
    let curvature = dot(&iterate.direction, &product);
    let length = iterate.length(curvature.clone(), epsilon);
    if !truncate {
        return iterate.advanced(length, product);
    }
    // Meeting negative curvature at once leaves no estimate yet, so that step goes along the right
    // side, scaled by the size of the matrix. A zero residual then stops all later steps.
    let negative = curvature.lower_elem(0.0);
    let along = (iterate.steepness.clone() / or_one(dot(&product, &product))).sqrt();
    let fallback = length.zeros_like().mask_where(first, along);
    let mut iterate = iterate.advanced(length.mask_where(negative.clone(), fallback), product);
    iterate.residual = iterate.residual.mask_fill(negative.expand(iterate.x.dims()), 0.0);
    iterate
}

pub(super) fn normal_cg(apply: Operator, iterate: Iterate, epsilon: f64) -> Iterate {
    // A linear function's vjp is its transpose, at any point.
    let (_, steepest) = vjp(apply, &iterate.x, &iterate.residual);
    let iterate = iterate.turned(steepest);
    // The direction is as large as the matrix, so its product would soon be past f16's range.
    let peak = or_one(iterate.direction.clone().abs().max());
    let product = apply(iterate.direction.clone() / peak.clone()) * peak;
    let length = iterate.length(dot(&product, &product), epsilon);
    iterate.advanced(length, product)
}

pub(super) fn neumann(apply: Operator, iterate: Iterate, scale: f64) -> Iterate {
    let term = iterate.residual.clone() * scale;
    let (x, residual) = (iterate.x.clone() + term.clone(), iterate.residual.clone() - apply(term));
    iterate.moved_to(x, residual)
}
