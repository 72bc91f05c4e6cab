//! The optimizers against Optax and TorchOpt, central differences and closed forms.

use std::collections::BTreeMap;

use burn::prelude::*;
use reburn_diff::{compile, grad, jacobian, value_and_grad};
use reburn_meta::LearnerConfig;
use reburn_meta::optim::*;
use reburn_test_support::{assert_close, values};

use crate::common::*;

type Params = (Tensor<1>, Tensor<1>);

/// One entry of the fixture, which `fixtures/optimizers.py` writes.
#[derive(serde::Deserialize)]
struct Case {
    hyper: Vec<f64>,
    path: Vec<Vec<f64>>,
    gradient: Vec<f64>,
}

const START: [f64; 5] = [0.5, -1.2, 2.0, 0.8, -0.3];

fn cases() -> BTreeMap<String, Case> {
    serde_json::from_str(include_str!("../fixtures/optimizers.json")).unwrap()
}

fn split(elements: Tensor<1>) -> Params {
    (elements.clone().narrow(0, 0, 3), elements.narrow(0, 3, 2))
}

fn inner((a, b): &Params) -> Tensor<1> {
    let fit = (a.clone() * b.clone().narrow(0, 0, 1) - 1.5).square().sum();
    fit + a.clone().square().square().sum() * 0.25 + (b.clone().sum() + 0.7).square()
}

fn build(name: &str, hyper: Tensor<1>) -> Optimizer {
    let h = |index| hyper.clone().narrow(0, index, 1);
    let moments = || Moments::new().with_beta_1(h(1)).with_beta_2(h(2)).with_epsilon(h(3));
    let link = match name {
        "sgd" => return sgd(h(0)),
        "adam" => return adam(h(0)),
        "adamw" => return adamw(h(0), h(1)),
        "adamax" => return adamax(h(0)),
        "radam" => return radam(h(0)),
        "rmsprop" => return rmsprop(h(0)),
        "adagrad" => return adagrad(h(0)),
        "adadelta" => return adadelta(h(0)),
        "linear" => return sgd(schedule::linear(1.0, 0.25, 4) * h(0)),
        "polynomial" => return sgd(schedule::polynomial(1.0, 0.25, 4, 2.5) * h(0)),
        "cosine" => return sgd(schedule::cosine(6) * h(0)),
        "exponential" => return sgd(schedule::exponential(0.8) * h(0)),
        "per_step" => return sgd(Hyper::per_step(hyper)),
        "per_layer" => return sgd(Hyper::per_layer(hyper)),
        "per_parameter" => return sgd(Hyper::per_parameter(&split(hyper))),
        "momentum" => momentum(h(1)),
        "nesterov" => nesterov(h(1)),
        "weight_decay" => weight_decay(h(1)),
        "clip_by_value" => clip_by_value(h(1)),
        "clip_by_norm" => clip_by_norm(h(1)),
        "adam_tuned" => scale_by_adam(moments().with_epsilon_root(h(4))),
        "adamax_tuned" => scale_by_adamax(moments()),
        "centered_rmsprop" => scale_by_centered_rms(h(1), h(2)),
        "adagrad_tuned" => scale_by_adagrad(h(1), 1e-30),
        "adadelta_tuned" => scale_by_adadelta(h(1), h(2)),
        _ => panic!("the fixture has an unknown case, {name}"),
    };
    link.then(sgd(h(0)))
}

#[test]
fn updates_match_the_peers() {
    for (name, case) in cases() {
        println!("{name}");
        let optimizer = build(&name, vector(&case.hyper));
        let mut params = split(vector(&START));
        let mut state = optimizer.init(&params);
        for expected in &case.path {
            (params, state) = optimizer.step(&params, &grad(|p| inner(&p), &params), state);
            assert_tree(&params, expected);
        }
    }
}

#[test]
fn meta_gradients_match_the_peers_and_central_differences() {
    for (name, case) in cases() {
        println!("{name}");
        let (steps, count) = (case.path.len(), case.hyper.len());
        let learner = LearnerConfig::new(sgd(0.0), steps)
            .init(|p: &Pair, _: &()| inner(&p.values()))
            .unwrap();
        let outer = move |x: Tensor<1>, pair: &Pair| {
            let learner = learner.with_optimizer(build(&name, x.clone().narrow(0, 5, count)));
            let start = reburn_diff::tree::unflatten(pair, x.narrow(0, 0, 5));
            let (a, b) = learner.unroll(&start, &()).values();
            (a - 2.0).square().sum() + b.powi_scalar(3).sum()
        };
        let program =
            compile(move |(x, pair): (Tensor<1>, Pair)| value_and_grad(|x| outer(x, &pair), &x));
        let (point, pair) = ([&START[..], &case.hyper].concat(), Pair::new());
        assert_tree(&program.call(&(vector(&point), pair.clone())).1, &case.gradient);

        let slopes: Vec<f64> = (0..point.len())
            .map(|index| {
                central_difference(|step| {
                    let mut point = point.clone();
                    point[index] += step;
                    values(&program.call(&(vector(&point), pair.clone())).0)[0]
                })
            })
            .collect();
        assert_close(&slopes, &case.gradient, 1e-6);
    }
}

/// The parameters as a module.
#[derive(Module, Debug)]
struct Pair {
    a: Weight,
    b: Weight,
}

impl Pair {
    fn new() -> Self {
        let (a, b) = split(vector(&START));
        Self { a: Weight::from_tensor(a), b: Weight::from_tensor(b) }
    }

    fn values(&self) -> Params {
        (self.a.val(), self.b.val())
    }
}

/// One step from (1, 2) on (a - 3)²/2, which leaves b's moments zero, then the loss (a² + b²)/2.
fn through_a_zero_moment(optimizer: Optimizer, steps: usize) -> Vec<f64> {
    let inner = |w: &Tensor<1>, _: &()| (w.clone().narrow(0, 0, 1) - 3.0).square() / 2.0;
    let learner = LearnerConfig::new(optimizer, steps).init(inner).unwrap();
    flat(&grad(|w| learner.unroll(&w, &()).square().sum() / 2.0, &vector(&[1.0, 2.0])))
}

#[test]
fn the_root_of_a_zero_moment_has_a_finite_slope() {
    on_both_engines(|| {
        assert_close(&through_a_zero_moment(adam(0.1), 1), &[1.099999999225, 2.0], 1e-12)
    });
    let centered = scale_by_centered_rms(0.9, 1e-8).then(sgd(0.1));
    let others =
        [adamw(0.1, 0.0), adamax(0.1), radam(0.1), rmsprop(0.1), adagrad(0.1), adadelta(0.1)];
    for optimizer in others.into_iter().chain([centered]) {
        let slope = through_a_zero_moment(optimizer, 7);
        assert!(slope[0].is_finite() && slope[1] == 2.0, "{slope:?}");
    }
}

fn update_of(optimizer: &Optimizer, gradient: Tensor<1>) -> Tensor<1> {
    optimizer.update(&gradient, &gradient, optimizer.init(&gradient)).0
}

#[test]
fn clipping_by_norm_is_the_identity_at_zero() {
    let clip = clip_by_norm(1.0);
    on_both_engines(|| {
        let at = |point: &[f64]| jacobian(|g| update_of(&clip, g), &vector(point));
        assert_tree(&at(&[3.0, 4.0]), &[0.128, -0.096, -0.096, 0.072]);
        assert_tree(&at(&[0.0, 0.0]), &[1.0, 0.0, 0.0, 1.0]);
    });
}

#[test]
fn clipping_survives_huge_gradients_and_shows_nan() {
    assert_tree(&update_of(&clip_by_norm(1.0), vector(&[3e200, 4e200])), &[0.6, 0.8]);
    for clip in [clip_by_norm(1.0), clip_by_value(1.0)] {
        assert!(flat(&update_of(&clip, vector(&[f64::NAN, 4.0])))[0].is_nan());
    }
}

#[test]
fn a_table_gives_each_step_and_layer_its_rate() {
    let rates = Hyper::per_step_and_layer(vector(&[1.0, 2.0, 10.0, 20.0]).reshape([2, 2]));
    let (optimizer, ones) = (sgd(rates), (scalar(1.0), scalar(1.0)));
    let mut state = optimizer.init(&ones);
    for expected in [[-1.0, -2.0], [-10.0, -20.0], [-10.0, -20.0]] {
        let update;
        (update, state) = optimizer.update(&ones, &ones, state);
        assert_tree(&update, &expected);
    }
}

#[test]
#[should_panic(expected = "beta_2 is 1; it must be at least 0 and below 1")]
fn a_decay_of_one_is_refused() {
    let _ = Moments::new().with_beta_2(1.0);
}

#[test]
#[should_panic(expected = "values for 3 layers, but 1 of 1")]
fn too_many_rates_are_refused() {
    update_of(&sgd(Hyper::per_layer(vector(&[1.0; 3]))), scalar(1.0));
}

#[test]
#[should_panic(expected = "made by another optimizer")]
fn a_foreign_state_is_refused() {
    let w = scalar(1.0);
    adam(0.1).update(&w, &w, rmsprop(0.1).init(&w));
}
