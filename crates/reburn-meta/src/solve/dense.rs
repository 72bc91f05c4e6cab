//! Gaussian elimination with partial pivoting, on the host.

use burn::prelude::*;
use reburn_diff::{callback, jacobian};

use super::Operator;
use crate::leaves::{read, write};

pub(super) fn solve(apply: Operator, b: &Tensor<1>) -> Tensor<1> {
    let matrix = jacobian(apply, b);
    let on_host =
        |(matrix, b): (Tensor<2>, Tensor<1>)| write(eliminate(read(matrix), read(b.clone())), &b);
    callback(on_host, &(matrix, b.clone()), b)
}

/// A singular matrix gives values that aren't finite, which the caller's residual shows.
fn eliminate(matrix: Vec<f64>, mut x: Vec<f64>) -> Vec<f64> {
    let size = x.len();
    let mut rows: Vec<Vec<f64>> = matrix.chunks(size.max(1)).map(<[f64]>::to_vec).collect();
    for k in 0..size {
        let larger = |&a: &usize, &b: &usize| rows[a][k].abs().total_cmp(&rows[b][k].abs());
        let pivot = (k..size).max_by(larger).unwrap_or(k);
        rows.swap(k, pivot);
        x.swap(k, pivot);
        let (done, rest) = rows.split_at_mut(k + 1);
        for (offset, row) in rest.iter_mut().enumerate() {
            let factor = row[k] / done[k][k];
            row[k..].iter_mut().zip(&done[k][k..]).for_each(|(entry, top)| *entry -= factor * top);
            x[k + 1 + offset] -= factor * x[k];
        }
    }
    for k in (0..size).rev() {
        let known: f64 = (k + 1..size).map(|j| rows[k][j] * x[j]).sum();
        x[k] = (x[k] - known) / rows[k][k];
    }
    x
}
