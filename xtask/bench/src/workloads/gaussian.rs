//! The likelihood of a Gaussian process.

use burn::prelude::*;
use burn::tensor::DType;
use reburn::diff::grad;
use reburn::diff::linalg::{Triangle, cholesky, solve_triangular};

use super::{Draws, Workload, bind_plainly};

/// The logarithms of the inverse length scales and of the noise.
type Parameters = (Tensor<2>, Tensor<2>);

/// Its gradient in f64, for so many points with so many features.
pub fn likelihood(points: usize, features: usize, mut draws: Draws) -> Box<dyn Workload> {
    let (x, y) =
        (draws.normal_as([points, features], DType::F64), draws.normal_as([points, 1], DType::F64));
    let zeros = |len| Tensor::<2>::zeros([1, len], (&x.device(), DType::F64));
    let identity = Tensor::<2>::eye(points, &x.device()).cast(DType::F64);
    let arguments = ((zeros(features), zeros(1)), [x, y, identity]);
    bind_plainly(arguments, |(parameters, data): (Parameters, [Tensor<2>; 3])| {
        grad(|parameters| loss(parameters, data), &parameters)
    })
}

fn loss((scales, noise): Parameters, [x, y, identity]: [Tensor<2>; 3]) -> Tensor<1> {
    let z = x * scales.exp();
    let squares = z.clone().square().sum_dim(1);
    let exponents = z.clone().matmul(z.transpose()) - (squares.clone() + squares.transpose()) / 2.0;
    let factor = cholesky(exponents.exp() + noise.exp() * identity);
    let places = Tensor::<1, Int>::arange(0..y.dims()[0] as i64, &y.device()).unsqueeze_dim(1);
    let diagonal = factor.clone().gather(1, places);
    solve_triangular(factor, y, Triangle::Lower).square().sum() / 2.0 + diagonal.log().sum()
}
