//! The transforms through the public interface, against closed forms and finite differences.

mod adjoints;
mod budget;
mod caching;
mod cases;
mod clipping;
mod composites;
mod control;
mod curvature;
mod custom;
mod detach;
mod fourier;
mod layers;
mod linalg;
mod linearize;
mod loops;
mod modes;
mod modules;
mod padding;
mod refusals;
mod signatures;
mod slices;
mod sparse;
mod tape;
mod threads;
mod ties;
mod trees;
mod zeros;

use burn::prelude::*;
use burn::tensor::DType;
use reburn_diff::{Engine, Model, Settings, tree};
use reburn_test_support::{assert_close, f64_tensor, flex, values};

type Vector = Tensor<1>;

fn vector(elements: &[f64]) -> Vector {
    f64_tensor(elements, &flex())
}

#[track_caller]
fn assert_is<const D: usize>(tensor: &Tensor<D>, expected: &[f64]) {
    assert_close(&values(tensor), expected, 1e-12);
}

fn on_each_engine(test: impl Fn()) {
    for engine in [Engine::Compiled, Engine::Burn] {
        Settings::new().with_engine(engine).scope(&test);
    }
}

/// Smooth, distinct values in ±1, with no seed to race for.
fn wavy<const D: usize>(shape: [usize; D], phase: f64, device: &Device) -> Tensor<D> {
    let elements = (0..shape.iter().product()).map(|i: usize| (phase + 1.7 * (i * i) as f64).sin());
    f64_tensor(TensorData::new(elements.collect(), shape), device)
}

/// The module in f64 with [`wavy`] parameters, which require gradients as before.
fn widened<M: Model>(module: M) -> M {
    struct Widen;
    impl burn::module::ModuleMapper for Widen {
        fn map_float<const D: usize>(
            &mut self,
            param: burn::module::Param<Tensor<D>>,
        ) -> burn::module::Param<Tensor<D>> {
            param.map(|old| {
                let wide = Tensor::from_data(old.to_data(), (&old.device(), DType::F64));
                wide.set_require_grad(old.is_require_grad())
            })
        }
    }
    let mut phase = 0.0;
    let module = module.map(&mut Widen);
    let module = tree::map(&reburn_diff::stop_gradient(module), |leaf| {
        phase += 1.0;
        wavy(leaf.dims(), phase, &leaf.device())
    });
    if module.devices()[0].is_autodiff() { module.train() } else { module }
}
