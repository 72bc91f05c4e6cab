//! One cycle of restarted GMRES (Saad and Schultz, 1986), in tensor operations alone.
//!
//! A traced loop has no indexing by the step, so the position is a one-hot vector, and rows and
//! columns are read and written by multiplying with it.

use burn::prelude::*;
use reburn_diff::{Tree, while_loop};

use super::iterative::Iterate;
use super::{Operator, dot, norm, or_one};
use crate::leaves::scalar;

/// The Arnoldi process after `j` products, with the QR factors of its Hessenberg matrix.
#[derive(Tree)]
struct Arnoldi {
    /// One-hot for `j`.
    position: Tensor<1>,
    /// Orthonormal rows `0..=j`; the others are zero.
    basis: Tensor<2>,
    /// The product of the Givens rotations so far.
    rotations: Tensor<2>,
    /// The inverse of the triangular factor in columns `0..j`; the others are zero.
    inverse: Tensor<2>,
}

pub(super) fn cycle(
    apply: Operator,
    b: &Tensor<1>,
    iterate: Iterate,
    restart: usize,
    target: f64,
) -> Iterate {
    let size = restart.min(b.dims()[0]);
    let length = norm(&iterate.residual);
    let zeros = |len| Tensor::<1>::zeros([len], (&b.device(), b.dtype()));
    let position = Tensor::cat(vec![scalar(1.0, b), zeros(size)], 0);
    let square = outer(&zeros(size + 1), &zeros(size + 1));
    let start = Arnoldi {
        basis: outer(&position, &(iterate.residual.clone() / or_one(length.clone()))),
        // The rotations start as the identity, whose rows are filled in as they are reached.
        rotations: outer(&position, &position),
        inverse: square,
        position,
    };
    let rotated_right_side = |state: &Arnoldi| {
        state.rotations.clone().narrow(1, 0, 1).reshape([size + 1]) * length.clone()
    };
    let unfinished = |state: Arnoldi| {
        let far = dot(&state.position, &rotated_right_side(&state)).abs().greater_elem(target);
        far.bool_and(state.position.narrow(0, size, 1).equal_elem(0.0))
    };
    let end = while_loop(unfinished, |state: Arnoldi| state.extended(apply), &start);

    let weights = times(&end.inverse, &rotated_right_side(&end));
    let x = iterate.x.clone() + times(&end.basis.transpose(), &weights);
    let residual = b.clone() - apply(x.clone());
    iterate.moved_to(x, residual)
}

impl Arnoldi {
    fn extended(self, apply: Operator) -> Self {
        let Self { position, basis, rotations, inverse } = self;
        let [len] = position.dims();
        let next =
            Tensor::cat(vec![scalar(0.0, &position), position.clone().narrow(0, 0, len - 1)], 0);
        let combine =
            |rows: &Tensor<2>, weights: &Tensor<1>| times(&rows.clone().transpose(), weights);

        // Gram-Schmidt, twice, since once loses orthogonality.
        let mut vector = apply(combine(&basis, &position));
        let mut column = position.zeros_like();
        for _ in 0..2 {
            let overlap = times(&basis, &vector);
            vector = vector - combine(&basis, &overlap);
            column = column + overlap;
        }
        let below = norm(&vector);
        let basis = basis + outer(&next, &(vector / or_one(below.clone())));

        // One more rotation clears the entry below the diagonal.
        let column = times(&rotations, &column);
        let above = dot(&position, &column);
        let diagonal = (above.clone().square() + below.clone().square()).sqrt();
        let (cos, sin) = (above / diagonal.clone(), below / diagonal.clone());
        let row = combine(&rotations, &position);
        let this_row = row.clone() * cos.clone() + next.clone() * sin.clone();
        let next_row = next.clone() * cos - row.clone() * sin;
        let rotations = rotations - outer(&position, &row)
            + outer(&position, &this_row)
            + outer(&next, &next_row);

        let new_column = (position.clone() - times(&inverse, &column)) / diagonal;
        Self { inverse: inverse + outer(&new_column, &position), position: next, basis, rotations }
    }
}

fn outer(column: &Tensor<1>, row: &Tensor<1>) -> Tensor<2> {
    column.clone().unsqueeze_dim::<2>(1) * row.clone().unsqueeze_dim(0)
}

fn times(matrix: &Tensor<2>, vector: &Tensor<1>) -> Tensor<1> {
    matrix.clone().matmul(vector.clone().unsqueeze_dim(1)).squeeze_dim(1)
}
