//! A value that has diverged is never taken for an undefined one, and so is never dropped or filled.

use burn::prelude::*;
use burn::tensor::DType;
use reburn_metrics::prelude::*;
use reburn_metrics::{ErrorKind, Result};
use reburn_metrics_catalogue::check_all;
use reburn_test_support::{assert_close, backends, cpu_backends, f64_tensor, flex, values};

use crate::edges::assert_value;
use crate::gradients::flat;
use crate::refusals::assert_refused;

const INF: f64 = f64::INFINITY;
const SKIP: NanPolicy = NanPolicy::Skip;

#[track_caller]
fn assert_nan(value: Result<Option<f64>>) {
    assert!(matches!(value, Ok(Some(value)) if value.is_nan()), "{value:?}");
}

#[test]
fn one_diverged_output_shows_in_the_mean() {
    let batch = ([[1.0, 1.0], [2.0, INF], [3.0, 3.0]], [[1.0, 1.0], [2.0, 2.0], [3.0, 3.0]]);
    let r2 = R2::new().with_outputs(2);
    assert_eq!(r2.evaluate(batch), Ok(Some(-INF)));
    assert_eq!(r2.variance_weighted().with_fill(0.0).evaluate(batch), Ok(Some(-INF)));
    assert_eq!(r2.per_output().evaluate(batch), Ok(vec![Some(1.0), Some(-INF)]));
    assert_nan(ExplainedVariance::new().with_outputs(2).evaluate(batch));
    assert_nan(Pearson::new().with_outputs(2).with_fill(0.0).evaluate(batch));
    assert_nan(Concordance::new().with_outputs(2).evaluate(batch));
    assert_nan(Smape::new().with_outputs(2).evaluate(batch));
    assert_nan(CosineSimilarity::new().with_fill(0.0).evaluate(batch));
    assert_nan(Mse::new().with_outputs(2).evaluate((batch.0, batch.0)));
    // An infinity has a rank like any other value.
    assert_value(Spearman::new().with_outputs(2).evaluate(batch), 0.75);
}

#[test]
fn a_diverged_value_shows_where_a_finite_one_would_be_undefined() {
    let constant = [[1.0, 5.0], [2.0, 5.0]];
    let (finite, diverged) = ([[1.0, 0.0], [2.0, 7.0]], [[1.0, 0.0], [2.0, INF]]);
    for r2 in [R2::new().with_outputs(2), R2::new().with_outputs(2).variance_weighted()] {
        assert_value(r2.evaluate((finite, constant)), 1.0);
        assert_eq!(r2.evaluate((diverged, constant)), Ok(Some(-INF)));
    }
    assert_nan(Pearson::new().with_outputs(2).evaluate((diverged, constant)));
    assert_nan(Variance::new().evaluate(INF));

    let zero = [[1.0, 0.0], [0.0, 0.0]];
    assert_nan(CosineSimilarity::new().evaluate((diverged, zero)));
    for (_, device) in cpu_backends() {
        let [x, y] = [diverged, zero].map(|rows| f64_tensor::<2>(rows, &device));
        for pair in [(x.clone(), y.clone()), (y, x)] {
            assert!(values(&CosineSimilarity::new().on_graph(pair))[0].is_nan());
        }
    }
}

#[test]
fn a_fill_of_nan_is_no_divergence() {
    let recall = Recall::new(Task::multilabel(2, Predictions::Labels)).with_fill(f64::NAN);
    assert_value(recall.with_average(Average::Weighted).evaluate(([[1, 0]], [[1, 0]])), 1.0);
    let r2 = R2::new().with_outputs(2).variance_weighted().with_fill(f64::NAN);
    assert_value(r2.evaluate(([[1.0, 5.0], [2.0, 5.0]], [[1.0, 5.0], [2.0, 5.0]])), 1.0);
}

#[test]
fn opposite_infinities_are_nan_and_never_filled() {
    assert_nan(Mean::new().with_fill(0.0).evaluate([-INF, INF]));
    assert_nan(Sum::new().with_fill(0.0).evaluate([-INF, INF]));
    assert_nan(Variance::new().with_fill(0.0).evaluate([1.0, INF]));
    assert_nan(Quantile::new(0.5).with_fill(0.0).evaluate([-INF, INF]));
    let images = |rows| f64_tensor::<2>(rows, &flex());
    let perfect_and_diverged = (images([[0.0], [INF]]), images([[0.0], [0.0]]));
    assert_nan(Psnr::new(1.0).imagewise().with_fill(0.0).evaluate(perfect_and_diverged));
}

#[test]
fn an_infinite_mean_is_the_same_in_any_order() {
    for order in [[INF, 1.0, 2.0], [1.0, INF, 2.0], [1.0, 2.0, INF]] {
        let interval = MeanInterval::new().evaluate(order).unwrap().unwrap();
        assert!(interval.value == INF && interval.low.is_nan(), "{interval:?}");
    }
}

#[test]
fn an_overflow_is_never_a_plausible_number() {
    let (huge, plain) = ([1e200, 2e200, 4e200], [1.0, 2.0, 4.0]);
    assert_nan(Pearson::new().evaluate((huge, plain)));
    assert_nan(Concordance::new().evaluate((huge, plain)));
    assert_nan(Mean::new().evaluate(([1e-9, 1e-9], f64::MAX)));
    let grades = [f64::MAX, f64::MAX, 1.0];
    assert_nan(RetrievalNdcg::new().evaluate(([1.0, 2.0, 3.0], grades, [0; 3])));

    // These are the same at any scale.
    assert_value(CosineSimilarity::new().evaluate((huge, plain.map(|x| x * 1e-200))), 1.0);
    assert_value(Smape::new().evaluate((1.5e308, 0.5e308)), 1.0);
    let kl = KlDivergence::new(Predictions::Probabilities);
    assert_value(kl.evaluate(([f64::MAX; 2], [0.2, 0.8])), 1.25f64.ln());

    for (_, device) in backends() {
        let plain = Tensor::<1>::from_floats([1.0, 2.0, 4.0], &device);
        let pair = (plain.clone() * 1e20, plain);
        assert!(values(&Pearson::new().on_graph(pair.clone()))[0].is_nan());
        assert!(values(&Concordance::new().on_graph(pair.clone()))[0].is_nan());
        assert_close(&values(&CosineSimilarity::new().on_graph(pair)), &[1.0], 1e-6);
    }
}

#[test]
fn skipping_nan_skips_no_infinity() {
    let task = Task::multiclass(2, Predictions::Logits).with_nan(SKIP);
    for (_, device) in backends() {
        let logits = |x: f64| Tensor::<2>::from_floats([[0.0, 0.0], [x, x]], &device);
        for x in [INF, -INF] {
            let (batch, wording) = ((logits(x), [0, 0]), "predictions have diverged in row 1");
            for value in [
                LogLoss::new(task).evaluate(batch.clone()),
                Brier::new(task).evaluate(batch.clone()),
                Hinge::new(task).evaluate(batch.clone()),
                CalibrationError::new(task).evaluate(batch.clone()),
                Perplexity::new(2, Predictions::Logits).with_nan(SKIP).evaluate(batch.clone()),
            ] {
                assert_refused(value, ErrorKind::Value, wording);
            }
            let padded = Hinge::new(task.with_ignore_index(-1));
            assert_value(padded.evaluate((logits(x), [0, -1])), 1.0);
        }
        assert_value(Hinge::new(task).evaluate((logits(f64::NAN), [0, 0])), 1.0);

        let images = |x: f64| Tensor::<4>::from_floats([[[[1.0]]], [[[x]]]], &device);
        let (psnr, ssim) =
            (Psnr::new(1.0).with_nan(SKIP), Ssim::new(1.0).with_window(1, 1.0).with_nan(SKIP));
        let wording = "images have diverged in row 1";
        assert_refused(psnr.evaluate((images(INF), images(INF))), ErrorKind::Value, wording);
        assert_refused(ssim.evaluate((images(INF), images(1.0))), ErrorKind::Value, wording);
        let skipped = ssim.evaluate((images(f64::NAN), images(1.0))).unwrap().unwrap();
        assert_close(&[skipped], &[1.0], 1e-6);
    }
}

#[test]
fn wrappers_keep_a_diverged_value() {
    // Nearly all resamples of these lack one of the two infinities or both, and so aren't NaN.
    let mut numbers = vec![1.0; 20];
    numbers[..2].copy_from_slice(&[INF, -INF]);
    let interval = Bootstrap::new(Mean::new()).with_level(0.1).evaluate(numbers).unwrap().unwrap();
    assert!([interval.value, interval.low, interval.high].iter().all(|x| x.is_nan()), "{interval}");

    let mut window = Window::new(Collection::new().with("loss", Mean::new()), 2).unwrap();
    [INF, -INF].into_iter().for_each(|value| window.update(value).unwrap());
    assert_eq!(window.compute().unwrap().to_string(), "loss NaN");
    [1.0, 3.0].into_iter().for_each(|value| window.update(value).unwrap());
    assert_eq!(window.compute().unwrap()["loss"], Some(2.0));

    let mut best = Best::new(Mean::new(), Goal::Minimize).unwrap();
    let mut resumed = best.clone();
    for epoch in [vec![INF, -INF], vec![], vec![2.0], vec![INF, -INF]] {
        best.update(epoch).unwrap();
        best.end_epoch().unwrap();
    }
    resumed.load(&best.save().unwrap()).unwrap();
    for best in [best, resumed] {
        assert_eq!(format!("{:?}", best.history()), "[Some(NaN), None, Some(2.0), Some(NaN)]");
        assert_eq!((best.best(), best.epochs_since_best()), (Some((2, 2.0)), Some(1)));
    }
}

/// The metrics whose value every single input bears on without bound, or that an infinity spoils.
const UNBOUNDED: [&str; 19] = [
    "Mean",
    "Sum",
    "Variance",
    "MeanInterval",
    "Cat",
    "Mse",
    "Rmse",
    "Mae",
    "Msle",
    "Mape",
    "Smape",
    "LogCosh",
    "R2",
    "ExplainedVariance",
    "Pearson",
    "Concordance",
    "CosineSimilarity",
    "Psnr",
    "Ssim",
];

#[test]
fn no_metric_makes_an_infinity_undefined() {
    let on = (&flex(), DType::F64);
    check_all(|case| {
        for (spoilt, infinity) in [(0..1, INF), (0..1, -INF), (1..2, INF), (0..2, INF)] {
            let mut data = case.data.clone();
            let arrays = data.arrays.get_mut(spoilt).unwrap_or_default();
            if arrays.is_empty() || arrays.iter().any(|array| array.integer) {
                continue;
            }
            arrays.iter_mut().for_each(|array| array.values[1] = infinity);
            let Ok(value) = case.metric.evaluate(&data, on) else { continue };
            let undefined =
                |numbers: &[Option<f64>]| numbers.iter().filter(|x| x.is_none()).count();
            let finite = value.iter().flatten().all(|x| x.is_finite());
            let name = case.metric.name();
            if undefined(&value) > undefined(case.expected)
                || (finite && UNBOUNDED.contains(&&*name))
            {
                return Err(format!("{infinity} gives {value:?}").into());
            }
            let Some(graph) = &case.graph else { continue };
            let (graph, value) = (values(&graph(flat(&data.arrays[0], on), &data))[0], value[0]);
            if graph.is_finite() && !value.is_some_and(|value| (graph - value).abs() < 1e-9) {
                return Err(format!("{infinity} gives {value:?}, but {graph} on the graph").into());
            }
        }
        Ok(())
    });
}

#[test]
fn a_nan_that_would_be_refused_reaches_the_value_on_the_graph() {
    for (backend, device) in backends() {
        let on = (&device, DType::F32);
        check_all(|case| {
            let Some(graph) = &case.graph else { return Ok(()) };
            // Neighbours, so that the NaN is at the target's class and also away from it.
            for at in 1..3 {
                let mut data = case.data.clone();
                data.arrays[0].values[at] = f64::NAN;
                let refused = case.metric.evaluate(&data, (&flex(), DType::F32)).is_err();
                let value = values(&graph(flat(&data.arrays[0], on), &data))[0];
                if value.is_nan() != refused {
                    return Err(format!("NaN at {at} gives {value} on {backend}").into());
                }
            }
            Ok(())
        });
    }
}
