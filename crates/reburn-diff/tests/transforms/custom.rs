//! Custom rules, linear solves and host callbacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use burn::prelude::*;
use reburn_diff::*;
use reburn_test_support::{flex, values};

use crate::{Vector, assert_is, on_each_engine, vector, wavy};

/// The cube root, computed on the host.
fn root(x: Vector) -> Vector {
    let on_host = |x: Vector| vector(&values(&x).into_iter().map(f64::cbrt).collect::<Vec<_>>());
    custom_jvp(|x| callback(on_host, &x, &x), |_, y, dx| dx / (y.square() * 3.0), &x)
}

#[test]
fn a_rule_nests_to_any_order_and_under_vmap() {
    on_each_engine(|| {
        let x = vector(&[8.0]);
        assert_is(&hessian(root, &x), &[-1.0 / 144.0]);
        assert_is(&grad(|x| grad(|x| grad(root, &x), &x), &x), &[10.0 / (27.0 * 256.0)]);
        assert_is(&vmap(|x| grad(root, &x), &vector(&[8.0, 1.0])), &[1.0 / 12.0, 1.0 / 3.0]);
        assert_is(&grad(|x| vmap(root, &x).sum(), &vector(&[8.0, 1.0])), &[1.0 / 12.0, 1.0 / 3.0]);
        check_grads(root, &vector(&[2.0, 5.0]), 3).unwrap();
    });
}

#[test]
fn check_grads_names_a_rule_that_is_right_once_only() {
    let f = |x: Vector| custom_jvp(|x| x.exp(), |_, y, dx| stop_gradient(y) * dx, &x);
    check_grads(f, &vector(&[0.5]), 1).unwrap();
    let failure = check_grads(f, &vector(&[0.5]), 2).unwrap_err();
    assert!(
        matches!(failure, Error::Check(_)) && failure.to_string().contains("jvp(jvp(f))"),
        "{failure}"
    );
}

#[test]
fn what_has_no_derivative_says_so() {
    let x = vector(&[2.0]);
    let bare = try_grad(|x| callback(|x: Vector| x, &x, &x), &x).unwrap_err().to_string();
    assert!(bare.contains("callback") && bare.contains("custom_jvp"), "{bare}");
    let captured =
        try_grad(|x| custom_jvp(|y| y * x.clone(), |_, _, dy| dy, &x), &x).unwrap_err().to_string();
    assert!(captured.contains("captures"), "{captured}");
}

#[test]
fn a_callback_is_bound_afresh_and_may_use_transforms() {
    on_each_engine(|| {
        for factor in [2.0, 5.0] {
            let on_host = move |x: Vector| grad(|x| x.square() * factor, &x);
            let f = |x: Vector| callback(on_host, &stop_gradient(x.clone()), &x) * x;
            assert_is(&grad(f, &vector(&[3.0])), &[6.0 * factor]);
        }
        let calls = Arc::new(AtomicU32::new(0));
        let counted = compile(move |x: Vector| {
            let call = calls.fetch_add(1, Ordering::Relaxed);
            callback(move |x: Vector| x + call, &x, &x)
        });
        assert_is(&counted.call(&vector(&[0.0])), &[0.0]);
        assert_is(&counted.call(&vector(&[0.0])), &[1.0]);
    });
}

#[test]
fn a_callback_of_the_wrong_shape_is_refused() {
    on_each_engine(|| {
        let x = vector(&[1.0, 2.0]);
        let refusal = try_callback(|x: Vector| x.sum(), &x, &x).unwrap_err().to_string();
        assert!(refusal.contains("f64[1]") && refusal.contains("f64[2]"), "{refusal}");
    });
}

#[test]
fn a_linear_solve_with_an_unsymmetric_map() {
    // Richardson's iteration converges, since the matrix is near the identity.
    let solution = |(a, b): (Tensor<2>, Vector)| {
        let apply =
            |x: Vector| x.clone() + (a * 0.2).matmul(x.unsqueeze_dim(1)).squeeze_dim::<1>(1);
        let richardson = |map: &dyn Fn(Vector) -> Vector, rhs: Vector| {
            let is_far = |x| (rhs.clone() - map(x)).abs().max().greater_elem(1e-14);
            while_loop(is_far, |x| x.clone() + rhs.clone() - map(x), &rhs.zeros_like())
        };
        linear_solve(apply, richardson, &b)
    };
    on_each_engine(|| {
        check_grads(solution, &(wavy([2, 2], 1.0, &flex()), vector(&[1.0, -2.0])), 2).unwrap();
        // The matrix is [[1, 0.4], [0, 1]], so the first unknown is b₀ - 0.4·b₁.
        let upper = vector(&[0.0, 2.0, 0.0, 0.0]).reshape([2, 2]);
        let first = |b| solution((constant(&upper), b)).slice(0..1);
        assert_is(
            &grad(|bs| vmap(first, &bs).sum(), &wavy([2, 2], 0.0, &flex())),
            &[1.0, -0.4, 1.0, -0.4],
        );
    });
}
