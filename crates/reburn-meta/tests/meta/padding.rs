//! Padded tasks give the answers of the same tasks at their own sizes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use burn::nn::loss::CrossEntropyLossConfig;
use burn::prelude::*;
use burn::tensor::DType;
use burn::tensor::activation::log_softmax;
use reburn_meta::Normalization::{SupportOnly, Transductive};
use reburn_meta::tasks::EpisodesConfig;
use reburn_meta::{
    AlgorithmConfig, MetaLearner, Method, Objective, Task, Tasks, Trainer, TrainerConfig,
};
use reburn_test_support::{assert_close, backends, flex};

use crate::common::*;
use crate::trees::{Labels, Reader, Sentences, episodes};

type Problem = Objective<Reader, Sentences, Labels>;
type Learner = MetaLearner<Reader, Sentences, Labels>;

/// A 2-way 2-shot task and a 3-way 1-shot one, each after its ways.
fn two_tasks(device: &Device) -> [(usize, Task<Sentences, Labels>); 2] {
    [(2, 2), (3, 1)].map(|(ways, shots)| {
        let config = EpisodesConfig::new(ways, shots).with_queries(2);
        (ways, episodes(config, device).batch(0, 1).get(0))
    })
}

fn padded(device: &Device) -> Tasks<Sentences, Labels> {
    Tasks::padded(two_tasks(device).map(|(_, task)| task), 5, 7)
}

/// The loss and the meta-gradient, then the loss and the accuracy after a step.
fn answers(learner: &Learner, model: &Reader, tasks: &Tasks<Sentences, Labels>) -> Vec<f64> {
    let meta = learner.init(model.clone()).unwrap();
    let score = learner.evaluate(&meta, tasks, 1).unwrap()[1];
    let scores = vec![score.loss.mean, score.accuracy.unwrap().mean];
    [flat(&learner.gradient(&meta, tasks).unwrap()), scores].concat()
}

/// The mean of the answers for each task alone, under an objective of just its ways.
fn answers_alone(
    config: &AlgorithmConfig,
    model: &Reader,
    objective: impl Fn(usize) -> Problem,
) -> Vec<f64> {
    let [a, b] = two_tasks(&flex())
        .map(|(ways, task)| answers(&config.init(objective(ways)).unwrap(), model, &task.into()));
    a.iter().zip(b).map(|(a, b)| (a + b) / 2.0).collect()
}

fn check_padding(config: AlgorithmConfig) {
    println!("{config:?}");
    let model = Reader::new(Source::new(1), &flex());
    let learner = config.init(Reader::objective(3).with_varying_ways()).unwrap();
    let expected = answers_alone(&config, &model, Reader::objective);
    assert_close(&answers(&learner, &model, &padded(&flex())), &expected, 1e-9);
}

#[test]
fn padding_changes_nothing_in_any_algorithm() {
    for &method in Method::ALL {
        check_padding(AlgorithmConfig::new(method, 0.1).with_steps(1));
    }
}

#[test]
fn padding_changes_nothing_in_the_support_sets_statistics() {
    for method in [Method::Maml, Method::R2d2, Method::ProtoMaml] {
        check_padding(AlgorithmConfig::new(method, 0.1).with_normalization(SupportOnly));
    }
}

#[test]
fn padding_changes_nothing_in_a_scan_or_in_minibatches() {
    check_padding(AlgorithmConfig::new(Method::Maml, 0.1).with_steps(6));
    // Four minibatches are more than the second task has examples.
    for count in [2, 4] {
        check_padding(
            AlgorithmConfig::new(Method::Reptile, 0.1).with_steps(4).with_minibatches(count),
        );
    }
}

#[test]
fn padding_changes_nothing_in_a_regression() {
    let mut source = Source::new(1);
    let (small, large) = (source.sines(1, 3), source.sines(1, 7));
    let (padded, model) = (Tasks::padded([small.get(0), large.get(0)], 8, 7), source.mlp(4));
    for method in [Method::Maml, Method::R2d2] {
        let learner = AlgorithmConfig::new(method, 0.01).init(Mlp::objective()).unwrap();
        let meta = learner.init(model.clone()).unwrap();
        let expected = learner.gradient(&meta, &small.clone().chain(large.clone())).unwrap();
        assert_tree(&learner.gradient(&meta, &padded).unwrap(), &flat(&expected));
    }
}

#[test]
fn a_loss_of_ones_own_sees_no_padding_or_is_told_of_it() {
    let with = |loss: CrossEntropyLossConfig, objective: Problem| {
        objective
            .with_loss(move |logits, labels| loss.init(&logits.device()).forward(logits, labels))
    };
    let smoothed = || CrossEntropyLossConfig::new().with_smoothing(Some(0.25));
    let masked = Reader::objective(3).with_masked_loss(|logits, labels, mask| {
        let surprise = -log_softmax(logits, 1);
        let spread = (mask.classes.clone() / mask.classes.clone().sum()).unsqueeze_dim(1);
        let each = surprise.clone().gather(1, labels.unsqueeze_dim(1)) * 0.75;
        mask.mean((each + surprise.matmul(spread) * 0.25).squeeze_dim(1))
    });
    // burn's smoothing computes in the device's default type.
    let model = Reader::new(Source::on(1, &flex(), DType::F32), &flex());
    for method in [Method::Maml, Method::ProtoNet] {
        let config = AlgorithmConfig::new(method, 0.1);
        let expected =
            answers_alone(&config, &model, |ways| with(smoothed(), Reader::objective(ways)));
        for objective in [masked.clone(), with(smoothed(), Reader::objective(3))] {
            let learner = config.init(objective.with_varying_ways()).unwrap();
            assert_close(&answers(&learner, &model, &padded(&flex())), &expected, 1e-4);
        }
    }
}

#[test]
fn tasks_of_every_size_share_one_program() {
    let traces = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&traces);
    let objective = Reader::objective(3).with_embedding(move |model, x| {
        counter.fetch_add(1, Ordering::Relaxed);
        model.embed(x)
    });
    let learner = AlgorithmConfig::new(Method::ProtoNet, 0.1).init(objective).unwrap();
    let meta = learner.init(Reader::new(Source::new(1), &flex())).unwrap();
    let episodes = episodes(EpisodesConfig::ranges(2..=6, 1..=3).with_queries(1), &flex());
    for step in 0..20 {
        learner.gradient(&meta, &episodes.batch(step, 1)).unwrap();
    }
    assert_eq!(traces.load(Ordering::Relaxed), 1);
}

#[test]
fn backends_agree_on_padded_trees() {
    for method in [Method::Maml, Method::R2d2, Method::ProtoMaml] {
        let compute = |device: &Device, dtype| {
            let config = AlgorithmConfig::new(method, 0.1).with_normalization(Transductive);
            let learner = config.init(Reader::objective(3).with_varying_ways()).unwrap();
            answers(&learner, &Reader::new(Source::on(1, device, dtype), device), &padded(device))
        };
        let reference = compute(&flex(), DType::F64);
        for (name, device) in backends() {
            println!("{method} on {name}");
            assert_close(&compute(&device, DType::F32), &reference, 1e-4);
        }
    }
}

#[test]
fn a_padded_batch_may_be_split_across_devices() {
    let config = AlgorithmConfig::new(Method::R2d2, 0.1);
    let learner = config.init(Reader::objective(2)).unwrap();
    let (meta, tasks) =
        (learner.init(Reader::new(Source::new(1), &flex())).unwrap(), padded(&flex()));
    let expected = flat(&learner.gradient(&meta, &tasks).unwrap());
    assert_tree(
        &learner.with_devices([flex(), flex()]).gradient(&meta, &tasks).unwrap(),
        &expected,
    );
}

#[test]
fn a_run_on_ranges_resumes_exactly() {
    let episodes = episodes(EpisodesConfig::ranges(2..=4, 1..=2), &flex());
    for method in [Method::R2d2, Method::ProtoMaml] {
        let config = AlgorithmConfig::new(method, 0.1);
        let learner = config.init(Reader::objective(3)).unwrap();
        let [unbroken, broken] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let fit = |learner: &Learner, folder: &tempfile::TempDir, steps| {
            let config = TrainerConfig::new(steps).with_output(folder.path()).with_resume(true);
            let meta = learner.init(Reader::new(Source::new(1), &flex()))?;
            Trainer::new(learner, config).fit(meta, |step| episodes.batch(step, 2))
        };
        fit(&learner, &broken, 2).unwrap();
        let [a, b] = [&unbroken, &broken].map(|folder| fit(&learner, folder, 4).unwrap());
        assert_eq!((b.resumed_from, flat(&b.meta)), (Some(2), flat(&a.meta)));
        if method == Method::R2d2 {
            let other = config.with_ridge(2.0).init(Reader::objective(3)).unwrap();
            assert_mentions(fit(&other, &broken, 5).unwrap_err(), &["ridge penalty 1, not 2"]);
        }
    }
}

#[test]
fn a_fixed_head_must_be_told_that_ways_vary() {
    let refusal = |objective: Problem, most| {
        let learner = AlgorithmConfig::new(Method::Maml, 0.1).init(objective).unwrap();
        let meta = learner.init(Reader::new(Source::new(1), &flex())).unwrap();
        let tasks = episodes(EpisodesConfig::ranges(2..=most, 1..=1), &flex()).batch(0, 1);
        learner.gradient(&meta, &tasks).unwrap_err()
    };
    assert_mentions(refusal(Reader::objective(3), 3), &["with_varying_ways"]);
    assert_mentions(
        refusal(Reader::objective(3).with_varying_ways(), 4),
        &["up to 4 ways", "has 3"],
    );
}
