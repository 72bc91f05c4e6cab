//! The factorisations with orthonormal vectors. Each fixes the signs that are free, so that nearby
//! matrices have nearby factors.

use faer::dyn_stack::MemStack;
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::householder;
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{ColMut, Conj, MatMut, MatRef};

use crate::matrices::{Call, Outcome, copy, in_squares, is_finite, scratch, zeros};

pub(crate) fn qr(mut call: Call<'_, '_, f64>) -> Outcome {
    let ([m, n], par) = (call.shape(), call.par);
    let (k, block) = (m.min(n), qr::recommended_block_size::<f64>(m, n));
    let to_factor = qr::qr_in_place_scratch::<f64>(m, n, block, par, Default::default());
    let to_apply = householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<f64>(
        m, block, k,
    );
    let mut room = scratch(to_factor.or(to_apply))?;
    let (mut a, mut q, mut weights) = (zeros(m * n)?, zeros(m * k)?, zeros(block * k)?);
    for index in 0..call.count {
        let Some(scale) = load(&call, index, &mut a) else {
            call.fail(index);
            continue;
        };
        weights.fill(0.0);
        q.fill(0.0);
        let (mut a, mut q) = (by_columns(&mut a, m), by_columns(&mut q, m));
        let (mut weights, stack) = (by_columns(&mut weights, block), MemStack::new(&mut room));
        qr::qr_in_place(a.rb_mut(), weights.rb_mut(), par, stack, Default::default());
        q.rb_mut().diagonal_mut().fill(1.0);
        householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
            a.rb().subcols(0, k),
            weights.rb(),
            Conj::No,
            q.rb_mut(),
            par,
            stack,
        );
        let r = call.result(1, index);
        for i in 0..k {
            let sign = 1.0_f64.copysign(a[(i, i)]);
            (i..n).for_each(|j| r[i * n + j] = a[(i, j)] * sign * scale);
            q.rb_mut().col_mut(i).iter_mut().for_each(|x| *x *= sign);
        }
        copy(call.result(0, index), q.rb());
    }
    Ok(())
}

pub(crate) fn eigh(mut call: Call<'_, '_, f64>) -> Outcome {
    let ([n, _], par, whole) = (call.shape(), call.par, call.result_count() > 1);
    let wanted = if whole { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let mut room =
        scratch(evd::self_adjoint_evd_scratch::<f64>(n, wanted, par, Default::default()))?;
    let (mut a, mut vectors) = (zeros(n * n)?, zeros(if whole { n * n } else { 0 })?);
    for index in 0..call.count {
        let solved = load(&call, index, &mut a).and_then(|scale| {
            in_squares([n, n], |j, i| {
                if i > j {
                    a[j * n + i] = (a[j * n + i] + a[i * n + j]) / 2.0;
                }
            });
            let values = call.result(0, index);
            let outcome = evd::self_adjoint_evd(
                MatRef::from_column_major_slice(&a, n, n),
                ColMut::from_slice_mut(values).as_diagonal_mut(),
                whole.then(|| by_columns(&mut vectors, n)),
                par,
                MemStack::new(&mut room),
                Default::default(),
            );
            values.iter_mut().for_each(|value| *value *= scale);
            outcome.ok()
        });
        if solved.is_none() {
            call.fail(index);
        } else if whole {
            vectors.chunks_exact_mut(n).for_each(|vector| orient(vector, &mut []));
            copy(call.result(1, index), by_columns(&mut vectors, n).rb());
        }
    }
    Ok(())
}

pub(crate) fn svd(mut call: Call<'_, '_, f64>) -> Outcome {
    let ([m, n], par, whole) = (call.shape(), call.par, call.result_count() > 1);
    let wanted = if whole { ComputeSvdVectors::Thin } else { ComputeSvdVectors::No };
    let mut room = scratch(svd::svd_scratch::<f64>(m, n, wanted, wanted, par, Default::default()))?;
    let vectors = if whole { m.min(n) } else { 0 };
    let (mut a, mut u, mut v) = (zeros(m * n)?, zeros(m * vectors)?, zeros(n * vectors)?);
    for index in 0..call.count {
        let solved = load(&call, index, &mut a).and_then(|scale| {
            let values = call.result(0, index);
            let outcome = svd::svd(
                MatRef::from_column_major_slice(&a, m, n),
                ColMut::from_slice_mut(values).as_diagonal_mut(),
                whole.then(|| by_columns(&mut u, m)),
                whole.then(|| by_columns(&mut v, n)),
                par,
                MemStack::new(&mut room),
                Default::default(),
            );
            values.iter_mut().for_each(|value| *value *= scale);
            outcome.ok()
        });
        if solved.is_none() {
            call.fail(index);
        } else if whole {
            u.chunks_exact_mut(m).zip(v.chunks_exact_mut(n)).for_each(|(u, v)| orient(u, v));
            copy(call.result(1, index), by_columns(&mut u, m).rb());
            call.result(2, index).copy_from_slice(&v);
        }
    }
    Ok(())
}

fn by_columns(elements: &mut [f64], rows: usize) -> MatMut<'_, f64> {
    let columns = elements.len() / rows;
    MatMut::from_column_major_slice_mut(elements, rows, columns)
}

/// Writes a finite matrix in column-major order, divided by the power of two that it returns. Its largest
/// element is then near one, so no square leaves the range of f64.
fn load(call: &Call<'_, '_, f64>, index: usize, to: &mut [f64]) -> Option<f64> {
    const EXPONENT: u64 = 0x7ff << 52;
    copy(to, call.operand(0, index).transpose());
    let largest = to.iter().fold(f64::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
    let scale = f64::from_bits(largest.to_bits() & EXPONENT);
    to.iter_mut().for_each(|x| *x /= scale);
    is_finite(to).then_some(scale)
}

/// Negates a vector and its partner, unless its largest element is positive. Of elements that are
/// equally large but for rounding, the first counts.
fn orient(vector: &mut [f64], partner: &mut [f64]) {
    const ROUNDING: f64 = 1e-6;
    let largest = vector.iter().fold(0.0, |largest: f64, x| largest.max(x.abs()));
    if vector.iter().find(|x| x.abs() >= largest * (1.0 - ROUNDING)).is_some_and(|&x| x < 0.0) {
        vector.iter_mut().chain(partner).for_each(|x| *x = -*x);
    }
}
