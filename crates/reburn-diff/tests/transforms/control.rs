//! `vmap`, branches, loops and checkpoints.

use burn::prelude::*;
use burn::tensor::Distribution;
use reburn_diff::*;
use reburn_test_support::{assert_close, flex, values};

use crate::{Vector, assert_is, on_each_engine, vector, wavy};

/// A recurrence with a captured weight, two carries, and an output at each step.
fn step(weight: &Vector, (a, b): (Vector, Vector), x: Vector) -> ((Vector, Vector), Vector) {
    let next = (a.clone() * weight.clone() + x).tanh();
    ((next.clone(), b * a.cos()), next.square())
}

fn scanned((weight, start, xs): (Vector, Vector, Tensor<2>)) -> Vector {
    let ((a, b), ys) =
        scan(|carry, x| step(&weight, carry, x), &(start.clone(), start.ones_like()), &xs);
    (a * b).sum() + ys.cumsum(0).sum()
}

fn unrolled((weight, start, xs): (Vector, Vector, Tensor<2>)) -> Vector {
    let (mut carry, mut ys) = ((start.clone(), start.ones_like()), Vec::new());
    for x in xs.iter_dim(0) {
        let (next, y) = step(&weight, carry, x.squeeze_dim(0));
        carry = next;
        ys.push(y);
    }
    (carry.0 * carry.1).sum() + Tensor::stack::<2>(ys, 0).cumsum(0).sum()
}

fn recurrence(steps: usize) -> (Vector, Vector, Tensor<2>) {
    (wavy([2], 1.0, &flex()), wavy([2], 2.0, &flex()), wavy([steps, 2], 3.0, &flex()))
}

#[test]
fn scan_equals_the_unrolled_loop_to_third_order() {
    on_each_engine(|| {
        assert_is(&hessian(scanned, &recurrence(4)), &values(&hessian(unrolled, &recurrence(4))));
        check_grads(scanned, &recurrence(3), 3).unwrap();
    });
}

/// Reverse mode takes a step's gradient forward over reverse, for each task of a `vmap` too.
#[test]
fn a_scan_of_gradient_steps_matches_differences_to_second_order() {
    let descend = |weight: &Vector, start: Vector, xs: &Tensor<2>| {
        let step = |at: Vector, x: Vector| {
            let loss = |at: Vector| (at.clone() * weight.clone() + at.sum() * x).tanh().sum();
            (at.clone() - grad(loss, &at) * 0.3, ())
        };
        scan(step, &start, xs).0.square().sum()
    };
    let tasks = |(weight, start, xs): (Vector, Vector, Tensor<2>)| {
        vmap(|shift: Vector| descend(&weight, start.clone() + shift, &xs), &xs).sum()
    };
    on_each_engine(|| {
        check_grads(|(weight, start, xs)| descend(&weight, start, &xs), &recurrence(3), 2).unwrap();
        check_grads(tasks, &recurrence(2), 2).unwrap();
    });
}

#[test]
fn a_scan_of_no_steps_returns_its_carry() {
    on_each_engine(|| {
        let f = |x: Vector| {
            scan(|c: Vector, r| (c * r, ()), &x, &Vector::zeros([0], (&x.device(), x.dtype()))).0
        };
        assert_is(&grad(f, &vector(&[2.0])), &[1.0]);
    });
}

#[test]
fn a_program_does_not_grow_with_the_trip_count() {
    let slope = compile(|x| grad(scanned, &x));
    assert_eq!(slope.program(&recurrence(100)).len(), slope.program(&recurrence(10_000)).len());
}

#[test]
fn vmap_of_scan_equals_a_loop() {
    let ((weight, _, xs), starts) = (recurrence(3), wavy([5, 2], 4.0, &flex()));
    let slope = |start| grad(scanned, &(constant(&weight), start, constant(&xs))).0;
    on_each_engine(|| {
        let looped: Vec<_> =
            starts.clone().iter_dim(0).flat_map(|row| values(&slope(row.squeeze_dim(0)))).collect();
        assert_is(&vmap(slope, &starts), &looped);
        for chunk in [1, 2, 5, 9] {
            assert_is(&vmap_chunked(slope, &starts, chunk), &looped);
        }
    });
}

#[test]
fn vmap_nests_with_captures_and_shared_arguments() {
    on_each_engine(|| {
        let (a, b) = (vector(&[1.0, 2.0]), vector(&[10.0, 20.0, 30.0]));
        let table = vmap(|(a, b)| vmap(|b| a.clone() * b, &b), &(a.clone(), shared(&b)));
        assert_eq!(table.dims(), [2, 3, 1]);
        assert_is(&table, &[10.0, 20.0, 30.0, 20.0, 40.0, 60.0]);
        assert_is(&vmap(|_| constant(&b), &a), &[10.0, 20.0, 30.0, 10.0, 20.0, 30.0]);
        assert_is(&grad(|w| vmap(|x| x * w.square(), &a).sum(), &vector(&[5.0])), &[30.0]);
    });
}

#[test]
fn cond_runs_and_differentiates_the_chosen_branch_only() {
    let f = |x: Vector| {
        cond(&x.clone().greater_elem(0.0), |y| y.sqrt() * x.clone(), |y| y.powi_scalar(3), &x)
    };
    on_each_engine(|| {
        assert_is(&hessian(f, &vector(&[4.0])), &[0.375]);
        assert_is(&hessian(f, &vector(&[-2.0])), &[-12.0]);
        // The square root of -2 is never taken, so its NaN reaches no row.
        assert_is(&grad(|xs| vmap(f, &xs).sum(), &vector(&[4.0, -2.0])), &[3.0, 12.0]);
        let flagged = |x: Vector| {
            vmap(|row| cond(&x.clone().sum().greater_elem(0.0), |r| r.square(), |r| r, &row), &x)
        };
        assert_is(&grad(|x| flagged(x).sum(), &vector(&[4.0, -2.0])), &[8.0, -4.0]);
    });
}

#[test]
fn while_loop_has_forward_derivatives_and_refuses_reverse_ones() {
    // Multiplies by x until the product passes 20: the cube at 3, the fifth power at 2.
    let power = |x: Vector| while_loop(|p| p.lower_elem(20.0), |p| p * x.clone(), &x.ones_like());
    let slope = |x: Vector| jvp(power, &x, &x.ones_like()).1;
    on_each_engine(|| {
        assert_is(&vmap(slope, &vector(&[3.0, 2.0])), &[27.0, 80.0]);
        assert_is(&jvp(slope, &vector(&[3.0]), &vector(&[1.0])).1, &[18.0]);
        let refusal = try_grad(power, &vector(&[3.0])).unwrap_err().to_string();
        assert!(refusal.contains("while_loop") && refusal.contains("scan"), "{refusal}");
    });
}

#[test]
fn checkpoint_recomputes_and_changes_no_derivative() {
    let inner = |x: Vector| x.sin().exp();
    let f = move |x: Vector| checkpoint(|y| inner(y) * x.clone(), &x).square().sum();
    on_each_engine(|| {
        let x = vector(&[0.3, -1.1]);
        assert_is(
            &hessian(f, &x),
            &values(&hessian(|x| (inner(x.clone()) * x).square().sum(), &x)),
        );
        check_grads(f, &x, 2).unwrap();
        assert_eq!(
            compile(move |x| grad(f, &x)).program(&x).to_string().matches("= exp").count(),
            2
        );
    });
}

#[test]
fn steps_draw_afresh_and_recomputation_draws_the_same() {
    let noisy = |x: Vector| x.random_like(Distribution::Default) * x;
    on_each_engine(|| {
        let (ones, rows) = (vector(&[1.0]), vector(&[1.0; 6]));
        let (drawn, slopes) = vjp(
            |xs| scan(|(), x| ((), checkpoint(noisy, &x)), &(), &xs).1,
            &rows,
            &rows.clone().unsqueeze_dim(1),
        );
        assert_close(&values(&slopes), &values(&drawn), 0.0);
        assert!(values(&drawn).windows(2).all(|pair| pair[0] != pair[1]));

        let two_steps = |(n, _, last): (Vector, Vector, Vector)| {
            (n + 1.0, last.clone(), noisy(last.ones_like()))
        };
        let (_, first, second) =
            while_loop(|(n, ..)| n.lower_elem(3.0), two_steps, &(ones.clone(), ones.clone(), ones));
        assert_ne!(values(&first), values(&second));
    });
}
