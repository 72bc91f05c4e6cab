//! Steps that don't wait for a GPU.

use std::fs;
use std::ops::ControlFlow::Continue;

use burn::grad_clipping::GradientClippingConfig;
use burn::module::{Param, ParamGroup};
use burn::optim::{AdamWConfig, LambConfig, SgdConfig};
use burn::prelude::*;
use burn::tensor::DType;
use reburn_meta::{
    AlgorithmConfig, Error, MetaModel, Method, Objective, OuterOptimizer, Task, Tasks, Trainer,
    TrainerConfig,
};
use reburn_test_support::{assert_close, backends, flex, values, wgpu};
use tempfile::tempdir;

use crate::common::*;
use crate::outer_optimizers::{fit_sines, with_momentum};
use crate::trainer::toy_learner;

/// The toy's task, with its outer target at `target`.
fn task(target: f32, device: &Device) -> Points {
    let point = |y: f32| (Tensor::ones([1, 1], device), Tensor::from_floats([[y]], device));
    Task { support: point(3.0), query: point(target) }.into()
}

fn start(device: &Device) -> MetaModel<Weight> {
    toy_learner(Method::MetaSgd).init(Param::from_tensor(Tensor::ones([1], device))).unwrap()
}

#[test]
fn a_queued_step_that_is_not_finite_leaves_the_weights_and_is_reported() {
    for (backend, device) in backends() {
        let (learner, mut meta) = (toy_learner(Method::MetaSgd), start(&device));
        let mut sgd = with_momentum(0.5).init();
        let mut step = |target| {
            let loss = learner.queue_step(&mut sgd, 0.125, &mut meta, &task(target, &device));
            (loss, flat(&meta))
        };
        let (first, weights) = step(5.0);
        assert_eq!((first.unwrap().read().unwrap(), &weights[..]), (9.0, &[1.375, 1.75][..]));
        for target in [f32::NAN, f32::INFINITY] {
            let (loss, after) = step(target);
            assert_eq!((loss.is_ok(), &after), (backend == "wgpu", &weights));
            assert!(matches!(loss.and_then(|loss| loss.read()), Err(Error::NonFinite { .. })));
        }
        let (last, after) = step(5.0);
        assert!(last.unwrap().read().is_ok() && after[0] > weights[0], "{backend}: {after:?}");
    }
}

#[test]
fn the_trainer_learns_of_a_bad_step_on_a_gpu_at_its_next_read_and_on_a_cpu_at_once() {
    // The first is packed on a GPU, and the second isn't.
    let optimizers: [OuterOptimizer; 2] = [AdamWConfig::new().into(), LambConfig::new().into()];
    for (backend, device) in backends() {
        for optimizer in optimizers.clone() {
            let (folder, mut seen) = (tempdir().unwrap(), Vec::new());
            let config =
                TrainerConfig::new(20).with_optimizer(optimizer).with_max_gradient_norm(1.0);
            let config = config.with_output(folder.path()).with_checkpoint_interval(4);
            let error = Trainer::new(&toy_learner(Method::MetaSgd), config).fit_with(
                start(&device),
                |step, _| Ok(task(if step == 5 { f32::NAN } else { 5.0 }, &device)),
                |progress| {
                    seen.push(flat(progress.meta));
                    Continue(())
                },
            );
            assert!(matches!(error, Err(Error::NonFinite { step: Some(5), .. })), "{error:?}");
            let saved = start(&device).load_checkpoint(folder.path().join("checkpoint.bpk"));
            assert_eq!(flat(&saved.unwrap()), seen[3]);
            if backend == "wgpu" {
                assert!(seen.len() == 8 && seen[5] == seen[4] && seen[6] > seen[5], "{seen:?}");
            } else {
                assert_eq!(seen.len(), 5);
            }
        }
    }
}

#[test]
fn a_label_out_of_range_never_trains_a_model_on_a_gpu() {
    let Some(device) = wgpu() else { return };
    let task = |label: i32| {
        let set = (Tensor::<2>::ones([1, 1], &device), Tensor::from_ints([label], &device));
        Tasks::from(Task { support: set.clone(), query: set })
    };
    let objective =
        Objective::classification(2, |w: &Weight, x: Tensor<2>| x * w.val().unsqueeze());
    let learner = AlgorithmConfig::new(Method::Maml, 0.1).init(objective).unwrap();
    let fit = |bad_step| {
        let meta = learner.init(Param::from_tensor(Tensor::ones([2], &device))).unwrap();
        let tasks = |step| task(if step == bad_step { 2 } else { 1 });
        Trainer::new(&learner, TrainerConfig::new(3)).fit(meta, tasks).unwrap_err()
    };
    assert_mentions(fit(0), &["label 2"]);
    assert_mentions(fit(1), &["step 1", "label"]);
}

fn clipped(steps: usize, each_tensor: Option<f32>) -> TrainerConfig {
    let clipping = each_tensor.map(GradientClippingConfig::Norm);
    let sgd = with_momentum(0.9).with_gradient_clipping(clipping);
    TrainerConfig::new(steps).with_optimizer(sgd).with_max_gradient_norm(2.0)
}

#[test]
fn packed_steps_on_a_gpu_are_those_of_a_cpu_and_resume_exactly() {
    let Some(device) = wgpu() else { return };
    for each_tensor in [None, Some(0.5)] {
        let [broken, unbroken, host] = [(); 3].map(|()| tempdir().unwrap());
        let fit = |steps, folder, device| {
            fit_sines(clipped(steps, each_tensor), folder, (device, DType::F32)).unwrap()
        };
        let (cpu, weights) = (flex(), fit(4, unbroken.path(), &device));
        assert_close(&weights, &fit(4, host.path(), &cpu), 1e-5);
        fit(2, broken.path(), &device);
        assert_eq!(fit(4, broken.path(), &device), weights);
    }
}

#[test]
fn packs_keep_ties_and_the_device_around_a_tensor_that_fills_one_alone() {
    #[derive(Module, Debug)]
    struct Parts {
        first: Weight,
        twin: Weight,
        large: Weight,
        last: Weight,
    }
    let Some(device) = wgpu() else { return };
    let ones = |length| Param::from_tensor(Tensor::<1>::ones([length], &device.clone().autodiff()));
    let first = ones(1);
    let model = Parts { twin: first.clone(), first, large: ones(1 << 22), last: ones(2) };
    let ends = |m: &Parts| [&m.first, &m.twin, &m.large, &m.last].map(|it| it.val().slice(-1..));
    let forward = move |m: &Parts, x: Tensor<2>| {
        let [first, twin, large, last] = ends(m);
        x * (first + twin + large * 3.0 + last * 4.0).unsqueeze()
    };
    let only_first = ParamGroup::from_path("first");
    let config = AlgorithmConfig::new(Method::Maml, 0.125).with_group(only_first);
    let (learner, folder) =
        (config.init(Objective::regression(forward)).unwrap(), tempdir().unwrap());
    // The support set teaches nothing, and the query's output of 9 is a half too high.
    let Task { support: (x, y), query } = task(8.5, &device).get(0);
    let tasks: Points = Task { support: (x * 0.0, y), query }.into();
    let fit = |model, steps| {
        let config = TrainerConfig::new(steps).with_optimizer(SgdConfig::new());
        let config = config.with_learning_rate(1.0).with_output(folder.path()).with_resume(true);
        Trainer::new(&learner, config).fit(learner.init(model)?, |_| tasks.clone())
    };
    let trained = fit(model.clone(), 1).unwrap().meta.model;
    assert_eq!(values(&Tensor::cat(ends(&trained).into(), 0)), [-1.0, -1.0, -2.0, -3.0]);
    assert!(trained.last.val().is_require_grad() && trained.twin.id == model.first.id);

    let frozen = Parts { last: model.last.clone().no_grad(), ..model };
    assert_mentions(fit(frozen, 2).unwrap_err(), &["trained the parameters", "model.last"]);
}

#[test]
fn a_run_that_a_gpu_stored_in_packs_goes_on_on_a_cpu() {
    // The first two steps of the run below, taken on wgpu.
    let [stored, unbroken] = [(); 2].map(|()| tempdir().unwrap());
    let checkpoint = include_bytes!("../fixtures/checkpoint-v3-packed.bpk");
    fs::write(stored.path().join("checkpoint.bpk"), checkpoint).unwrap();
    let [resumed, unbroken] = [stored, unbroken]
        .map(|folder| fit_sines(clipped(4, None), folder.path(), (&flex(), DType::F32)).unwrap());
    assert_close(&resumed, &unbroken, 1e-5);
}
