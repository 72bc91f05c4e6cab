//! A Gaussian policy: from a position to a velocity.

use burn::module::{Initializer, Param};
use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;

use crate::world::EDGE;

/// Stretches the square of goals to the ±1 that the first layer expects.
const POSITION_SCALE: f64 = 1.0 / EDGE;

/// Where the agent was and what it chose, each `[episodes, steps, 2]`.
pub type Choices = (Tensor<3>, Tensor<3>);

#[derive(Module, Debug)]
pub struct Policy {
    first: Linear,
    second: Linear,
    mean: Linear,
    log_deviation: Param<Tensor<1>>,
}

impl Policy {
    /// It starts as a random walk, with a deviation of the top speed.
    pub fn new(width: usize, device: &Device) -> Self {
        Self {
            first: LinearConfig::new(2, width).init(device),
            second: LinearConfig::new(width, width).init(device),
            mean: LinearConfig::new(width, 2).with_initializer(Initializer::Zeros).init(device),
            log_deviation: Param::from_tensor(Tensor::zeros([2], device)),
        }
    }

    /// The actions that standard normal `noise` picks at some positions, all `[episodes, 2]`.
    pub fn act(&self, positions: Tensor<2>, noise: Tensor<2>) -> Tensor<2> {
        self.mean(positions) + noise * self.log_deviation.val().exp().unsqueeze()
    }

    /// The log-density of each choice, but for a constant, as `[episodes, steps]`.
    pub fn log_probabilities(&self, (positions, actions): Choices) -> Tensor<2> {
        let log_deviation: Tensor<3> = self.log_deviation.val().unsqueeze();
        let noise = (actions - self.mean(positions)) * log_deviation.clone().neg().exp();
        (noise.square() * -0.5 - log_deviation).sum_dim(2).squeeze_dim(2)
    }

    fn mean<const D: usize>(&self, positions: Tensor<D>) -> Tensor<D> {
        let hidden = self.first.forward(positions * POSITION_SCALE).tanh();
        self.mean.forward(self.second.forward(hidden).tanh())
    }
}
