//! The inner learner, mostly on a toy: w = 1, inner loss (w - 3)², outer loss (w - 5)²/2.

use burn::module::ParamGroup;
use burn::prelude::*;
use reburn_diff::{compile, grad, hessian, jvp, value_and_grad, vmap};
use reburn_meta::optim::{Hyper, adam, adamw, momentum, sgd};
use reburn_meta::{Learner, LearnerConfig, LinearSolver, MetaGradient};
use reburn_test_support::{assert_close, flex};

use crate::common::*;

fn toy(config: LearnerConfig) -> Learner<Tensor<1>, ()> {
    config.init(|w: &Tensor<1>, _: &()| (w.clone() - 3.0).square()).unwrap()
}

fn outer(w: Tensor<1>) -> Tensor<1> {
    (w - 5.0).square() / 2.0
}

fn meta_gradient(config: LearnerConfig, mode: MetaGradient) -> Tensor<1> {
    let learner = toy(config.with_meta_gradient(mode));
    grad(|w| outer(learner.unroll(&w, &())), &scalar(1.0))
}

#[test]
fn first_order_keeps_the_link_to_the_start() {
    on_both_engines(|| {
        assert_tree(&meta_gradient(LearnerConfig::new(sgd(0.25), 1), MetaGradient::Exact), &[-1.5]);
        assert_tree(
            &meta_gradient(LearnerConfig::new(sgd(0.25), 1), MetaGradient::FirstOrder),
            &[-3.0],
        );
    });
}

#[test]
fn each_mode_differentiates_its_share_of_the_steps() {
    // Each step shrinks the distance to 3, and each exact one the gradient, by 0.9.
    for steps in [0, 1, 5, 6, 23] {
        let miss = -2.0 - 2.0 * 0.9_f64.powi(steps as i32);
        for (mode, exact) in [
            (MetaGradient::Exact, steps),
            (MetaGradient::Checkpointed, steps),
            (MetaGradient::FirstOrder, 0),
            (MetaGradient::Truncated(2), steps.min(2)),
            (MetaGradient::Truncated(9), steps.min(9)),
        ] {
            let slope = || meta_gradient(LearnerConfig::new(sgd(0.05), steps), mode);
            on_both_engines(|| assert_tree(&slope(), &[miss * 0.9_f64.powi(exact as i32)]));
        }
    }
}

#[test]
fn rates_can_be_learned_for_each_step() {
    let at = |mode| {
        let learner = toy(LearnerConfig::new(sgd(0.0), 2).with_meta_gradient(mode));
        let loss =
            |(w, rates)| outer(learner.with_optimizer(sgd(Hyper::per_step(rates))).unroll(&w, &()));
        value_and_grad(loss, &(scalar(1.0), vector(&[0.25, 0.125])))
    };
    // w ends at 2.25, by inner gradients of -4 and -2.
    assert_tree(&at(MetaGradient::Exact), &[3.78125, -1.03125, -8.25, -5.5]);
    assert_tree(&at(MetaGradient::FirstOrder), &[3.78125, -2.75, -11.0, -5.5]);
    assert_tree(&at(MetaGradient::Truncated(1)), &[3.78125, -2.0625, 0.0, -5.5]);
}

fn implicit() -> LearnerConfig {
    let mode = MetaGradient::Implicit(LinearSolver::cg());
    LearnerConfig::new(sgd(0.1), 60).with_meta_gradient(mode).with_proximal(3.0)
}

#[test]
fn implicit_mode_remembers_the_proximal_term() {
    let learner = toy(implicit());
    let loss = |w| outer(learner.unroll(&w, &()));
    on_both_engines(|| {
        assert_tree(&learner.adapt(&scalar(1.0), &()), &[1.8]);
        assert_tree(&grad(loss, &scalar(1.0)), &[-1.92]);
        assert_tree(&jvp(loss, &scalar(1.0), &scalar(1.0)).1, &[-1.92]);
        assert_tree(&hessian(loss, &scalar(1.0)), &[0.36]);
    });
}

#[test]
fn implicit_mode_differentiates_the_data() {
    // The minimum is (2 t + 3 m) / 5.
    let learner =
        implicit().init(|w: &Tensor<1>, t: &Tensor<1>| (w.clone() - t.clone()).square()).unwrap();
    assert_tree(&grad(|(m, t)| learner.unroll(&m, &t), &(scalar(1.0), scalar(3.0))), &[0.6, 0.4]);
}

#[test]
fn implicit_mode_refuses_weight_decay() {
    let config = LearnerConfig::new(adamw(0.1, 0.1), 5);
    let config = config.with_meta_gradient(MetaGradient::Implicit(LinearSolver::cg()));
    assert_mentions(config.init(|w: &Tensor<1>, _: &()| w.clone()).unwrap_err(), &["weight decay"]);
}

#[derive(Module, Debug)]
struct Product {
    head: Weight,
    body: Weight,
    unused: Weight,
}

impl Product {
    fn error(&self, target: f64) -> Tensor<1> {
        (self.head.val() * self.body.val() - target).square() / 2.0
    }
}

#[test]
fn parameters_outside_the_group_get_meta_gradients() {
    let model = Product { head: weight(1.0), body: weight(2.0), unused: weight(7.0) };
    let config = LearnerConfig::new(sgd(0.125), 1).with_group(ParamGroup::from_path("head"));
    let learner = config.init(|model: &Product, _: &()| model.error(6.0)).unwrap();
    assert_tree(&learner.adapt(&model, &()), &[2.0, 2.0, 7.0]);
    assert_tree(&grad(|model| learner.unroll(&model, &()).error(5.0), &model), &[-1.0, -2.5, 0.0]);

    // Rates may be given for the whole model.
    let rates = sgd(Hyper::per_layer(vector(&[0.25, 9.0, 9.0])));
    assert_tree(&learner.with_optimizer(rates).adapt(&model, &()), &[3.0, 2.0, 7.0]);
}

#[test]
fn frozen_parameters_stay_and_an_empty_group_is_refused() {
    let model = Product { head: weight(1.0), body: weight(2.0).no_grad(), unused: weight(7.0) };
    let config = LearnerConfig::new(sgd(0.125), 1);
    let adapted =
        config.init(|model: &Product, _: &()| model.error(6.0)).unwrap().adapt(&model, &());
    assert_tree(&(adapted.head.val(), adapted.body.val()), &[2.0, 2.0]);

    let learner =
        config.with_group(ParamGroup::from_path("body")).init(|m: &Product, _: &()| m.error(6.0));
    assert_mentions(
        learner.unwrap().try_adapt(&model, &()).unwrap_err(),
        &["nothing to adapt", "head"],
    );
}

#[test]
fn tied_weights_stay_tied() {
    let shared = weight(1.0);
    let model = Product { head: shared.clone(), body: shared, unused: weight(7.0) };
    let learner =
        LearnerConfig::new(sgd(0.25), 1).init(|m: &Product, _: &()| m.error(2.0)).unwrap();
    let output = |model: Product| model.head.val() * model.body.val();
    let slope = grad(|model| output(learner.unroll(&model, &())), &model);
    for both in [learner.adapt(&model, &()), slope] {
        assert_tree(&(both.head.val(), both.body.val()), &[1.5, 1.5]);
    }
}

#[test]
fn the_start_may_be_computed() {
    let learner = toy(LearnerConfig::new(sgd(0.25), 1));
    let loss = |code: Tensor<1>| outer(learner.unroll(&(code.square() / 4.0), &()));
    assert_tree(&grad(loss, &scalar(-2.0)), &[1.5]);
}

#[test]
fn nothing_carries_over_between_tasks_of_any_size() {
    let fit = |w: &Tensor<1>, ys: &Tensor<1>| (ys.clone() - w.clone()).square().mean();
    let learner = LearnerConfig::new(momentum(0.5).then(sgd(0.25)), 2).init(fit).unwrap();
    // With this momentum the second step lands on the mean.
    for targets in [&[2.0, 4.0][..], &[9.0], &[2.0, 4.0], &[0.0, 3.0, 12.0]] {
        let mean = targets.iter().sum::<f64>() / targets.len() as f64;
        assert_tree(&learner.adapt(&scalar(1.0), &vector(targets)), &[mean]);
    }
    let rows = vector(&[2.0, 4.0, 9.0, 9.0]).reshape([2, 2]);
    assert_tree(
        &vmap(|ys: Tensor<1>| learner.unroll(&ys.clone().mean().zeros_like(), &ys), &rows),
        &[3.0, 9.0],
    );
}

#[test]
fn a_learner_is_traced_once_for_all_tasks_of_a_size() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    let traces = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&traces);
    let learner = LearnerConfig::new(adam(0.1), 100).init(move |w: &Tensor<1>, y: &Tensor<1>| {
        counter.fetch_add(1, Ordering::Relaxed);
        (w.clone() - y.clone()).square()
    });
    let learner = learner.unwrap();
    for target in 0..5 {
        let adapted = learner.adapt(&scalar(1.0), &scalar(target.into()));
        assert_close(&flat(&adapted), &[target.into()], 0.02);
    }
    assert_eq!(traces.load(Ordering::Relaxed), 1);
}

#[test]
fn programs_do_not_grow_with_the_steps() {
    let modes = [
        MetaGradient::Exact,
        MetaGradient::FirstOrder,
        MetaGradient::Truncated(3),
        MetaGradient::Checkpointed,
        MetaGradient::Implicit(LinearSolver::cg()),
    ];
    for mode in modes {
        let length = |steps| {
            let learner = toy(LearnerConfig::new(adam(0.1), steps)
                .with_meta_gradient(mode)
                .with_proximal(1.0));
            compile(move |w| grad(|w| outer(learner.unroll(&w, &())), &w))
                .program(&scalar(1.0))
                .len()
        };
        let (short, long) = (length(10), length(1000));
        assert!(long <= short + short / 10, "{mode:?}: {short} operations grew to {long}");
    }
}

#[test]
fn adapting_keeps_nothing_on_the_tape() {
    let start = Tensor::<1>::ones([1], &flex().autodiff()).require_grad();
    assert!(!toy(LearnerConfig::new(sgd(0.25), 1)).adapt(&start, &()).is_tracked());
}
