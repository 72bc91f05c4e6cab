//! The adapter, in a real run of burn's `Learner`.

use burn::data::dataloader::DataLoaderBuilder;
use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::InMemDataset;
use burn::module::Param;
use burn::optim::SgdConfig;
use burn::prelude::*;
use burn_train::{
    ClassificationOutput, InferenceStep, Learner, LearnerSummary, LearningResult,
    SupervisedTraining, TrainOutput, TrainStep,
};
use reburn_metrics::prelude::*;
use reburn_metrics::train::TrainMetric;
use reburn_test_support::{assert_close, flex, values};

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

fn train(folder: &std::path::Path, task: Task) -> LearningResult<Slope> {
    let loader = || {
        DataLoaderBuilder::new(Stack)
            .batch_size(3)
            .set_device(flex())
            .build(InMemDataset::new(SAMPLES.to_vec()))
    };
    let model = Slope { w: Param::from_tensor(Tensor::ones([1, 1], &flex().autodiff())) };
    let recall = TrainMetric::new("Recall", Recall::new(task), Goal::Maximize).unwrap();
    SupervisedTraining::new(folder, loader(), loader())
        .metric_train_numeric(recall.clone())
        .metric_valid_numeric(recall)
        .metric_valid_numeric(TrainMetric::new("AUROC", Auroc::new(task), Goal::Maximize).unwrap())
        .metric_valid_numeric(TrainMetric::new("Loss", Mean::new(), Goal::Minimize).unwrap())
        .with_application_logger(None)
        .num_epochs(2)
        .launch(Learner::new(model, SgdConfig::new().init(), 0.05))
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
    let folder = tempfile::tempdir().unwrap();
    let error = format!("{:?}", train(folder.path(), task(3)).error.unwrap());
    assert!(error.contains("Recall::forward: predictions have shape [3, 2]"), "{error}");
}
