//! The adapter, in a real run of burn's `Learner`.

use std::path::Path;
use std::sync::{Mutex, Once};

use burn::data::dataloader::DataLoaderBuilder;
use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::InMemDataset;
use burn::module::Param;
use burn::optim::SgdConfig;
use burn::prelude::*;
use burn_train::checkpoint::MetricCheckpointingStrategy;
use burn_train::metric::store::{Aggregate, Direction, Split};
use burn_train::{
    ClassificationOutput, InferenceStep, Learner, LearnerSummary, LearningResult,
    SupervisedTraining, TrainOutput, TrainStep,
};
use reburn_metrics::ErrorKind;
use reburn_metrics::prelude::*;
use reburn_metrics::train::TrainMetric;
use reburn_test_support::{assert_close, flex, values};

use crate::refusals::assert_refused;

type Training = SupervisedTraining<Slope>;
type Sample = (f32, i32);
type Batch = (Tensor<2>, Tensor<1, Int>);

/// In batches of 3, 3 and 1. The last has one class, so it has no AUROC of its own.
const SAMPLES: [Sample; 7] =
    [(-2.0, 0), (3.0, 1), (-1.0, 0), (1.0, 0), (-0.5, 1), (-3.0, 1), (2.0, 1)];

/// Logits (0, w·x).
#[derive(Module, Debug)]
struct Slope {
    w: Param<Tensor<2>>,
}

impl Slope {
    fn classify(&self, (x, targets): Batch) -> ClassificationOutput {
        let logits = Tensor::cat(vec![x.zeros_like(), x * self.w.val()], 1);
        let loss = LogLoss::new(task(2)).on_graph((logits.clone(), targets.clone()));
        ClassificationOutput::new(loss, logits, targets)
    }
}

impl TrainStep for Slope {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> TrainOutput<ClassificationOutput> {
        let output = self.classify(batch);
        TrainOutput::new(self, output.loss.backward(), output)
    }
}

impl InferenceStep for Slope {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> ClassificationOutput {
        self.classify(batch)
    }
}

struct Stack;

impl Batcher<Sample, Batch> for Stack {
    fn batch(&self, samples: Vec<Sample>, device: &Device) -> Batch {
        let (x, targets): (Vec<f32>, Vec<i32>) = samples.into_iter().unzip();
        (
            Tensor::<1>::from_floats(&x[..], device).unsqueeze_dim(1),
            Tensor::from_ints(&targets[..], device),
        )
    }
}

fn task(classes: usize) -> Task {
    Task::multiclass(classes, Predictions::Logits)
}

fn training(folder: &Path) -> Training {
    let loader = || {
        DataLoaderBuilder::new(Stack)
            .batch_size(3)
            .set_device(flex())
            .build(InMemDataset::new(SAMPLES.to_vec()))
    };
    SupervisedTraining::new(folder, loader(), loader()).with_application_logger(None).num_epochs(2)
}

fn launch(training: Training) -> LearningResult<Slope> {
    let model = Slope { w: Param::from_tensor(Tensor::ones([1, 1], &flex().autodiff())) };
    training.launch(Learner::new(model, SgdConfig::new().init(), 0.05))
}

fn train(folder: &Path, task: Task) -> LearningResult<Slope> {
    let recall = TrainMetric::new("Recall", Recall::new(task), Goal::Maximize).unwrap();
    let training = training(folder)
        .metric_train_numeric(recall.clone())
        .metric_valid_numeric(recall)
        .metric_valid_numeric(TrainMetric::new("AUROC", Auroc::new(task), Goal::Maximize).unwrap())
        .metric_valid_numeric(TrainMetric::new("Loss", Mean::new(), Goal::Minimize).unwrap());
    launch(training)
}

#[test]
fn a_learner_logs_the_value_of_each_whole_epoch() {
    let folder = tempfile::tempdir().unwrap();
    let result = train(folder.path(), task(2));
    assert!(result.error.is_none());
    let summary = LearnerSummary::new(folder.path(), &["Recall", "AUROC", "Loss"]).unwrap().metrics;
    let logged = |split: &[burn_train::MetricSummary], name: &str| -> Vec<f64> {
        let metric = split.iter().find(|metric| metric.name == name).unwrap();
        metric.entries.iter().map(|entry| entry.value).collect()
    };
    // While w stays positive the sign of x decides, and x ranks 8 of the 12 pairs rightly.
    let w = values(&result.model.w.val())[0];
    assert!(w > 0.0 && w < 0.99, "{w}");
    assert_close(&logged(&summary.train, "Recall"), &[7.0 / 12.0; 2], 1e-12);
    assert_close(&logged(&summary.valid, "Recall"), &[7.0 / 12.0; 2], 1e-12);
    assert_close(&logged(&summary.valid, "AUROC"), &[8.0 / 12.0; 2], 1e-12);
    let loss = |(x, y): Sample| (f64::from(1 - 2 * y) * w * f64::from(x)).exp().ln_1p() / 7.0;
    assert_close(&logged(&summary.valid, "Loss")[1..], &[SAMPLES.map(loss).iter().sum()], 1e-6);
}

#[test]
fn a_learner_reports_a_refused_batch() {
    assert!(warnings("Recall").is_empty());
    let folder = tempfile::tempdir().unwrap();
    let error = format!("{:?}", train(folder.path(), task(3)).error.unwrap());
    assert!(error.contains("Recall::forward: predictions have shape [3, 2]"), "{error}");
    assert_eq!(warnings(r#""Recall" is undefined (0/0"#), [""; 0], "the refusal is the cause");
}

#[test]
fn a_name_is_refused_unless_it_can_be_a_files() {
    let named = |name: &str| TrainMetric::new(name, Mean::new(), Goal::Minimize);
    assert_refused(named("val/AUROC"), ErrorKind::Config, r#""val/AUROC" holds '/'"#);
    assert_refused(named("../up"), ErrorKind::Config, "holds '/'");
    assert_refused(named("a\0b"), ErrorKind::Config, r"holds '\0'");
    assert_refused(named(&"é".repeat(126)), ErrorKind::Config, "252 bytes");

    let folder = tempfile::tempdir().unwrap();
    let (longest, others) = ("x".repeat(251), ["..", "F1@0.5 [macro]", "精度"]);
    let names = [&[&*longest], &others[..]].concat();
    let add = |training: Training, name: &&str| training.metric_valid_numeric(named(name).unwrap());
    assert!(launch(names.iter().fold(training(folder.path()), add)).error.is_none());
    let summary = LearnerSummary::new(folder.path(), &names).unwrap().metrics.valid;
    assert_eq!(Vec::from_iter(summary.iter().map(|metric| metric.entries.len())), [2; 4]);
}

/// The warnings of this process that hold `name`, from the first call on.
fn warnings(name: &str) -> Vec<String> {
    struct Recorder(Mutex<Vec<String>>);
    impl log::Log for Recorder {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            self.0.lock().unwrap().push(record.args().to_string());
        }
        fn flush(&self) {}
    }
    static RECORDER: Recorder = Recorder(Mutex::new(Vec::new()));
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| log::set_logger(&RECORDER).unwrap());
    log::set_max_level(log::LevelFilter::Warn);
    RECORDER.0.lock().unwrap().iter().filter(|line| line.contains(name)).cloned().collect()
}

#[test]
fn names_that_share_a_file_are_warned_of() {
    assert!(warnings("shared").is_empty());
    let folder = tempfile::tempdir().unwrap();
    let named = |name| TrainMetric::new(name, Mean::new(), Goal::Minimize).unwrap();
    let training = training(folder.path())
        .metric_train_numeric(named("in each split"))
        .metric_valid_numeric(named("in each split"))
        .metric_train_numeric(named("twice"))
        .metric_train_numeric(named("twice"))
        .metric_valid_numeric(named("shared file"))
        .metric_valid_numeric(named("shared_file"));
    assert!(launch(training).error.is_none());
    let [warning] = &warnings("shared")[..] else { panic!("{:?}", warnings("shared")) };
    assert!(warning.contains(r#""shared_file" logs to the same file as "shared file""#));
    assert_eq!([warnings("twice").len(), warnings("in each split").len()], [1, 0]);
}

#[test]
fn a_metric_that_saves_no_checkpoint_says_why() {
    assert!(warnings("followed").is_empty());
    // Without class 0 there is no pair to rank.
    for (task, is_defined) in [(task(2), true), (task(2).with_ignore_index(0), false)] {
        let folder = tempfile::tempdir().unwrap();
        let auroc = TrainMetric::new("followed", Auroc::new(task), Goal::Maximize).unwrap();
        let best = MetricCheckpointingStrategy::new(
            &auroc,
            Aggregate::Mean,
            Direction::Highest,
            Split::Valid,
        );
        let training = training(folder.path()).metric_valid_numeric(auroc);
        let training = training.with_default_checkpointers().with_checkpointing_strategy(best);
        assert!(launch(training).error.is_none());
        let saved = std::fs::read_dir(folder.path().join("checkpoint")).map_or(0, Iterator::count);
        assert_eq!((saved > 0, warnings("followed").len()), (is_defined, usize::from(!is_defined)));
    }
    let warning = &warnings("followed")[0];
    assert!(warning.contains("is undefined") && warning.contains("saves no checkpoint"));
}
