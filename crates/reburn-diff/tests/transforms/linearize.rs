//! `linearize`, against `jvp` and `vjp`.

use std::cell::Cell;
use std::rc::Rc;

use burn::nn::{DropoutConfig, Linear, LinearConfig};
use reburn_diff::{
    Error, callback, constant, custom_jvp, custom_vjp, grad, jacobian, jvp, linearize, vjp,
    while_loop,
};
use reburn_test_support::backends;

use super::*;

fn flat<X: reburn_diff::Tree<K>, K>(x: &X) -> Vec<f64> {
    values(&tree::flatten(x))
}

#[test]
fn products_are_those_of_jvp_and_vjp_for_a_module() {
    let device = flex().autodiff();
    let (model, x) = (widened(LinearConfig::new(3, 2).init(&device)), wavy([4, 3], 0.2, &device));
    let f = |model: Linear| model.forward(constant(&x)).tanh().max_dim(1);
    on_each_engine(|| {
        let (y, derivative) = linearize(f, &model);
        assert_is(&y, &values(&f(model.clone())));
        for phase in [1.0, 2.0] {
            let (v, w) = (
                tree::map(&model, |leaf| wavy(leaf.dims(), phase, &device)),
                wavy([4, 1], phase, &device),
            );
            assert_is(&derivative.jvp(&v), &values(&jvp(f, &model, &v).1));
            assert_close(&flat(&derivative.vjp(&w)), &flat(&vjp(f, &model, &w).1), 1e-12);
        }
    });
}

#[test]
fn the_function_runs_once_and_its_draws_stay() {
    let runs = Rc::new(Cell::new(0));
    let exp = |x: Vector| {
        let runs = runs.clone();
        let on_host = move |x: Vector| {
            runs.set(runs.get() + 1);
            x.exp()
        };
        custom_jvp(|x| callback(on_host, &x, &x), |_, y, dx| y * dx, &x)
    };
    let x = vector(&[0.0, 1.0]);
    let (y, derivative) = linearize(exp, &x);
    assert_is(&derivative.jvp(&x.ones_like()), &values(&y));
    assert_is(&derivative.vjp(&x.ones_like()), &values(&y));
    assert_eq!(runs.get(), 1);

    for (_, device) in backends() {
        let ones = Vector::ones([64], &device.autodiff());
        let (y, derivative) = linearize(|x| DropoutConfig::new(0.5).init().forward(x), &ones);
        assert!(values(&y).contains(&0.0) && values(&y).contains(&2.0));
        assert_is(&derivative.jvp(&ones), &values(&y));
        assert_is(&derivative.vjp(&ones), &values(&y));
    }
}

#[test]
fn it_can_be_made_or_used_inside_a_transform() {
    let (x, f) = (vector(&[1.0, 2.0]), |x: Vector| x.square().cumsum(0));
    let (_, outside) = linearize(f, &x);
    assert_is(&jacobian(|v| outside.jvp(&v), &x), &[2.0, 0.0, 2.0, 4.0]);
    // ‖Jᵀw‖² has the gradient 2 J Jᵀw.
    assert_is(&grad(|w| outside.vjp(&w).square().sum(), &x), &[24.0, 88.0]);
    // With J v = (2a, 2a + 2b), this is 8a² + 4b² + 8ab + a² + (a² + b²).
    let inside = |x: Vector| {
        let (y, derivative) = linearize(f, &x);
        derivative.jvp(&x.ones_like()).square().sum() + y.sum()
    };
    assert_is(&grad(inside, &x), &[36.0, 28.0]);
}

#[test]
fn a_mode_that_does_not_exist_is_refused_when_it_is_used() {
    let x = vector(&[1.5]);
    let (y, looped) =
        linearize(|x| while_loop(|x: Vector| x.lower_elem(4.0), |x| x.square(), &x), &x);
    assert_is(&Tensor::cat(vec![y, looped.jvp(&x.ones_like())], 0), &[5.0625, 13.5]);
    assert!(
        matches!(looped.try_vjp(&x), Err(Error::NotDifferentiable(text)) if text.contains("while_loop"))
    );
    assert!(matches!(looped.try_jvp(&vector(&[1.0, 2.0])), Err(Error::Mismatch(_))));

    let double = |x: Vector| callback(|x: Vector| x * 2.0, &x, &x);
    let (_, adjoint) = linearize(|x| custom_vjp(double, |_, _, w| double(w), &x), &x);
    assert_is(&adjoint.vjp(&x), &[3.0]);
    assert!(
        matches!(adjoint.try_jvp(&x), Err(Error::NotDifferentiable(text)) if text.contains("custom_vjp"))
    );
}
