//! Products and decompositions of f64 matrices, whose rows lie end to end in a slice.
//!
//! faer is slow to compile for each type, so only this file calls it, and not generically.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par, Side};

/// Below this many multiplications, sharing a product among threads costs more than it saves.
const WORTH_THREADS: usize = 1 << 22;

fn view(values: &[f64], columns: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(values, values.len() / columns, columns)
}

fn add_product(sum: &mut [f64], left: MatRef<f64>, right: MatRef<f64>) {
    let threads = if sum.len() * left.ncols() < WORTH_THREADS { Par::Seq } else { Par::rayon(0) };
    let sum = MatMut::from_row_major_slice_mut(sum, left.nrows(), right.ncols());
    matmul(sum, Accum::Add, left, right, 1.0, threads);
}

/// ABᵀ: the dot product of each row of `a` with each row of `b`.
pub(crate) fn row_products(a: &[f64], b: &[f64], columns: usize) -> Vec<f64> {
    let mut products = vec![0.0; (a.len() / columns) * (b.len() / columns)];
    add_product(&mut products, view(a, columns), view(b, columns).transpose());
    products
}

/// Adds AᵀB, the dot product of each column of `a` with each column of `b`.
pub(crate) fn add_column_products(sum: &mut [f64], a: &[f64], b: &[f64], columns: usize) {
    add_product(sum, view(a, columns).transpose(), view(b, columns));
}

/// The sum of the singular values. It is NaN if the matrix isn't finite.
pub(crate) fn nuclear_norm(matrix: &[f64], columns: usize) -> f64 {
    let values = is_finite(matrix).then(|| view(matrix, columns).singular_values().ok());
    values.flatten().map_or(f64::NAN, |values| values.iter().sum())
}

/// tr √(AB) of two positive semi-definite matrices. It is NaN if they aren't finite.
pub(crate) fn trace_of_root(matrices: [&[f64]; 2], side: usize) -> f64 {
    // With each as RᵀR, it is the sum of the singular values of R₁R₂ᵀ. Unlike the eigenvalues of AB
    // they need no root, which would magnify the rounding of small ones.
    match matrices.map(|matrix| square_root(matrix, side)) {
        [Some(a), Some(b)] if a.is_empty() || b.is_empty() => 0.0,
        [Some(a), Some(b)] => nuclear_norm(&row_products(&a, &b, side), b.len() / side),
        _ => f64::NAN,
    }
}

/// An R for which RᵀR is a positive semi-definite matrix, with as many rows as that has rank. It is
/// `None` if the matrix isn't finite.
fn square_root(matrix: &[f64], side: usize) -> Option<Vec<f64>> {
    let eigen =
        is_finite(matrix).then(|| view(matrix, side).self_adjoint_eigen(Side::Lower).ok())??;
    let (values, vectors) = (eigen.S().column_vector(), eigen.U());
    // Rounding leaves a zero eigenvalue near ε times the largest, and its root would be far above that.
    let noise = values[side - 1].max(0.0) * side as f64 * f64::EPSILON;
    let row = |at: usize| vectors.col(at).iter().map(move |entry| entry * values[at].sqrt());
    Some((0..side).filter(|&at| values[at] > noise).flat_map(row).collect())
}

fn is_finite(matrix: &[f64]) -> bool {
    matrix.iter().all(|entry| entry.is_finite())
}
