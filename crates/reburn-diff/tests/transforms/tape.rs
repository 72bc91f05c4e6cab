//! Results on burn's own tape.

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use reburn_diff::*;
use reburn_test_support::{assert_close, backends, cpu_backends, f64_tensor, flex, values};

use crate::{Vector, assert_is, wavy, widened};

fn leaf(elements: &[f64]) -> Vector {
    f64_tensor(elements, &flex().autodiff()).require_grad()
}

fn slope_by_burn(y: Vector, x: &Vector) -> Vector {
    x.grad(&y.sum().backward()).unwrap()
}

#[test]
fn a_gradient_penalty_adds_to_an_ordinary_loss() {
    for (_, device) in cpu_backends() {
        let device = device.autodiff();
        let (critic, x) =
            (widened(LinearConfig::new(3, 2).init(&device)), wavy([4, 3], 0.0, &device));
        let loss = |critic: &Linear| {
            let slope = grad(|x| constant(critic).forward(x).tanh().sum(), &constant(&x));
            (slope.square().sum_dim(1).sqrt() - 1.0).square().mean()
                + critic.forward(constant(&x)).mean()
        };
        let by_burn = critic.weight.grad(&loss(&critic).backward()).unwrap();
        check_grads(|critic| loss(&critic), &critic, 1).unwrap();
        assert_is(&by_burn, &values(&grad(|critic| loss(&critic), &critic).weight.val()));
    }
}

#[test]
fn a_tracked_argument_gives_a_tracked_result_on_every_backend() {
    for (_, device) in backends() {
        let x = Tensor::<1>::from_floats([1.0, 2.0], &device.autodiff()).require_grad();
        let curvature = hessian(|x| x.powi_scalar(4).sum(), &x);
        assert_close(&values(&x.grad(&curvature.sum().backward()).unwrap()), &[24.0, 48.0], 1e-6);
    }
}

#[test]
fn settings_choose_either_way() {
    let (x, model) = (leaf(&[1.0]), widened(LinearConfig::new(1, 1).init(&flex().autodiff())));
    let of_tensor = || grad(|x| x.powi_scalar(3), &x).is_tracked();
    let of_module = || value_and_grad(|m| m.forward(constant(&x)).square(), &model).0.is_tracked();
    let with = |tape| Settings::new().with_tape(tape).scope(|| (of_tensor(), of_module()));
    assert_eq!(
        [Tape::Auto, Tape::Keep, Tape::Off].map(with),
        [(true, false), (true, true), (false, false)]
    );
    assert!(!grad(|x| x.square(), &x.clone().set_require_grad(false)).is_tracked());
}

#[test]
fn stops_rules_and_loops_hold_on_the_tape() {
    let x = leaf(&[2.8]);
    let on_tape = |f: fn(Vector) -> Vector| slope_by_burn(compile(f).call(&x), &x);
    assert_is(&on_tape(|x| x.clone() * stop_gradient(x)), &[2.8]);
    assert_is(&on_tape(|x| custom_jvp(|x| x.round(), |_, _, dx| dx, &x).square()), &[6.0]);
    assert_is(
        &on_tape(|x| scan(|c, r| (c * r, ()), &x, &x.clone().expand([2])).0),
        &[3.0 * 2.8 * 2.8],
    );
    assert_is(&on_tape(|x| cond(&x.clone().greater_elem(0.0), |x| x.square(), |x| x, &x)), &[5.6]);
    assert_is(&on_tape(|x| x.clone() * x.detach()), &[2.8]);
}

#[test]
fn a_tracked_constant_that_enters_inside_a_loop() {
    let (w, start) = (leaf(&[3.0]), leaf(&[1.0]).set_require_grad(false));
    let cube = scan(
        |c, _| (vmap(|c| c, &c).squeeze_dim::<1>(1) * constant(&w), ()),
        &start,
        &start.clone().expand([3]),
    );
    assert_is(&slope_by_burn(cube.0, &w), &[27.0]);
}
