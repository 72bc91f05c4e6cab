//! A value that was not chosen contributes nothing, in burn's own compositions and on every engine.
//! `reburn-graph` tests the law on random programs.

use burn::prelude::*;
use burn::tensor::DType;
use burn::tensor::activation::{celu, elu, relu, selu};
use burn_linalg::{Norm, det, vector_normalize};
use reburn::diff::{checkpoint, constant, grad, hessian, vmap};
use reburn_test_support::{flex, values};

use super::case::same;
use super::edges::on_each_engine;

type Function = fn(Tensor<1>) -> Tensor<1>;

fn f32s<const D: usize>(data: impl Into<TensorData>, device: &Device) -> Tensor<D> {
    Tensor::from_data(data.into(), (device, DType::F32))
}

/// The derivatives of orders one to three, in reverse mode throughout.
fn slopes(f: Function, x: &Tensor<1>) -> Vec<f64> {
    let first = |x: Tensor<1>| grad(|x| f(x).sum(), &x);
    let second = |x: Tensor<1>| grad(|x| first(x).sum(), &x);
    let third = grad(|x| second(x).sum(), x);
    [first(x.clone()), second(x.clone()), third].iter().flat_map(values).collect()
}

#[test]
fn an_exponential_unit_is_linear_where_its_exponential_overflows() {
    let units: [(Function, f64); 3] =
        [(|x| elu(x, 1.0), 1.0), (|x| celu(x, 1.0), 1.0), (selu, 1.050_700_987)];
    on_each_engine(true, &|name, device| {
        for (unit, slope) in units {
            same(name, &slopes(unit, &f32s([95.0], device)), &[slope, 0.0, 0.0], 1e-6);
        }
    });
}

#[test]
fn a_pole_that_is_passed_over_has_no_slope() {
    // Each is constant near 0, and √x near 4.
    let functions: [Function; 6] = [
        |x| x.sqrt().clamp(1.0, 3.0),
        |x| relu(x.sqrt() - 1.0),
        |x| x.clone().sqrt().max_pair(x.ones_like()),
        |x| (x.clone() / x.clone().sqrt()).mask_fill(x.lower_elem(1.0), 0.0),
        |x| checkpoint(Tensor::sqrt, &x).clamp_min(1.0),
        |x| vmap(|x: Tensor<1>| (x.log() * 0.5).exp(), &x).clamp_min(1.0).reshape([2]),
    ];
    on_each_engine(false, &|name, device| {
        for (i, f) in functions.into_iter().enumerate() {
            let expected = [0.0, 0.25, 0.0, -1.0 / 32.0, 0.0, 3.0 / 256.0];
            same(&format!("{i} on {name}"), &slopes(f, &f32s([0.0, 4.0], device)), &expected, 1e-6);
        }
    });
}

#[test]
fn a_zero_row_is_normalised_by_its_epsilon() {
    let total = |x: Tensor<2>| vector_normalize(x, Norm::L2, 1, 0.5).sum();
    on_each_engine(true, &|name, device| {
        // The slope of (a + b) / r is 1/r - (a + b)·a/r³.
        let slopes = grad(total, &f32s([[0.0, 0.0], [3.0, 4.0]], device));
        same(name, &values(&slopes), &[2.0, 2.0, 0.032, -0.024], 1e-6);
        same(name, &values(&hessian(total, &f32s([[0.0, 0.0]], device))), &[0.0; 4], 0.0);
    });
}

#[test]
fn a_masked_loss_ignores_missing_targets() {
    on_each_engine(true, &|name, device| {
        let (x, y) = (f32s([[1.0], [2.0]], device), f32s([[f32::NAN], [1.0]], device));
        let loss = |w: Tensor<2>| {
            let errors = constant(&x).matmul(w) - constant(&y);
            errors.square().mask_fill(constant(&y).is_nan(), 0.0).sum()
        };
        same(name, &values(&grad(loss, &f32s([[3.0]], device))), &[20.0], 0.0);
    });
}

#[test]
fn zero_does_not_beat_infinity_elsewhere() {
    on_each_engine(false, &|name, device| {
        let slope = grad(|x: Tensor<1>| x.sqrt().square(), &f32s([0.0], device));
        assert!(values(&slope)[0].is_nan(), "{name}");
    });
}

/// A fault of burn's that `docs/operations.md` lists: the first cofactor here is 1.
#[test]
fn burns_determinant_passes_over_a_singular_matrix() {
    let device = flex();
    let diagonal = f32s::<3>([[[0.0], [1.0], [1.0], [1.0]]], &device);
    let singular = Tensor::<2>::eye(4, &device).cast(DType::F32).unsqueeze() * diagonal;
    let tracked = singular.clone().autodiff().require_grad();
    let burns = tracked.grad(&det::<3, 2, 1>(tracked.clone()).backward()).unwrap();
    for gradient in [burns, grad(det::<3, 2, 1>, &singular)] {
        assert_eq!(values(&gradient), [0.0; 16]);
    }
}
