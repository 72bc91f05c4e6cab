//! Second-order MAML: the value and gradient of the mean query loss after SGD on each task.

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::{MseLoss, Reduction};
use burn::nn::pool::{MaxPool2d, MaxPool2dConfig};
use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::activation::relu;
use reburn::diff::{Model, grad, tree, value_and_grad, vmap};

use super::{Draws, Mlp, Workload, bind, cross_entropy};

const WAYS: usize = 5;

#[derive(Clone, Copy)]
pub struct Sinusoids {
    pub width: usize,
    pub tasks: usize,
    pub points: usize,
}

#[derive(Clone, Copy)]
pub struct Convnet {
    pub channels: usize,
    pub tasks: usize,
    pub side: usize,
    /// Whether max-pooling halves the image, in place of a stride.
    pub pooled: bool,
}

pub fn sine(Sinusoids { width, tasks, points }: Sinusoids, mut draws: Draws) -> Box<dyn Workload> {
    let model = draws.mlp(&[1, width, width, 1]);
    let mut set = || (draws.normal([tasks, points, 1]), draws.normal([tasks, points, 1]));
    let loss = |model: &Mlp, (x, y): (Tensor<2>, Tensor<2>)| {
        MseLoss::new().forward(model.forward(x, relu), y, Reduction::Mean)
    };
    bind((model, (set(), set())), move |(model, batch)| {
        value_and_grad(
            |model| vmap(|task| query_loss(&model, task, loss, 0.01, 5), &batch).mean(),
            &model,
        )
    })
}

pub fn conv(config: Convnet, mut draws: Draws) -> Box<dyn Workload> {
    // Batch norm uses each batch's own statistics on an autodiff device only.
    let device = draws.device.autodiff();
    draws.device = device.clone();
    let model = draws.parameters(&Network::new(config, &device));
    let labels = Tensor::<1, Int>::arange(0..WAYS as i64, &device)
        .unsqueeze::<2>()
        .repeat_dim(0, config.tasks);
    let mut set =
        || (draws.normal([config.tasks, WAYS, 1, config.side, config.side]), labels.clone());
    let loss =
        |model: &Network, (x, y): (Tensor<4>, Tensor<1, Int>)| cross_entropy(model.forward(x), y);
    bind((model, (set(), set())), move |(model, batch)| {
        value_and_grad(
            |model| vmap(|task| query_loss(&model, task, loss, 0.4, 1), &batch).mean(),
            &model,
        )
    })
}

fn query_loss<M: Model, S: Clone>(
    start: &M,
    (support, query): (S, S),
    loss: impl Fn(&M, S) -> Tensor<1>,
    rate: f64,
    steps: usize,
) -> Tensor<1> {
    let adapted = (0..steps).fold(start.clone(), |model, _| {
        let slope = grad(|model: M| loss(&model, support.clone()), &model);
        tree::zip(&model, &slope, |weights, slope| weights - slope * rate)
    });
    loss(&adapted, query)
}

#[derive(Module, Debug)]
struct Network {
    convolutions: Vec<Conv2d>,
    norms: Vec<BatchNorm>,
    pool: Option<MaxPool2d>,
    head: Linear,
}

impl Network {
    fn new(Convnet { channels, pooled, .. }: Convnet, device: &Device) -> Self {
        let convolution = |inputs| {
            Conv2dConfig::new([inputs, channels], [3, 3])
                .with_stride([if pooled { 1 } else { 2 }; 2])
                .with_padding(PaddingConfig2d::Explicit(1, 1, 1, 1))
                .init(device)
        };
        Self {
            convolutions: [1, channels, channels, channels].map(convolution).into(),
            norms: (0..4).map(|_| BatchNormConfig::new(channels).init(device)).collect(),
            pool: pooled.then(|| MaxPool2dConfig::new([2, 2]).with_strides([2, 2]).init()),
            head: LinearConfig::new(channels, WAYS).init(device),
        }
    }

    fn forward(&self, mut x: Tensor<4>) -> Tensor<2> {
        for (convolution, norm) in self.convolutions.iter().zip(&self.norms) {
            x = relu(norm.forward(convolution.forward(x)));
            if let Some(pool) = &self.pool {
                x = pool.forward(x);
            }
        }
        self.head.forward(x.flatten::<3>(2, 3).mean_dim(2).squeeze_dim(2))
    }
}
