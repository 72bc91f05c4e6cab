//! A physics-informed network: the gradient of the mean squared residual of Burgers' equation.

use std::f64::consts::PI;

use burn::prelude::*;
use reburn::diff::{jvp, value_and_grad};

use super::{Draws, Mlp, Workload, bind};

const VISCOSITY: f64 = 0.01 / PI;

pub fn burgers(layers: usize, width: usize, points: usize, mut draws: Draws) -> Box<dyn Workload> {
    let model = draws.mlp(&[vec![2], vec![width; layers], vec![1]].concat());
    let arguments = (model, draws.normal([points, 1]), draws.normal([points, 1]));
    bind(arguments, |(model, x, t)| value_and_grad(|model| loss(&model, &x, &t), &model))
}

fn loss(model: &Mlp, x: &Tensor<2>, t: &Tensor<2>) -> Tensor<1> {
    let u = |x, t| model.forward(Tensor::cat(vec![x, t], 1), Tensor::tanh);
    let u_and_slope = |x: Tensor<2>| jvp(|x| u(x, t.clone()), &x, &x.ones_like());
    let ((value, u_x), (_, u_xx)) = jvp(u_and_slope, x, &x.ones_like());
    let (_, u_t) = jvp(|t| u(x.clone(), t), t, &t.ones_like());
    (u_t + value * u_x - u_xx * VISCOSITY).square().mean()
}
