//! Loops over the transforms.

use std::hint::black_box;

use anyhow::{Result, ensure};
use burn::nn::loss::{MseLoss, Reduction};
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::tensor::Distribution;
use reburn::diff::{
    cache, compile, constant, grad, hessian, linalg, linearize, optimizer_step, value_and_grad,
    while_loop_bounded,
};

use super::perceptron::Perceptron;
use crate::probe::Probe;

pub fn hessian_loop(probe: &mut Probe) -> Result<()> {
    let device = probe.device.clone();
    let iterations = if probe.job.length.full { 1_000_000 } else { probe.iterations(10_000) };
    let mut last = None;
    probe.repeat_exactly("x·x, n = 100", iterations, || {
        let x = Tensor::<1>::random([100], Distribution::Default, &device);
        last = Some(black_box(hessian(|x| x.clone().dot(x), &x)));
        Ok(())
    })?;
    let exact = Tensor::<2>::eye(100, &device) * 2.0;
    let error = last.map(|found| (found - exact).abs().max().into_scalar::<f32>());
    ensure!(error == Some(0.0), "the Hessian of x·x is not 2I");

    probe.repeat("linearize, through a solve in a bounded loop", 200, || {
        // Newton's method for a square root, from above.
        let root = |a: Tensor<2>| {
            let far = |x: Tensor<2>| (x.square() - a.clone()).sum().greater_elem(1e-3);
            let step = |x: Tensor<2>| (linalg::solve(x.clone(), a.clone()) + x) / 2.0;
            while_loop_bounded(far, step, &a, 4).0
        };
        let a = Tensor::<2>::random([1, 1], Distribution::Uniform(2.0, 4.0), &device);
        let (y, derivative) = linearize(root, &a);
        let half = derivative.vjp(&y).into_scalar::<f32>();
        ensure!((half - 0.5).abs() < 0.01, "a root times its slope is {half}");
        Ok(())
    })?;

    let device = probe.autodiff();
    probe.repeat("a gradient penalty, on burn's tape", 1000, || {
        let x = Tensor::<1>::random([8], Distribution::Default, &device).require_grad();
        let penalty = grad(|x| x.tanh().sum(), &x).square().sum();
        ensure!(x.grad(&penalty.backward()).is_some(), "the penalty is not on the tape");
        Ok(())
    })
}

pub fn optimizer_loop(probe: &mut Probe) -> Result<()> {
    // Batches come from either device, depending on how the user's batcher was set up.
    for (name, device) in [("plain", probe.device.clone()), ("autodiff", probe.autodiff())] {
        let mut model = Perceptron::new(8, 1, &probe.autodiff());
        let mut optimizer = AdamConfig::new().init();
        probe.repeat(&format!("Adam, with batches on the {name} device"), 2000, || {
            let x = Tensor::<2>::random([16, 1], Distribution::Default, &device);
            let y = x.clone().sin();
            let loss = |model: Perceptron| {
                MseLoss::new().forward(model.forward(constant(&x)), constant(&y), Reduction::Mean)
            };
            let (_loss, gradient) = value_and_grad(loss, &model);
            model = optimizer_step(&mut optimizer, 1e-3, model.clone(), &gradient);
            Ok(())
        })?;
    }
    Ok(())
}

pub fn changing_shapes(probe: &mut Probe) -> Result<()> {
    const ENTRIES: usize = 8;
    type Pair = (Tensor<1>, Tensor<1>);

    fn f((x, y): Pair) -> Tensor<1> {
        x.sin().sum() * y.cos().sum()
    }

    cache::set_limits(ENTRIES, usize::MAX);
    let device = probe.device.clone();
    let compiled = compile(|pair: Pair| grad(f, &pair));
    let calls: [(&str, &dyn Fn(Pair) -> Pair); 2] =
        [("grad", &|pair| grad(f, &pair)), ("compile", &|pair| compiled.call(&pair))];
    for (name, call) in calls {
        // Every pair of lengths is new, but has the same sum, so that programs are of one size and
        // the tolerance can stay at a byte. The sum leaves room for every extension of the run.
        let total = 32 * probe.iterations(200) + 2048;
        let mut lengths = (1025..total).step_by(2);
        let before = cache::usage().compilations;
        let mut count = 0;
        probe.repeat(name, 200, || {
            let length = lengths.next().expect("there is a length for each iteration");
            call((Tensor::ones([length], &device), Tensor::ones([total - length], &device)));
            count += 1;
            Ok(())
        })?;
        let usage = cache::usage();
        ensure!(usage.compilations - before >= count, "{name}: the shapes were not all new");
        ensure!(usage.entries <= ENTRIES, "{name}: the cache holds {} programs", usage.entries);
    }
    Ok(())
}
