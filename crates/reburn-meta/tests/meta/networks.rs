//! Meta-gradients of real networks: a sine MLP and a batch-norm convnet.

use burn::prelude::*;
use burn::tensor::DType;
use reburn_diff::{Engine, Settings, tree};
use reburn_meta::{
    AlgorithmConfig, Examples, MetaLearner, Method, Network, Normalization, Objective, Task, Tasks,
};
use reburn_test_support::{assert_close, backends, flex, values};

use crate::common::*;

type Problem<M, X, Y> = (Objective<M, X, Y>, M, Tasks<X, Y>);

fn sine(source: &mut Source) -> Problem<Mlp, Tensor<2>, Tensor<2>> {
    (Mlp::objective(), source.mlp(40), source.sines(3, 10))
}

fn conv(source: &mut Source) -> Problem<ConvNet, Tensor<4>, Tensor<1, Int>> {
    (ConvNet::objective(), source.convnet(), source.images(2))
}

/// The largest gap between the meta-gradient and central differences of the outer loss, along a
/// random direction in each tensor, relative to the largest slope.
fn gap_to_differences<M: Network, X: Examples, Y: Examples>(
    config: AlgorithmConfig,
    (objective, model, tasks): Problem<M, X, Y>,
) -> f64 {
    let learner = config.init(objective).unwrap();
    let meta = learner.init(model).unwrap().valid();
    let gradient = tree::leaves(&learner.gradient(&meta, &tasks).unwrap().1);
    let (mut source, mut gap, mut size) = (Source::new(9), 0.0_f64, 0.0_f64);
    for (leaf, gradient) in gradient.into_iter().enumerate() {
        let direction = source.tensor(gradient.dims());
        let slope = central_difference(|step| {
            let mut leaves = tree::leaves(&meta);
            leaves[leaf] = leaves[leaf].clone() + direction.clone() * step;
            values(&learner.gradient(&tree::with_leaves(&meta, leaves), &tasks).unwrap().0)[0]
        });
        let miss = (slope - values(&gradient.dot(direction))[0]).abs();
        assert!(miss.is_finite());
        (gap, size) = (gap.max(miss), size.max(slope.abs()));
    }
    gap / size
}

#[test]
fn the_sine_meta_gradient_is_second_order() {
    let gap =
        |method| gap_to_differences(AlgorithmConfig::new(method, 0.01), sine(&mut Source::new(1)));
    assert!(gap(Method::Maml) < 1e-7);
    assert!(gap(Method::FirstOrderMaml) > 1e-2);
}

#[test]
fn the_convnet_meta_gradient_is_second_order() {
    let gap =
        |method| gap_to_differences(AlgorithmConfig::new(method, 0.4), conv(&mut Source::new(2)));
    assert!(gap(Method::Maml) < 1e-7);
    assert!(gap(Method::FirstOrderMaml) > 1e-2);
}

#[test]
fn every_exact_algorithm_matches_differences_with_either_statistics() {
    use Method::{Anil, Maml, MamlPlusPlus, MetaCurvature, MetaSgd, ProtoMaml, ProtoNet, R2d2};
    use Normalization::{SupportOnly, Transductive};

    let cases = [
        (Maml, 6, Transductive),
        (Maml, 1, SupportOnly),
        (Anil, 2, Transductive),
        (MetaSgd, 1, Transductive),
        (MamlPlusPlus, 2, Transductive),
        (MamlPlusPlus, 1, SupportOnly),
        (MetaCurvature, 1, Transductive),
        (ProtoNet, 0, Transductive),
        (ProtoNet, 0, SupportOnly),
        (R2d2, 0, Transductive),
        (ProtoMaml, 2, Transductive),
    ];
    for (method, steps, normalization) in cases {
        let config =
            AlgorithmConfig::new(method, 0.1).with_steps(steps).with_normalization(normalization);
        let gap = gap_to_differences(config, conv(&mut Source::new(3)));
        assert!(gap < 1e-7, "{method} with {normalization:?} is off by {gap}");
    }
}

/// Each backend and engine against flex's f64 on the burn engine: within 1e-10 in f64, and within
/// 1e-4 in f32, which is all that wgpu has.
fn check_agreement<M: Network, X: Examples, Y: Examples>(
    rate: f64,
    problem: fn(&mut Source) -> Problem<M, X, Y>,
) {
    let compute = |device: &Device, dtype, engine| {
        let (objective, model, tasks) = problem(&mut Source::on(4, device, dtype));
        let learner = AlgorithmConfig::new(Method::Maml, rate).init(objective).unwrap();
        let learner = learner.with_settings(Settings::new().with_engine(engine));
        flat(&learner.gradient(&learner.init(model).unwrap(), &tasks).unwrap())
    };
    let reference = compute(&flex(), DType::F64, Engine::Burn);
    for (name, device) in backends() {
        let on_gpu = name == "wgpu";
        for engine in [Engine::Burn, Engine::Compiled].into_iter().take(if on_gpu { 1 } else { 2 })
        {
            for (dtype, tolerance) in [(DType::F32, 1e-4), (DType::F64, 1e-10)]
                .into_iter()
                .take(if on_gpu { 1 } else { 2 })
            {
                println!("{name} {engine:?} {dtype:?}");
                assert_close(&compute(&device, dtype, engine), &reference, tolerance);
            }
        }
    }
}

#[test]
fn engines_and_backends_agree_on_the_sine_network() {
    check_agreement(0.01, sine);
}

#[test]
fn engines_and_backends_agree_on_the_convnet() {
    check_agreement(0.4, conv);
}

type ConvLearner = MetaLearner<ConvNet, Tensor<4>, Tensor<1, Int>>;

fn conv_learner(method: Method, normalization: Normalization) -> ConvLearner {
    let config = AlgorithmConfig::new(method, 0.1).with_steps(2).with_normalization(normalization);
    config.init(ConvNet::objective()).unwrap()
}

#[test]
fn statistics_never_cross_between_tasks() {
    let (_, model, both) = conv(&mut Source::new(5));
    let (p, q): (Images, Images) = (both.get(0).into(), both.get(1).into());
    for normalization in [Normalization::Transductive, Normalization::SupportOnly] {
        let learner = conv_learner(Method::Maml, normalization);
        let meta = learner.init(model.clone()).unwrap();
        let record = || meta.clone().valid().into_record().into_bytes().unwrap().to_vec();
        let loss = |tasks| learner.evaluate(&meta, tasks, 2).unwrap()[2].loss.mean;
        let (before, alone) = (record(), loss(&q));

        learner.gradient(&meta, &p).unwrap();
        learner.adapt(&meta, &p.get(0).support, 2).unwrap();
        assert_eq!(loss(&q), alone);
        assert_close(&[loss(&both)], &[(loss(&p) + alone) / 2.0], 1e-12);
        assert!(record() == before, "the meta-model changed");
    }
}

#[test]
fn only_transductive_predictions_depend_on_other_queries() {
    let (_, model, tasks) = conv(&mut Source::new(6));
    let Task { support, query: (inputs, _) } = tasks.get(0);
    for method in [Method::Maml, Method::ProtoNet] {
        let moves = |normalization| {
            let learner = conv_learner(method, normalization);
            let meta = learner.init(model.clone()).unwrap();
            let first = |count| {
                let outputs =
                    learner.predict(&meta, &support, &inputs.clone().narrow(0, 0, count), 2);
                outputs.unwrap().narrow(1, 0, 1)
            };
            values(&(first(6) - first(2)).abs().max())[0]
        };
        assert!(moves(Normalization::Transductive) > 1e-3);
        assert!(moves(Normalization::SupportOnly) < 1e-12);
    }
}

#[test]
fn an_adapted_model_predicts_with_burn_alone() {
    let (_, model, tasks) = conv(&mut Source::new(7));
    let Task { support, query: (inputs, _) } = tasks.get(0);
    for normalization in [Normalization::SupportOnly, Normalization::Transductive] {
        let learner = conv_learner(Method::MamlPlusPlus, normalization);
        let mut meta = learner.init(model.clone()).unwrap();
        meta.learned = Source::new(8).fill(meta.valid(), 0.3).train().learned;

        let adapted = learner.adapt(&meta, &support, 2).unwrap();
        let outputs = match normalization {
            Normalization::SupportOnly => adapted.valid().forward(inputs.clone()),
            _ => adapted.forward(inputs.clone().autodiff()),
        };
        let expected = learner.predict(&meta, &support, &inputs, 2).unwrap().narrow(0, 2, 1);
        assert_tree(&outputs, &values(&expected));
    }
}

#[test]
fn maml_plus_plus_learns_batch_norm_for_each_step() {
    let (_, model, tasks) = conv(&mut Source::new(8));
    let learner = conv_learner(Method::MamlPlusPlus, Normalization::Transductive);
    let (_, gradient) = learner.gradient(&learner.init(model).unwrap(), &tasks).unwrap();
    let sizes: Vec<usize> = gradient.learned.iter().map(|param| param.dims()[0]).collect();
    assert_eq!(sizes, [2 * 10, 3 * 4, 3 * 4, 3 * 4, 3 * 4]);
    // The last row is used only by the last query pass, so it differs from the others.
    let rows = flat(&gradient.learned[1]);
    assert!(rows.iter().all(|slope| *slope != 0.0) && rows[..4] != rows[8..]);
}
