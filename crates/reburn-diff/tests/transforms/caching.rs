//! No program is ever stale.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use burn::nn::{LeakyRelu, LeakyReluConfig};
use burn::prelude::*;
use reburn_diff::*;
use reburn_test_support::values;

use crate::{Vector, assert_is, vector};

#[test]
fn a_changed_scalar_constant_literal_or_shape_gives_the_new_answer() {
    for value in [2.0, 3.0, -0.0, 0.0, f64::NAN, 2.0] {
        let (x, same) = (vector(&[1.0]), |slope: Vector| {
            assert_eq!(values(&slope)[0].to_bits(), value.to_bits())
        });
        if value.is_nan() {
            assert!(values(&grad(|x| x * value, &x))[0].is_nan());
            continue;
        }
        same(grad(|x| x * value, &x));
        same(grad(|x| x * constant(&vector(&[value])), &x));
        same(grad(|x| x.clone() * Tensor::from_data([value], (&x.device(), x.dtype())), &x));
    }
    for len in [2, 4, 2] {
        assert_is(&grad(|x| x.mean(), &vector(&vec![1.0; len])), &vec![1.0 / len as f64; len]);
    }
}

#[test]
fn compile_records_once_for_each_signature() {
    let recordings = Arc::new(AtomicUsize::new(0));
    let counter = recordings.clone();
    let f = compile(move |(layer, factor, x): (LeakyRelu, f64, Vector)| {
        counter.fetch_add(1, Ordering::Relaxed);
        layer.forward(x).sum() * factor
    });
    let call = |slope, factor, x: &[f64], expected, count| {
        let layer = LeakyReluConfig::new().with_negative_slope(slope).init();
        assert_is(&f.call(&(layer, factor, vector(x))), &[expected]);
        assert_eq!(recordings.load(Ordering::Relaxed), count);
    };
    call(0.5, 1.0, &[-2.0], -1.0, 1);
    call(0.5, 1.0, &[-4.0], -2.0, 1);
    call(0.25, 1.0, &[-4.0], -1.0, 2);
    call(0.25, 3.0, &[-4.0], -3.0, 3);
    call(0.25, 3.0, &[-4.0, 2.0], 3.0, 4);
    call(0.5, 1.0, &[-8.0], -4.0, 4);
}

#[test]
fn a_bare_tensor_field_of_an_argument_is_not_frozen() {
    #[derive(Module, Debug)]
    struct Shift {
        by: Vector,
    }
    let f = compile(|(shift, x): (Shift, Vector)| x + shift.by);
    for by in [1.0, 2.0] {
        assert_is(&f.call(&(Shift { by: vector(&[by]) }, vector(&[10.0]))), &[10.0 + by]);
    }
}

#[test]
fn a_compiled_function_is_differentiated_in_place() {
    let cube = compile(|x: Vector| x.powi_scalar(3));
    assert_is(&cube.call(&vector(&[2.0])), &[8.0]);
    assert_is(&hessian(|x| cube.call(&x), &vector(&[2.0])), &[12.0]);
}
