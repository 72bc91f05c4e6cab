//! The derivatives that are timed, written as a user would write them.

pub mod curvature;
pub mod maml;
pub mod pinn;

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::DType;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use reburn::diff::{Compiled, Model, Program, Settings, Statistics, Tape, Tree, compile, tree};
use reburn_examples::values;

/// A compiled function with its arguments.
pub trait Workload {
    /// Calls it under the settings in force.
    fn call(&mut self);
    /// The tensors that the last call gave.
    fn take_result(&mut self) -> Vec<Vec<f64>>;
    fn program(&self) -> Program;
}

struct Bound<X, Y> {
    function: Compiled<X, Y>,
    arguments: X,
    result: Option<Y>,
    leaves: fn(&Y) -> Vec<Tensor<1>>,
}

/// The peers' functions are pure: they keep no running statistics, and no tape.
fn pure() -> Settings {
    Settings::current().with_statistics(Statistics::Discard).with_tape(Tape::Off)
}

impl<X, Y> Workload for Bound<X, Y> {
    fn call(&mut self) {
        self.result = None;
        self.result = Some(pure().scope(|| self.function.call(&self.arguments)));
    }

    fn take_result(&mut self) -> Vec<Vec<f64>> {
        self.result.take().iter().flat_map(self.leaves).map(values).collect()
    }

    fn program(&self) -> Program {
        pure().scope(|| self.function.program(&self.arguments))
    }
}

fn bind<X: Tree<KX> + 'static, Y: Tree<KY> + 'static, KX, KY>(
    arguments: X,
    function: impl Fn(X) -> Y + Send + Sync + 'static,
) -> Box<dyn Workload> {
    Box::new(Bound {
        function: compile(function),
        arguments,
        result: None,
        leaves: |y| tree::leaves(y),
    })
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
    fn forward(&self, x: Tensor<2>, activation: fn(Tensor<2>) -> Tensor<2>) -> Tensor<2> {
        let first = self.layers[0].forward(x);
        self.layers[1..].iter().fold(first, |x, layer| layer.forward(activation(x)))
    }
}

fn cross_entropy(logits: Tensor<2>, labels: Tensor<1, Int>) -> Tensor<1> {
    burn::nn::loss::CrossEntropyLossConfig::new().init(&logits.device()).forward(logits, labels)
}
