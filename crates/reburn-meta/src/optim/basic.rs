//! Descent, momentum, weight decay and clipping.

use burn::prelude::*;
use reburn_diff::stop_gradient;

use super::hyper::Range;
use super::{Hyper, Optimizer, Step, Transformation, elementwise, stateless};
use crate::leaves::{self, Leaves};

/// Gradient descent, `-rate · g`: an optimizer by itself, and the last link of any chain.
///
/// # Panics
///
/// Like every function of this module, if a fixed hyperparameter is out of range.
#[track_caller]
pub fn sgd(rate: impl Into<Hyper>) -> Optimizer {
    let rate = Hyper::checked(rate, "the learning rate", Range::NotNegative);
    stateless(move |gradient, leaf| gradient * -leaf.get(&rate))
}

/// Heavy-ball momentum: `v ← decay · v + g`, passing on `v`.
#[track_caller]
pub fn momentum(decay: impl Into<Hyper>) -> Optimizer {
    velocity(decay.into(), |_, velocity, _| velocity)
}

/// Nesterov momentum: `v ← decay · v + g`, passing on `g + decay · v`.
#[track_caller]
pub fn nesterov(decay: impl Into<Hyper>) -> Optimizer {
    velocity(decay.into(), |gradient, velocity, decay| gradient + velocity * decay)
}

#[track_caller]
fn velocity(decay: Hyper, output: fn(Tensor<1>, Tensor<1>, Tensor<1>) -> Tensor<1>) -> Optimizer {
    let decay = Hyper::checked(decay, "the momentum", Range::Decay);
    elementwise(
        |leaf| [leaf.zeros()],
        move |gradient, [velocity], leaf| {
            let decay = leaf.get(&decay);
            let velocity = velocity * decay.clone() + gradient.clone();
            (output(gradient, velocity.clone(), decay), [velocity])
        },
    )
}

/// Adds `decay · w`. At the start of a chain this is an L2 penalty; just before [`sgd`] it is
/// decoupled weight decay.
#[track_caller]
pub fn weight_decay(decay: impl Into<Hyper>) -> Optimizer {
    let decay = Hyper::checked(decay, "the weight decay", Range::NotNegative);
    let link = stateless(move |gradient, leaf| gradient + leaf.param() * leaf.get(&decay));
    Optimizer { decays_weights: true, ..link }
}

/// Clamps each element to `±limit`.
#[track_caller]
pub fn clip_by_value(limit: impl Into<Hyper>) -> Optimizer {
    let limit = Hyper::checked(limit, "the clipping limit", Range::Positive);
    stateless(move |gradient, leaf| {
        let limit = leaf.get(&limit).expand(gradient.dims());
        // Comparisons are false for NaN, which therefore passes through instead of being hidden.
        let above = gradient.clone().greater(limit.clone());
        let below = gradient.clone().lower(-limit.clone());
        gradient.mask_where(above, limit.clone()).mask_where(below, -limit)
    })
}

/// Scales all gradients together so that their joint Euclidean norm is at most `limit`.
#[track_caller]
pub fn clip_by_norm(limit: impl Into<Hyper>) -> Optimizer {
    Optimizer::new(ClipByNorm(Hyper::checked(limit, "the clipping limit", Range::Positive)))
}

struct ClipByNorm(Hyper);

impl Transformation for ClipByNorm {
    fn update(&self, gradients: Leaves, state: Leaves, step: &Step) -> (Leaves, Leaves) {
        // Measuring in units of the largest element keeps the squares from overflowing.
        let like = &gradients[0];
        let peaks = gradients.iter().map(|g| leaves::cast_like(g.clone().abs().max(), like));
        let unit = stop_gradient(Tensor::cat(peaks.collect(), 0).max().clamp_min(1.0));
        let squares = gradients
            .iter()
            .map(|g| (leaves::cast_like(g.clone(), like) / unit.clone()).square().sum());
        let squares = Tensor::cat(squares.collect(), 0).sum();

        let clip = |(leaf, gradient): (usize, &Tensor<1>)| {
            let limit = leaves::cast_like(self.0.value(step, leaf), like) / unit.clone();
            // The root is taken only beyond the limit, away from its infinite slope at zero.
            let squares = squares.clone().expand(limit.dims());
            let within = squares.clone().lower_equal(limit.clone().square());
            let factor = limit / squares.mask_fill(within.clone(), 1.0).sqrt();
            gradient.clone() * leaves::cast_like(factor.mask_fill(within, 1.0), gradient)
        };
        (gradients.iter().enumerate().map(clip).collect(), state)
    }
}
