//! The settings that give TorchMetrics' values, on inputs for which the defaults differ.

use burn::prelude::*;
use burn::tensor::DType;
use reburn_metrics::ErrorKind;
use reburn_metrics::prelude::*;
use reburn_metrics_catalogue::{check_each, conventional_cases};
use reburn_test_support::{assert_close, backends, f64_tensor, flex, values};

use crate::edges::assert_value;
use crate::gradients::flat;
use crate::reference::every_way;
use crate::refusals::assert_refused;

#[test]
fn every_metric_can_give_torchmetrics_value() {
    check_each(&conventional_cases(), |case| every_way(case, (&flex(), DType::F32), false));
}

/// The metrics that have `on_graph` are also those that a convention changes on a GPU.
#[test]
fn losses_follow_the_convention_on_every_backend() {
    let cases = conventional_cases();
    for (backend, device) in backends() {
        let on = (&device, DType::F32);
        check_each(&cases, |case| {
            // On the graph a constant target makes R² NaN, whatever would be put for it.
            let Some(graph) = case.graph.as_ref().filter(|_| case.metric.name() != "R2") else {
                return Ok(());
            };
            case.check(&case.metric.evaluate(case.data, on)?, true, backend)?;
            let value = values(&graph(flat(&case.data.arrays[0], on), case.data));
            Ok(case.check(&vec![Some(value[0])], true, backend)?)
        });
    }
}

#[test]
fn a_class_that_is_only_predicted() {
    let task = Task::multiclass(3, Predictions::Probabilities);
    let batch = ([[0.7, 0.2, 0.1], [0.2, 0.7, 0.1], [0.2, 0.1, 0.7]], [0, 1, 1]);
    let theirs = task.with_convention(Convention::TorchMetrics);
    for (task, expected) in [(task, [0.25, 0.75, 0.75]), (theirs, [0.5, 0.75, 0.5])] {
        let hamming = HammingDistance::new(task).with_average(Average::Macro);
        let top_2 = Accuracy::new(task).with_top_k(2).with_average(Average::Macro);
        assert_value(hamming.evaluate(batch), expected[0]);
        assert_value(top_2.evaluate(batch), expected[1]);
        assert_value(Auroc::new(task).evaluate(batch), expected[2]);
    }
    assert_value(Auroc::new(theirs).with_fill(0.9).evaluate(batch), 0.8);
}

#[test]
fn documents_that_tie_share_their_gain() {
    let ndcg = RetrievalNdcg::new().with_convention(Convention::TorchMetrics);
    let second = 3f64.log2().recip();
    let expected = 4.0 / 3.0 * (1.5 + second) / (3.0 + second);
    assert_value(ndcg.evaluate(([0.5; 3], [3, 0, 1], [0; 3])), expected);
}

#[test]
fn no_convention_hides_a_diverged_value() {
    let r2 = R2::new().with_convention(Convention::TorchMetrics);
    for targets in [[1.0, 1.0], [1.0, 2.0]] {
        assert_eq!(r2.evaluate(([1.0, f64::INFINITY], targets)), Ok(Some(f64::NEG_INFINITY)));
    }
}

#[test]
fn conventions_are_not_merged() {
    let mut theirs = Mape::new().with_convention(Convention::TorchMetrics).init().unwrap();
    let wording = "`convention` is \"TorchMetrics\" here and null";
    assert_refused(theirs.merge(&Mape::new().init().unwrap()), ErrorKind::Mismatch, wording);
}

#[test]
fn a_clipped_loss_has_no_slope() {
    let loss = LogLoss::new(Task::binary(Predictions::Probabilities));
    assert_refused(loss.with_clip(0.5).init(), ErrorKind::Config, "the clip is 0.5");
    let device = flex().autodiff();
    let p = f64_tensor::<1>([0.0, 0.5, 1.0, 1.0], &device).require_grad();
    let targets = Tensor::<1, Int>::from_ints([1, 1, 1, 0], &device);
    let value = loss.with_clip(0.25).on_graph((p.clone(), targets));
    assert_close(&values(&value), &[(4.0 * 2.0 * 4.0 / 3.0 * 4.0_f64).ln() / 4.0], 1e-15);
    assert_close(&values(&p.grad(&value.backward()).unwrap()), &[0.0, -0.5, 0.0, 0.0], 1e-15);
}
