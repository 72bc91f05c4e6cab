//! The derivatives that are timed, written as a user would write them.

pub mod constrained;
pub mod curvature;
pub mod gaussian;
pub mod gpt;
pub mod images;
mod kinks;
pub mod maml;
pub mod physics;
pub mod pinn;
pub mod subsets;
pub mod vectors;

use std::marker::PhantomData;

use anyhow::{Context, Result};
use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::DType;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use reburn::diff::{Compiled, Model, Program, Settings, Statistics, Tape, Tree, compile, tree};
use reburn_examples::values;

/// The values of a tree's float tensors.
pub type Leaves = Vec<Vec<f64>>;

/// A compiled function with its arguments.
pub trait Workload {
    /// Calls it under the settings in force.
    fn call(&mut self);
    /// The tensors that the last call gave.
    fn take_result(&mut self) -> Leaves;
    fn program(&self) -> Program;
    /// The function, if it has [`kinks`] and can count the values that lie next to them.
    fn kinked(&self) -> Option<&dyn Kinked> {
        None
    }
}

/// A function that two engines can be compared on only away from its [`kinks`].
pub trait Kinked {
    /// Arguments like its own that are clear of them.
    fn clear_of_kinks(&self) -> Result<Leaves>;
    /// What the same program gives for other values of its arguments.
    fn result_on(&self, arguments: &Leaves) -> Leaves;
}

struct Bound<X, Y, KX, KY> {
    function: Compiled<X, Y>,
    /// Counts, for each task, the values that lie next to a kink.
    close_calls: Option<Compiled<X, Tensor<1>>>,
    arguments: X,
    /// What each call makes of the settings in force.
    settings: fn() -> Settings,
    result: Option<Y>,
    kinds: PhantomData<(KX, KY)>,
}

/// The peers' functions are pure: they keep no running statistics, and no tape.
fn pure() -> Settings {
    Settings::current().with_statistics(Statistics::Discard).with_tape(Tape::Off)
}

impl<X: Tree<KX>, Y: Tree<KY>, KX, KY> Workload for Bound<X, Y, KX, KY> {
    fn call(&mut self) {
        self.result = None;
        self.result = Some((self.settings)().scope(|| self.function.call(&self.arguments)));
    }

    fn take_result(&mut self) -> Leaves {
        self.result.take().map(|result| read(&result)).unwrap_or_default()
    }

    fn program(&self) -> Program {
        (self.settings)().scope(|| self.function.program(&self.arguments))
    }

    fn kinked(&self) -> Option<&dyn Kinked> {
        self.close_calls.as_ref().map(|_| self as _)
    }
}

impl<X: Tree<KX>, Y: Tree<KY>, KX, KY> Kinked for Bound<X, Y, KX, KY> {
    fn clear_of_kinks(&self) -> Result<Leaves> {
        let close_calls = self.close_calls.as_ref().context("the function has no kinks")?;
        let parameters = tree::describe(&self.arguments).iter().filter_map(|leaf| leaf.id).count();
        let count = |leaves: &Leaves| {
            values(pure().scope(|| close_calls.call(&with_values(&self.arguments, leaves))))
        };
        kinks::clear(read(&self.arguments), parameters, count)
    }

    fn result_on(&self, arguments: &Leaves) -> Leaves {
        read(&pure().scope(|| self.function.call(&with_values(&self.arguments, arguments))))
    }
}

fn read<X: Tree<K>, K>(x: &X) -> Leaves {
    tree::leaves(x).into_iter().map(values).collect()
}

fn with_values<X: Tree<K>, K>(x: &X, leaves: &Leaves) -> X {
    let like = |(leaf, values): (Tensor<1>, &Vec<f64>)| {
        Tensor::from_data(values.as_slice(), (&leaf.device(), leaf.dtype()))
    };
    tree::with_leaves(x, tree::leaves(x).into_iter().zip(leaves).map(like).collect())
}

impl<X: Tree<KX>, Y: Tree<KY>, KX, KY> Bound<X, Y, KX, KY> {
    fn new(arguments: X, function: impl Fn(X) -> Y + Send + Sync + 'static) -> Self {
        let (function, kinds) = (compile(function), PhantomData);
        Self { function, close_calls: None, arguments, settings: pure, result: None, kinds }
    }
}

fn bind<X: Tree<KX> + 'static, Y: Tree<KY> + 'static, KX: 'static, KY: 'static>(
    arguments: X,
    function: impl Fn(X) -> Y + Send + Sync + 'static,
) -> Box<dyn Workload> {
    Box::new(Bound::<X, Y, KX, KY>::new(arguments, function))
}

/// [`bind`] with the default settings, which keep running statistics and the tape.
fn bind_plainly<X: Tree<KX> + 'static, Y: Tree<KY> + 'static, KX: 'static, KY: 'static>(
    arguments: X,
    function: impl Fn(X) -> Y + Send + Sync + 'static,
) -> Box<dyn Workload> {
    Box::new(Bound::<X, Y, KX, KY> {
        settings: Settings::current,
        ..Bound::new(arguments, function)
    })
}

/// [`bind`] for a function with kinks, whose arguments are a model and then its tasks.
fn bind_kinked<X: Tree<KX> + 'static, Y: Tree<KY> + 'static, KX: 'static, KY: 'static>(
    arguments: X,
    function: impl Fn(X) -> Y + Send + Sync + 'static,
    close_calls: impl Fn(X) -> Tensor<1> + Send + Sync + 'static,
) -> Box<dyn Workload> {
    let close_calls = Some(compile(close_calls));
    Box::new(Bound::<X, Y, KX, KY> { close_calls, ..Bound::new(arguments, function) })
}

/// Random inputs that are the same on every device.
pub struct Draws {
    rng: Pcg64,
    device: Device,
}

impl Draws {
    pub fn new(seed: u64, device: &Device) -> Self {
        Self { rng: Pcg64::seed_from_u64(seed), device: device.clone() }
    }

    /// On the device that a training loop would use.
    fn with_autodiff(self) -> Self {
        Self { device: self.device.autodiff(), ..self }
    }

    fn normal<const D: usize>(&mut self, shape: [usize; D]) -> Tensor<D> {
        self.normal_as(shape, DType::F32)
    }

    fn normal_as<const D: usize>(&mut self, shape: [usize; D], dtype: DType) -> Tensor<D> {
        let draws =
            (0..shape.iter().product()).map(|_: usize| self.rng.sample::<f64, _>(StandardNormal));
        Tensor::from_data(TensorData::new(draws.collect(), shape), (&self.device, dtype))
    }

    fn labels<const D: usize>(&mut self, shape: [usize; D], classes: i32) -> Tensor<D, Int> {
        let draws = (0..shape.iter().product()).map(|_: usize| self.rng.random_range(0..classes));
        Tensor::from_data(TensorData::new(draws.collect(), shape), &self.device)
    }

    /// The model with weights of variance one over their fan-in, and biases of deviation 0.1.
    /// Normalisation layers keep their ones and zeros.
    fn parameters<M: Model>(&mut self, model: &M) -> M {
        let leaves =
            tree::describe(model).into_iter().zip(tree::leaves(model)).map(|(info, leaf)| {
                let deviation = match info.shape[..] {
                    _ if info.path.ends_with("gamma") || info.path.ends_with("beta") => {
                        return leaf;
                    }
                    [_] => 0.1,
                    [inputs, _] => (inputs as f64).sqrt().recip(),
                    _ => (info.shape[1..].iter().product::<usize>() as f64).sqrt().recip(),
                };
                self.normal(leaf.dims()) * deviation
            });
        tree::with_leaves(model, leaves.collect())
    }

    fn mlp(&mut self, sizes: &[usize]) -> Mlp {
        let layer = |pair: &[usize]| LinearConfig::new(pair[0], pair[1]).init(&self.device);
        self.parameters(&Mlp { layers: sizes.windows(2).map(layer).collect() })
    }
}

#[derive(Module, Debug)]
struct Mlp {
    layers: Vec<Linear>,
}

impl Mlp {
    fn forward<const D: usize>(
        &self,
        x: Tensor<D>,
        mut activation: impl FnMut(Tensor<D>) -> Tensor<D>,
    ) -> Tensor<D> {
        let first = self.layers[0].forward(x);
        self.layers[1..].iter().fold(first, |x, layer| layer.forward(activation(x)))
    }
}

fn cross_entropy(logits: Tensor<2>, labels: Tensor<1, Int>) -> Tensor<1> {
    burn::nn::loss::CrossEntropyLossConfig::new().init(&logits.device()).forward(logits, labels)
}
