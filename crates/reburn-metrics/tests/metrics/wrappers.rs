//! Collections and wrappers.

use burn::prelude::*;
use reburn_metrics::ErrorKind;
use reburn_metrics::input::Paired;
use reburn_metrics::prelude::*;
use reburn_test_support::{assert_close, backends};

use crate::edges::assert_value;
use crate::refusals::assert_refused;

#[test]
fn members_with_equal_values_keep_their_own_states() {
    let mut errors =
        Collection::new().with("mae", Mae::new()).with("mse", Mse::new()).init().unwrap();
    errors.update((1.0, 0.0)).unwrap();
    errors.update((3.0, 0.0)).unwrap();
    for _ in 0..2 {
        let report = errors.compute().unwrap();
        assert_eq!((report["mae"], report["mse"]), (Some(2.0), Some(5.0)));
    }
}

#[test]
fn equal_statistics_are_kept_once() {
    let task = Task::multiclass(3, Predictions::Logits);
    let (accuracy, f1, matrix) = (Accuracy::new(task), F1::new(task), ConfusionMatrix::new(task));
    assert_eq!((accuracy, f1, matrix).init().unwrap().statistic_count(), 1);
    assert_eq!((matrix, Mcc::new(task), f1.per_class()).init().unwrap().statistic_count(), 1);
    assert_eq!((Auroc::new(task), Roc::new(task), accuracy).init().unwrap().statistic_count(), 2);
    assert_eq!((accuracy, accuracy.with_top_k(2)).init().unwrap().statistic_count(), 2);
    assert_eq!((accuracy, F1::new(task.with_ignore_index(0))).init().unwrap().statistic_count(), 2);
    assert_eq!(
        (Mse::new(), Rmse::new(), R2::new(), Pearson::new()).init().unwrap().statistic_count(),
        2
    );

    let mut nested = (Collection::new().with("accuracy", accuracy), matrix).init().unwrap();
    nested.update(([[1.0, 0.0, 0.0]; 2], [0, 2])).unwrap();
    let (report, confusion) = nested.compute().unwrap();
    assert_eq!((nested.statistic_count(), report["accuracy"]), (1, Some(0.5)));
    assert_eq!(confusion.unwrap().normalized(Normalize::Predictions)[2], [Some(0.5), None, None]);
}

#[test]
fn a_report_names_each_part() {
    let inner = Collection::new().with("each", Mae::new().with_outputs(2).per_output());
    let outer = Collection::new().with("test", inner).with("r2", R2::new().with_outputs(2));
    let report = outer.evaluate(([[1.0, 2.0]], [[0.0, 0.0]])).unwrap();
    assert_eq!(
        serde_json::to_string(&report).unwrap(),
        r#"{"test/each/0":1.0,"test/each/1":2.0,"r2":null}"#
    );
    assert_eq!(format!("{report:.0}"), "test/each/0 1, test/each/1 2, r2 undefined");
    assert_eq!(report.get("test"), None);
}

#[test]
fn binned_curves_keep_a_fixed_state() {
    let auroc = Auroc::new(Task::binary(Predictions::Probabilities));
    let (exact, mut binned) = (auroc.init().unwrap(), auroc.with_thresholds(11).init().unwrap());
    assert!(exact.grows() && !binned.grows());
    let words = |metric: &Metric<Auroc>| {
        serde_json::to_value(metric.save().unwrap()).unwrap()["state"].as_array().unwrap().len()
    };
    let before = words(&binned);
    // Scores on the thresholds lose nothing to binning.
    let batch = ([0.0, 0.1, 0.3, 0.3, 0.6, 0.7, 1.0], [0, 1, 0, 1, 0, 1, 1]);
    binned.update(batch).unwrap();
    assert_eq!((binned.compute(), words(&binned)), (Ok(Some(8.5 / 12.0)), before));
}

#[test]
fn a_window_pools_its_batches_and_survives_a_refusal() {
    let mut recall = Window::new(Recall::new(Task::binary(Predictions::Labels)), 2).unwrap();
    recall.update(([0; 9], [1; 9])).unwrap();
    recall.update(([1], [1])).unwrap();
    assert_eq!(recall.forward(([1, 0, 0, 0], [1; 4])), Ok(Some(0.25)));
    assert_refused(recall.update(([1], [2])), ErrorKind::Value, "targets hold 2");
    assert_eq!(recall.compute(), Ok(Some(0.4)));

    let mut wider = Window::new(Recall::new(Task::binary(Predictions::Labels)), 3).unwrap();
    assert_refused(
        wider.load(&recall.save().unwrap()),
        ErrorKind::Mismatch,
        "`size` is 3 here and 2",
    );
    recall.reset();
    assert_eq!(recall.compute(), Ok(None));
}

#[test]
fn the_best_epoch_is_the_first_of_equals_and_never_undefined() {
    let mut best = Best::new(Mean::new(), Goal::Maximize).unwrap();
    assert_eq!((best.end_epoch(), best.best()), (Ok(None), None));
    for value in [-2.0, -1.0, -1.0, -3.0] {
        best.update(value).unwrap();
        assert_eq!(best.end_epoch(), Ok(Some(value)));
    }
    assert_eq!((best.best(), best.epochs_since_best()), (Some((2, -1.0)), Some(2)));
    best.reset();
    assert!(best.history().is_empty());
}

#[test]
fn a_bootstrap_finds_the_binomial_interval_in_any_order() {
    let bootstrap = Bootstrap::new(Accuracy::new(Task::binary(Predictions::Labels)));
    let hits: Vec<i64> = (0..400).map(|at| (at % 5 != 0).into()).collect();
    let interval = bootstrap.evaluate((&hits[..], [1; 400])).unwrap().unwrap();
    // The standard error is √(0.8 · 0.2 / 400) = 0.02. With 1,000 resamples it is known to 2%,
    // and the ends to 0.002; the bounds are three times that.
    assert_eq!((interval.value, interval.count), (0.8, 400));
    assert_close(&[interval.standard_error], &[0.02], 0.0014);
    assert_close(&[interval.low - 0.7608, interval.high - 0.8392], &[0.0, 0.0], 0.006);

    let (mut late, mut early) = (bootstrap.init().unwrap(), bootstrap.init().unwrap());
    early.update((&hits[..7], [1; 7])).unwrap();
    late.update((&hits[7..], [1; 393])).unwrap();
    late.merge(&early).unwrap();
    assert_eq!(late.compute(), Ok(Some(interval)));
    assert_ne!(bootstrap.with_seed(1).evaluate((&hits[..], [1; 400])), Ok(Some(interval)));
}

#[test]
fn a_bootstrap_keeps_weights_and_wide_rows() {
    let bootstrap = Bootstrap::new(Mae::new().with_outputs(2)).with_resamples(200);
    let interval =
        bootstrap.evaluate(([[1.0, 3.0], [5.0, 7.0]], [[0.0; 2]; 2], [3.0, 1.0])).unwrap().unwrap();
    assert_eq!(format!("{interval:.0}"), "3 [2, 6]");
    assert_eq!(bootstrap.init().unwrap().compute(), Ok(None));
}

#[test]
fn a_bootstrap_draws_the_same_samples_for_all_members() {
    let (x, y) = ([[1.0, 2.0], [4.0, 8.0], [16.0, 32.0]], [[0.0; 2]; 3]);
    let nothing =
        Formula::of(Mae::new()) - Mapped::new("same", Mae::new(), |input: Paired| Ok(input));
    let bootstrap = Bootstrap::new(Collection::new().with("mae", Mae::new()).with("gap", nothing));
    // One resample in 27 has only the first sample, and one only the last. Drawn value by value,
    // the ends would lie further in.
    let expected = "mae 10.5, mae/low 1.5, mae/high 24.0, gap 0.0, gap/low 0.0, gap/high 0.0";
    let bootstrap = bootstrap.with_level(0.98);
    assert_eq!(format!("{:.1}", bootstrap.evaluate((x, y)).unwrap()), expected);

    let (mut late, mut early) = (bootstrap.init().unwrap(), bootstrap.init().unwrap());
    early.update((&x[..1], &y[..1])).unwrap();
    late.update((&x[1..], &y[1..])).unwrap();
    early.load(&early.save().unwrap()).unwrap();
    late.merge(&early).unwrap();
    assert_eq!(late.compute(), bootstrap.evaluate((x, y)));
}

#[test]
fn a_bootstrap_draws_whole_queries() {
    // The reciprocal ranks are 1, 1 and 0.5, and each query is split between two batches.
    let halves = [([0.9; 3], [1, 1, 0], [7, 8, 9]), ([0.1; 3], [0, 0, 1], [7, 8, 9])];
    let mrr = RetrievalMrr::new();
    let both = (Bootstrap::new(mrr), Bootstrap::new(Formula::of(mrr)));
    let mut metrics = both.init().unwrap();
    halves.into_iter().for_each(|half| metrics.update(half).unwrap());
    let (alone, composed) = metrics.compute().unwrap();
    for interval in [alone.unwrap(), composed.unwrap()] {
        assert_eq!((interval.count, interval.high), (3, 1.0));
        assert_close(&[interval.value], &[5.0 / 6.0], 1e-15);
        // That of a mean of three is √(1/54), known to 2%. If a query that is drawn twice counted
        // once, it would be √(1/72).
        assert_close(&[interval.standard_error], &[54f64.recip().sqrt()], 0.008);
    }
}

#[test]
fn a_bootstrap_has_an_interval_for_each_class() {
    let recall = Recall::new(Task::multiclass(3, Predictions::Labels)).per_class();
    let each = Bootstrap::new(recall).evaluate(([0, 0, 1, 0], [0, 0, 1, 1])).unwrap();
    let ends: Vec<_> = each.iter().map(|it| it.map(|it| [it.low, it.value, it.high])).collect();
    assert_eq!(ends, [Some([1.0; 3]), Some([0.0, 0.5, 1.0]), None]);
}

#[test]
fn one_task_refusing_a_batch_keeps_it_from_all() {
    let accuracy = Accuracy::new(Task::binary(Predictions::Labels));
    let tasks = || Collection::multitask(["size", "kind"], (Mae::new(), accuracy));
    let (mut metrics, mut shard) = (tasks().init().unwrap(), tasks().init().unwrap());
    metrics.update(((3.0, 1.0), ([1, 1], [1, 0]))).unwrap();
    let refusal = metrics.update(((9.0, 0.0), ([1], [2])));
    assert_refused(refusal, ErrorKind::Value, "kind: targets hold 2");
    shard.update(((4.0, 0.0), ([1, 1], [1, 1]))).unwrap();
    metrics.merge(&shard).unwrap();
    shard.load(&metrics.save().unwrap()).unwrap();
    assert_eq!(format!("{:.2}", shard.compute().unwrap()), "size 3.00, kind 0.75");

    let mut window = Window::new(tasks(), 1).unwrap();
    for miss in [1.0, 5.0] {
        window.update(((miss, 0.0), ([1], [1]))).unwrap();
    }
    assert_eq!(window.compute().unwrap()["size"], Some(5.0));
}

#[test]
fn the_best_of_a_collection_keeps_its_reports() {
    let metrics = || Collection::new().with("mean", Mean::new()).with("worst", Max::new());
    let by = |entry| Best::by(entry, metrics(), Goal::Minimize);
    assert_refused(by("best"), ErrorKind::Config, "no entry \"best\"; give one of [\"mean\"");
    let (mut best, mut resumed) = (by("worst").unwrap(), by("worst").unwrap());
    for epoch in [vec![3.0, 3.0], vec![], vec![0.0, 4.0]] {
        best.update(epoch).unwrap();
        best.end_epoch().unwrap();
    }
    resumed.load(&best.save().unwrap()).unwrap();
    assert_eq!((resumed.best(), resumed.reports()), (Some((0, 3.0)), best.reports()));
    assert_eq!(resumed.best_of("mean", Goal::Minimize), Ok(Some((2, 2.0))));
    assert_refused(by("mean").unwrap().load(&best.save().unwrap()), ErrorKind::Mismatch, "`by`");
}

#[test]
fn a_formula_keeps_undefined_and_diverged_apart() {
    let (mean, variance) = (|| Formula::of(Mean::new()), Variance::new());
    assert_value((2.0 * mean() / variance + 1.0).powf(2.0).evaluate([1.0, 3.0]), 9.0);
    assert_value((-mean()).abs().evaluate(3.0), 3.0);
    assert_eq!((mean() / variance).evaluate([1.0, 1.0]), Ok(None));
    assert_eq!((mean() + variance).evaluate(1.0), Ok(None));
    assert!((mean() / 0.0 + Sum::new()).evaluate(f64::INFINITY).unwrap().is_some());
    let other = (mean() - 1.0).init().unwrap();
    assert_refused((mean() - 2.0).init().unwrap().merge(&other), ErrorKind::Mismatch, "\"2\" here");
}

#[test]
fn outputs_and_thresholds_are_taken_on_every_backend() {
    for (_, device) in backends() {
        let floats = |rows: [[f32; 2]; 2]| Tensor::<2>::from_floats(rows, &device);
        let (scores, sizes) = (floats([[1.0, 1.0], [-1.0, 1.0]]), floats([[0.7, 0.1], [0.9, 0.8]]));
        // As an f32, 0.7 is just below the threshold, and 0.8 just above its own.
        let accuracy =
            |above| Mapped::targets_above(above, Accuracy::new(Task::binary(Predictions::Logits)));
        let outputs =
            |above| MultiOutput::new(accuracy(above), 2).evaluate((&scores, &sizes, [1.0, 3.0]));
        assert_eq!(outputs(0.7), Ok(vec![Some(0.0), Some(0.75)]));
        assert_eq!(outputs(0.8), outputs(0.7));
        assert_refused(outputs(f64::NAN), ErrorKind::Config, "the threshold is NaN");
        let three = MultiOutput::new(Mae::new(), 3).evaluate((&scores, &sizes));
        assert_refused(three, ErrorKind::Shape, "output 0: predictions have shape [2, 2]");
    }
}

#[test]
fn a_sample_that_is_left_out_keeps_its_place() {
    let rows = [[f64::NAN, f64::NAN], [1.0, f64::NAN], [2.0, 4.0], [5.0, 5.0]];
    let means = PerSample::new(Mean::new().with_nan(NanPolicy::Skip));
    assert_eq!(
        means.evaluate((rows, [1.0, 1.0, 1.0, 0.0])),
        Ok(vec![None, Some(1.0), Some(3.0), None])
    );
    let matrices = ConfusionMatrix::new(Task::binary(Predictions::Labels)).per_sample();
    let matrices = matrices.evaluate(([[1, 0], [1, 1]], [[1, 1], [0, 1]])).unwrap();
    let counts: Vec<_> = matrices.into_iter().map(|it| it.unwrap().counts.concat()).collect();
    assert_eq!(counts, [[0.0, 0.0, 1.0, 1.0], [0.0, 1.0, 0.0, 1.0]]);
    let errors = PerSample::new(Mae::new()).evaluate(([[1.0, 3.0], [5.0, 7.0]], [[0.0; 2]; 2]));
    assert_eq!(errors, Ok(vec![Some(2.0), Some(6.0)]));
}

#[test]
fn a_wrapper_that_was_cloned_merges_with_one_that_was_made_twice() {
    let means = || MultiOutput::new(Mean::new(), 2);
    let one = means();
    let (mut cloned, mut apart) = ((one, one).init().unwrap(), (means(), means()).init().unwrap());
    cloned.update([[1.0, 2.0]]).unwrap();
    apart.update([[3.0, 6.0]]).unwrap();
    apart.merge(&cloned).unwrap();
    cloned.load(&apart.save().unwrap()).unwrap();
    let pooled = vec![Some(2.0), Some(4.0)];
    for metric in [apart, cloned] {
        assert_eq!(metric.compute(), Ok((pooled.clone(), pooled.clone())));
    }
}
