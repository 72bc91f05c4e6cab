//! Derivatives of convolutional networks of real size.

use burn::module::{ModuleMapper, Param};
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::pool::MaxPool2dConfig;
use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::Gradients;
use burn::tensor::activation::{leaky_relu, relu};
use reburn::diff::{Model, Program, compile, constant, grad, tree, vmap};

use super::{Draws, Leaves, Workload, bind, bind_plainly, cross_entropy, read};

const WAYS: usize = 5;

fn convolution(channels: [usize; 2], size: usize, stride: usize, device: &Device) -> Conv2d {
    let half = size / 2;
    Conv2dConfig::new(channels, [size; 2])
        .with_stride([stride; 2])
        .with_padding(PaddingConfig2d::Explicit(half, half, half, half))
        .with_bias(false)
        .init(device)
}

/// Four blocks, each of three layers and a shortcut.
#[derive(Module, Debug)]
struct ResNet {
    convolutions: Vec<Conv2d>,
    norms: Vec<BatchNorm>,
    head: Linear,
}

type Examples = (Tensor<4>, Tensor<1, Int>);

impl ResNet {
    fn loss(&self, (mut x, labels): Examples) -> Tensor<1> {
        let layer = |x, i: usize| self.norms[i].forward(self.convolutions[i].forward(x));
        let pool = MaxPool2dConfig::new([2, 2]).with_strides([2, 2]).init();
        for i in [0, 4, 8, 12] {
            let deep = layer(relu(layer(relu(layer(x.clone(), i)), i + 1)), i + 2);
            x = pool.forward(relu(deep + layer(x, i + 3)));
        }
        cross_entropy(self.head.forward(x.mean_dim(2).mean_dim(3).flatten(1, 3)), labels)
    }
}

/// The meta-gradient of a ResNet-12 through three steps, on two tasks of 5 + 25 images. Its first
/// block has `channels`, and each later one twice as many.
pub fn maml_resnet(channels: usize, side: usize, draws: Draws) -> Box<dyn Workload> {
    let mut draws = draws.with_autodiff();
    let device = &draws.device.clone();
    let widths = [3, channels, 2 * channels, 4 * channels, 8 * channels];
    let block = |w: &[usize]| [(w[0], w[1], 3), (w[1], w[1], 3), (w[1], w[1], 3), (w[0], w[1], 1)];
    let layer = |(inputs, outputs, size)| {
        (
            convolution([inputs, outputs], size, 1, device),
            BatchNormConfig::new(outputs).init(device),
        )
    };
    let (convolutions, norms) = widths.windows(2).flat_map(block).map(layer).unzip();
    let head = LinearConfig::new(widths[4], WAYS).init(device);
    let net = draws.parameters(&ResNet { convolutions, norms, head });
    let sets = [WAYS, 5 * WAYS].map(|count| {
        (draws.normal([2, count, 3, side, side]), draws.labels([2, count], WAYS as i32))
    });
    bind_plainly((net, <(_, _)>::from(sets)), |(net, tasks)| {
        let task = |net: &ResNet, (support, query): (Examples, Examples)| {
            let step = |net: ResNet, _| {
                let slope = grad(|net: ResNet| net.loss(support.clone()), &net);
                tree::zip(&net, &slope, |p, g| p - g * 0.01)
            };
            (0..3).fold(net.clone(), step).loss(query)
        };
        grad(|net: ResNet| vmap(|one| task(&net, one), &tasks).mean(), &net)
    })
}

#[derive(Module, Debug)]
struct Critic {
    convolutions: Vec<Conv2d>,
    head: Linear,
}

/// Three convolutions of stride two, the first of `channels`, and `count` images of 32 by 32.
fn critic(channels: usize, count: usize, draws: Draws) -> (Critic, Tensor<4>) {
    let mut draws = draws.with_autodiff();
    let device = &draws.device.clone();
    let widths = [3, channels, 2 * channels, 4 * channels];
    let convolutions = widths.windows(2).map(|w| convolution([w[0], w[1]], 3, 2, device)).collect();
    let head = LinearConfig::new(widths[3] * 4 * 4, 1).init(device);
    (draws.parameters(&Critic { convolutions, head }), draws.normal([count, 3, 32, 32]))
}

/// WGAN-GP's penalty on the norm of the critic's slope.
fn penalty(critic: impl Fn() -> Critic, x: &Tensor<4>) -> Tensor<1> {
    let score = |x: Tensor<4>| {
        let Critic { convolutions, head } = critic();
        let features = convolutions.iter().fold(x, |x, layer| leaky_relu(layer.forward(x), 0.2));
        head.forward(features.flatten::<2>(1, 3)).sum()
    };
    (grad(score, x).flatten::<2>(1, 3).square().sum_dim(1).sqrt() - 1.0).square().mean()
}

fn penalty_gradient((critic, x): (Critic, Tensor<4>)) -> Critic {
    grad(|critic: Critic| penalty(|| critic.clone(), &x), &critic)
}

/// The penalty's gradient, as one compiled function.
pub fn compiled_penalty(channels: usize, count: usize, draws: Draws) -> Box<dyn Workload> {
    bind_plainly(critic(channels, count, draws), penalty_gradient)
}

/// The same in burn's usual loop: a tracked result, and then `.backward()`.
pub fn tracked_penalty(channels: usize, count: usize, draws: Draws) -> Box<dyn Workload> {
    let (critic, x) = critic(channels, count, draws);
    Box::new(Tracked {
        arguments: (critic.train(), x),
        loss: |critic, x| penalty(|| constant(critic), x),
        compiled: penalty_gradient,
        gradients: None,
    })
}

/// Two convolutions that keep the shape of their input.
#[derive(Module, Debug)]
struct Pair {
    first: Conv2d,
    second: Conv2d,
}

impl Pair {
    /// With `count` images of 32 by 32.
    fn new(channels: usize, count: usize, draws: Draws) -> (Self, Tensor<4>) {
        let mut draws = draws.with_autodiff();
        let [first, second] = [(); 2].map(|()| convolution([channels; 2], 3, 1, &draws.device));
        (draws.parameters(&Self { first, second }), draws.normal([count, channels, 32, 32]))
    }

    fn loss(&self, x: &Tensor<4>) -> Tensor<1> {
        self.second.forward(relu(self.first.forward(x.clone()))).square().mean()
    }
}

fn pair_gradient((pair, x): (Pair, Tensor<4>)) -> Pair {
    grad(|pair: Pair| pair.loss(&x), &pair)
}

/// The gradient of two convolutions' weights, as one compiled function.
pub fn compiled_pair(channels: usize, count: usize, draws: Draws) -> Box<dyn Workload> {
    bind(Pair::new(channels, count, draws), pair_gradient)
}

/// The same with no transform of reburn's.
pub fn plain_pair(channels: usize, count: usize, draws: Draws) -> Box<dyn Workload> {
    let (pair, x) = Pair::new(channels, count, draws);
    let arguments = (pair.train(), x);
    Box::new(Tracked { arguments, loss: Pair::loss, compiled: pair_gradient, gradients: None })
}

/// A loss on burn's tape, and its backward pass.
struct Tracked<M> {
    arguments: (M, Tensor<4>),
    loss: fn(&M, &Tensor<4>) -> Tensor<1>,
    /// The same gradient as one function, whose program stands for it.
    compiled: fn((M, Tensor<4>)) -> M,
    gradients: Option<Gradients>,
}

impl<M: Model> Workload for Tracked<M> {
    fn call(&mut self) {
        let (model, x) = &self.arguments;
        self.gradients = None;
        self.gradients = Some((self.loss)(model, x).backward());
    }

    fn take_result(&mut self) -> Leaves {
        let slopes = |gradients| read(&self.arguments.0.clone().map(&mut Slopes(gradients)));
        self.gradients.take().map(slopes).unwrap_or_default()
    }

    fn program(&self) -> Program {
        compile(self.compiled).program(&self.arguments)
    }
}

/// Puts each parameter's gradient in its place.
struct Slopes(Gradients);

impl ModuleMapper for Slopes {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let value = param.val();
        let slope = value.grad(&self.0).unwrap_or_else(|| value.inner().zeros_like());
        Param::from_tensor(slope)
    }
}
