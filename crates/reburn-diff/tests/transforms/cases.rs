//! Kinds of fault that other libraries have had, each with its closed form.

use std::f64::consts::LN_2;

use burn::nn::loss::CrossEntropyLossConfig;
use burn::prelude::*;
use burn::tensor::activation::{log_sigmoid, log_softmax, sigmoid, softmax, softplus};
use reburn_diff::*;
use reburn_test_support::{assert_close, values};

use crate::{Vector, assert_is, on_each_engine, vector};

type Function<'a> = &'a dyn Fn(Vector) -> Vector;

const SOFTMAX_CURVATURE: [f64; 9] = [3.0, -1.0, -2.0, -1.0, 3.0, -2.0, -2.0, -2.0, 4.0];

/// Derivatives 1 to `order` of a function of one number, after checking that all modes agree.
fn orders(f: Function<'_>, x: f64, order: usize) -> Vec<f64> {
    fn nth(f: Function<'_>, x: &Vector, modes: &[bool]) -> Vector {
        let inner = |x: Vector| if modes.len() == 1 { f(x) } else { nth(f, &x, &modes[1..]) };
        if modes[0] { jvp(inner, x, &x.ones_like()).1 } else { grad(inner, x) }
    }
    let derivative = |n: usize| {
        let mixes = [[false; 4], [true; 4], [true, false, true, false], [false, true, false, true]];
        let all = mixes.map(|modes| values(&nth(f, &vector(&[x]), &modes[..n]))[0]);
        assert_close(&all, &[all[0]; 4], 1e-13);
        all[0]
    };
    (1..=order).map(derivative).collect()
}

#[test]
fn a_power_with_a_zero_base() {
    let squares: [Function<'_>; 2] =
        [&|x| x.powf_scalar(2.0), &|x| x.clone().powf(x.full_like(2.0))];
    on_each_engine(|| {
        for square in squares {
            let f = |x: Vector| {
                let (a, b) = (x.clone().slice(0..1), x.slice(1..2));
                square(a.clone() - 2.0) + square(b - square(a)) * 3.0
            };
            assert_is(&hessian(f, &vector(&[2.0, 4.0])), &[98.0, -24.0, -24.0, 6.0]);
        }
    });
}

#[test]
fn a_zero_exponent_and_a_negative_base() {
    let exponents = vector(&[0.0, 1.0, 2.0, 3.0]);
    let coefficients = [4.0, 3.0, 5.0, 2.0];
    on_each_engine(|| {
        let by_scalars = |x: Vector| {
            let terms =
                coefficients.iter().enumerate().map(|(n, &c)| x.clone().powf_scalar(n as f64) * c);
            terms.reduce(|sum, term| sum + term).unwrap()
        };
        let by_tensor = |x: Vector| {
            x.expand([4]).powf(constant(&exponents)).dot(constant(&vector(&coefficients)))
        };
        assert_eq!(orders(&by_scalars, 0.0, 4), [3.0, 10.0, 12.0, 0.0]);
        assert_eq!(orders(&by_tensor, 0.0, 4), [3.0, 10.0, 12.0, 0.0]);
        assert_eq!(orders(&|x| x.powf(constant(&vector(&[3.0]))), -2.0, 3), [12.0, -12.0, 6.0]);
    });
}

#[test]
fn a_smooth_function_built_from_kinks() {
    on_each_engine(|| {
        assert_close(&orders(&|x| softplus(x, 1.0), 0.0, 4), &[0.5, 0.25, 0.0, -0.125], 1e-14);
        assert_close(&orders(&|x| -log_sigmoid(-x), 0.0, 4), &[0.5, 0.25, 0.0, -0.125], 1e-14);
    });
}

#[test]
fn tails_neither_overflow_nor_cancel() {
    const TAIL: f64 = 2.862_518_580_549_393_6e-20;
    on_each_engine(|| {
        assert_is(&value_and_grad(|x| softplus(x, 1.0), &vector(&[900.0])).0, &[900.0]);
        assert_eq!(orders(&|x| softplus(x, 1.0), 900.0, 2), [1.0, 0.0]);
        for x in [45.0, -45.0] {
            assert_close(&[orders(&log_sigmoid, x, 2)[1] / TAIL], &[-1.0], 1e-12);
            assert_close(&[orders(&sigmoid, x, 1)[0] / TAIL], &[1.0], 1e-12);
        }
    });
}

#[test]
fn a_product_with_a_zero_factor() {
    on_each_engine(|| {
        let x = vector(&[2.0, 0.0, 7.0]);
        assert_is(&grad(|x| x.prod(), &x), &[0.0, 14.0, 0.0]);
        assert_is(&hessian(|x| x.prod(), &x), &[0.0, 7.0, 0.0, 7.0, 0.0, 2.0, 0.0, 2.0, 0.0]);
    });
}

#[test]
fn cross_entropy_is_right_twice() {
    on_each_engine(|| {
        let f = |x: Vector| {
            let device = x.device();
            CrossEntropyLossConfig::new()
                .init(&device)
                .forward(x.unsqueeze(), Tensor::from_ints([2], &device))
        };
        let x = vector(&[0.0, 0.0, LN_2]);
        assert_is(&grad(f, &x), &[0.25, 0.25, -0.5]);
        assert_is(&(hessian(f, &x) * 16.0), &SOFTMAX_CURVATURE);
    });
}

#[test]
fn linear_and_unused_inputs_have_no_curvature() {
    on_each_engine(|| {
        let f = |x: Vector| x.clone().slice(0..1) * 2.0 - x.slice(1..2) * 7.0;
        assert_is(&hessian(f, &vector(&[1.0, 2.0, 3.0])), &[0.0; 9]);
        assert_is(&grad(|x| x.ones_like().sum(), &vector(&[1.0, 2.0])), &[0.0; 2]);
    });
}

#[test]
fn inner_and_outer_perturbations_stay_apart() {
    on_each_engine(|| {
        let by_reverse = |x: Vector| x.clone() * grad(|y| x.clone() + y, &x.ones_like());
        let by_forward =
            |x: Vector| x.clone() * jvp(|y| x.clone() + y, &x.ones_like(), &x.ones_like()).1;
        assert_eq!(
            (orders(&by_reverse, 1.0, 1), orders(&by_forward, 1.0, 1)),
            (vec![1.0], vec![1.0])
        );
    });
}

#[test]
fn one_tensor_as_argument_and_as_capture() {
    on_each_engine(|| {
        let (value, slope) = value_and_grad(|x| grad(|y| x.clone() * y, &x), &vector(&[5.0]));
        assert_eq!((values(&value), values(&slope)), (vec![5.0], vec![1.0]));
    });
}

#[test]
fn a_shared_intermediate_on_several_threads() {
    let both = || {
        for _ in 0..20 {
            let f = |x: Vector| {
                let h = x.clone().powi_scalar(3);
                (h.clone() + x.clone(), h * x)
            };
            assert_is(&jacobian(f, &vector(&[2.0])), &[13.0, 32.0]);
            assert_is(&grad(|x| f(x).0, &vector(&[2.0])), &[13.0]);
            assert_is(&grad(|x| f(x).1, &vector(&[2.0])), &[32.0]);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| on_each_engine(both)))));
}

#[test]
fn a_stopped_gradient() {
    on_each_engine(|| assert_eq!(orders(&|x| x.clone() * stop_gradient(x), 3.0, 2), [3.0, 0.0]));
}

#[test]
fn a_detach_that_only_the_second_order_sees() {
    let divergence = |x: Vector, cut: fn(Vector) -> Vector| {
        let p = cut(softmax(x.clone(), 0));
        (p.clone() * (p.log() - log_softmax(x, 0))).sum()
    };
    let x = vector(&[0.0, 0.0, LN_2]);
    on_each_engine(|| {
        assert_is(&(hessian(|x| divergence(x, stop_gradient), &x) * 16.0), &SOFTMAX_CURVATURE);
        assert_is(&(hessian(|x| divergence(x, Tensor::detach), &x) * 16.0), &SOFTMAX_CURVATURE);
    });
}
