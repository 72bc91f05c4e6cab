//! Bad settings and bad input: the wording, and the state afterwards.

use std::fmt::Debug;

use burn::prelude::*;
use reburn_metrics::custom::{Batch, Measure, Rows, Statistic};
use reburn_metrics::input::{Input, Texts, Values};
use reburn_metrics::prelude::*;
use reburn_metrics::state::Totals;
use reburn_metrics::{ErrorKind, Result};
use reburn_test_support::{backends, cpu_backends, flex, wgpu};

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, kind: ErrorKind, wording: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(wording), "{error}");
    assert_eq!(error.kind(), kind, "{error}");
}

fn three(predictions: Predictions) -> Task {
    Task::multiclass(3, predictions)
}

#[test]
fn settings_are_checked_at_the_start() {
    macro_rules! refused {
        ($($definition:expr => $wording:literal,)+) => {
            $(assert_refused($definition.init(), ErrorKind::Config, $wording);)+
        };
    }
    let (logits, labels) = (three(Predictions::Logits), three(Predictions::Labels));
    refused! {
        Accuracy::new(Task::multiclass(1, Predictions::Logits)) => "Accuracy::init: the task has 1 classes",
        Accuracy::new(logits).with_top_k(4) => "k is 4; give one from 1 to the task's 3",
        Accuracy::new(labels).with_top_k(2) => "needs multiclass logits or probabilities",
        F1::new(Task::binary(Predictions::Logits).with_threshold(2.0)) => "the threshold is 2",
        F1::new(Task::binary(Predictions::Logits).with_threshold(f64::NAN)) => "the threshold is NaN",
        F1::new(logits.with_threshold(0.3)) => "has no effect",
        FBeta::new(logits, 0.0) => "beta is 0",
        Auroc::new(labels) => "needs scores",
        Roc::new(logits).with_thresholds(1) => "there are 1 thresholds",
        Hinge::new(three(Predictions::Probabilities)) => "a margin needs raw scores",
        CalibrationError::new(logits).with_bins(0) => "0 bins",
        Recall::new(logits).per_class().with_names(["a", "b"]) => "2 names for 3 values",
        Recall::new(logits).per_class().with_names(["a", "b", "a"]) => "\"a\" occurs twice",
        Quantile::new(1.5) => "q is 1.5",
        MeanInterval::new().with_level(95.0) => "the confidence level is 95",
        Mse::new().with_outputs(0) => "0 outputs",
        KlDivergence::new(Predictions::Labels) => "labels are not distributions",
        RetrievalMap::new().with_top_k(0) => "k is 0",
        Psnr::new(0.0) => "the data range is 0",
        Ssim::new(1.0).with_window(4, 1.0) => "size 4",
        Dice::new(Task::binary(Predictions::Logits)).without_background() => "scores one class",
        Bleu::new().with_order(0) => "the order is 0",
        Bootstrap::new(F1::new(logits).per_sample()) => "rows depend on each other",
        F1::new(labels).with_top_k(2) => "top-2 needs multiclass logits or probabilities",
        Auroc::new(logits).with_max_fpr(0.0) => "false positive rate is 0",
        Roc::new(logits).at_thresholds([0.5, f64::NAN]) => "a threshold is NaN",
        Roc::new(logits).at_thresholds([]) => "there are 0 thresholds",
        Roc::new(logits).with_thresholds(5).at_thresholds([0.5]) => "both a count of thresholds and a list",
        LogAuc::new(logits).with_fpr_range(0.0, 0.1) => "run from 0 to 0.1",
        RecallAtFixedPrecision::new(logits, 90.0) => "the least precision is 90",
        RankingLoss::new(logits) => "the task is Multiclass; give a multilabel one",
        OneVsAllHinge::new(Task::binary(Predictions::Logits)) => "the task is Binary",
        DemographicParity::new(logits, 2) => "give a binary one",
        GroupRates::new(Task::binary(Predictions::Labels), 1) => "there are 1 groups",
        MultiOutput::new(Mean::new(), 0) => "0 outputs",
        Collection::new().with("a", Min::new()).with("a", Max::new()) => "\"a\" occurs twice",
        Collection::new().with("p99", Quantile::new(99.0)) => "Collection::init: p99: q is 99",
    }
}

#[test]
fn shapes_are_checked_at_once_on_every_backend() {
    for (_, device) in backends() {
        let mut accuracy = Accuracy::new(three(Predictions::Logits)).init().unwrap();
        let logits = |rows, classes| Tensor::<2>::zeros([rows, classes], &device);
        let mut refused = |input: reburn_metrics::input::Labelled, wording| {
            assert_refused(accuracy.update(input), ErrorKind::Shape, wording);
        };
        refused(
            (logits(2, 4), [0, 1]).into(),
            "Accuracy::update: predictions have shape [2, 4], but axis 1",
        );
        refused((logits(2, 3), [0, 1, 2]).into(), "shape [2, 3] and targets [3]");
        refused(
            (logits(2, 3), [0, 1], [1.0; 3]).into(),
            "weights have shape [3], and the rows to weigh [2]",
        );
        assert_eq!(accuracy.compute(), Ok(None));
    }
    let (shape, image) = (ErrorKind::Shape, Tensor::<4>::zeros([1, 1, 8, 8], &flex()));
    assert_refused(
        Mse::new().evaluate(([[1.0], [2.0]], [1.0, 2.0])),
        shape,
        "[2, 1] and targets [2]",
    );
    assert_refused(R2::new().evaluate(([[1.0, 2.0]], [[1.0, 2.0]])), shape, "with_outputs");
    assert_refused(Ssim::new(1.0).evaluate((&image, &image)), shape, "sides of at least 11");
    assert_refused(RetrievalMrr::new().evaluate(([1.0], [1], [0, 1])), shape, "queries [2]");
    assert_refused(
        Bleu::new().evaluate((["a", "b"], ["a"])),
        shape,
        "2 predictions and references for 1",
    );
    let texts = Texts::from_references(["a"], [["a", "b"]]);
    assert_refused(WordErrorRate::new().evaluate(texts), shape, "prediction 0 has 2 references");
}

#[test]
fn values_are_named() {
    let value = ErrorKind::Value;
    for (_, device) in backends() {
        let scores = |row: [f32; 3]| Tensor::<2>::from_floats([[0.5, 0.25, 0.25], row], &device);
        let task = three(Predictions::Probabilities);
        assert_refused(
            F1::new(task).evaluate((scores([0.0, 1.5, 0.0]), [0, 1])),
            value,
            "hold 1.5 in row 1",
        );
        assert_refused(
            LogLoss::new(task).evaluate((scores([0.5, -0.5, 1.0]), [0, 1])),
            value,
            "hold -0.5 in row 1",
        );
        assert_refused(
            Reliability::new(task).evaluate((scores([2.0; 3]), [0, 1])),
            value,
            "hold 2 in row 1",
        );
        assert_refused(
            Brier::new(task).evaluate((scores([0.5; 3]), [0, -1])),
            value,
            "targets hold -1 in row 1",
        );
    }
    assert_refused(
        F1::new(three(Predictions::Labels)).evaluate(([3], [0])),
        value,
        "predictions hold 3",
    );
    assert_refused(
        F1::new(Task::binary(Predictions::Labels)).evaluate(([0.7], [0])),
        value,
        "hold 0.7",
    );
    assert_refused(
        Mean::new().evaluate(([1.0, 2.0], [1.0, -1.0])),
        value,
        "weights hold -1 in row 1",
    );
    let rates = GroupRates::new(Task::binary(Predictions::Labels), 2);
    assert_refused(rates.evaluate(([1], [1], [2])), value, "groups hold 2 in row 0");
    assert_refused(Msle::new().evaluate((0.0, -1.0)), value, "targets hold -1");
    let kl = KlDivergence::new(Predictions::Probabilities);
    assert_refused(kl.evaluate(([0.0, 0.0], [0.5, 0.5])), value, "hold only 0 in row 0");
    assert_refused(RetrievalMrr::new().evaluate(([0.5], [1], [i64::MAX])), value, "below 2^53");
    assert_refused(Quantile::new(0.5).evaluate((1.0, 2.0)), ErrorKind::Config, "takes no weights");
}

#[test]
fn a_cpu_batch_is_refused_at_once() {
    for (_, device) in cpu_backends() {
        let mut accuracy = Accuracy::new(three(Predictions::Labels)).init().unwrap();
        let labels =
            |labels: [i32; 2]| Tensor::<1, Int>::from_ints(labels, &device.clone().autodiff());
        accuracy.update((labels([0, 1]), labels([0, 2]))).unwrap();
        let refusal = accuracy.update((labels([0, 0]), labels([0, 3])));
        assert_refused(
            refusal,
            ErrorKind::Value,
            "targets hold 3 in row 1; labels run from 0 to 2",
        );
        assert_eq!(accuracy.compute(), Ok(Some(0.5)));
    }
}

#[test]
fn a_gpu_batch_is_refused_by_compute() {
    let Some(device) = wgpu() else { return };
    let mut accuracy = Accuracy::new(three(Predictions::Logits)).init().unwrap();
    let logits = Tensor::<2>::from_floats([[1.0, 0.0, 0.0]; 2], &device);
    for labels in [[0, 1], [0, 9], [1, 1]] {
        accuracy.update((&logits, Tensor::<1, Int>::from_ints(labels, &device))).unwrap();
    }
    let wording = "update 1 (counting from 0) was left out: targets hold 9 in row 1";
    assert_refused(accuracy.compute(), ErrorKind::Value, wording);
    assert_refused(accuracy.save(), ErrorKind::Value, wording);
    assert_refused(
        accuracy.definition().init().unwrap().merge(&accuracy),
        ErrorKind::Value,
        wording,
    );

    let mut fresh = accuracy.clone();
    fresh.reset();
    assert_eq!(fresh.compute(), Ok(None));
    assert!(accuracy.take_error().is_some());
    assert_eq!(accuracy.compute(), Ok(Some(0.25)));
}

#[test]
fn batches_from_several_devices_keep_their_order() {
    let (devices, mut all) = (backends(), Cat::new().init().unwrap());
    // More than may be in flight at once.
    for (value, (_, device)) in (0..1000).zip(devices.iter().cycle()) {
        all.update(Tensor::<1>::from_floats([value as f32], device)).unwrap();
    }
    assert_eq!(all.compute().unwrap(), (0..1000).map(f64::from).collect::<Vec<_>>());
}

#[test]
fn one_member_refusing_a_batch_keeps_it_from_all() {
    let mut metrics = (Mae::new(), Msle::new()).init().unwrap();
    metrics.update((0.0, 0.0)).unwrap();
    assert_refused(
        metrics.update((0.0, -2.0)),
        ErrorKind::Value,
        "(Mae, Msle)::update: targets hold -2",
    );
    assert_eq!(metrics.compute(), Ok((Some(0.0), Some(0.0))));
}

#[test]
fn another_configuration_is_neither_merged_nor_loaded() {
    let task = three(Predictions::Labels);
    let mut recall = Recall::new(task).init().unwrap();
    recall.update(([0, 1], [0, 0])).unwrap();
    for (other, wording) in [
        (
            Recall::new(Task::multiclass(5, Predictions::Labels)),
            "`classes` is 3 here and 5 on the other side",
        ),
        (Recall::new(task.with_ignore_index(2)), "`ignore_index` is null here and 2"),
        (
            Recall::new(task).with_average(Average::Micro),
            "`average` is \"Macro\" here and \"Micro\"",
        ),
    ] {
        let other = other.init().unwrap();
        assert_refused(recall.merge(&other), ErrorKind::Mismatch, wording);
        assert_refused(recall.load(&other.save().unwrap()), ErrorKind::Mismatch, wording);
    }
    let precision = Precision::new(task).init().unwrap().save().unwrap();
    assert_refused(
        recall.load(&precision),
        ErrorKind::Mismatch,
        "is \"Recall\" here and \"Precision\"",
    );
    assert_eq!(recall.compute(), Ok(Some(0.5)));
}

/// Counts the batches that reach it on the tape.
#[derive(Clone, PartialEq, serde::Serialize)]
struct Spy;

impl Statistic for Spy {
    type Input = Values;
    type State = Totals;

    fn stage(&self, input: &Values) -> Result<Batch> {
        let device = input.values.device().unwrap();
        let tensor = input.values.to_tensor(&device.clone().autodiff())?;
        Values::from(f64::from(device.is_autodiff() || tensor.is_autodiff())).elementwise()
    }

    fn fold(&self, totals: &mut Totals, rows: &Rows) {
        totals.add(rows.column(0)[0], 1.0);
    }
}

impl Measure for Spy {
    const NAME: &str = "Spy";
    type Statistic = Self;
    type Value = Option<f64>;

    fn statistic(&self) -> Self {
        Self
    }

    fn value(&self, totals: &Totals) -> Option<f64> {
        totals.sum()
    }
}

#[test]
fn a_custom_metric_never_sees_the_tape() {
    for (_, device) in backends() {
        let tracked = Tensor::<1>::ones([2], &device.autodiff()).require_grad();
        assert_eq!(Spy.evaluate(tracked), Ok(Some(0.0)));
    }
}
