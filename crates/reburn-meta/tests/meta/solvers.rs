//! The linear solvers, on systems whose solutions are chosen first.

use burn::prelude::*;
use reburn_diff::{compile, constant, grad, tree, try_grad, vmap};
use reburn_meta::{Error, LinearSolver, SolveStatus};
use reburn_test_support::{assert_close, backends, values};

use crate::common::*;

fn times(matrix: &Tensor<2>, x: Tensor<1>) -> Tensor<1> {
    constant(matrix).matmul(x.unsqueeze_dim(1)).squeeze_dim(1)
}

fn general() -> [LinearSolver; 4] {
    [
        LinearSolver::normal_cg(),
        LinearSolver::gmres(20),
        LinearSolver::gmres(3),
        LinearSolver::dense(),
    ]
}

fn all() -> Vec<LinearSolver> {
    [
        &general()[..],
        &[
            LinearSolver::cg(),
            LinearSolver::truncated_cg(),
            LinearSolver::minres(),
            LinearSolver::neumann(0.2),
        ],
    ]
    .concat()
}

/// Noise plus four times the identity.
fn dominant(source: &mut Source, symmetric: bool) -> Tensor<2> {
    let noise = source.tensor([6, 6]) * 0.5;
    let identity = Tensor::<2>::eye(6, &noise.device()).cast(noise.dtype());
    identity * 4.0 + if symmetric { noise.clone() + noise.transpose() } else { noise }
}

#[test]
fn solvers_recover_a_tree() {
    let mut source = Source::new(1);
    for (symmetric, solvers) in [(true, all()), (false, general().to_vec())] {
        let matrix = dominant(&mut source, symmetric);
        let expected = (source.tensor([2, 2]), source.tensor([2]));
        let apply =
            |x: (Tensor<2>, Tensor<1>)| tree::unflatten(&x, times(&matrix, tree::flatten(&x)));
        for solver in solvers {
            on_both_engines(|| {
                let solution = solver.solve(apply, &apply(expected.clone())).unwrap();
                assert_tree(&solution.value, &flat(&expected));
                assert!(solution.status == SolveStatus::Converged && solution.residual <= 1e-10);
            });
        }
    }
}

#[test]
fn solvers_work_in_f32_on_every_backend() {
    for (name, device) in backends() {
        let mut source = Source::on(2, &device, burn::tensor::DType::F32);
        let (matrix, expected) = (dominant(&mut source, true), source.tensor([6]));
        // Each new kernel is slow to compile on a software GPU.
        for solver in if name == "wgpu" { vec![LinearSolver::cg()] } else { all() } {
            println!("{name} {solver:?}");
            let solution = solver.solve(|x| times(&matrix, x), &times(&matrix, expected.clone()));
            assert_close(&values(&solution.unwrap().value), &values(&expected), 1e-3);
        }
    }
}

#[test]
fn the_scale_of_the_right_side_does_not_matter() {
    for solver in all() {
        for scale in [0.0, 1e-200, 1e200] {
            let solution = solver
                .solve(|x: Tensor<1>| x * 4.0, &vector(&[4.0 * scale, -8.0 * scale]))
                .unwrap();
            let unit = if scale == 0.0 { 1.0 } else { scale };
            assert_tree(&(solution.value / unit), &[scale / unit, -2.0 * scale / unit]);
        }
    }
}

#[test]
fn fixed_steps_report_what_is_left() {
    // Three terms of the series for 1/2 at scale 1/4 make 7/16.
    let solution =
        LinearSolver::neumann(0.25).with_fixed_steps(3).solve(|x: Tensor<1>| x * 2.0, &scalar(1.0));
    let solution = solution.unwrap();
    assert_tree(&solution.value, &[7.0 / 16.0]);
    assert_eq!(
        (solution.status, solution.steps, solution.residual),
        (SolveStatus::Unconverged, 3, 0.125)
    );
}

#[test]
fn fixed_steps_past_convergence_do_no_harm() {
    let diagonal = vector(&[2.0, 5.0]);
    for solver in all() {
        let solution =
            solver.with_fixed_steps(80).solve(|x: Tensor<1>| x * constant(&diagonal), &diagonal);
        assert_tree(&solution.unwrap().value, &[1.0, 1.0]);
    }
}

#[test]
fn damping_shifts_the_diagonal() {
    let solution =
        LinearSolver::cg().with_damping(3.0).solve(|x: Tensor<1>| x * 2.0, &scalar(10.0));
    assert_tree(&solution.unwrap().value, &[2.0]);
}

#[test]
fn truncation_stops_at_negative_curvature() {
    let solve = |diagonal: &[f64]| {
        let (diagonal, solver) =
            (vector(diagonal), LinearSolver::truncated_cg().with_fixed_steps(4));
        solver.solve(|x: Tensor<1>| x * constant(&diagonal), &vector(&[1.0, 1.0])).unwrap()
    };
    // One steepest step of length 2 / (5 - 1), and then no more.
    assert_tree(&solve(&[5.0, -1.0]).value, &[0.5, 0.5]);
    assert_tree(&solve(&[-4.0, -4.0]).value, &[0.25, 0.25]);
    assert_eq!(solve(&[5.0, -1.0]).status, SolveStatus::Unconverged);
}

#[test]
fn minres_solves_a_saddle_point_that_breaks_conjugate_gradients() {
    // The least x² + y² with x + y = 2, and its multiplier.
    let matrix = vector(&[2.0, 0.0, 1.0, 0.0, 2.0, 1.0, 1.0, 1.0, 0.0]).reshape([3, 3]);
    let solve =
        |solver: LinearSolver| solver.solve(|x| times(&matrix, x), &vector(&[0.0, 0.0, 2.0]));
    let solution = solve(LinearSolver::minres()).unwrap();
    assert_tree(&solution.value, &[1.0, 1.0, -2.0]);
    assert_eq!(solution.steps, 2);
    assert!(solve(LinearSolver::cg()).is_err());

    // Both minimise the residual over the same vectors.
    let mut source = Source::new(3);
    let (noise, b) = (source.tensor([6, 6]), source.tensor([6]));
    let matrix = noise.clone() + noise.transpose();
    let [minres, gmres] =
        [LinearSolver::minres().with_fixed_steps(4), LinearSolver::gmres(4).with_fixed_steps(1)]
            .map(|solver| solver.solve(|x| times(&matrix, x), &b).unwrap().value);
    assert_tree(&minres, &flat(&gmres));
}

#[test]
fn the_dense_solver_factors_once_for_many_right_sides() {
    let mut source = Source::new(4);
    let (matrix, expected) = (dominant(&mut source, false), source.tensor([5, 6]));
    let solve = compile(|(matrix, sides): (Tensor<2>, Tensor<2>)| {
        vmap(|b: Tensor<1>| LinearSolver::dense().apply_inverse(|x| times(&matrix, x), &b), &sides)
    });
    let arguments = (matrix.clone(), expected.clone().matmul(matrix.transpose()));
    assert_tree(&solve.call(&arguments), &flat(&expected));
    let program = solve.program(&arguments).to_string();
    let factorisations: Vec<_> = program.lines().filter(|line| line.contains("= lu ")).collect();
    assert!(matches!(factorisations[..], [only] if only.contains(": f64[6, 6],")), "{program}");
}

#[test]
fn failing_to_converge_is_an_error() {
    let diagonal = vector(&[1.0, 10.0, 100.0]);
    let error = LinearSolver::cg()
        .with_max_steps(1)
        .solve(|x: Tensor<1>| x * constant(&diagonal), &diagonal);
    let error = error.unwrap_err();
    assert!(
        matches!(error, Error::Solve { status: SolveStatus::Unconverged, steps: 1, .. }),
        "{error}"
    );
    assert_mentions(error, &["conjugate-gradient", "did not converge", "more steps"]);

    let singular = vector(&[1.0, 0.0]);
    for solver in all() {
        let result = solver
            .with_max_steps(20)
            .solve(|x: Tensor<1>| x * constant(&singular), &vector(&[1.0, 1.0]));
        assert!(matches!(result, Err(Error::Solve { .. })), "{solver:?} gave {result:?}");
    }
}

#[test]
fn a_failed_solve_never_returns_its_guess() {
    let skew = vector(&[0.0, 2.0, -2.0, 0.0]).reshape([2, 2]);
    let slope = |solver: LinearSolver| {
        let first = |t| solver.apply_inverse(|x| times(&skew, x), &t).narrow(0, 0, 1);
        try_grad(first, &vector(&[1.0, 1.0])).map_err(Error::from)
    };
    on_both_engines(|| {
        general().into_iter().for_each(|solver| assert_tree(&slope(solver).unwrap(), &[0.0, -0.5]));
        assert!(matches!(
            slope(LinearSolver::cg()),
            Err(Error::Solve { status: SolveStatus::Breakdown, .. })
        ));
        let unchecked = slope(LinearSolver::cg().with_fixed_steps(2)).unwrap();
        assert!(flat(&unchecked).iter().all(|value| !value.is_finite()));
    });
}

#[test]
fn the_inverse_is_differentiable_in_its_matrix_and_under_vmap() {
    for solver in all() {
        // The sum of 1 / a, whose slopes are -1 / a².
        let sum =
            |a: Tensor<1>| solver.apply_inverse(|x: Tensor<1>| x * a.clone(), &a.ones_like()).sum();
        let rows = vector(&[2.0, 2.0, 4.0, 5.0]).reshape([2, 2]);
        assert_tree(&vmap(|a| grad(sum, &a), &rows), &[-0.25, -0.25, -0.0625, -0.04]);
    }
}

#[test]
fn bad_settings_are_refused() {
    let cg = LinearSolver::cg();
    for solver in [
        LinearSolver::gmres(0),
        LinearSolver::neumann(0.0),
        cg.with_fixed_steps(0),
        cg.with_tolerance(f64::NAN),
    ] {
        assert!(matches!(solver.solve(|x| x, &scalar(1.0)), Err(Error::Config(_))), "{solver:?}");
    }
}
