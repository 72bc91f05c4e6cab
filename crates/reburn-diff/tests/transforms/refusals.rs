//! Misuse gets a message with the remedy, and the next call works.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::nn::LinearConfig;
use burn::prelude::*;
use reburn_diff::*;
use reburn_test_support::{flex, ndarray};

use crate::{Vector, assert_is, on_each_engine, vector, widened};

#[track_caller]
fn assert_says<T>(result: Result<T, Error>, phrases: &[&str]) {
    let Err(error) = result else { panic!("expected a refusal that says {phrases:?}") };
    assert!(phrases.iter().all(|phrase| error.to_string().contains(phrase)), "{error}");
    assert_is(&grad(|x| x.square(), &vector(&[3.0])), &[6.0]);
}

#[test]
fn reading_a_value() {
    let x = vector(&[1.0]);
    assert_says(
        try_grad(|x| x.clone() * x.into_scalar::<f64>(), &x),
        &["grad:", "reads the value", "callback"],
    );
    assert_says(try_grad(|x| x.int().one_hot::<2>(3).float().sum(), &x), &["reburn's `one_hot`"]);
}

#[test]
fn an_outside_tensor_or_module() {
    let (x, model) = (vector(&[1.0]), widened(LinearConfig::new(1, 1).init(&flex().autodiff())));
    assert_says(try_grad(|y| y * x.clone(), &x), &["constant"]);
    assert_says(try_grad(|y| x.clone() * y, &x), &["constant"]);
    assert_says(try_grad(|y| model.forward(y), &x), &["constant"]);
    assert_says(try_grad(|y| Tensor::cat(vec![y, x.clone()], 0).sum(), &x), &["constant"]);
}

#[test]
fn an_escaped_tensor() {
    let (x, kept) = (vector(&[1.0]), RefCell::new(None));
    let keep = |y: Vector| kept.borrow_mut().insert(y * 2.0).clone();
    let escaped = || kept.borrow().clone().unwrap();
    grad(keep, &x);
    assert_says(try_grad(|y| y, &escaped()), &["after the closure", "auxiliary"]);
    assert_says(try_grad(|y| y * escaped(), &x), &["after the closure"]);
    assert_says(try_grad(|y| escaped() * y, &x), &["after the closure"]);
    assert_says(try_grad(|_| escaped(), &x), &["after the closure"]);
    assert_says(try_grad(|y| grad(keep, &y) + escaped(), &x), &["after the closure"]);
}

#[test]
fn shapes_that_do_not_fit() {
    let (one, two, three) = (vector(&[1.0]), vector(&[1.0; 2]), vector(&[1.0; 3]));
    assert_says(try_grad(|x| x, &two), &["2 elements", "`sum`"]);
    assert_says(try_jvp(|x| x, &two, &three), &["jvp:", "tangent is f64[3]", "f64[2]"]);
    assert_says(try_vjp(|x| x.sum(), &two, &two), &["cotangent is f64[2]", "f64[1]"]);
    assert_says(try_hvp(|x| x.sum(), &two, &Tensor::ones([2], &flex())), &["hvp:", "f32[2]"]);
    assert_says(
        try_vmap(|(a, b)| a * b, &(two.clone(), three.clone())),
        &["2 rows", "has 3", "shared"],
    );
    assert_says(try_vmap_chunked(|x| x, &two, 0), &["at least 1"]);
    assert_says(try_scan(|c: Vector, _| (c.sum(), ()), &two, &three), &["next carry is f64[1]"]);
    assert_says(
        try_scan(|(n, c): (usize, Vector), _| ((n + 1, c), ()), &(0, one.clone()), &two),
        &["plain number"],
    );
    assert_says(
        try_cond(&two.clone().greater_elem(0.0), |x| x, |x| x, &one),
        &["predicate has 2", "`any`"],
    );
    assert_says(try_grad(|x| x.float(), &one.clone().int()), &["no float tensor"]);
}

#[test]
fn mixed_devices() {
    let other = Tensor::<1>::ones([1], &ndarray());
    let x = Tensor::<1>::ones([1], &flex());
    assert_says(
        try_grad(|(a, b)| a * b, &(x.clone(), other.clone())),
        &["Flex", "NdArray", "to_device"],
    );
    assert_says(try_grad(|x| x * constant(&other), &x), &["to_device"]);
    let devices = [flex().autodiff(), flex().autodiff().gradient_checkpointing()];
    let pair = devices.map(|device| Tensor::<1>::ones([1], &device));
    assert_says(try_grad(|[a, b]| a * b, &pair), &["Balanced", "checkpointing"]);
}

#[test]
fn an_index_out_of_range() {
    on_each_engine(|| {
        let index = Tensor::<1, Int>::from_ints([5], &flex());
        assert_says(
            try_grad(|x| x.select(0, constant(&index)), &vector(&[1.0; 3])),
            &["index 5", "length 3"],
        );
        assert_says(compile(|i| one_hot(i, 4)).try_call(&index), &["index 5", "length 4"]);
    });
}

#[test]
fn a_result_too_large() {
    let x = Tensor::<1>::zeros([1_000_000], &flex());
    assert_says(
        try_hessian(|x| x.exp().sum(), &x),
        &["1000000, 1000000", "4000000000000 bytes", "hvp", "with_size_limit"],
    );
    let small = |bytes| {
        Settings::new()
            .with_size_limit(bytes)
            .scope(|| try_hessian(|x| x.exp().sum(), &vector(&[0.0; 10])))
    };
    assert!(small(800).is_ok());
    assert_says(small(799), &["800 bytes"]);
}

#[test]
fn a_cut_that_cannot_be_placed_or_made() {
    let x = vector(&[1.0, 2.0]);
    // Both sides send a gradient on as it is, so the tape is the same whichever was cut.
    let alike = |x: Vector| (x.clone() + 1.0) + (x + 2.0).detach();
    assert_says(try_grad(|x| alike(x).sum(), &x), &["shape [2]", "stop_gradient"]);
    assert_says(try_jvp(|x| vmap(alike, &x.unsqueeze::<2>()), &x, &x), &["stop_gradient"]);
    assert_says(try_grad(|x| (x.clone() * x.inner()).sum(), &x), &["stop_gradient"]);
    assert_says(try_grad(|x| x.require_grad().sum(), &x), &["needs neither", "stop_gradient"]);
}

#[test]
fn an_inner_refusal_leaves_the_outer_trace_whole() {
    let f = |x: Vector| {
        assert!(try_grad(|y| vmap(|z| z * y.clone().into_scalar::<f64>(), &y).sum(), &x).is_err());
        assert!(try_grad(|y| y.expand([2]), &x).is_err());
        grad(|y| y.powi_scalar(3), &x)
    };
    assert_is(&grad(f, &vector(&[2.0])), &[12.0]);
}

#[test]
fn a_closures_own_panic_passes_through() {
    let panicking = || try_grad(|x| grad(|_| panic!("mine"), &x), &vector(&[1.0]));
    let payload = catch_unwind(AssertUnwindSafe(panicking)).unwrap_err();
    assert_eq!(payload.downcast_ref::<&str>(), Some(&"mine"));
    assert_is(&grad(|x| x.square(), &vector(&[3.0])), &[6.0]);
}

#[test]
#[should_panic(expected = "grad: the closure's result has 2 elements")]
fn the_plain_form_panics_with_an_inner_refusal() {
    jvp(|x| grad(|y| y, &x), &vector(&[1.0; 2]), &vector(&[1.0; 2]));
}
