//! Second-order MAML: the value and gradient of the mean query loss after SGD on each task.

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::{MseLoss, Reduction};
use burn::nn::pool::{MaxPool2d, MaxPool2dConfig};
use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::activation::relu;
use reburn::diff::{Model, grad, tree, value_and_grad, vmap};

use super::kinks::{near_ties, near_zero};
use super::{Draws, Mlp, Workload, bind_kinked, cross_entropy};

const WAYS: usize = 5;

#[derive(Clone, Copy)]
pub struct Sinusoids {
    pub width: usize,
    pub tasks: usize,
    pub points: usize,
    pub rate: f64,
}

#[derive(Clone, Copy)]
pub struct Convnet {
    pub channels: usize,
    pub tasks: usize,
    pub side: usize,
    /// Whether max-pooling halves the image, in place of a stride.
    pub pooled: bool,
    pub rate: f64,
}

pub fn sine(config: Sinusoids, mut draws: Draws) -> Box<dyn Workload> {
    let Sinusoids { width, tasks, points, rate } = config;
    let model = draws.mlp(&[1, width, width, 1]);
    let mut set = || (draws.normal([tasks, points, 1]), draws.normal([tasks, points, 1]));
    let loss = |model: &Mlp, (x, y): (Tensor<2>, Tensor<2>)| {
        MseLoss::new().forward(model.forward(x, relu), y, Reduction::Mean)
    };
    let close_calls = |model: &Mlp, (x, _): (Tensor<2>, Tensor<2>)| {
        let mut counts = Vec::new();
        model.forward(x, |x| {
            counts.push(near_zero(x.clone()));
            relu(x)
        });
        counts
    };
    let inner = Descent { loss, rate, steps: 5 };
    bind_kinked(
        (model, (set(), set())),
        move |(model, batch)| {
            value_and_grad(
                |model| vmap(|task| inner.query_loss(&model, task), &batch).mean(),
                &model,
            )
        },
        move |(model, batch)| {
            vmap(|task| inner.total(&model, task, close_calls), &batch).squeeze_dim::<1>(1)
        },
    )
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
    let loss = |model: &Network, (x, y): (Tensor<4>, Tensor<1, Int>)| {
        cross_entropy(model.forward(x, relu), y)
    };
    let close_calls = |model: &Network, (x, _): (Tensor<4>, Tensor<1, Int>)| {
        let mut counts = Vec::new();
        model.forward(x, |x| {
            counts.push(near_zero(x.clone()));
            counts.extend(model.pool.is_some().then(|| near_ties(x.clone())));
            relu(x)
        });
        counts
    };
    let inner = Descent { loss, rate: config.rate, steps: 1 };
    bind_kinked(
        (model, (set(), set())),
        move |(model, batch)| {
            value_and_grad(
                |model| vmap(|task| inner.query_loss(&model, task), &batch).mean(),
                &model,
            )
        },
        move |(model, batch)| {
            vmap(|task| inner.total(&model, task, close_calls), &batch).squeeze_dim::<1>(1)
        },
    )
}

/// SGD on a task's support set.
#[derive(Clone, Copy)]
struct Descent<L> {
    loss: L,
    rate: f64,
    steps: usize,
}

impl<L> Descent<L> {
    fn step<M: Model, S: Clone>(&self, model: &M, support: &S) -> M
    where
        L: Fn(&M, S) -> Tensor<1>,
    {
        let slope = grad(|model: M| (self.loss)(&model, support.clone()), model);
        tree::zip(model, &slope, |weights, slope| weights - slope * self.rate)
    }

    fn query_loss<M: Model, S: Clone>(&self, start: &M, (support, query): (S, S)) -> Tensor<1>
    where
        L: Fn(&M, S) -> Tensor<1>,
    {
        let adapted = (0..self.steps).fold(start.clone(), |model, _| self.step(&model, &support));
        (self.loss)(&adapted, query)
    }

    /// The sum of what `count` finds in each forward pass of [`query_loss`](Self::query_loss).
    fn total<M: Model, S: Clone>(
        &self,
        start: &M,
        (support, query): (S, S),
        count: impl Fn(&M, S) -> Vec<Tensor<1>>,
    ) -> Tensor<1>
    where
        L: Fn(&M, S) -> Tensor<1>,
    {
        let (mut model, mut counts) = (start.clone(), Vec::new());
        for _ in 0..self.steps {
            counts.extend(count(&model, support.clone()));
            model = self.step(&model, &support);
        }
        counts.extend(count(&model, query));
        Tensor::cat(counts, 0).sum()
    }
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

    fn forward(
        &self,
        mut x: Tensor<4>,
        mut activation: impl FnMut(Tensor<4>) -> Tensor<4>,
    ) -> Tensor<2> {
        for (convolution, norm) in self.convolutions.iter().zip(&self.norms) {
            x = activation(norm.forward(convolution.forward(x)));
            if let Some(pool) = &self.pool {
                x = pool.forward(x);
            }
        }
        self.head.forward(x.flatten::<3>(2, 3).mean_dim(2).squeeze_dim(2))
    }
}
