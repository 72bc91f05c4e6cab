//! What a learner returns is on its caller's device, and gives the answers that were scored.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use burn::nn::{BatchNorm, BatchNormConfig};
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::tensor::DType;
use reburn_meta::Normalization::{SupportOnly, Transductive};
use reburn_meta::{AlgorithmConfig, Method, Objective, Task, Trainer, TrainerConfig};
use reburn_test_support::{assert_close, flex, values};

use crate::algorithms::Noisy;
use crate::common::*;

fn on_autodiff(module: &impl Module) -> bool {
    module.devices()[0].is_autodiff()
}

#[test]
fn everything_comes_back_on_the_callers_device() {
    let learner = AlgorithmConfig::new(Method::MetaSgd, 0.1).init(Mlp::objective()).unwrap();
    let tasks = Source::new(1).sines(2, 4);
    for device in [flex(), flex().autodiff()] {
        let model = Source::new(2).mlp(3);
        let mut meta =
            learner.init(if device.is_autodiff() { model.train() } else { model }).unwrap();
        let (loss, gradient) = learner.gradient(&meta, &tasks).unwrap();
        let adapted = learner.adapt(&meta, &tasks.get(0).support, 1).unwrap();
        let mut found = vec![on_autodiff(&meta), on_autodiff(&loss), on_autodiff(&gradient)];

        learner.step(&mut AdamConfig::new().init(), 0.1, &mut meta, &tasks).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let fit = |steps| {
            let config = TrainerConfig::new(steps).with_output(folder.path()).with_resume(true);
            Trainer::new(&learner, config).fit(meta.clone(), |_| tasks.clone()).unwrap().meta
        };
        let (trained, resumed) = (fit(1), fit(2));
        let loaded = meta.load_checkpoint(folder.path().join("checkpoint.bpk")).unwrap();
        found.extend([&meta, &trained, &resumed, &loaded].map(on_autodiff));
        found.push(on_autodiff(&adapted));
        assert_eq!(found, [device.is_autodiff(); 8]);
        assert!(!adapted.layers[0].weight.is_require_grad());
    }
}

#[test]
fn batch_norm_may_be_the_first_layer() {
    let column = |values: [f64; 2]| vector(&values).unsqueeze_dim::<2>(1);
    let set = (column([100.0, 102.0]), column([-1.0, 1.0]));
    let tasks = Task { support: set.clone(), query: set.clone() }.into();
    let norm = Source::new(0).fill(BatchNormConfig::new(1).with_epsilon(1e-12).init(&flex()), 0.0);
    let norm = reburn_diff::tree::unflatten(&norm, vector(&[1.0, 0.0]));
    for (normalization, shifted) in [(Transductive, [-1.0, 1.0]), (SupportOnly, [3.0, 7.0])] {
        let config = AlgorithmConfig::new(Method::Maml, 0.01).with_normalization(normalization);
        let objective = Objective::regression(|norm: &BatchNorm, x: Tensor<2>| norm.forward(x));
        let learner = config.init(objective).unwrap();
        let meta = learner.init(norm.clone()).unwrap();

        assert_close(&[learner.evaluate(&meta, &tasks, 1).unwrap()[1].loss.mean], &[0.0], 1e-9);
        assert_tree(&learner.gradient(&meta, &tasks).unwrap(), &[0.0; 3]);
        assert_tree(&learner.predict(&meta, &set, &set.0, 1).unwrap(), &[-1.0, 1.0, -1.0, 1.0]);
        for steps in [0, 1] {
            let adapted = learner.adapt(&meta, &set, steps).unwrap();
            assert_tree(&learner.serve(&adapted, &column([104.0, 108.0])).unwrap(), &shifted);
            assert_tree(&adapted.forward(set.0.clone()), &[-1.0, 1.0]);
        }
    }
}

#[test]
fn a_served_model_has_the_loss_that_was_scored() {
    let tasks = Source::new(1).images(1);
    let Task { support, query: (inputs, labels) } = tasks.get(0);
    for normalization in [Transductive, SupportOnly] {
        let config = AlgorithmConfig::new(Method::Maml, 0.1).with_normalization(normalization);
        let learner = config.init(ConvNet::objective()).unwrap();
        let meta = learner.init(Source::new(2).convnet()).unwrap();
        let scored = learner.evaluate(&meta, &tasks, 1).unwrap()[1].loss.mean;
        let check =
            |outputs| assert_tree(&ConvNet::objective().loss(outputs, labels.clone()), &[scored]);

        let adapted = learner.adapt(&meta, &support, 1).unwrap();
        assert_eq!(on_autodiff(&adapted), normalization == Transductive);
        let saved = adapted.clone().into_record();
        let statistics = || values(&adapted.valid().blocks[0].norm.running_mean.value());
        let before = statistics();
        for model in [adapted.clone(), adapted.valid(), Source::new(3).convnet().load_record(saved)]
        {
            let outputs = learner.serve(&model, &inputs).unwrap();
            assert!(!on_autodiff(&outputs));
            check(outputs);
        }
        assert_eq!(statistics(), before);
        check(adapted.forward(inputs.clone()));
    }
}

#[test]
fn serving_has_no_dropout_and_needs_an_adapted_model() {
    let learner = AlgorithmConfig::new(Method::Maml, 0.25).init(Noisy::objective()).unwrap();
    let inputs = Tensor::ones([64, 1], (&flex(), DType::F64));
    assert_tree(&learner.serve(&Noisy::new(), &inputs).unwrap(), &[1.0; 64]);

    let learner = AlgorithmConfig::new(Method::ProtoNet, 0.1).init(ConvNet::objective()).unwrap();
    let inputs = Source::new(0).images(1).get(0).query.0;
    assert_mentions(learner.serve(&Source::new(0).convnet(), &inputs).unwrap_err(), &["predict"]);
}

#[test]
fn new_tasks_and_new_weights_are_not_traced_again() {
    let traces = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&traces);
    let objective = Objective::classification(3, move |model: &ConvNet, x| {
        counter.fetch_add(1, Ordering::Relaxed);
        model.forward(x)
    });
    let learner = AlgorithmConfig::new(Method::MetaSgd, 0.1).init(objective).unwrap();
    let (mut source, mut adam) = (Source::new(1), AdamConfig::new().init());
    let mut meta = learner.init(source.convnet()).unwrap();
    let mut round = || {
        let tasks = source.images(1);
        learner.step(&mut adam, 0.01, &mut meta, &tasks).unwrap();
        let Task { support, query } = tasks.get(0);
        learner.serve(&learner.adapt(&meta, &support, 1).unwrap(), &query.0).unwrap();
        traces.load(Ordering::Relaxed)
    };
    assert_eq!(round(), round());
}
