//! The model that the training scenarios share.

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::relu;

/// One input, and two hidden layers.
#[derive(Module, Debug)]
pub struct Perceptron {
    first: Linear,
    second: Linear,
    head: Linear,
}

impl Perceptron {
    pub fn new(width: usize, outputs: usize, device: &Device) -> Self {
        let layer = |inputs, outputs| LinearConfig::new(inputs, outputs).init(device);
        Self { first: layer(1, width), second: layer(width, width), head: layer(width, outputs) }
    }

    pub fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        self.head.forward(relu(self.second.forward(relu(self.first.forward(x)))))
    }
}
