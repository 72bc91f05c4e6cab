//! A point in the plane that must find a goal which it can't see, and is told only how far it is.

use burn::prelude::*;
use reburn::diff::scan;

use crate::policy::{Choices, Policy};

/// Goals lie within this of the origin on each axis, which makes a unit square.
pub const EDGE: f64 = 0.5;
/// The furthest that a step moves on each axis. An action is a multiple of this.
const SPEED: f64 = 0.1;
/// An episode ends within this of the goal on each axis.
const ARRIVAL: f64 = 0.01;

/// What the agent chose, and the rewards as `[episodes, steps]`.
pub type Episodes = (Choices, Tensor<2>);

/// Runs episodes from the origin, side by side. `noise` is `[steps, episodes, 2]`.
///
/// A step's reward is minus the distance that is left. An agent that has arrived stays, and earns 0.
/// Nothing is ever differentiated through this, so any simulator could take its place.
pub fn play(policy: &Policy, goal: &Tensor<1>, noise: &Tensor<3>) -> Episodes {
    let ([_, episodes, _], device) = (noise.dims(), noise.device());
    let step = |(position, is_going): (Tensor<2>, Tensor<2>), noise| {
        let action = policy.act(position.clone(), noise);
        let next = position.clone() + action.clone().clamp(-1.0, 1.0) * SPEED * is_going.clone();
        let offset = next.clone() - goal.clone().unsqueeze();
        let reward = offset.clone().square().sum_dim(1).sqrt().neg() * is_going.clone();
        let is_going = is_going.mask_fill(offset.abs().max_dim(1).lower_elem(ARRIVAL), 0.0);
        ((next, is_going), (position, action, reward))
    };
    let start = (Tensor::zeros([episodes, 2], &device), Tensor::ones([episodes, 1], &device));
    let (_, (positions, actions, rewards)) = scan(step, &start, noise);
    let by_episode = |steps: Tensor<3>| steps.swap_dims(0, 1);
    ((by_episode(positions), by_episode(actions)), by_episode(rewards).squeeze_dim(2))
}
