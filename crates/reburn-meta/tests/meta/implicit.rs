//! Implicit differentiation of solvers that read values.

use burn::prelude::*;
use reburn_diff::{constant, grad, hessian, jvp, try_grad, vmap};
use reburn_meta::{Error, Implicit, LinearSolver};
use reburn_test_support::values;

use crate::common::*;

fn cube_root(implicit: Implicit, t: Tensor<1>, solve: fn(f64) -> f64) -> Tensor<1> {
    let residual = |x: Tensor<1>, t| x.powi_scalar(3) - t;
    implicit.root(residual, move |_, t| scalar(solve(values(&t)[0])), &t.ones_like(), &t)
}

#[test]
fn a_scalar_root_has_derivatives_in_both_modes_and_at_second_order() {
    let solvers = [
        LinearSolver::cg(),
        LinearSolver::normal_cg(),
        LinearSolver::gmres(5),
        LinearSolver::neumann(0.05),
        LinearSolver::dense(),
    ];
    for solver in solvers {
        let root = |t| cube_root(Implicit::new(solver), t, f64::cbrt);
        let (t, one) = (scalar(8.0), scalar(1.0));
        on_both_engines(|| {
            assert_tree(&root(t.clone()), &[2.0]);
            assert_tree(&grad(root, &t), &[1.0 / 12.0]);
            assert_tree(&jvp(root, &t, &one), &[2.0, 1.0 / 12.0]);
            assert_tree(&hessian(root, &t), &[-1.0 / 144.0]);
            assert_tree(&grad(|t| grad(root, &t), &t), &[-1.0 / 144.0]);
        });
    }
}

#[test]
fn the_solver_runs_for_each_row() {
    let root = |t| cube_root(Implicit::new(LinearSolver::cg()), t, f64::cbrt);
    assert_tree(
        &vmap(|t| grad(root, &t), &vector(&[1.0, 8.0, 27.0])),
        &[1.0 / 3.0, 1.0 / 12.0, 1.0 / 27.0],
    );
}

#[test]
fn a_fixed_point_of_an_asymmetric_map() {
    // x = y/2 + p and y = q - x/4, so x = (8 p + 4 q) / 9.
    type Pair = (Tensor<1>, Tensor<1>);
    let map = |(x, y): Pair, (p, q): Pair| (y / 2.0 + p, q - x / 4.0);
    let iterate =
        move |guess, params: Pair| (0..60).fold(guess, |point, _| map(point, params.clone()));
    let first = |params: Pair| {
        Implicit::new(LinearSolver::gmres(2)).fixed_point(map, iterate, &params, &params).0
    };
    let params = (scalar(1.0), scalar(2.5));
    assert_tree(&reburn_diff::value_and_grad(first, &params), &[2.0, 8.0 / 9.0, 4.0 / 9.0]);
}

#[test]
fn a_minimizer_of_a_module() {
    let objective =
        |w: Weight, m: Tensor<1>| (w.val() - 3.0).square() + (w.val() - m).square() * 1.5;
    let solve = |guess: Weight, m: Tensor<1>| guess.map(|_| (m * 3.0 + 6.0) / 5.0);
    let guess = weight(0.0);
    let outer = |m| {
        let w =
            Implicit::new(LinearSolver::cg()).minimizer(objective, solve, &constant(&guess), &m);
        (w.val() - 5.0).square() / 2.0
    };
    assert_tree(&grad(outer, &scalar(1.0)), &[-1.92]);
}

#[test]
fn an_answer_that_is_no_solution_is_caught() {
    let implicit = Implicit::new(LinearSolver::cg()).with_tolerance(1e-9);
    let slope =
        |solve| try_grad(|t| cube_root(implicit, t, solve), &scalar(8.0)).map_err(Error::from);
    assert_tree(&slope(f64::cbrt).unwrap(), &[1.0 / 12.0]);
    assert!(matches!(slope(|_| 1.0), Err(Error::NotASolution { residual: 7.0, .. })));
    assert!(matches!(slope(|_| f64::NAN), Err(Error::NotASolution { .. })));
}
