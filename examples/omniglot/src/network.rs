//! The MAML paper's convolutional network, in stock burn layers.

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::activation::relu;

#[derive(Module, Debug)]
pub struct Network {
    blocks: Vec<Block>,
    head: Linear,
}

#[derive(Module, Debug)]
struct Block {
    conv: Conv2d,
    norm: BatchNorm,
}

impl Network {
    pub fn new(filters: usize, ways: usize, device: &Device) -> Self {
        // Batch norm would subtract a convolution's bias, so they have none.
        let block = |inputs| Block {
            conv: Conv2dConfig::new([inputs, filters], [3, 3])
                .with_stride([2, 2])
                .with_padding(PaddingConfig2d::Explicit(1, 1, 1, 1))
                .with_bias(false)
                .init(device),
            norm: BatchNormConfig::new(filters).init(device),
        };
        Self {
            blocks: [1, filters, filters, filters].map(block).into(),
            head: LinearConfig::new(filters, ways).init(device),
        }
    }

    /// `[images, 1, 28, 28]` to `[images, filters]`.
    pub fn embed(&self, images: Tensor<4>) -> Tensor<2> {
        let step = |x, block: &Block| relu(block.norm.forward(block.conv.forward(x)));
        self.blocks.iter().fold(images, step).flatten::<3>(2, 3).mean_dim(2).squeeze_dim(2)
    }

    /// `[images, 1, 28, 28]` to logits, `[images, ways]`.
    pub fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        self.head.forward(self.embed(images))
    }
}
