//! Loops of unknown length in reverse mode, and branches and loops that differ by row.

use std::cell::RefCell;
use std::rc::Rc;

use burn::prelude::*;
use reburn_diff::*;
use reburn_test_support::{assert_close, backends, flex, values};

use crate::{Vector, assert_is, on_each_engine, vector};

/// Multiplies by `x` until the product passes 20: the cube at 3, and the fifth power at 2.
fn power(x: Vector, max_steps: usize) -> (Vector, Tensor<1, Bool>) {
    while_loop_bounded(
        |p: Vector| p.lower_elem(20.0),
        |p| p * constant(&x),
        &x.ones_like(),
        max_steps,
    )
}

#[test]
fn a_bounded_loop_stops_at_its_condition_or_its_bound() {
    on_each_engine(|| {
        // At 1.01 it takes 302 steps.
        let cases = [(2.0, 0, 0), (2.0, 4, 4), (2.0, 5, 5), (2.0, 64, 5), (1.01, 65, 65)];
        for (x, bound, steps) in cases.into_iter().chain([(1.01, 301, 301), (1.01, 5000, 302)]) {
            let (y, ended) = power(vector(&[x]), bound);
            assert_is(&y, &[x.powi(steps)]);
            assert_eq!(ended.into_scalar::<bool>(), x.powi(steps) >= 20.0, "{x}, {bound}");
            let slope = grad(|x| power(x, bound).0, &vector(&[x]));
            assert_is(&slope, &[f64::from(steps) * x.powi(steps - 1)]);
        }
    });
}

#[test]
fn a_bounded_loop_has_every_order_under_vmap_and_on_the_tape() {
    let (f, xs) = (|x| power(x, 100).0, vector(&[3.0, 2.0, 30.0]));
    on_each_engine(|| {
        assert_is(&vmap(|x| grad(f, &x), &xs), &[27.0, 80.0, 1.0]);
        let slopes = |xs| grad(|xs| vmap(f, &xs).sum(), &xs);
        assert_is(&grad(|xs| slopes(xs).sum(), &xs), &[18.0, 160.0, 0.0]);
        assert_is(&grad(|x| hessian(f, &x).sum(), &vector(&[2.0])), &[240.0]);

        let x = vector(&[2.0]).autodiff().require_grad();
        assert_is(&x.grad(&f(x.clone()).backward()).unwrap(), &[80.0]);
    });
}

#[test]
fn reverse_mode_keeps_few_of_a_bounded_loops_carries() {
    const LEN: usize = 1000;
    let x = Vector::ones([LEN], &flex());
    let carries = [64, 64 * 64, 64 * 64 * 64].map(|bound| {
        let run = move |x| {
            while_loop_bounded(|x: Vector| x.max().lower_elem(9.0), Vector::exp, &x, bound)
        };
        compile(move |x| grad(|x| run(x).0.sum(), &x)).program(&x).peak_bytes() / (4 * LEN)
    });
    let is_near = |(scans, kept): (usize, usize)| (64 * scans..80 * scans).contains(&kept);
    assert!((1..).zip(carries).all(is_near), "{carries:?}");
}

/// y(1) for y′ = -k y² from y(0) = 1, by Heun's method with each step as long as Euler's error allows.
fn decay(k: Vector) -> Vector {
    const TOLERANCE: f64 = 1e-5;
    let field = |y: Vector| -y.square() * k.clone();
    let step = |[y, left, length]: [Vector; 3]| {
        let length = length.min_pair(left.clone());
        let first = field(y.clone());
        let second = field(y.clone() + first.clone() * length.clone());
        let error = ((second.clone() - first.clone()) * length.clone()).abs() / (2.0 * TOLERANCE);
        let taken = length.clone().mask_fill(error.clone().greater_elem(1.0), 0.0);
        let next = stop_gradient(length * (error.sqrt().recip() * 0.9).clamp(0.2, 5.0));
        [y + (first + second) * taken.clone() / 2.0, left - taken, next]
    };
    let start = [(); 3].map(|()| k.ones_like());
    let ([y, ..], _) =
        while_loop_bounded(|[_, left, _]| left.greater_elem(0.0), step, &start, 4096);
    y
}

#[test]
fn an_adaptive_solver_has_the_derivatives_of_its_equation() {
    // y(1) = 1 / (1 + k)
    let (ks, exact) = (vector(&[1.0, 3.0]), |f: fn(f64) -> f64| [1.0 / 2.0, 1.0 / 4.0].map(f));
    let (slopes, bends) = vmap(|k| (grad(decay, &k), hessian(decay, &k)), &ks);
    assert_close(&values(&slopes), &exact(|y| -y * y), 1e-4);
    assert_close(&values(&bends), &exact(|y| 2.0 * y * y * y), 1e-4);
}

#[test]
fn a_bounded_loop_names_its_mistakes() {
    let (x, holds) = (vector(&[1.0, 2.0]), |x: Vector| x.sum().lower_elem(9.0));
    let outcomes = [
        (try_while_loop_bounded(holds, |x| x, &x, usize::MAX), "at most 2147483647"),
        (try_while_loop_bounded(holds, |x| x.sum(), &x, 9), "the next carry"),
        (try_while_loop_bounded(holds, |y| y * x.clone(), &x, 9), "`constant(&t)`"),
        (try_while_loop_bounded(|x: Vector| x.lower_elem(9.0), |x| x, &x, 9), "`any` or `all`"),
    ];
    for (outcome, words) in outcomes {
        let refusal = outcome.unwrap_err().to_string();
        assert!(refusal.starts_with("while_loop_bounded") && refusal.contains(words), "{refusal}");
    }
}

/// For a positive `x` only: halves it until it is below one, and looks up its whole part.
fn guarded(x: Vector, table: &Vector) -> Vector {
    let positive = |x: Vector| {
        let small = while_loop(|x: Vector| x.abs().greater_equal_elem(1.0), |x| x / 2.0, &x);
        table.clone().select(0, x.int()) + small.sqrt()
    };
    cond(&x.clone().greater_elem(0.0), positive, |x| x.clamp_min(-9.0), &x)
}

#[test]
fn a_row_never_runs_a_branch_or_a_step_that_is_not_its_own() {
    for (name, device) in backends() {
        on_each_engine_of(name, || {
            let f = compile(|(xs, table): (Vector, Vector)| vmap(|x| guarded(x, &table), &xs));
            let table = Vector::from_floats([10.0, 20.0, 30.0], &device);
            // Halving the infinity would never end, and neither negative number is an index.
            for (xs, expected) in [
                ([f32::NEG_INFINITY, 0.25, -7.0, 2.56], [-9.0, 10.5, -7.0, 30.8]),
                ([f32::NEG_INFINITY, -1.0, -2.0, -3.0], [-9.0, -1.0, -2.0, -3.0]),
                ([1.28, 0.25, 0.25, 0.01], [20.8, 10.5, 10.5, 10.1]),
            ] {
                let args = (Vector::from_floats(xs, &device), table.clone());
                assert_close(&values(&f.call(&args)), &expected, 1e-6);
                assert!(!f.program(&args).to_string().contains("scan"), "{name}");
            }
        });
    }

    // The first row ends at the table's end, where one more step would be out of range.
    let table = vector(&[1.0, 2.0, 3.0]);
    let walk = |at: Vector| {
        while_loop(|at: Vector| at.lower_elem(3.0), |at| constant(&table).select(0, at.int()), &at)
    };
    on_each_engine(|| {
        assert_is(&vmap(walk, &vector(&[2.0, 0.0, 7.0])), &[3.0, 3.0, 7.0]);
        let failure = try_vmap(walk, &vector(&[2.0, -5.0])).unwrap_err();
        assert!(matches!(failure, Error::IndexOutOfRange(_)), "{failure}");
    });
}

/// The compiled engine runs on the host only.
fn on_each_engine_of(backend: &str, test: impl Fn()) {
    if backend == "wgpu" { test() } else { on_each_engine(test) }
}

#[test]
fn a_shared_weight_gets_each_rows_term_once() {
    // w √x for a positive x, and otherwise w² x.
    let total = |(w, xs): (Vector, Vector)| {
        let f = |x: Vector| {
            let is_positive = x.clone().greater_elem(0.0);
            cond(&is_positive, |x| x.sqrt() * w.clone(), |x| x * w.clone().square(), &x)
        };
        vmap(f, &xs).sum()
    };
    on_each_engine(|| {
        let point = (vector(&[3.0]), vector(&[0.0, 4.0, -2.0, 1.0]));
        assert_is(&tree::flatten(&grad(total, &point)), &[-9.0, 9.0, 0.75, 9.0, 1.5]);
        assert_is(&hessian_diagonal(total, &point).1, &[0.0, -3.0 / 32.0, 0.0, -0.75]);
        assert_is(&laplacian(total, &point), &[-4.0 - 3.0 / 32.0 - 0.75]);
    });
}

#[test]
fn a_callback_in_a_branch_sees_its_own_rows_only() {
    on_each_engine(|| {
        let seen = Rc::new(RefCell::new(Vec::new()));
        let f = |x: Vector| {
            let seen = seen.clone();
            let note = move |x: Vector| {
                seen.borrow_mut().extend(values(&x));
                x
            };
            cond(&x.clone().greater_elem(0.0), |x| callback(note, &x, &x), |x| -x, &x)
        };
        assert_is(&vmap(f, &vector(&[-1.0, 2.0, -3.0, 4.0])), &[1.0, 2.0, 3.0, 4.0]);
        assert_eq!(*seen.borrow(), [2.0, 4.0]);
    });
}
