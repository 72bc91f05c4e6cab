//! Gradients of element-wise programs on long vectors.

use burn::prelude::*;
use reburn::diff::{grad, scan};

use super::{Draws, Workload, bind};

const STEPS: usize = 100;

/// Runge-Kutta steps of `y' = tanh y − rate y`, differentiated in the start and in the rates.
pub fn runge_kutta(len: usize, mut draws: Draws) -> Box<dyn Workload> {
    let widths = Tensor::<1>::full([STEPS], 1.0 / STEPS as f64, &draws.device);
    let arguments = ((draws.normal([len]), draws.normal([len]).abs()), widths);
    bind(arguments, |(start, widths): (_, Tensor<1>)| {
        let loss = |(y, rate): (Tensor<1>, Tensor<1>)| {
            let slope = |y: Tensor<1>| y.clone().tanh() - rate.clone() * y;
            let step = |y: Tensor<1>, h: Tensor<1>| {
                let a = slope(y.clone());
                let b = slope(y.clone() + a.clone() * (h.clone() / 2.0));
                let c = slope(y.clone() + b.clone() * (h.clone() / 2.0));
                let d = slope(y.clone() + c.clone() * h.clone());
                (y + (a + (b + c) * 2.0 + d) * (h / 6.0), ())
            };
            scan(step, &y, &widths).0.square().sum()
        };
        grad(loss, &start)
    })
}

pub fn log_sum_exp(len: usize, mut draws: Draws) -> Box<dyn Workload> {
    let function = |x: Tensor<1>| {
        let top = x.clone().max().detach();
        (x - top.clone()).exp().sum().log() + top
    };
    bind(draws.normal([len]), move |x| grad(function, &x))
}
