//! Batch norm on padded batches, against plain burn on the real rows alone.

use burn::nn::{BatchNorm, BatchNormConfig};
use burn::prelude::*;
use reburn_diff::*;
use reburn_test_support::{assert_close, flex, values};

use crate::{assert_is, on_each_engine, wavy, widened};

fn norm() -> BatchNorm {
    widened(BatchNormConfig::new(2).init(&flex().autodiff()))
}

/// Three real rows, then two of NaN.
fn batch() -> (Tensor<3>, Tensor<3>, Tensor<1, Bool>) {
    let device = flex().autodiff();
    let x = wavy([3, 2, 4], 0.0, &device);
    let padded = Tensor::cat(vec![x.clone(), wavy([2, 2, 4], 0.0, &device) * f64::NAN], 0);
    (x, padded, Tensor::from_bool([true, true, true, false, false], &device))
}

fn real_rows(x: Tensor<3>) -> Tensor<3> {
    x.narrow(0, 0, 3)
}

#[test]
fn real_rows_get_the_outputs_and_statistics_that_they_would_alone() {
    on_each_engine(|| {
        let ((x, padded, real), alone, masked) = (batch(), norm(), norm());
        let twice = |(norm, x): (BatchNorm, Tensor<3>)| norm.forward(norm.forward(x).sin());
        let outputs = ignoring_padding(twice, &(masked.clone(), padded), &real);
        assert_is(&real_rows(outputs), &values(&twice((alone.clone(), x))));
        let (alone, masked) = (alone.valid(), masked.valid());
        assert_is(&masked.running_mean.value(), &values(&alone.running_mean.value()));
        assert_is(&masked.running_var.value(), &values(&alone.running_var.value()));
    });
}

#[test]
fn real_rows_get_the_gradient_that_they_would_alone() {
    let (x, padded, real) = batch();
    let loss = |outputs: Tensor<3>| real_rows(outputs).sin().sum();
    let x = x.require_grad();
    let expected = x.grad(&loss(norm().forward(x.clone())).backward()).unwrap();
    let norm = norm();
    let masked = |x| loss(ignoring_padding(|x| constant(&norm).forward(x), &x, &real));
    let slope = grad(masked, &padded.clone().mask_fill(padded.is_nan(), 7.0));
    assert_close(&values(&slope), &[values(&expected), vec![0.0; 16]].concat(), 1e-10);
}

#[test]
fn the_mask_ends_with_its_closure_and_must_fit_the_batch() {
    let (x, padded, real) = batch();
    let after = compile(|(norm, x, padded, real): (BatchNorm, Tensor<3>, Tensor<3>, _)| {
        let _ = ignoring_padding(|x| norm.forward(x), &padded, &real);
        norm.forward(x)
    });
    let outputs = after.call(&(norm(), x.clone(), padded, real.clone()));
    assert_is(&outputs, &values(&norm().forward(x.clone())));

    let refusal = try_ignoring_padding(|(norm, x)| norm.forward(x), &(norm(), x), &real);
    let message = refusal.unwrap_err().to_string();
    assert!(message.contains("[3, 2, 4], but the batch has 5 rows"), "{message}");
}
