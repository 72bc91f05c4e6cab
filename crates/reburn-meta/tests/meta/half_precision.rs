//! Models in f16 and bf16, whose hyperparameters and moments must not be rounded.

use burn::module::Param;
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::tensor::DType;
use reburn_diff::{constant, grad};
use reburn_meta::optim::*;
use reburn_meta::{
    AlgorithmConfig, LearnerConfig, LinearSolver, MetaGradient, Method, Task, Trainer,
    TrainerConfig,
};
use reburn_test_support::{assert_close, values};

use crate::common::*;

/// Each type, and the gap between 1 and its next number.
const HALVES: [(DType, f64); 2] = [(DType::BF16, 1.0 / 128.0), (DType::F16, 1.0 / 1024.0)];

/// The toy's task, with its outer target at `target`.
pub fn toy_task(dtype: DType, target: f64) -> Points {
    let point = |y: f64| (scalar(1.0).cast(dtype).unsqueeze(), scalar(y).cast(dtype).unsqueeze());
    Task { support: point(3.0), query: point(target) }.into()
}

pub fn one(dtype: DType) -> Weight {
    Param::from_tensor(scalar(1.0).cast(dtype))
}

#[test]
fn adams_first_step_is_its_rate() {
    for (dtype, _) in HALVES {
        let [w, slope] = [[1.0, 2.0], [0.5, 0.0]].map(|values| vector(&values).cast(dtype));
        let (w, _) = adam(0.125).step(&w, &slope, adam(0.125).init(&w));
        assert_eq!((values(&w), w.dtype()), (vec![0.875, 2.0], dtype));
    }
}

#[test]
fn every_optimizer_gives_its_f64_update_rounded_once() {
    // f64 is checked against the peers. The squares of these are outside f16's range.
    let slope = vector(&[0.5, 0.0, 2f64.powi(-13), -512.0]);
    let optimizers = [
        adam(0.125),
        adamw(0.125, 0.01),
        adamax(0.125),
        radam(0.125),
        rmsprop(0.125),
        adagrad(0.125),
        adadelta(100.0),
        momentum(0.999).then(sgd(1.0)),
        nesterov(0.999).then(sgd(1.0)),
        scale_by_centered_rms(0.999, 1e-8).then(sgd(0.125)),
        clip_by_norm(1e5).then(clip_by_value(1e5)).then(sgd(1.0)),
        sgd(Hyper::from(1e-9) * 1e9),
        sgd(Hyper::from(scalar(1e-9)) * Hyper::per_step(vector(&[1e9, 2e9]))),
    ];
    for (index, optimizer) in optimizers.iter().enumerate() {
        let updates = |dtype: DType| {
            let slope = slope.clone().cast(dtype);
            let mut state = optimizer.init(&slope);
            let mut all = Vec::new();
            for _ in 0..8 {
                let update;
                (update, state) = optimizer.update(&slope, &slope, state);
                assert_eq!(update.dtype(), dtype);
                all.extend(values(&update));
            }
            all
        };
        for (dtype, gap) in HALVES {
            for (have, want) in updates(dtype).into_iter().zip(updates(DType::F64)) {
                // The second term is f16's smallest number.
                let allowed = gap * want.abs() + 2f64.powi(-24);
                assert!((have - want).abs() <= allowed, "{index} in {dtype:?}: {have}, not {want}");
            }
        }
    }
}

#[test]
fn small_steps_add_up_and_a_schedule_counts_them_all() {
    // The rate is 2⁻¹⁵ at step 257 alone, which bf16 can't tell from 256, and else 2⁻²⁴. The slope
    // is -2¹², so the other 384 steps are 2⁻¹² each, too small to move a 1 of either type.
    let rate = schedule::from_fn(|step| {
        step.zeros_like().mask_fill(step.equal_elem(257.0), 511.0).add_scalar(1.0) * 2f64.powi(-24)
    });
    for (dtype, _) in HALVES {
        for mode in [MetaGradient::Exact, MetaGradient::FirstOrder] {
            let learner = LearnerConfig::new(sgd(rate.clone()), 385).with_meta_gradient(mode);
            let learner = learner.init(|w: &Tensor<1>, _: &()| w.clone() * -4096.0).unwrap();
            let square = |w| learner.unroll(&w, &()).square() / 2.0;
            let slope = grad(square, &one(dtype).val());
            assert_eq!(
                (values(&slope), slope.dtype()),
                (vec![1.0 + 0.125 + 384.0 / 4096.0], dtype)
            );
        }
    }
}

#[test]
fn every_algorithm_runs_and_learns_its_rates_in_f32() {
    for (dtype, gap) in HALVES {
        let classifiers = [Method::ProtoNet, Method::ProtoMaml];
        for &method in Method::ALL.iter().filter(|method| !classifiers.contains(method)) {
            let learner = AlgorithmConfig::new(method, 0.25).with_steps(2).init(toy().0).unwrap();
            let gradient = |dtype| {
                let meta = learner.init(one(dtype)).unwrap();
                learner
                    .gradient(&meta, &toy_task(dtype, 5.0).chain(toy_task(dtype, 4.0)))
                    .unwrap()
                    .1
            };
            let half = gradient(dtype);
            assert_eq!(half.model.dtype(), dtype);
            assert!(half.learned.iter().all(|learned| learned.dtype() == DType::F32), "{method}");
            // The f64 values are checked against closed forms. A few roundings lie in between.
            assert_close(&flat(&half), &flat(&gradient(DType::F64)), 4.0 * gap);
        }
    }
}

#[test]
fn an_outer_step_survives_a_zero_gradient_and_a_large_one() {
    let learner = AlgorithmConfig::new(Method::Maml, 0.25).init(toy().0).unwrap();
    // The adapted weight is 2, so the gradients are 0 and -1,024. In f16 the first would give
    // 0 / (0 + 1e-8), and the second's square would overflow.
    for (dtype, _) in HALVES {
        let mut meta = learner.init(one(dtype)).unwrap();
        let mut adam = AdamConfig::new().with_epsilon(1e-8).init();
        learner.step(&mut adam, 0.125, &mut meta, &toy_task(dtype, 2.0)).unwrap();
        assert_eq!((flat(&meta), meta.model.dtype()), (vec![1.0], dtype));

        let Task { support, query: (x, y) } = toy_task(dtype, 3.0).get(0);
        let steep = Task { support, query: (x * 32.0, y * 32.0) }.into();
        learner.step(&mut AdamConfig::new().init(), 0.125, &mut meta, &steep).unwrap();
        assert_eq!(flat(&meta), [1.125]);
    }
}

#[test]
fn the_trainer_adds_up_steps_that_rounding_would_lose_even_across_resuming() {
    let learner = AlgorithmConfig::new(Method::MetaSgd, 0.25).init(toy().0).unwrap();
    for (dtype, _) in HALVES {
        let folder = tempfile::tempdir().unwrap();
        let fit = |steps| {
            let config = TrainerConfig::new(steps).with_learning_rate(2f64.powi(-12));
            let trainer =
                Trainer::new(&learner, config.with_output(folder.path()).with_resume(true));
            let tasks = |_| toy_task(dtype, 100.0);
            trainer.fit(learner.init(one(dtype)).unwrap(), tasks).unwrap().meta
        };
        // The slope hardly changes, so each of Adam's steps is its rate.
        assert_eq!(flat(&fit(1).model), [1.0]);
        fit(15);
        fit(30);
        let trained = fit(32);
        assert_eq!((flat(&trained.model), trained.model.dtype()), (vec![1.0 + 1.0 / 128.0], dtype));
        assert_close(&flat(&trained.learned), &[1.0 + 1.0 / 128.0], 1e-4);
    }
}

#[test]
fn a_solver_keeps_its_own_numbers_in_f32() {
    for (dtype, _) in HALVES {
        let [diagonal, b] = [[1.0, 2.0], [1024.0, 4096.0]].map(|it| vector(&it).cast(dtype));
        // A slow series: each term is too small to change a half-precision sum, and the steps are
        // more than bf16 can count. The products' squares are past f16's range.
        let slow = LinearSolver::neumann(0.01).with_fixed_steps(701);
        for (solver, scale) in [(slow, 1.0), (LinearSolver::normal_cg(), 1024.0)] {
            let solution =
                solver.solve(|x: Tensor<1>| x * constant(&diagonal) * scale, &b).unwrap();
            assert_close(&values(&solution.value), &[1024.0 / scale, 2048.0 / scale], 1e-2);
            assert!(solution.value.dtype() == dtype && (solver != slow || solution.steps == 701));
        }
    }
}
