//! Collections and wrappers.

use reburn_metrics::ErrorKind;
use reburn_metrics::prelude::*;
use reburn_test_support::assert_close;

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
