//! One-shot values on the graph.

use burn::prelude::*;
use burn::tensor::DType;
use reburn_metrics::prelude::*;
use reburn_metrics_catalogue::check_all;
use reburn_metrics_catalogue::fixtures::Array;
use reburn_test_support::{assert_close, backends, f64_tensor, flex, values};

pub fn flat(array: &Array, on: (&Device, DType)) -> Tensor<1> {
    Array { shape: vec![array.values.len()], ..array.clone() }.floats(on)
}

#[test]
fn values_match_the_peers() {
    for (backend, device) in backends() {
        let dtype = if backend == "wgpu" { DType::F32 } else { DType::F64 };
        check_all(|case| {
            let Some(graph) = &case.graph else { return Ok(()) };
            let value = graph(flat(&case.data.arrays[0], (&device, dtype)), case.data);
            let value = values(&value).into_iter().map(Some).collect();
            Ok(case.check(&value, dtype == DType::F32, backend)?)
        });
    }
}

#[test]
fn gradients_match_differences_of_the_accumulator() {
    let on = (&flex().autodiff(), DType::F64);
    check_all(|case| {
        let Some(graph) = &case.graph else { return Ok(()) };
        let wave = |at: usize, rate: f64| (1.0 + rate * at as f64).sin();
        // The first term moves the predictions off their grid, on which kinks and ties lie.
        let moved = |step: f64| {
            let mut data = case.data.clone();
            for (at, value) in data.arrays[0].values.iter_mut().enumerate() {
                *value += 1e-3 * wave(at, 1.7) + step * wave(at, 2.9);
            }
            data
        };
        let x = flat(&moved(0.0).arrays[0], on).require_grad();
        let gradient = values(&x.grad(&graph(x.clone(), case.data).backward()).unwrap());
        let slope: f64 = gradient.iter().enumerate().map(|(at, g)| g * wave(at, 2.9)).sum();
        let at = |step| case.metric.evaluate(&moved(step), on).map(|value| value[0].unwrap());
        let difference = (at(1e-6)? - at(-1e-6)?) / 2e-6;
        let close = (slope - difference).abs() <= 1e-7 * (1.0 + difference.abs());
        Ok(close.then_some(()).ok_or(format!("slope {slope}, central difference {difference}"))?)
    });
}

#[test]
fn rows_that_dont_count_leave_no_nan_in_the_gradient() {
    let device = flex().autodiff();
    let gradient = |x: &Tensor<2>, loss: Tensor<1>| values(&x.grad(&loss.backward()).unwrap());
    let x = f64_tensor::<2>([[0.0, 0.0], [f64::NAN, 1.0]], &device).require_grad();

    let task = Task::multiclass(2, Predictions::Logits).with_ignore_index(-1);
    let labels = Tensor::<1, Int>::from_ints([1, -1], &device);
    let loss = LogLoss::new(task).on_graph((x.clone(), labels));
    assert_close(&gradient(&x, loss), &[0.5, -0.5, 0.0, 0.0], 1e-15);

    let targets = f64_tensor::<2>([[1.0, 2.0], [3.0, 4.0]], &device);
    let loss = Mse::new().with_nan(NanPolicy::Skip).on_graph((x.clone(), targets.clone()));
    assert_close(&values(&loss), &[14.0 / 3.0], 1e-15);
    assert_close(&gradient(&x, loss), &[-2.0 / 3.0, -4.0 / 3.0, 0.0, -2.0], 1e-15);

    let loss = Mse::new().on_graph((x.clone(), targets, f64_tensor::<1>([2.0, 0.0], &device)));
    assert_close(&gradient(&x, loss), &[-1.0, -2.0, 0.0, 0.0], 1e-15);
}

#[test]
fn what_evaluate_would_refuse_is_nan() {
    let device = flex();
    let logits = f64_tensor::<2>([[0.0, 1.0]], &device);
    let stray = Tensor::<1, Int>::from_ints([2], &device);
    let loss = LogLoss::new(Task::multiclass(2, Predictions::Logits)).on_graph((logits, stray));
    assert!(values(&loss)[0].is_nan());

    let beyond = f64_tensor::<1>([1.5], &device);
    let one = Tensor::<1, Int>::from_ints([1], &device);
    let loss = LogLoss::new(Task::binary(Predictions::Probabilities)).on_graph((beyond, one));
    assert!(values(&loss)[0].is_nan());

    let (x, constant) =
        (f64_tensor::<1>([1.0, 2.0], &device), f64_tensor::<1>([3.0, 3.0], &device));
    assert!(values(&R2::new().on_graph((x, constant)))[0].is_nan());
}

#[test]
fn tails_neither_overflow_nor_cancel() {
    let device = flex();
    let float = |x: f32| Tensor::<1>::from_floats([x], &device);
    let one = Tensor::<1, Int>::from_ints([1], &device);
    let log_loss =
        |x| LogLoss::new(Task::binary(Predictions::Logits)).on_graph((float(x), one.clone()));
    let log_cosh = |x| LogCosh::new().on_graph((float(x), float(0.0)));
    assert_close(&values(&log_loss(-900.0)), &[900.0], 1e-7);
    assert_close(&values(&(log_loss(45.0) * 45f64.exp())), &[1.0], 1e-6);
    assert_close(&values(&log_cosh(-900.0)), &[900.0 - 2f64.ln()], 1e-7);
    assert_close(&values(&(log_cosh(1e-6) * 2e12)), &[1.0], 1e-6);

    let shifted = |x: [f32; 4]| Tensor::<1>::from_floats(x, &device) + 1e5;
    let r2 = R2::new().on_graph((shifted([1.0, 2.0, 3.0, 5.0]), shifted([1.0, 2.0, 3.0, 4.0])));
    assert_close(&values(&r2), &[0.8], 1e-7);
}

#[test]
#[should_panic = "Mse::on_graph: predictions have shape [2, 1] and targets [2]"]
fn shapes_are_not_broadcast() {
    Mse::new().on_graph((Tensor::<2>::zeros([2, 1], &flex()), Tensor::<1>::zeros([2], &flex())));
}
