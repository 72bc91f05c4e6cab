//! Zero-order estimates against the gradients of Gaussian smoothings.

use burn::prelude::*;
use reburn_diff::{try_hessian, value_and_grad};
use reburn_meta::{Estimator, ZeroOrder};
use reburn_test_support::{assert_close, values};

use crate::common::*;

/// The slope at 0 of a unit step smoothed with σ = 1: the normal density's peak.
const PEAK: f64 = 0.398_942_280_401_432_7;

fn unit_step(x: Tensor<1>) -> f64 {
    f64::from(values(&x)[0] > 0.0)
}

#[test]
fn each_estimator_finds_the_slope_of_a_smoothed_step() {
    for estimator in [Estimator::Naive, Estimator::Forward, Estimator::Antithetic] {
        // One sample's standard deviation is below 0.71, so this allows 4.5 standard errors.
        let slope = ZeroOrder::new(estimator, 1.0, 4000).gradient(unit_step, &vector(&[0.0, 7.0]));
        let slope = flat(&slope);
        assert!(
            (slope[0] - PEAK).abs() < 0.05 && slope[1].abs() < 0.05,
            "{estimator:?}: {slope:?}"
        );
    }
}

#[test]
fn each_estimator_cancels_what_it_should() {
    let estimate = |estimator, f: fn(f64) -> f64| {
        flat(&ZeroOrder::new(estimator, 0.5, 10).gradient(|x| f(values(&x)[0]), &scalar(0.0)))[0]
    };
    assert_ne!(estimate(Estimator::Naive, |_| 3.0), 0.0);
    assert_eq!(estimate(Estimator::Forward, |_| 3.0), 0.0);
    assert_ne!(estimate(Estimator::Forward, |x| x * x), 0.0);
    assert_eq!(estimate(Estimator::Antithetic, |x| x * x + 3.0), 0.0);
}

#[test]
fn noise_follows_the_seed_and_moves_on() {
    let twice = |seed| {
        let estimator = ZeroOrder::new(Estimator::Antithetic, 1.0, 5).with_seed(seed);
        [(); 2].map(|()| flat(&estimator.gradient(unit_step, &scalar(0.0))))
    };
    assert_eq!(twice(1), twice(1));
    assert_ne!(twice(1), twice(2));
    assert_ne!(twice(1)[0], twice(1)[1]);
}

#[test]
fn an_estimate_chains_with_exact_derivatives() {
    let estimator = ZeroOrder::new(Estimator::Antithetic, 0.5, 4000);
    let loss = |x: Tensor<1>| estimator.call(unit_step, &(x * 3.0 - 3.0)) * 2.0 + 1.0;
    let (value, slope) = value_and_grad(loss, &scalar(1.0));
    assert_tree(&value, &[1.0]);
    assert_close(&flat(&slope), &[2.0 * 3.0 * PEAK / 0.5], 0.05);
    assert!(try_hessian(loss, &scalar(1.0)).is_err());
}
