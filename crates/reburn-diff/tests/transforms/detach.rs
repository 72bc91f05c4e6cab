//! `detach` and its kin, against closed forms.

use burn::nn::{BatchNormConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::softmax;
use reburn_diff::*;
use reburn_test_support::{flex, values};

use crate::{Vector, assert_is, on_each_engine, vector, wavy, widened};

/// An element-wise function, with its first and second derivatives.
type Row = (fn(Vector) -> Vector, fn(f64) -> f64, fn(f64) -> f64);

#[test]
fn a_cut_is_honoured_in_both_modes_and_at_second_order() {
    let rows: [Row; 13] = [
        (|x| x.clone() * x.detach(), |x| x, |_| 0.0),
        (|x| x.clone() / x.set_require_grad(false), |x| 1.0 / x, |_| 0.0),
        (|x| x.clone().detach() / x, |x| -1.0 / x, |x| 2.0 / (x * x)),
        // DiCE's magic box, and the straight-through estimator.
        (|x| (x.clone() - x.detach()).exp(), |_| 1.0, |_| 1.0),
        (|x| (x.clone() + (x.clone().round() - x).detach()).square(), |x| 2.0 * x.round(), |_| 2.0),
        (|x| x.clone() * 2.0 + (x * 3.0).detach(), |_| 2.0, |_| 0.0),
        // MuZero's scaled gradient.
        (|x| (x.clone() * 0.5 + x.detach() * 0.5).square(), |x| x, |_| 0.5),
        (|x| x.clone().sin().detach() + x.cos(), |x| -x.sin(), |x| -x.cos()),
        (|x| x.clone() * x.detach().require_grad(), |x| x, |_| 0.0),
        // In these, a count of the tape's cycles would come out as if nothing were cut.
        (
            |x| {
                let q = x.clone().round();
                (x.clone().detach() - q.clone()).square() + (x - q).square() * 0.25
            },
            |x| (x - x.round()) / 2.0,
            |_| 0.5,
        ),
        (
            |x| {
                let leaf = x.ones_like().require_grad();
                x.clone() * x.detach() * leaf.clone() * leaf
            },
            |x| x,
            |_| 0.0,
        ),
        (|x| x.clone().powi_scalar(0) * x.clone() * x.detach(), |x| x, |_| 0.0),
        // And in this one, as if something were.
        (
            |x| {
                let q = x.clone().floor();
                (x - q.clone()) * q
            },
            f64::floor,
            |_| 0.0,
        ),
    ];
    let points = [1.25, 2.75];
    let x = vector(&points);
    on_each_engine(|| {
        for (f, first, second) in rows {
            let slope = |x: Vector| grad(|x| f(x).sum(), &x);
            assert_is(&slope(x.clone()), &points.map(first));
            assert_is(&jvp(|x| vmap(f, &x), &x, &x.ones_like()).1, &points.map(first));
            assert_is(&grad(|x| slope(x).sum(), &x), &points.map(second));
        }
    });
}

#[test]
fn whole_results_weights_and_auxiliary_outputs() {
    let (x, model) =
        (vector(&[1.0, 2.0]), widened(LinearConfig::new(2, 1).init(&flex().autodiff())));
    on_each_engine(|| {
        assert_is(&grad(|x| x.exp().detach().sum(), &x), &[0.0; 2]);
        assert_is(&grad(|x| (x.clone() * x.detach().max_dim(0)).sum(), &x), &[2.0; 2]);
        assert_is(&grad(|x| softmax(x, 0).sum(), &x), &[0.0; 2]);

        let detached_weight = |m: Linear| {
            constant(&x).dot(m.weight.val().detach().squeeze_dim(1)) * m.bias.unwrap().val()
        };
        let gradient = grad(detached_weight, &model);
        assert_is(&gradient.weight.val(), &[0.0; 2]);
        assert_is(
            &gradient.bias.unwrap().val(),
            &values(&x.clone().dot(model.weight.val().inner().squeeze_dim(1))),
        );

        let (slope, of_model) =
            grad(|(x, m): (Vector, Linear)| m.no_grad().forward(x), &(x.clone(), model.clone()));
        assert_is(&slope, &values(&model.weight.val()));
        assert_is(&tree::flatten(&of_model), &[0.0; 3]);

        let logged = |x: Vector| (x.clone().sum(), x.clone() + x.detach());
        assert_is(&value_and_grad_with_aux(logged, &x).0.1, &[2.0, 4.0]);
    });
}

#[test]
fn a_cut_before_a_batch_norm_covers_its_statistics() {
    let device = flex().autodiff();
    let (norm, x) = (widened(BatchNormConfig::new(2).init(&device)), wavy([3, 2], 0.0, &device));
    let loss = |(norm, x): (burn::nn::BatchNorm, Tensor<2>)| {
        norm.forward((x.clone() * 2.0).detach()).powi_scalar(3).sum() + x.sum()
    };
    assert_is(&grad(loss, &(norm, x)).1, &[1.0; 6]);
}
