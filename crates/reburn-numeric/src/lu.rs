//! Elimination with partial pivoting.

use faer::dyn_stack::MemStack;
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};

use crate::matrices::{Call, Outcome, Real, by_rows, copy, is_finite, scratch, zeros};

/// Up to so many pivots, a plain loop is done before faer's blocks would pay.
const FEW_PIVOTS: usize = 16;

pub(crate) fn factor<T: Real>(mut call: Call<'_, '_, T>) -> Outcome {
    let ([m, n], par) = (call.shape(), call.par);
    let mut room = scratch(lu_in_place_scratch::<usize, T>(m, n, par, Default::default()))?;
    let (mut rows, mut inverse) = (zeros::<usize>(m)?, zeros::<usize>(m)?);
    for index in 0..call.count {
        let (a, is_usable) = (call.operand(0, index), is_finite(call.elements(0, index)));
        let factors = call.result(0, index);
        let mut swaps = None;
        if is_usable && m.min(n) > FEW_PIVOTS {
            copy(factors, a);
            let (matrix, stack) = (by_rows(factors, n), MemStack::new(&mut room));
            let (info, _) =
                lu_in_place(matrix, &mut rows, &mut inverse, par, stack, Default::default());
            // faer divides by a zero pivot.
            swaps = is_finite(factors).then_some(info.transposition_count);
        }
        let swaps = swaps.or_else(|| {
            rows.iter_mut().enumerate().for_each(|(i, row)| *row = i);
            copy(factors, a);
            is_usable.then(|| eliminate(factors, n, &mut rows))
        });
        match swaps {
            Some(swaps) => call.result(2, index)[0] = (-T::one()).powi((swaps % 2) as i32),
            None => call.fail(index),
        }
        // Engines index with these, so they are a permutation even after a failure.
        for (to, &row) in call.result(1, index).iter_mut().zip(&rows) {
            *to = T::from(row).expect("a float holds any count, if only roughly");
        }
    }
    Ok(())
}

/// Factors a row-major matrix of `n` columns, and passes over a column that has no pivot. Returns the
/// number of swaps.
fn eliminate<T: Real>(a: &mut [T], n: usize, rows: &mut [usize]) -> usize {
    let (m, mut swaps) = (rows.len(), 0);
    for k in 0..m.min(n) {
        let size = |row: usize| a[row * n + k].abs();
        let best = (k + 1..m).fold(k, |best, row| if size(row) > size(best) { row } else { best });
        if best != k {
            (0..n).for_each(|column| a.swap(k * n + column, best * n + column));
            rows.swap(k, best);
            swaps += 1;
        }
        let (top, rest) = a[k * n..].split_at_mut(n);
        for row in rest.chunks_exact_mut(n).filter(|_| !top[k].is_zero()) {
            let factor = row[k] / top[k];
            row[k] = factor;
            row[k + 1..].iter_mut().zip(&top[k + 1..]).for_each(|(x, &above)| *x -= factor * above);
        }
    }
    swaps
}
