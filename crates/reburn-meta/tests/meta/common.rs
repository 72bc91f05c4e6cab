//! Small models, tasks and checks that several test modules use.

use burn::module::{ModuleMapper, Param};
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::DType;
use burn::tensor::activation::relu;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn_diff::{Engine, Settings, Tree, tree};
use reburn_meta::{Objective, Task, Tasks};
use reburn_test_support::{assert_close, f64_tensor, flex, values};

pub type Points = Tasks<Tensor<2>, Tensor<2>>;
pub type Images = Tasks<Tensor<4>, Tensor<1, Int>>;
pub type Weight = Param<Tensor<1>>;

pub fn vector(elements: &[f64]) -> Tensor<1> {
    f64_tensor(elements, &flex())
}

pub fn scalar(value: f64) -> Tensor<1> {
    vector(&[value])
}

pub fn weight(value: f64) -> Weight {
    Param::from_tensor(scalar(value))
}

/// A tree's trainable elements.
pub fn flat<X: Tree<K>, K>(tree: &X) -> Vec<f64> {
    values(&tree::flatten(tree))
}

#[track_caller]
pub fn assert_tree<X: Tree<K>, K>(tree: &X, expected: &[f64]) {
    assert_close(&flat(tree), expected, 1e-9);
}

#[track_caller]
pub fn assert_mentions(error: impl ToString, words: &[&str]) {
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

pub fn on_both_engines(check: impl Fn()) {
    for engine in [Engine::Compiled, Engine::Burn] {
        Settings::new().with_engine(engine).scope(&check);
    }
}

/// The slope of `f` at 0.
pub fn central_difference(f: impl Fn(f64) -> f64) -> f64 {
    (f(1e-6) - f(-1e-6)) / 2e-6
}

/// The model `w x`, which for x = 1 has the inner loss (w - 3)² and the outer loss (w - 5)².
pub fn toy() -> (Objective<Weight, Tensor<2>, Tensor<2>>, Points) {
    let point = |y: f64| (scalar(1.0).unsqueeze(), scalar(y).unsqueeze());
    let objective = Objective::regression(|w: &Weight, x: Tensor<2>| x * w.val().unsqueeze());
    (objective, Task { support: point(3.0), query: point(5.0) }.into())
}

/// Seeded values, the same on every device.
pub struct Source {
    rng: Pcg64,
    device: Device,
    dtype: DType,
}

impl Source {
    pub fn new(seed: u64) -> Self {
        Self::on(seed, &flex(), DType::F64)
    }

    pub fn on(seed: u64, device: &Device, dtype: DType) -> Self {
        Self { rng: Pcg64::seed_from_u64(seed), device: device.clone(), dtype }
    }

    /// Uniform in ±1.
    pub fn tensor<const D: usize>(&mut self, shape: [usize; D]) -> Tensor<D> {
        let elements = (0..shape.iter().product()).map(|_| self.rng.random_range(-1.0..1.0_f64));
        Tensor::from_data(TensorData::new(elements.collect(), shape), (&self.device, self.dtype))
    }

    /// The module in this source's float type, with its parameters uniform in `±scale`.
    pub fn fill<M: reburn_diff::Model>(&mut self, module: M, scale: f64) -> M {
        struct Cast(DType);
        impl ModuleMapper for Cast {
            fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
                param.map(|tensor| tensor.cast(self.0))
            }
        }
        tree::map(&module.map(&mut Cast(self.dtype)), |leaf| self.tensor(leaf.dims()) * scale)
    }

    pub fn sines(&mut self, tasks: usize, shots: usize) -> Points {
        let amplitude = self.tensor([tasks, 1, 1]) * 2.45 + 2.55;
        let phase = (self.tensor([tasks, 1, 1]) + 1.0) * std::f64::consts::FRAC_PI_2;
        let mut points = || {
            let x = self.tensor([tasks, shots, 1]) * 5.0;
            (x.clone(), (x - phase.clone()).sin() * amplitude.clone())
        };
        Tasks::new(points(), points())
    }

    /// 3-way tasks of noise, with one shot and two queries of each class.
    pub fn images(&mut self, tasks: usize) -> Images {
        let mut examples = |count: usize| {
            let labels = (0..tasks * count).map(|index| (index % 3) as i32).collect();
            let labels = Tensor::from_data(TensorData::new(labels, [tasks, count]), &self.device);
            (self.tensor([tasks, count, 1, 6, 6]), labels)
        };
        Tasks::new(examples(3), examples(6))
    }

    pub fn mlp(&mut self, width: usize) -> Mlp {
        let sizes = [(1, width), (width, width), (width, 1)];
        let layers = sizes.map(|(from, to)| LinearConfig::new(from, to).init(&self.device)).into();
        self.fill(Mlp { layers }, (width as f64).powf(-0.5))
    }

    pub fn convnet(&mut self) -> ConvNet {
        let block = |channels| Block {
            conv: Conv2dConfig::new([channels, 4], [3, 3])
                .with_stride([2, 2])
                .with_padding(PaddingConfig2d::Explicit(1, 1, 1, 1))
                .init(&self.device),
            norm: BatchNormConfig::new(4).init(&self.device),
        };
        let head = LinearConfig::new(4, 3).init(&self.device);
        self.fill(ConvNet { blocks: vec![block(1), block(4)], head }, 0.8)
    }
}

/// The network of the sinusoid task.
#[derive(Module, Debug)]
pub struct Mlp {
    pub layers: Vec<Linear>,
}

impl Mlp {
    pub fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        let hidden = self.layers[..2].iter().fold(x, |x, layer| relu(layer.forward(x)));
        self.layers[2].forward(hidden)
    }

    pub fn objective() -> Objective<Self, Tensor<2>, Tensor<2>> {
        Objective::regression(Self::forward)
    }
}

#[derive(Module, Debug)]
pub struct Block {
    conv: Conv2d,
    pub norm: BatchNorm,
}

/// A small copy of the network of the Omniglot task.
#[derive(Module, Debug)]
pub struct ConvNet {
    pub blocks: Vec<Block>,
    head: Linear,
}

impl ConvNet {
    pub fn embed(&self, x: Tensor<4>) -> Tensor<2> {
        let step = |x, block: &Block| relu(block.norm.forward(block.conv.forward(x)));
        self.blocks.iter().fold(x, step).flatten::<3>(2, 3).mean_dim(2).squeeze_dim(2)
    }

    pub fn forward(&self, x: Tensor<4>) -> Tensor<2> {
        self.head.forward(self.embed(x))
    }

    pub fn objective() -> Objective<Self, Tensor<4>, Tensor<1, Int>> {
        Objective::classification(3, Self::forward).with_embedding(Self::embed)
    }
}
