//! burn's Fourier transforms under ours, against burn's own values and backward pass.

use burn_signal::{StftOptions, cfft, hann_window, irfft, istft, rfft, stft};
use reburn_diff::{Error, check_grads, compile, grad, hessian, stop_gradient, try_grad, vmap};
use reburn_test_support::backends;

use super::*;

type Matrix = Tensor<2>;
type Case = fn(Matrix) -> Vector;

fn joined((re, im): (Matrix, Matrix)) -> Vector {
    Tensor::cat(vec![re, im], 0).flatten(0, 1)
}

/// Each takes two rows of eight.
const CASES: [Case; 9] = [
    |x| joined(rfft(x, 1, None)),
    |x| joined(rfft(x, 0, Some(4))),
    |x| joined(rfft(x, -1, Some(4))),
    |x| rfft(x, 1, Some(1)).0.flatten(0, 1),
    |x| rfft(x, 1, None).1.flatten(0, 1),
    |x| irfft(x.clone().narrow(1, 0, 5), x.narrow(1, 3, 5), 1, None).flatten(0, 1),
    |x| irfft(x.clone(), x.cos(), 1, Some(4)).flatten(0, 1),
    |x| irfft(x.clone(), x.cos(), 0, Some(8)).flatten(0, 1),
    |x| joined(cfft(x.clone(), x.sin(), 1, None)),
];

fn loss(y: Vector) -> Vector {
    y.cumsum(0).sin().sum()
}

/// The value and the gradient of a case, as burn computes them.
fn by_burn(case: Case, x: &Matrix) -> [Vec<f64>; 2] {
    let x = x.clone().autodiff().require_grad();
    let y = case(x.clone());
    [values(&y), values(&x.grad(&loss(y).backward()).unwrap())]
}

#[test]
fn values_and_gradients_are_burns_and_higher_orders_follow() {
    // flex keeps its sines and cosines in f32 for any type. `reburn-cpu`'s tests hold ours to the sum in f64.
    const BURNS_ERROR: f64 = 1e-5;
    let x = wavy([2, 8], 0.3, &flex());
    for case in CASES {
        let [value, slope] = by_burn(case, &x);
        on_each_engine(|| {
            assert_close(&values(&compile(case).call(&x)), &value, BURNS_ERROR);
            assert_close(&values(&grad(|x| loss(case(x)), &x)), &slope, BURNS_ERROR);
        });
        check_grads(|x| loss(case(x)), &x, 2).unwrap();
    }
}

#[test]
fn a_short_time_transform_and_its_inverse_work_on_every_backend() {
    let case: Case = |x| {
        let (options, window) = (StftOptions::new(4), || Some(hann_window(4, true, &x.device())));
        istft(stft(x.clone(), window(), options).square(), window(), None, options).flatten(0, 1)
    };
    let x = wavy([2, 8], 0.3, &flex()).cast(DType::F32);
    let [_, slope] = by_burn(case, &x);
    for (_, device) in backends() {
        let x = Matrix::from_data(x.to_data(), &device);
        assert_close(&values(&grad(|x| loss(case(x)), &x)), &slope, 1e-4);
    }
}

#[test]
fn parsevals_sum_has_a_constant_hessian_in_every_row() {
    // The bins 0, 1 and 2 of four, where the middle one stands for two.
    let energy = |x: Vector| {
        let (re, im) = rfft(x, 0, None);
        let power = re.square() + im.square();
        power.clone().sum() + power.narrow(0, 1, 1)
    };
    let expected: Vec<_> = (0..32).map(|i| if i % 16 % 5 == 0 { 8.0 } else { 0.0 }).collect();
    assert_is(&vmap(|x: Vector| hessian(energy, &x), &wavy([2, 4], 0.0, &flex())), &expected);
}

#[test]
fn detach_cuts_on_either_side() {
    let x = wavy([2, 8], 0.3, &flex());
    let with = |cut: fn(Matrix) -> Matrix| {
        let f = |x: Matrix| {
            let ((re, im), (fixed, _)) = (rfft(x.clone(), 1, None), rfft(cut(x.sin()), 1, None));
            loss(irfft(cut(re) * im.clone() + fixed, im, 1, None).flatten(0, 1))
        };
        values(&grad(f, &x))
    };
    assert_close(&with(Matrix::detach), &with(stop_gradient), 1e-12);
    assert_ne!(with(Matrix::detach), with(|x| x));
}

#[test]
fn parts_that_do_not_fit_are_refused() {
    let x = wavy([2, 8], 0.3, &flex());
    let refusal = compile(|x: Matrix| irfft(x.clone(), x.narrow(0, 0, 1), 1, Some(8))).try_call(&x);
    assert!(
        matches!(&refusal, Err(Error::Mismatch(text)) if text.contains("f64[1, 8]")),
        "{refusal:?}"
    );
    assert!(matches!(try_grad(|x| rfft(x, 1, Some(6)).0.sum(), &x), Err(Error::Mismatch(_))));
}
