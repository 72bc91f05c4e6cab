//! Parameters that share an id, as one tensor or as two.

use burn::module::Param;
use burn::optim::AdamConfig;
use burn::prelude::*;
use reburn_diff::{grad, tree};
use reburn_meta::optim::adam;
use reburn_meta::{AlgorithmConfig, MetaLearner, Method, Objective, Trainer, TrainerConfig};
use reburn_test_support::{assert_close, ndarray, values};

use crate::common::*;

#[derive(Module, Debug)]
struct Sum {
    first: Weight,
    second: Weight,
}

impl Sum {
    fn values(&self) -> Vec<f64> {
        [values(&self.first.val()), values(&self.second.val())].concat()
    }
}

/// The toy, with the mean of two weights for its one.
fn learner(method: Method) -> MetaLearner<Sum, Tensor<2>, Tensor<2>> {
    let forward = |m: &Sum, x: Tensor<2>| x * ((m.first.val() + m.second.val()) / 2.0).unsqueeze();
    AlgorithmConfig::new(method, 0.25).init(Objective::regression(forward)).unwrap()
}

#[test]
fn a_tie_survives_devices_training_and_checkpoints() {
    let (shared, learner) = (weight(1.0), learner(Method::MetaSgd));
    let tied = Sum { first: shared.clone(), second: shared };
    let on_tape = tied.first.clone().train();
    for model in [tied.valid(), tied, Sum { first: on_tape.clone(), second: on_tape }] {
        let start = learner.init(model).unwrap();
        for learner in [learner.clone(), learner.clone().with_devices([ndarray()])] {
            assert_tree(&learner.gradient(&start, &toy().1).unwrap(), &[9.0, -3.0, -6.0]);
        }

        let folder = tempfile::tempdir().unwrap();
        let fit = |config: TrainerConfig| {
            let trainer = Trainer::new(&learner, config.with_learning_rate(0.1));
            trainer.fit(start.clone(), |_| toy().1).unwrap().meta
        };
        let resuming =
            |steps| TrainerConfig::new(steps).with_output(folder.path()).with_resume(true);
        assert_close(&fit(resuming(1)).model.values(), &[1.1, 1.1], 1e-5);
        let loaded = start.load_checkpoint(folder.path().join("checkpoint.bpk")).unwrap();
        assert_eq!(tree::describe(&loaded), tree::describe(&start));
        assert_eq!(fit(resuming(3)).model.values(), fit(TrainerConfig::new(3)).model.values());
    }
}

#[test]
fn a_clone_with_other_values_is_a_parameter_of_its_own() {
    // The mean is still 1, and both have the same slope, so their gradients look tied.
    let first = weight(0.0);
    let model = Sum { second: first.clone().map(|w| w + 2.0), first };
    let learner = learner(Method::MetaSgd);
    let start = learner.init(model).unwrap();
    assert_eq!(start.learned.len(), 2);
    let adapted = learner.adapt(&start, &toy().1.get(0).support, 1).unwrap();
    assert_close(&adapted.values(), &[0.5, 2.5], 1e-12);

    let mut stepped = start.clone();
    learner.step(&mut AdamConfig::new().init(), 0.1, &mut stepped, &toy().1).unwrap();
    assert_close(&stepped.model.values(), &[0.1, 2.1], 1e-5);

    let folder = tempfile::tempdir().unwrap();
    let fit = |config: TrainerConfig| {
        let trainer = Trainer::new(&learner, config.with_learning_rate(0.1));
        trainer.fit(start.clone(), |_| toy().1).unwrap().meta.model.values()
    };
    let resuming = |steps| TrainerConfig::new(steps).with_output(folder.path()).with_resume(true);
    assert_close(&fit(resuming(1)), &[0.1, 2.1], 1e-5);
    assert_eq!(fit(resuming(3)), fit(TrainerConfig::new(3)));
}

#[derive(Module, Debug)]
struct Autoencoder {
    encoder: Param<Tensor<2>>,
    decoder: Param<Tensor<2>>,
}

#[test]
fn a_transposed_clone_trains_as_the_transpose_of_one_weight() {
    let weight = Param::from_tensor(Source::new(1).tensor([1, 3]));
    let model =
        Autoencoder { decoder: weight.clone().map(Tensor::transpose), encoder: weight.clone() };
    let tasks = |step: usize| Source::new(step as u64).sines(2, 4);
    let config = AlgorithmConfig::new(Method::MetaSgd, 0.01);

    let forward =
        |w: &Param<Tensor<2>>, x: Tensor<2>| x.matmul(w.val()).tanh().matmul(w.val().transpose());
    let single = config.init(Objective::regression(forward)).unwrap();
    let expected =
        Trainer::new(&single, TrainerConfig::new(3)).fit(single.init(weight).unwrap(), tasks);
    let expected = flat(&expected.unwrap().meta.model);

    let forward =
        |m: &Autoencoder, x: Tensor<2>| x.matmul(m.encoder.val()).tanh().matmul(m.decoder.val());
    let (learner, folder) =
        (config.init(Objective::regression(forward)).unwrap(), tempfile::tempdir().unwrap());
    let fit = |steps| {
        let config = TrainerConfig::new(steps).with_output(folder.path()).with_resume(true);
        Trainer::new(&learner, config).fit(learner.init(model.clone()).unwrap(), tasks).unwrap()
    };
    fit(1);
    let Autoencoder { encoder, decoder } = fit(3).meta.model;
    assert_close(&values(&encoder.val()), &expected, 1e-12);
    assert_close(&values(&decoder.val()), &expected, 1e-12);
}

#[test]
fn an_optimizer_keeps_namesakes_apart() {
    let first = weight(0.0);
    let model = Sum { second: first.clone().map(|w| w + 2.0), first };
    let slope = grad(|m: Sum| m.first.val() - m.second.val(), &model);
    let (model, _) = adam(0.5).step(&model, &slope, adam(0.5).init(&model));
    assert_close(&model.values(), &[-0.5, 2.5], 1e-7);
}
