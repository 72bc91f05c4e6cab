//! A small model, whose tracked outputs have a form for every kind of metric.

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::sigmoid;
use burn::tensor::{Distribution, Gradients};
use reburn::metrics::detection::Objects;

pub const ROWS: usize = 6;
pub const CLASSES: usize = 3;

/// One batch. Every float tensor is tracked.
pub struct Outputs {
    /// `[ROWS, CLASSES]`.
    pub logits: Tensor<2>,
    /// `[ROWS]`, the true classes.
    pub labels: Tensor<1, Int>,
    /// `[ROWS]`, between 0 and 1.
    pub scores: Tensor<1>,
    /// `[ROWS]`, 0 or 1.
    pub hits: Tensor<1, Int>,
    /// `[ROWS]`, real targets for the scores.
    pub targets: Tensor<1>,
    /// `[1, 1, ROWS, CLASSES]`, the logits as an image.
    pub image: Tensor<4>,
    /// A scalar.
    pub loss: Tensor<1>,
}

impl Outputs {
    pub fn multiclass(&self) -> (Tensor<2>, Tensor<1, Int>) {
        (self.logits.clone(), self.labels.clone())
    }

    pub fn binary(&self) -> (Tensor<1>, Tensor<1, Int>) {
        (self.scores.clone(), self.hits.clone())
    }

    pub fn values(&self) -> Tensor<1> {
        self.scores.clone()
    }

    pub fn weighted(&self) -> (Tensor<1>, Tensor<1, Int>, Tensor<1>) {
        (self.scores.clone(), self.hits.clone(), self.targets.clone())
    }

    pub fn multilabel(&self) -> (Tensor<2>, [[i64; CLASSES]; ROWS]) {
        (self.logits.clone(), [[0, 1, 1]; ROWS])
    }

    pub fn pairs(&self) -> (Tensor<1>, Tensor<1>) {
        (self.scores.clone(), self.targets.clone())
    }

    pub fn images(&self) -> (Tensor<4>, Tensor<4>) {
        (self.image.clone(), self.image.clone())
    }

    pub fn ranked(&self) -> (Tensor<1>, Tensor<1, Int>, Tensor<1, Int>) {
        (self.scores.clone(), self.hits.clone(), self.labels.clone())
    }

    pub fn clusters(&self) -> (Tensor<1, Int>, Tensor<1, Int>) {
        (self.hits.clone(), self.labels.clone())
    }

    pub fn detections(&self) -> (Objects, Objects) {
        let objects = Objects::from_boxes([[0.0, 0.0, 1.0, 1.0]; ROWS], &self.labels);
        (objects.clone().with_scores(&self.scores), objects)
    }

    pub fn texts(&self) -> ([&'static str; 1], [&'static str; 1]) {
        (["the tide turns at noon"], ["the tide turns at night"])
    }
}

pub struct Model {
    layer: Linear,
    inputs: Tensor<2>,
}

impl Model {
    pub fn new(device: &Device, width: usize) -> Self {
        let layer = LinearConfig::new(width, CLASSES).init(device);
        Self { layer, inputs: Tensor::random([ROWS, width], Distribution::Default, device) }
    }

    pub fn forward(&self) -> Outputs {
        let device = self.inputs.device();
        // The layer saves this new tensor for its backward pass.
        let logits = self.layer.forward(self.inputs.clone() - 0.5);
        let scores = sigmoid(logits.clone().sum_dim(1).reshape([ROWS]));
        // The loss depends on every output, so that its backward pass consumes them all.
        let targets = scores.clone().square();
        let image = logits.clone().reshape([1, 1, ROWS, CLASSES]);
        Outputs {
            logits,
            labels: Tensor::from_ints([0, 1, 2, 2, 1, 0], &device),
            hits: Tensor::from_ints([0, 1, 1, 0, 1, 0], &device),
            loss: targets.clone().sum() + image.clone().sum(),
            scores,
            targets,
            image,
        }
    }

    /// The least that the graph of one forward pass holds.
    pub fn graph_bytes(&self) -> isize {
        (self.inputs.shape().num_elements() * size_of::<f32>()) as isize
    }

    pub fn is_reached_by(&self, gradients: Gradients) -> bool {
        self.layer.weight.grad(&gradients).is_some()
    }
}
