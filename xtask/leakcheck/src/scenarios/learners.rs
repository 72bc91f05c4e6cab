//! Meta-learning. Every algorithm in `Method::ALL` is covered, so a new one needs no line here.

use std::f64::consts::PI;

use anyhow::Result;
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::tensor::Distribution;
use reburn::diff::{cache, constant, grad};
use reburn::leak::measure;
use reburn::meta::optim::{Optimizer, adam, sgd};
use reburn::meta::{
    AlgorithmConfig, Learner, LearnerConfig, MetaGradient, Method, Objective, Tasks,
};
use reburn_examples::Backend;
use reburn_examples::meter::Meter;

use super::perceptron::Perceptron;
use crate::probe::Probe;

const WAYS: usize = 2;

pub fn inner_learner(probe: &mut Probe) -> Result<()> {
    if probe.job.is_hurried() {
        return algorithm(probe, Method::Maml);
    }
    for &method in Method::ALL.iter() {
        algorithm(probe, method)?;
    }

    let device = probe.device.clone();
    let model = Perceptron::new(4, 1, &probe.autodiff());
    let reused = learner(adam(0.01), 3, MetaGradient::Exact)?;
    probe.repeat("adapt, with one learner", 200, || {
        reused.try_adapt(&model, &points(&device))?;
        Ok(())
    })?;
    probe.repeat("adapt, with a new learner and network for each task", 100, || {
        let model = Perceptron::new(4, 1, &device);
        learner(adam(0.01), 3, MetaGradient::Exact)?.try_adapt(&model, &points(&device))?;
        Ok(())
    })?;

    long_adaptation(probe, "Adam steps at test time", |steps, model, data| {
        let (learner, model) = (learner(adam(0.01), steps, MetaGradient::Exact)?, model.clone());
        Ok(Box::new(move || drop(learner.adapt(&model, &data))))
    })?;
    long_adaptation(probe, "Adam steps in first-order mode", |steps, model, data| {
        Ok(meta_gradient(learner(adam(0.01), steps, MetaGradient::FirstOrder)?, model, data))
    })
}

/// The control for long adaptations: an exact meta-gradient has to store every step.
pub fn kept_history(probe: &mut Probe) -> Result<()> {
    long_adaptation(probe, "steps in exact mode", |steps, model, data| {
        Ok(meta_gradient(learner(sgd(0.01), steps, MetaGradient::Exact)?, model, data))
    })
}

/// Second-order MAML on sinusoids, at the size of the `sine` example.
pub fn sine_steps(probe: &mut Probe) -> Result<()> {
    let device = probe.device.clone();
    let learner = AlgorithmConfig::new(Method::Maml, 0.01)
        .init(Objective::regression(Perceptron::forward))?;
    let mut meta = learner.init(Perceptron::new(40, 1, &device))?;
    let mut optimizer = AdamConfig::new().init();
    let mut step = || {
        let draw = |rows, low, high| {
            Tensor::<3>::random([25, rows, 1], Distribution::Uniform(low, high), &device)
        };
        let (amplitude, phase) = (draw(1, 0.1, 5.0), draw(1, 0.0, PI));
        let [support, query] = [(); 2].map(|()| {
            let x = draw(10, -5.0, 5.0);
            (x.clone(), (x - phase.clone()).sin() * amplitude.clone())
        });
        learner.step(&mut optimizer, 1e-3, &mut meta, &Tasks::new(support, query))?;
        anyhow::Ok(())
    };
    let late = probe.heavy_iterations(2000);
    probe.repeat_exactly("meta-steps", late, &mut step)?;

    let early = late / 10;
    probe.leaves_nothing(&format!("from meta-step {early} to {late}"), |probe| {
        (0..early).try_for_each(|_| step())?;
        let before = probe.memory()?;
        (early..late).try_for_each(|_| step())?;
        Ok(probe.memory()? - before)
    })
}

fn algorithm(probe: &mut Probe, method: Method) -> Result<()> {
    let device = probe.device.clone();
    let tasks = || {
        let [support, query] = [(); 2].map(|()| {
            let inputs = Tensor::<3>::random([2, WAYS, 1], Distribution::Default, &device);
            (inputs, Tensor::<2, Int>::from_ints([[0, 1], [1, 0]], &device))
        });
        Tasks::<Tensor<2>, Tensor<1, Int>>::new(support, query)
    };
    let objective = || Objective::classification(WAYS, Perceptron::forward);
    let new_learner = || AlgorithmConfig::new(method, 0.01).with_steps(2).init(objective());

    let learner = new_learner()?;
    let mut meta = learner.init(Perceptron::new(4, WAYS, &device))?;
    let mut optimizer = AdamConfig::new().init();
    // To the engine, the other algorithms are only other programs.
    let length = if method == Method::Maml { Probe::iterations } else { Probe::heavy_iterations };
    probe.repeat_exactly(&format!("{method}, with one learner"), length(probe, 100), || {
        learner.step(&mut optimizer, 1e-3, &mut meta, &tasks())?;
        learner.evaluate(&meta, &tasks(), 1)?;
        Ok(())
    })?;
    probe.repeat_exactly(
        &format!("{method}, with a new learner for each step"),
        length(probe, 40),
        || {
            new_learner()?.step(&mut optimizer, 1e-3, &mut meta, &tasks())?;
            Ok(())
        },
    )
}

fn learner(
    optimizer: Optimizer,
    steps: usize,
    mode: MetaGradient,
) -> Result<Learner<Perceptron, Tensor<2>>> {
    Ok(LearnerConfig::new(optimizer, steps).with_meta_gradient(mode).init(loss)?)
}

fn loss(model: &Perceptron, x: &Tensor<2>) -> Tensor<1> {
    (model.forward(x.clone()) - x.clone().sin()).square().mean()
}

fn points(device: &Device) -> Tensor<2> {
    Tensor::random([4, 1], Distribution::Default, device)
}

type Call = Box<dyn Fn()>;

fn meta_gradient(
    learner: Learner<Perceptron, Tensor<2>>,
    model: &Perceptron,
    x: Tensor<2>,
) -> Call {
    let model = model.clone();
    Box::new(move || {
        grad(|model| loss(&learner.unroll(&model, &constant(&x)), &constant(&x)), &model);
    })
}

/// Compares the memory that 5,000 inner steps need with that for a tenth as many. A GPU's own count of
/// its peak is exact, so there a few dozen more steps tell as much.
fn long_adaptation(
    probe: &mut Probe,
    name: &str,
    prepare: impl Fn(usize, &Perceptron, Tensor<2>) -> Result<Call>,
) -> Result<()> {
    let model = Perceptron::new(4, 1, &probe.autodiff());
    let device = probe.device.clone();
    // What a program holds between calls, and what a call adds. The first call's own peak is the
    // compiler's, which would hide a small history.
    let needs = |steps| {
        cache::clear();
        let call = prepare(steps, &model, points(&device))?;
        // On a GPU the heap's peak would measure the length of the queue.
        if let Some(meter) = Meter::new(&device)? {
            call();
            return Ok(meter.read(&call)?.peak as isize);
        }
        let held = measure(&call)?.1.retained;
        // On ndarray, one call in three peaks up to 3 kB higher, whatever its steps. A history shows in each.
        let peak = measure(&call)?.1.peak.min(measure(&call)?.1.peak);
        anyhow::Ok(held + peak as isize)
    };
    let (few, many) = match probe.heavy_iterations(5000) {
        steps if probe.job.backend == Backend::Wgpu => (steps, 2 * steps),
        steps => (steps / 10, steps),
    };
    // A first use fills caches, which would be charged to the short run.
    needs(few)?;
    probe.experiment(name, many - few, |_| Ok(needs(many)? - needs(few)?))
}
