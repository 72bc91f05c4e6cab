//! Cholesky's factor, and solves and products with triangles.

use faer::Accum;
use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve as solvers;

use crate::Part;
use crate::matrices::{Call, Outcome, Real, by_rows, copy, in_squares, scratch};

pub(crate) fn cholesky<T: Real>(mut call: Call<'_, '_, T>) -> Outcome {
    let ([n, _], par) = (call.shape(), call.par);
    let mut room = scratch(cholesky_in_place_scratch::<T>(n, par, Default::default()))?;
    let half = (T::one() + T::one()).recip();
    for index in 0..call.count {
        let (a, r) = (call.elements(0, index), call.result(0, index));
        in_squares([n, n], |i, j| {
            if i <= j {
                r[i * n + j] = a[i * n + j] * half + a[j * n + i] * half;
            }
        });
        // faer is fastest on a column-major lower factor, which is a row-major upper one.
        let (lower, stack) = (by_rows(r, n).transpose_mut(), MemStack::new(&mut room));
        let outcome = cholesky_in_place(lower, Default::default(), par, stack, Default::default());
        // It uses the other triangle as scratch.
        r.chunks_exact_mut(n).enumerate().for_each(|(i, row)| row[..i].fill(T::zero()));
        // Every element counts towards some pivot.
        if outcome.is_err() || !r.iter().step_by(n + 1).all(|pivot| pivot.is_finite()) {
            call.fail(index);
        }
    }
    Ok(())
}

pub(crate) fn solve<T: Real>(mut call: Call<'_, '_, T>, lower: bool, unit: bool) -> Outcome {
    let par = call.par;
    for index in 0..call.count {
        let (t, b) = (call.operand(0, index), call.operand(1, index));
        let x = call.result(0, index);
        copy(x, b);
        let x = if b.ncols() == 1 {
            by_rows(x, b.nrows()).transpose_mut()
        } else {
            by_rows(x, b.ncols())
        };
        match (lower, unit) {
            (true, false) => solvers::solve_lower_triangular_in_place(t, x, par),
            (true, true) => solvers::solve_unit_lower_triangular_in_place(t, x, par),
            (false, false) => solvers::solve_upper_triangular_in_place(t, x, par),
            (false, true) => solvers::solve_unit_upper_triangular_in_place(t, x, par),
        }
    }
    Ok(())
}

pub(crate) fn product<T: Real>(mut call: Call<'_, '_, T>, parts: [Part; 3]) -> Outcome {
    let ([n, _], par) = (call.shape(), call.par);
    let [of_a, of_b, of_c] = parts.map(|part| match part {
        Part::Whole => BlockStructure::Rectangular,
        Part::Lower => BlockStructure::TriangularLower,
        Part::Upper => BlockStructure::TriangularUpper,
    });
    for index in 0..call.count {
        let (a, b) = (call.operand(0, index), call.operand(1, index));
        let c = by_rows(call.result(0, index), n);
        matmul(c, of_c, Accum::Replace, a, of_a, b, of_b, T::one(), par);
    }
    Ok(())
}
