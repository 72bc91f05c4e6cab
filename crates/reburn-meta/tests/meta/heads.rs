//! Heads that are built from the support set, and losses of one's own, against closed forms.

use burn::prelude::*;
use reburn_meta::{AlgorithmConfig, LinearSolver, MetaGradient, Method, Objective, Task};
use reburn_test_support::{assert_close, flex, values};

use crate::algorithms::labelled;
use crate::common::*;

fn column(values: &[f64]) -> Tensor<2> {
    vector(values).unsqueeze_dim(1)
}

/// The embedding is `w x`.
fn on_a_line(ways: usize) -> Objective<Weight, Tensor<2>, Tensor<1, Int>> {
    Objective::classification(ways, |w: &Weight, x: Tensor<2>| x * w.val().unsqueeze())
}

#[test]
fn r2d2_is_ridge_regression_with_few_examples_or_many() {
    // The x sum to zero, so the slope is Σxy / (Σx² + λ) and the offset Σy / (n + λ).
    let learner = AlgorithmConfig::new(Method::R2d2, 0.1).with_ridge(2.0).init(toy().0).unwrap();
    let meta = learner.init(weight(1.0)).unwrap();
    let (x, y) = ([1.0, -1.0, 0.0], [3.0, 1.0, 2.0]);
    for (n, offset) in [(2, 4.0 / 4.0), (3, 6.0 / 5.0)] {
        let support = (column(&x[..n]), column(&y[..n]));
        on_both_engines(|| {
            let outputs = learner.predict(&meta, &support, &column(&[3.0]), 0).unwrap();
            assert_tree(&outputs, &[1.5 + offset]);
        });
    }

    let learner = AlgorithmConfig::new(Method::R2d2, 0.1).init(on_a_line(2)).unwrap();
    let (meta, support) = (learner.init(weight(1.0)).unwrap(), labelled(&[1.0, -1.0], &[0, 1]));
    assert_tree(
        &learner.predict(&meta, &support, &column(&[2.0]), 0).unwrap(),
        &[10.0, -10.0 / 3.0],
    );
}

#[test]
fn proto_maml_starts_as_protonet_and_adapts_head_and_embedding() {
    // The prototypes are 0 and 1, so the logits differ by 2 w x - 1. A step adds α σ(-1) to both the
    // 2 and the w. The third class has no example.
    let learner = AlgorithmConfig::new(Method::ProtoMaml, 0.5).init(on_a_line(3)).unwrap();
    let (meta, support) = (learner.init(weight(1.0)).unwrap(), labelled(&[0.0, 1.0], &[0, 1]));
    let logits = values(&learner.predict(&meta, &support, &column(&[3.0]), 1).unwrap());
    let step = 0.5 / (1.0 + 1_f64.exp());
    let gaps = [logits[1] - logits[0], logits[4] - logits[3]];
    assert_close(&gaps, &[5.0, (2.0 + step) * (1.0 + step) * 3.0 - 1.0], 1e-12);
    assert!(logits[5] < logits[3] - 900.0, "{logits:?}");
    assert_mentions(learner.adapt(&meta, &support, 1).unwrap_err(), &["proto-maml", "predict"]);
}

#[test]
fn a_built_head_takes_more_ways_than_its_objective() {
    // Each class is one axis, so every method is right about a query that is a support example.
    let set =
        (Tensor::<2>::eye(4, &flex()).cast(scalar(0.0).dtype()), labelled(&[0.0], &[2, 0, 3, 1]).1);
    let tasks = Task { support: set.clone(), query: set.clone() }.into();
    for method in [Method::ProtoNet, Method::R2d2, Method::ProtoMaml] {
        let learner = AlgorithmConfig::new(method, 0.1).init(on_a_line(2)).unwrap();
        let meta = learner.init(weight(1.0)).unwrap();
        let logits = learner.predict(&meta, &set, &set.0, 0).unwrap();
        assert!(logits.argmax(2).into_data().iter::<i64>().eq([2, 0, 3, 1]), "{method}");
        assert_eq!(learner.evaluate(&meta, &tasks, 1).unwrap()[1].accuracy.unwrap().mean, 1.0);
    }
}

#[test]
fn a_loss_of_ones_own_keeps_accuracy_and_protonet() {
    // The logits are -x² and -(x - 2)². The loss weighs the right ones, 1 for class 0 and 3 for class 1.
    let objective = on_a_line(5).with_loss(|logits, labels| {
        assert_eq!(logits.dims(), [2, 2]);
        let weights = labels.clone().float().cast(logits.dtype()) * 2.0 + 1.0;
        -logits.gather(1, labels.unsqueeze_dim(1)).squeeze_dim::<1>(1).dot(weights)
    });
    let learner = AlgorithmConfig::new(Method::ProtoNet, 0.1).init(objective).unwrap();
    let task =
        Task { support: labelled(&[0.0, 2.0], &[0, 1]), query: labelled(&[3.0, 4.0], &[0, 1]) };
    let meta = learner.init(weight(1.0)).unwrap();
    let score = learner.evaluate(&meta, &task.clone().into(), 0).unwrap()[0];
    assert_eq!((score.loss.mean, score.accuracy.unwrap().mean), (21.0, 0.5));
    assert_tree(&learner.gradient(&meta, &task.clone().into()).unwrap(), &[21.0, 42.0]);
    assert_eq!(learner.predict(&meta, &task.support, &task.query.0, 0).unwrap().dims(), [1, 2, 5]);
}

#[test]
fn heads_that_cannot_be_built_are_refused() {
    let config = |method| AlgorithmConfig::new(method, 0.1);
    let own = Objective::new(|_: &Weight, x: Tensor<2>| x, |outputs, _: Tensor<2>| outputs.sum());
    assert_mentions(config(Method::R2d2).init(own).unwrap_err(), &["r2d2", "with_loss"]);
    assert_mentions(
        config(Method::R2d2).with_ridge(0.0).init(toy().0).unwrap_err(),
        &["penalty is 0"],
    );
    assert_mentions(config(Method::ProtoMaml).init(toy().0).unwrap_err(), &["classification"]);
    let implicit =
        config(Method::ProtoMaml).with_meta_gradient(MetaGradient::Implicit(LinearSolver::cg()));
    assert_mentions(implicit.init(on_a_line(2)).unwrap_err(), &["no implicit"]);
}
