//! The trainer's choice of optimizer, and its clipping.

use std::path::Path;

use burn::grad_clipping::GradientClippingConfig;
use burn::module::ParamGroup;
use burn::optim::momentum::MomentumConfig;
use burn::optim::*;
use burn::prelude::*;
use burn::tensor::DType;
use reburn_meta::{AlgorithmConfig, Error, Method, OuterOptimizer, Trainer, TrainerConfig};
use reburn_test_support::{assert_close, cpu_backends, flex};
use tempfile::tempdir;

use crate::common::*;
use crate::trainer::fit_toy;

pub fn with_momentum(momentum: f64) -> SgdConfig {
    SgdConfig::new().with_momentum(Some(MomentumConfig::new().with_momentum(momentum)))
}

fn matrices() -> ParamGroup {
    ParamGroup::from_predicate("weight")
}

/// The weights after some steps on sinusoids, resumed from the folder if it has a checkpoint.
pub fn fit_sines(
    config: TrainerConfig,
    folder: &Path,
    (device, dtype): (&Device, DType),
) -> Result<Vec<f64>, Error> {
    let learner = AlgorithmConfig::new(Method::MetaSgd, 0.01).init(Mlp::objective())?;
    let config = config.with_learning_rate(0.01).with_output(folder).with_resume(true);
    let meta = learner.init(Source::on(1, device, dtype).mlp(3))?;
    let tasks = |step| Source::on(step as u64, device, dtype).sines(2, 4);
    Ok(flat(&Trainer::new(&learner, config).fit(meta, tasks)?.meta))
}

#[test]
fn each_of_burns_optimizers_steps_as_by_hand_and_resumes_exactly_in_f64() {
    macro_rules! both {
        ($($config:expr),*) => { vec![$((OuterOptimizer::from($config), $config.init())),*] };
    }
    let mut optimizers = both![
        AdamConfig::new().with_amsgrad(true),
        AdamWConfig::new().with_weight_decay(0.5),
        AdaGradConfig::new().with_lr_decay(0.1),
        AdafactorConfig::new(),
        AdanConfig::new(),
        LambConfig::new(),
        LionConfig::new(),
        RmsPropConfig::new().with_centered(true),
        SgdConfig::new().with_gradient_clipping(Some(GradientClippingConfig::Norm(0.1))),
        with_momentum(0.9)
    ];
    optimizers.push((
        OuterOptimizer::from(AdamConfig::new()).with_group(matrices(), MuonConfig::new()),
        AdamConfig::new().init().with_group(matrices(), MuonConfig::new().build(), None),
    ));
    let learner = AlgorithmConfig::new(Method::MetaSgd, 0.01).init(Mlp::objective()).unwrap();
    for (backend, device) in cpu_backends() {
        for (ours, mut burns) in optimizers.clone() {
            let mut meta = learner.init(Source::on(1, &device, DType::F64).mlp(3)).unwrap();
            for step in 0..4 {
                let tasks = Source::on(step, &device, DType::F64).sines(2, 4);
                learner.step(&mut burns, 0.01, &mut meta, &tasks).unwrap();
            }
            let folder = tempdir().unwrap();
            let [_, resumed] = [2, 4].map(|steps| {
                let config = TrainerConfig::new(steps).with_optimizer(ours.clone());
                fit_sines(config, folder.path(), (&device, DType::F64)).unwrap()
            });
            assert_eq!(resumed, flat(&meta), "{ours:?} on {backend}");
        }
    }
}

#[test]
fn clipping_by_the_global_norm_keeps_the_direction() {
    // The slopes of the weight and of its rate are -3 and -6.
    let step = |sgd: SgdConfig, limit| {
        let config = TrainerConfig::new(1).with_learning_rate(1.0).with_optimizer(sgd);
        flat(&fit_toy(Method::MetaSgd, config.with_max_gradient_norm(limit)).unwrap().meta)
    };
    assert_eq!(step(SgdConfig::new(), 7.0), [4.0, 7.0]);
    assert_close(&step(SgdConfig::new(), 5f64.sqrt()), &[2.0, 3.0], 1e-12);
    let capped = SgdConfig::new().with_gradient_clipping(Some(GradientClippingConfig::Value(1.5)));
    assert_close(&step(capped, 5f64.sqrt()), &[2.0, 2.5], 1e-12);
}

#[test]
fn a_checkpoint_refuses_another_optimizer_by_name() {
    let adam = || OuterOptimizer::from(AdamConfig::new());
    let muon = |group, steps| adam().with_group(group, MuonConfig::new().with_ns_steps(steps));
    let own = |name| OuterOptimizer::new(name, with_momentum(0.9).build());
    let cases = [
        (adam(), AdamWConfig::new().into(), "optimizer Adam, not AdamW"),
        (with_momentum(0.9).into(), with_momentum(0.5).into(), "momentum 0.9, not 0.5"),
        (with_momentum(0.9).into(), SgdConfig::new().into(), "Sgd's momentum on, not off"),
        (muon(matrices(), 5), muon(matrices(), 3), "Muon's ns_steps in group 1 5, not 3"),
        (
            muon(matrices(), 5),
            muon(ParamGroup::from_path("layers.1.weight"), 5),
            r#"not Adam with Muon for ["model.layers.1.weight"]"#,
        ),
        (own("heavy"), own("light"), "optimizer heavy, not light"),
        (own("heavy"), OuterOptimizer::new("heavy", AdamConfig::new().build()), "takes 0"),
    ];
    for (first, second, words) in cases {
        let folder = tempdir().unwrap();
        let fit = |steps, optimizer: OuterOptimizer| {
            let config = TrainerConfig::new(steps).with_optimizer(optimizer);
            fit_sines(config, folder.path(), (&flex(), DType::F32))
        };
        fit(1, first).unwrap();
        assert_mentions(fit(2, second).unwrap_err(), &[words]);
    }
}

#[test]
fn an_optimizer_of_ones_own_resumes_exactly_or_says_why_not() {
    let fit = |steps, folder: &Path, dtype| {
        let own = OuterOptimizer::new("heavy ball", with_momentum(0.9).build());
        fit_sines(TrainerConfig::new(steps).with_optimizer(own), folder, (&flex(), dtype))
    };
    let [broken, unbroken, double] = [(); 3].map(|()| tempdir().unwrap());
    fit(1, broken.path(), DType::F32).unwrap();
    let resumed = fit(3, broken.path(), DType::F32).unwrap();
    assert_eq!(resumed, fit(3, unbroken.path(), DType::F32).unwrap());

    fit(1, double.path(), DType::F64).unwrap();
    assert_mentions(fit(3, double.path(), DType::F64).unwrap_err(), &["heavy ball", "F64", "F32"]);
}

#[test]
fn an_optimizer_that_does_not_fit_the_model_is_refused_before_any_file_is_written() {
    let config = || TrainerConfig::new(1);
    let stray = OuterOptimizer::from(AdamConfig::new())
        .with_group(ParamGroup::from_predicate("head"), SgdConfig::new());
    for (config, words) in [
        (config().with_optimizer(MuonConfig::new()), ["only matrices", "layers.0.bias"]),
        (config().with_optimizer(stray), ["Sgd's group", "layers.0.weight"]),
        (config().with_max_gradient_norm(0.0), ["gradient's norm is 0", "above 0"]),
        (config().with_max_gradient_norm(f64::NAN), ["gradient's norm is NaN", "finite"]),
    ] {
        let parent = tempdir().unwrap();
        let folder = parent.path().join("run");
        assert_mentions(fit_sines(config, &folder, (&flex(), DType::F64)).unwrap_err(), &words);
        assert!(!folder.exists());
    }
}
