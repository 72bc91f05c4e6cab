//! Runs that earlier releases stored, and runs read with other settings.

use std::fs;
use std::path::PathBuf;

use burn::module::ParamGroup;
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::tensor::DType;
use reburn_meta::{
    Algorithm, AlgorithmConfig, LinearSolver, LogEntry, MetaGradient, MetaLearner, MetaModel,
    Method, Normalization, Task, Trainer, TrainerConfig,
};
use reburn_test_support::assert_close;
use tempfile::{TempDir, tempdir};

use crate::common::*;
use crate::half_precision::{one, toy_task};

fn holding(bytes: &[u8]) -> TempDir {
    let folder = tempdir().unwrap();
    fs::write(checkpoint(&folder), bytes).unwrap();
    folder
}

fn checkpoint(folder: &TempDir) -> PathBuf {
    folder.path().join("checkpoint.bpk")
}

fn resuming(folder: &TempDir, steps: usize) -> TrainerConfig {
    TrainerConfig::new(steps).with_output(folder.path()).with_resume(true)
}

#[test]
fn a_run_of_version_1_opens_whole() {
    // Three steps of the run below, with its log.
    let folder = holding(include_bytes!("../fixtures/checkpoint-v1-convnet.bpk"));
    let log = include_str!("../fixtures/log-v1.jsonl");
    let entries: Vec<LogEntry> = log.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let config = AlgorithmConfig::new(Method::MamlPlusPlus, 0.1).with_steps(2);
    let learner = config.init(ConvNet::objective()).unwrap();
    let (start, validation) =
        (learner.init(Source::new(1).convnet()).unwrap(), Source::new(9).images(2));

    let loaded = start.load_checkpoint(checkpoint(&folder)).unwrap();
    let score = learner.evaluate(&loaded, &validation, 1).unwrap()[1];
    assert_close(&[score.loss.mean], &[entries[2].validation.unwrap().loss.mean], 1e-9);

    let fit = |config: TrainerConfig| {
        let config = config.with_learning_rate(0.02).with_log_interval(1).with_label("noise");
        let trainer = Trainer::new(&learner, config.with_seed(7));
        trainer.fit(start.clone(), |step| Source::new(step as u64).images(2)).unwrap()
    };
    let (resumed, unbroken) = (fit(resuming(&folder, 5)), fit(TrainerConfig::new(5)));
    assert_eq!(resumed.history[..3], entries);
    assert!(fs::read_to_string(folder.path().join("log.jsonl")).unwrap().starts_with(log));
    // A bias before batch norm has a gradient of rounding errors, which Adam scales up by 1e8.
    assert_close(&flat(&resumed.meta), &flat(&unbroken.meta), 1e-7);
}

#[test]
fn half_precision_resumes_from_either_version() {
    // The toy in bf16 under Meta-SGD, after one step at 0.125.
    let samples: [&[u8]; 2] = [
        include_bytes!("../fixtures/checkpoint-v1-bf16.bpk"),
        include_bytes!("../fixtures/checkpoint-v2-bf16.bpk"),
    ];
    let learner = AlgorithmConfig::new(Method::MetaSgd, 0.25).init(toy().0).unwrap();
    for folder in samples.map(holding) {
        let start = learner.init(one(DType::BF16)).unwrap();
        let loaded = start.load_checkpoint(checkpoint(&folder)).unwrap();
        assert_eq!((flat(&loaded), loaded.learned[0].dtype()), (vec![1.125, 1.125], DType::F32));

        let other = AlgorithmConfig::new(Method::MetaCurvature, 0.25).init(toy().0).unwrap();
        let refusal = other.init(one(DType::BF16)).unwrap().load_checkpoint(checkpoint(&folder));
        assert_mentions(refusal.unwrap_err(), &["algorithm meta-sgd, not meta-curvature"]);

        // A zero gradient leaves the moments: the step is 0.09 / 0.19 / √(0.000999 / 0.001999).
        let Task { support, query: (x, y) } = toy_task(DType::BF16, 0.0).get(0);
        let still: Points = Task { support, query: (x * 0.0, y) }.into();
        let trainer = Trainer::new(&learner, resuming(&folder, 2).with_learning_rate(0.125));
        let resumed = trainer.fit(start, |_| still.clone()).unwrap();
        assert_close(&flat(&resumed.meta), &[1.125 + 0.125 * 0.67006; 2], 1.0 / 256.0);
    }
}

#[test]
fn a_run_is_not_read_with_other_settings() {
    let sines = |step| Source::new(step as u64).sines(1, 4);
    let open = |config: &AlgorithmConfig| {
        let learner = config.init(Mlp::objective()).unwrap();
        let meta = learner.init(Source::new(1).mlp(2)).unwrap();
        (learner, meta)
    };
    let base = |method| AlgorithmConfig::new(method, 0.01).with_steps(2);
    let (sgd, maml) = (base(Method::MetaSgd), base(Method::Maml).with_proximal(1.0));
    let (plus, reptile) = (base(Method::MamlPlusPlus), base(Method::Reptile));
    let implicit = MetaGradient::Implicit(LinearSolver::cg());
    let faster = AlgorithmConfig::new(Method::MetaSgd, 0.1).with_steps(2);
    // How it was trained, how it is read, the refusal, and whether it may still be loaded.
    let cases = [
        (&sgd, faster, "inner rate 0.01, not 0.1", false),
        (
            &sgd,
            sgd.clone().with_group(ParamGroup::from_predicate("1")),
            "adapted parameters",
            false,
        ),
        (&sgd, sgd.clone().with_normalization(Normalization::SupportOnly), "support-only", false),
        (&sgd, sgd.clone().with_proximal(2.0), "proximal strength 0, not 2", false),
        (&sgd, sgd.clone().with_steps(3), "inner steps 2, not 3", true),
        (&sgd, sgd.clone().with_meta_gradient(MetaGradient::FirstOrder), "first-order", true),
        (&plus, plus.clone().with_steps(1), "inner steps 2, not 1", false),
        (&maml, maml.clone().with_meta_gradient(implicit), "inner descent", false),
        (&maml, base(Method::Anil).with_proximal(1.0), "anil", false),
        (&reptile, reptile.clone().with_minibatches(2), "minibatches 1, not 2", true),
    ];
    for (trained, other, words, loads) in cases {
        let (folder, (learner, meta)) = (tempdir().unwrap(), open(trained));
        Trainer::new(&learner, resuming(&folder, 1)).fit(meta, sines).unwrap();
        let (path, (learner, meta)) = (checkpoint(&folder), open(&other));
        let bytes = fs::read(&path).unwrap();

        match meta.load_checkpoint(&path) {
            Ok(_) => assert!(loads, "{words}"),
            Err(error) => assert!(!loads && error.to_string().contains(words), "{error}"),
        }
        let error = Trainer::new(&learner, resuming(&folder, 2)).fit(meta, sines).unwrap_err();
        assert_mentions(error, &[path.to_str().unwrap(), words]);
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
}

#[test]
fn resuming_needs_adams_decays_but_not_the_same_use_of_memory() {
    let folder = tempdir().unwrap();
    let fit = |mode, config| {
        let learner = AlgorithmConfig::new(Method::Maml, 0.25).with_meta_gradient(mode);
        let learner = learner.init(toy().0)?;
        Trainer::new(&learner, config).fit(learner.init(weight(1.0))?, |_| toy().1)
    };
    fit(MetaGradient::Exact, resuming(&folder, 1)).unwrap();
    fit(MetaGradient::Checkpointed, resuming(&folder, 2)).unwrap();
    let config = resuming(&folder, 3).with_adam(AdamConfig::new().with_beta_2(0.9));
    assert_mentions(fit(MetaGradient::Exact, config).unwrap_err(), &["beta_2 0.999, not 0.9"]);
}

#[test]
fn learned_rates_are_not_used_by_another_learner_but_a_start_may_be() {
    let ((objective, tasks), config) = (toy(), AlgorithmConfig::new);
    let [slow, fast] =
        [0.01, 0.1].map(|rate| config(Method::MetaSgd, rate).init(objective.clone()).unwrap());
    let (meta, support) = (slow.init(weight(1.0)).unwrap(), tasks.get(0).support);
    let errors = [
        fast.evaluate(&meta, &tasks, 1).unwrap_err(),
        fast.gradient(&meta, &tasks).unwrap_err(),
        fast.adapt(&meta, &support, 1).unwrap_err(),
        Trainer::new(&fast, TrainerConfig::new(1)).fit(meta, |_| toy().1).unwrap_err(),
    ];
    errors.into_iter().for_each(|error| assert_mentions(error, &["inner rate 0.01, not 0.1"]));

    let [slow, fast] =
        [0.01, 0.25].map(|rate| config(Method::Maml, rate).init(objective.clone()).unwrap());
    assert_tree(&fast.adapt(&slow.init(weight(1.0)).unwrap(), &support, 1).unwrap(), &[2.0]);
}

#[test]
fn an_algorithm_of_ones_own_names_its_settings() {
    type Column = Tensor<2>;
    struct Scaled(f64);

    impl Algorithm<Weight, Column, Column> for Scaled {
        fn name(&self) -> &str {
            "scaled"
        }

        fn recorded_settings(&self) -> Vec<(&'static str, String)> {
            vec![("scale", self.0.to_string())]
        }

        fn loss(&self, meta: &MetaModel<Weight>, _: &Task<Column, Column>) -> Tensor<1> {
            meta.model.val() * self.0
        }

        fn predict(
            &self,
            _: &MetaModel<Weight>,
            _: &(Column, Column),
            x: Column,
            _: usize,
        ) -> Tensor<3> {
            x.unsqueeze()
        }
    }

    let folder = tempdir().unwrap();
    let [first, second] = [2.0, 3.0].map(|scale| MetaLearner::new(Scaled(scale), toy().0));
    let start = first.init(weight(1.0)).unwrap();
    Trainer::new(&first, resuming(&folder, 1)).fit(start.clone(), |_| toy().1).unwrap();
    assert_close(&flat(&start.load_checkpoint(checkpoint(&folder)).unwrap()), &[0.999], 1e-6);
    let refusal = second.init(weight(1.0)).unwrap().load_checkpoint(checkpoint(&folder));
    assert_mentions(refusal.unwrap_err(), &["scale 2, not 3"]);
}
