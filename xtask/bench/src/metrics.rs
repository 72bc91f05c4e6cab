//! The metric workloads: one epoch of updates on ready batches, and its result.

use std::hint::black_box;

use burn::prelude::*;
use burn::tensor::Distribution;
use reburn::metrics::input::Labelled;
use reburn::metrics::prelude::*;

/// `metrics-multiclass`: accuracy, F1 and the confusion matrix, over 200 batches of 256 samples
/// with 100 classes.
pub fn multiclass(device: &Device) -> Box<dyn FnMut()> {
    let task = Task::multiclass(100, Predictions::Logits);
    let accuracy = Accuracy::new(task).with_average(Average::Macro);
    let logits = || Tensor::<2>::random([256, 100], Distribution::Normal(0.0, 1.0), device);
    let batches = (0..200).map(|_| (logits(), labels(256, 100, device))).collect();
    epoch((accuracy, F1::new(task), ConfusionMatrix::new(task)), batches)
}

/// `metrics-auroc`: the exact binary AUROC, over 1,000 batches of 1,000 scores.
pub fn auroc(device: &Device) -> Box<dyn FnMut()> {
    let scores = || Tensor::<1>::random([1000], Distribution::Default, device);
    let batches = (0..1000).map(|_| (scores(), labels(1000, 2, device))).collect();
    epoch(Auroc::new(Task::binary(Predictions::Probabilities)), batches)
}

/// `metrics-perplexity`: perplexity and the log loss, over 4 batches of 2 sequences of 128 tokens
/// from a vocabulary of 50,000.
pub fn perplexity(device: &Device) -> Box<dyn FnMut()> {
    const VOCABULARY: usize = 50_000;
    let normal = Distribution::Normal(0.0, 1.0);
    let logits = || Tensor::<3>::random([2, 128, VOCABULARY], normal, device);
    let tokens = || labels(256, VOCABULARY as i64, device).reshape([2, 128]);
    let task = Task::multiclass(VOCABULARY, Predictions::Logits).with_classes_last();
    let metrics = (Perplexity::new(VOCABULARY, Predictions::Logits), LogLoss::new(task));
    epoch(metrics, (0..4).map(|_| (logits(), tokens())).collect())
}

fn labels(count: usize, classes: i64, device: &Device) -> Tensor<1, Int> {
    let labels: Vec<i64> = (0..count).map(|_| rand::random_range(0..classes)).collect();
    Tensor::from_ints(labels.as_slice(), device)
}

fn epoch<const D: usize, const E: usize>(
    definition: impl Definition<Input = Labelled>,
    batches: Vec<(Tensor<D>, Tensor<E, Int>)>,
) -> Box<dyn FnMut()> {
    let mut metric = definition.init().expect("the settings are valid");
    Box::new(move || {
        metric.reset();
        for (predictions, targets) in &batches {
            metric.update((predictions, targets)).expect("the batch is valid");
        }
        black_box(metric.compute().expect("every batch was valid"));
    })
}
