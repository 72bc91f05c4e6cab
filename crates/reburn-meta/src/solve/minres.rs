//! One step of MINRES (Paige and Saunders, 1975). The right side has norm 1 or 0.

use burn::prelude::*;
use reburn_diff::Tree;

use super::iterative::Iterate;
use super::{Operator, dot, norm, or_one};
use crate::leaves::scalar;

/// The Lanczos process, with the QR factors of its tridiagonal matrix. Each pair has the newer one last.
#[derive(Tree)]
pub(super) struct Lanczos {
    vectors: [Tensor<1>; 2],
    /// The entry of the tridiagonal matrix that joins those vectors.
    coupling: Tensor<1>,
    directions: [Tensor<1>; 2],
    cosines: [Tensor<1>; 2],
    sines: [Tensor<1>; 2],
    /// The norm of the residual, up to its sign.
    left: Tensor<1>,
}

impl Lanczos {
    pub fn start(b: &Tensor<1>) -> Self {
        let twice = |value| [scalar(value, b), scalar(value, b)];
        Self {
            vectors: [b.zeros_like(), b.clone()],
            coupling: scalar(0.0, b),
            directions: [b.zeros_like(), b.zeros_like()],
            cosines: twice(1.0),
            sines: twice(0.0),
            left: norm(b),
        }
    }
}

pub(super) fn step(apply: Operator, mut iterate: Iterate) -> Iterate {
    let Lanczos { vectors, coupling, directions, cosines, sines, left } =
        iterate.lanczos.take().expect("MINRES starts with its own state");
    let ([earlier, vector], [far, near]) = (vectors, directions);
    let ([old_cos, cos], [old_sin, sin]) = (cosines, sines);

    let product = apply(vector.clone()) - earlier * coupling.clone();
    let diagonal = dot(&vector, &product);
    let next = product - vector.clone() * diagonal.clone();
    let below = norm(&next);
    let next = next / or_one(below.clone());

    // The last two rotations act on the new column, and a new one clears its lowest entry.
    let (second, turned) = (old_sin * coupling.clone(), old_cos * coupling);
    let first = cos.clone() * turned.clone() + sin.clone() * diagonal.clone();
    let pivot = cos.clone() * diagonal - sin.clone() * turned;
    let length = or_one((pivot.clone().square() + below.clone().square()).sqrt());
    let (new_cos, new_sin) = (pivot / length.clone(), below.clone() / length.clone());

    let direction = (vector.clone() - far * second - near.clone() * first) / length;
    let x = iterate.x.clone() + direction.clone() * (new_cos.clone() * left.clone());
    let left = -left * new_sin.clone();
    let residual = iterate.residual.clone() * new_sin.clone().square()
        + next.clone() * (new_cos.clone() * left.clone());
    iterate.lanczos = Some(Lanczos {
        vectors: [vector, next],
        coupling: below,
        directions: [near, direction],
        cosines: [cos, new_cos],
        sines: [sin, new_sin],
        left,
    });
    iterate.moved_to(x, residual)
}
