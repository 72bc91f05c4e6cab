//! Inputs on which metric libraries have gone wrong, against closed forms.

use burn::prelude::*;
use burn::tensor::DType;
use reburn_metrics::Result;
use reburn_metrics::prelude::*;
use reburn_test_support::{assert_close, backends, cpu_backends, f64_tensor};

#[track_caller]
pub fn assert_value(actual: Result<Option<f64>>, expected: f64) {
    assert_close(&[actual.unwrap().unwrap()], &[expected], 1e-14);
}

/// The value after one update for each pair.
fn one_by_one(
    definition: impl Definition<Input = reburn_metrics::input::Paired, Output = Option<f64>>,
    x: &Tensor<1>,
    y: &Tensor<1>,
) -> Result<Option<f64>> {
    let mut metric = definition.init()?;
    x.clone().iter_dim(0).zip(y.clone().iter_dim(0)).try_for_each(|pair| metric.update(pair))?;
    metric.compute()
}

/// Merges a metric with itself, which doubles all that it has seen.
fn double<D: Definition>(metric: &mut Metric<D>, times: usize) {
    (0..times).for_each(|_| metric.merge(&metric.clone()).unwrap());
}

#[test]
fn moments_are_centred() {
    let wide = cpu_backends().into_iter().map(|(_, device)| (device, DType::F64, 1e9));
    let narrow = backends().into_iter().map(|(_, device)| (device, DType::F32, 1e5));
    for (device, dtype, shift) in wide.chain(narrow) {
        let shifted = |x: [f64; 4]| Tensor::<1>::from_data(x.map(|x| x + shift), (&device, dtype));
        let (y, x, swapped) =
            (shifted([1., 2., 3., 4.]), shifted([1., 2., 3., 5.]), shifted([1., 3., 2., 4.]));
        assert_value(R2::new().evaluate((&x, &y)), 0.8);
        assert_value(one_by_one(R2::new(), &x, &y), 0.8);
        assert_value(one_by_one(ExplainedVariance::new(), &x, &y), 0.85);
        assert_value(one_by_one(Pearson::new(), &y, &swapped), 0.8);
        assert_value(one_by_one(Concordance::new(), &y, &swapped), 0.8);
        assert_value(Variance::new().evaluate(&x), 35.0 / 12.0);
    }
}

#[test]
fn no_tolerance_is_absolute() {
    let tiny = |x: [f64; 4]| x.map(|x| x * 1e-30);
    let batch = (tiny([1.0, 2.0, 3.0, 5.0]), tiny([1.0, 2.0, 3.0, 4.0]));
    assert_value(R2::new().evaluate(batch), 0.8);
    assert_value(Mape::new().evaluate(batch), 1.0 / 16.0);
    assert_value(Smape::new().evaluate(batch), 1.0 / 18.0);
    assert_value(CosineSimilarity::new().evaluate(batch), 34.0 / (39f64 * 30.0).sqrt());
}

#[test]
fn large_logits_make_no_ties() {
    for (_, device) in backends() {
        let labels = Tensor::<1, Int>::from_ints([0, 1, 0, 1], &device);
        let scores = Tensor::<1>::from_floats([50.0, 60.0, 70.0, 80.0], &device);
        let task = Task::binary(Predictions::Logits);
        assert_value(Auroc::new(task).evaluate((&scores, &labels)), 0.75);
        assert_value(AveragePrecision::new(task).evaluate((&scores, &labels)), 5.0 / 6.0);

        let logits =
            Tensor::<2>::from_floats([[0., 50.], [0., 60.], [0., 7000.], [0., 8000.]], &device);
        let each = Auroc::new(Task::multiclass(2, Predictions::Logits)).per_class();
        assert_eq!(each.evaluate((logits, labels)), Ok(vec![Some(0.75); 2]));
    }
}

#[test]
fn the_kind_of_predictions_is_not_guessed() {
    let task = Task::binary(Predictions::Logits);
    let mut metrics = (Auroc::new(task), Accuracy::new(task)).init().unwrap();
    metrics.update(([0.9], [0])).unwrap();
    metrics.update(([1.5], [1])).unwrap();
    assert_eq!(metrics.compute(), Ok((Some(1.0), Some(0.5))));
    assert_eq!(Accuracy::new(task).evaluate(([0.1, 1e-30], [1, 1])), Ok(Some(1.0)));
}

#[test]
fn batches_are_pooled_and_padding_weighs_nothing() {
    let task = Task::binary(Predictions::Labels).with_ignore_index(-1);
    let mut metrics = (Recall::new(task), Accuracy::new(task)).init().unwrap();
    metrics.update(([1, 0], [1, -1])).unwrap();
    metrics.update(([1, 0, 0, 0], [1, 1, 1, 1])).unwrap();
    assert_eq!(metrics.forward(([1, 7], [-1, -1])), Ok((None, None)));
    assert_eq!(metrics.compute(), Ok((Some(0.4), Some(0.4))));
}

#[test]
fn padding_may_hold_anything() {
    for (_, device) in backends() {
        let scores = Tensor::<2>::from_floats([[0.25, 0.75], [f32::NAN, 7.0]], &device);
        let task = Task::multiclass(2, Predictions::Probabilities).with_ignore_index(-1);
        let labels = Tensor::<1, Int>::from_ints([1, -1], &device);
        let value = (Accuracy::new(task), Brier::new(task), ExactMatch::new(task))
            .evaluate((&scores, labels));
        assert_eq!(value, Ok((Some(1.0), Some(0.125), Some(1.0))));

        let task = Task::multilabel(2, Predictions::Probabilities).with_ignore_index(-1);
        let value =
            (Accuracy::new(task), ExactMatch::new(task)).evaluate((scores, [[1, 1], [-1, -1]]));
        assert_eq!(value, Ok((Some(0.5), Some(0.0))));
        assert_eq!(Accuracy::new(task).evaluate(([[f64::NAN, 0.9]], [[-1, 1]])), Ok(Some(1.0)));
    }
    assert_eq!(Max::new().evaluate(([1.0, f64::NAN, 9.0], [1.0, 0.0, 0.0])), Ok(Some(1.0)));
}

#[test]
fn a_macro_mean_leaves_out_absent_and_ignored_classes() {
    let (task, batch) = (Task::multiclass(5, Predictions::Labels), ([0, 1, 1, 1], [0, 0, 1, 1]));
    assert_value(F1::new(task).evaluate(batch), 11.0 / 15.0);
    assert_value(F1::new(task).with_fill(0.0).evaluate(batch), 11.0 / 15.0);
    assert_value(Dice::new(task).with_fill(0.0).evaluate(batch), 11.0 / 15.0);
    assert_value(Specificity::new(task).evaluate(batch), 0.75);

    // Class 4 is ignored, and yet predicted for a sample of class 0.
    let (task, batch) = (task.with_ignore_index(4), ([0, 4, 1, 1], [0, 0, 1, 4]));
    assert_value(F1::new(task).evaluate(batch), 5.0 / 6.0);
    assert_value(MeanIou::new(task).evaluate(batch), 0.75);

    let auroc = Auroc::new(Task::multiclass(3, Predictions::Logits)).with_fill(0.0);
    assert_value(auroc.evaluate(([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]], [0, 1])), 1.0);
}

#[test]
fn an_undefined_class_is_left_out_or_filled() {
    let precision = Precision::new(Task::multiclass(2, Predictions::Labels));
    assert_value(precision.evaluate(([0, 0], [0, 1])), 0.5);
    assert_value(precision.with_fill(0.0).evaluate(([0, 0], [0, 1])), 0.25);

    let batch = ([[1.0, 0.0], [0.0, 0.0]], [[2.0, 0.0], [1.0, 1.0]]);
    assert_value(CosineSimilarity::new().evaluate(batch), 1.0);
    assert_value(CosineSimilarity::new().with_fill(0.0).evaluate(batch), 0.5);

    let (dice, batch) =
        (Dice::new(Task::binary(Predictions::Labels)).imagewise(), ([[1], [0]], [[0], [0]]));
    assert_value(dice.evaluate(batch), 0.0);
    assert_value(dice.with_fill(1.0).evaluate(batch), 0.5);
}

#[test]
fn counts_stay_exact() {
    let task = Task::binary(Predictions::Labels);
    for power in [24, 40] {
        let mut hits = ConfusionMatrix::new(task).init().unwrap();
        hits.update(([1], [1])).unwrap();
        double(&mut hits, power);
        hits.update(([1], [1])).unwrap();
        assert_eq!(hits.compute().unwrap().unwrap().counts[1][1], ((1_u64 << power) + 1) as f64);
    }

    let mut metrics = (Mcc::new(task), CohenKappa::new(task)).init().unwrap();
    let mut shard = metrics.clone();
    metrics.update(([1, 0], [1, 0], 3e9)).unwrap();
    shard.update(([1, 0], [0, 1], 1e9)).unwrap();
    metrics.merge(&shard).unwrap();
    assert_eq!(metrics.compute(), Ok((Some(0.5), Some(0.5))));

    // Three positives in 10¹⁵ samples: tp = 2, fp = fn = 1, so the coefficient is 2/3 to 15 digits.
    assert_value(
        Mcc::new(task).evaluate(([1, 1, 0, 0], [1, 0, 1, 0], [2.0, 1.0, 1.0, 1e15])),
        2.0 / 3.0,
    );

    // With four equal cells the index is -1/(n - 2), and pairs of pairs number 2¹⁴⁰.
    let mut rand = AdjustedRand::new().init().unwrap();
    rand.update(([0, 0, 1, 1], [0, 1, 0, 1])).unwrap();
    double(&mut rand, 33);
    assert_close(&[rand.compute().unwrap().unwrap() * (2f64.powi(35) - 2.0)], &[-1.0], 1e-5);
}

#[test]
fn a_skipped_nan_takes_its_weight_along() {
    let (values, weights) = ([2.0, f64::NAN, 6.0], [1.0, 5.0, 3.0]);
    assert_value(Mean::new().with_nan(NanPolicy::Skip).evaluate((values, weights)), 5.0);
    assert_value(Mae::new().with_nan(NanPolicy::Skip).evaluate(([0.0; 3], values, weights)), 5.0);
    assert_value(Mean::new().with_nan(NanPolicy::Skip).evaluate((weights, values)), 2.5);
    for (_, device) in backends() {
        let logits = Tensor::<2>::from_floats([[1.0, 0.0], [9.0, f32::NAN], [0.0, 1.0]], &device);
        let task = Task::multiclass(2, Predictions::Logits).with_nan(NanPolicy::Skip);
        assert_value(Accuracy::new(task).evaluate((logits, [0, 0, 0], weights)), 0.25);
    }
}

#[test]
fn zero_over_zero_is_undefined() {
    let (task, one_class) = (Task::binary(Predictions::Logits), ([1.0, -1.0], [1, 1]));
    let metrics = (Auroc::new(task), Mcc::new(task), Specificity::new(task), Roc::new(task));
    assert_eq!(metrics.evaluate(one_class), Ok((None, None, None, None)));
    assert_eq!(Auroc::new(task).with_fill(0.5).evaluate(one_class), Ok(Some(0.5)));
    let weighted = ([0, 0, 0], [0, 1, 2], [0.1, 0.2, 0.3]);
    assert_eq!(Mcc::new(Task::multiclass(3, Predictions::Labels)).evaluate(weighted), Ok(None));

    let correlations = (R2::new(), Pearson::new(), Spearman::new(), Kendall::new());
    assert_eq!(correlations.evaluate(([1.0, 2.0, 4.0], [0.1; 3])), Ok((None, None, None, None)));
    assert_eq!(Variance::new().evaluate(1.0), Ok(None));
    assert_eq!(
        (AdjustedRand::new(), NormalizedMutualInfo::new()).evaluate(([1, 1], [2, 2])),
        Ok((None, None))
    );
    assert_eq!(RetrievalRecall::new().evaluate(([0.5], [0], [0])), Ok(None));
    assert_eq!((WordErrorRate::new(), Bleu::new()).evaluate((["word"], [""])), Ok((None, None)));
}

#[test]
fn infinities_are_values() {
    let infinite = Ok(Some(f64::INFINITY));
    assert_eq!(Mean::new().evaluate([1.0, f64::INFINITY]), infinite);
    assert_eq!(
        LogLoss::new(Task::binary(Predictions::Probabilities)).evaluate(([0.0], [1])),
        infinite
    );
    assert_eq!(
        KlDivergence::new(Predictions::Probabilities).evaluate(([0.5, 0.5], [1.0, 0.0])),
        infinite
    );

    for (_, device) in backends() {
        let masked = Tensor::<2>::from_floats([[0.0, f32::NEG_INFINITY, 0.0]], &device);
        let loss = LogLoss::new(Task::multiclass(3, Predictions::Logits)).evaluate((masked, [2]));
        assert_close(&[loss.unwrap().unwrap()], &[2f64.ln()], 1e-7);
    }
    let ends = ([f64::NEG_INFINITY, -0.0, 0.0, f64::INFINITY], [0, 1, 0, 1]);
    let auroc = Auroc::new(Task::binary(Predictions::Logits));
    assert_eq!((auroc, auroc.with_thresholds(3)).evaluate(ends), Ok((Some(0.875), Some(0.875))));
}

#[test]
fn ties_go_to_the_lowest_class_on_every_backend() {
    for classes in [3, 8, 37, 300] {
        // Row r has its greatest score at class r and at all classes after it.
        let scores = (0..classes * classes).map(|at| f32::from(at % classes >= at / classes));
        let scores = TensorData::new(scores.collect(), [classes, classes]);
        let first: Vec<i64> = (0..classes as i64).collect();
        let last = vec![classes as i64 - 1; classes];
        for (_, device) in backends() {
            let scores = Tensor::<2>::from_data(scores.clone(), &device);
            let accuracy = Accuracy::new(Task::multiclass(classes, Predictions::Logits));
            assert_value(accuracy.evaluate((&scores, &first[..])), 1.0);
            assert_value(
                accuracy.with_top_k(2).evaluate((&scores, &last[..])),
                2.0 / classes as f64,
            );
        }
    }
}

#[test]
fn a_tie_among_documents_earns_nothing() {
    for relevance in [[1, 0, 0], [0, 0, 1]] {
        assert_value(RetrievalMrr::new().evaluate(([0.5; 3], relevance, [0; 3])), 1.0 / 3.0);
    }
    assert_value(RetrievalMap::new().evaluate(([-1.0, -2.0], [1, 0], [0; 2])), 1.0);
}

#[test]
fn any_layout_of_a_tensor_is_read_in_its_logical_order() {
    for (_, device) in cpu_backends() {
        let logits = f64_tensor::<2>([[3.0, 0.0, 1.0], [1.0, 2.0, 0.0]], &device).transpose();
        let truth = Tensor::<1, Bool>::from_bool([false, true, true], &device);
        assert_value(
            Accuracy::new(Task::multiclass(2, Predictions::Logits)).evaluate((&logits, &truth)),
            2.0 / 3.0,
        );
        let column = logits.slice(s![.., 1..]);
        assert_value(
            Accuracy::new(Task::binary(Predictions::Logits)).evaluate((column, truth)),
            1.0 / 3.0,
        );
    }
}

#[test]
fn squared_hinge_squares_each_sample() {
    assert_value(
        Hinge::new(Task::binary(Predictions::Logits)).squared().evaluate(([2.0, 0.5], [1, 0])),
        1.125,
    );
    let hinge = Hinge::new(Task::multiclass(3, Predictions::Logits)).squared();
    assert_value(hinge.evaluate(([[0.0, 2.0, 1.0]], [0])), 9.0);
}

#[test]
fn intervals_use_students_quantiles() {
    // scipy.stats.t.ppf(0.975, n - 1)
    let quantiles = [
        (2, 12.706204736174694),
        (3, 4.302652729749462),
        (600, 1.9639322489452784),
        (20_000, 1.960082611089815),
    ];
    for (count, quantile) in quantiles {
        let values: Vec<f64> = (0..count).map(f64::from).collect();
        let interval = MeanInterval::new().evaluate(values).unwrap().unwrap();
        assert_close(&[interval.half_width() / interval.standard_error], &[quantile], 1e-11);
    }
    assert_eq!(MeanInterval::new().evaluate(0.5).unwrap().unwrap().to_string(), "0.5000 ± inf");
}

/// Enough scores to be sorted on two threads, against a count of pairs.
#[test]
fn long_rankings_match_their_definition() {
    use rand::{RngExt, SeedableRng};

    let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
    let spreads: [fn(f64) -> f64; 4] =
        [|x| x.powi(9) * 1e30, |x| f64::from(x as f32), |x| (x * 3.0).round(), |_| -2.5];
    for spread in spreads {
        let labels: Vec<i64> = (0..40_000).map(|at| (at % 2000 == 0).into()).collect();
        let scores: Vec<f64> = labels.iter().map(|_| spread(rng.random_range(-1.0..1.0))).collect();
        let side = |label| {
            scores.iter().zip(&labels).filter(move |pair| *pair.1 == label).map(|pair| *pair.0)
        };
        let wins =
            |p: f64| side(0).map(|n| f64::from(p > n) + f64::from(p == n) / 2.0).sum::<f64>();
        let auroc =
            Auroc::new(Task::binary(Predictions::Logits)).evaluate((&scores[..], &labels[..]));
        assert_value(auroc, side(1).map(wins).sum::<f64>() / (20.0 * 39_980.0));
    }
}

/// Enough scores to be read piece by piece, against the textbook's formula.
#[test]
fn a_large_vocabulary_loses_no_digit() {
    use rand::{RngExt, SeedableRng};

    let mut rng = rand_pcg::Pcg64::seed_from_u64(2);
    for (rows, classes) in [(2, 70_001), (7, 20_003)] {
        let mut logits: Vec<f32> =
            (0..rows * classes).map(|_| rng.random_range(-9.0..9.0)).collect();
        let targets: Vec<i64> = (0..rows).map(|_| rng.random_range(0..classes as i64)).collect();
        let loss = |(row, &target): (&[f32], &i64)| {
            let total: f64 = row.iter().map(|&logit| f64::from(logit).exp()).sum();
            total.ln() - f64::from(row[target as usize])
        };
        let losses: Vec<_> = logits.chunks(classes).zip(&targets).map(loss).collect();
        let task = Task::multiclass(classes, Predictions::Logits);
        let metric = PerSample::new(LogLoss::new(task));
        let on = |logits: &[f32], device| {
            Tensor::<2>::from_data(TensorData::new(logits.to_vec(), [rows, classes]), device)
        };
        let devices = cpu_backends();
        for (_, device) in &devices {
            let each = metric.evaluate((on(&logits, device), &targets)).unwrap();
            assert_close(&each.into_iter().flatten().collect::<Vec<_>>(), &losses, 1e-13);
        }
        logits[rows * classes - 1] = f32::NAN;
        let error = metric.evaluate((on(&logits, &devices[0].1), &targets)).unwrap_err();
        assert!(error.to_string().contains(&format!("NaN in row {}", rows - 1)), "{error}");
    }
    let sure =
        LogLoss::new(Task::multiclass(2, Predictions::Logits)).evaluate(([[50.0, 0.0]], [0]));
    assert_value(sure.map(|loss| loss.map(|loss| loss * 50f64.exp())), 1.0);
}
