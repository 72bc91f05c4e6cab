//! RMSProp, AdaGrad and AdaDelta, with epsilon where PyTorch and TorchOpt put it.

use super::hyper::Range;
use super::{Hyper, Optimizer, average, elementwise, root, sgd};

#[track_caller]
fn checked(decay: impl Into<Hyper>, epsilon: impl Into<Hyper>) -> (Hyper, Hyper) {
    let decay = Hyper::checked(decay, "the decay", Range::Decay);
    (decay, Hyper::checked(epsilon, "epsilon", Range::Positive))
}

/// Divides by the root mean square: `v ← decay · v + (1 - decay) g²`, passing on `g / (√v + ε)`.
#[track_caller]
pub fn scale_by_rms(decay: impl Into<Hyper>, epsilon: impl Into<Hyper>) -> Optimizer {
    let (decay, epsilon) = checked(decay, epsilon);
    elementwise(
        |leaf| [leaf.zeros()],
        move |gradient, [second], leaf| {
            let second = average(second, gradient.clone().square(), &leaf.get(&decay));
            (gradient / (root(second.clone()) + leaf.get(&epsilon)), [second])
        },
    )
}

/// Like [`scale_by_rms`], with the gradient's moving variance for `v`.
#[track_caller]
pub fn scale_by_centered_rms(decay: impl Into<Hyper>, epsilon: impl Into<Hyper>) -> Optimizer {
    let (decay, epsilon) = checked(decay, epsilon);
    elementwise(
        |leaf| [leaf.zeros(), leaf.zeros()],
        move |gradient, [mean, variance], leaf| {
            let decay = leaf.get(&decay);
            // Equal to E[g²] - E[g]², which rounding could take below zero.
            let surprise = (gradient.clone() - mean.clone()).square() * decay.clone();
            let variance = average(variance, surprise, &decay);
            let mean = average(mean, gradient.clone(), &decay);
            (gradient / (root(variance.clone()) + leaf.get(&epsilon)), [mean, variance])
        },
    )
}

/// Divides by the root of all squares so far (Duchi, Hazan and Singer, 2011): `s ← s + g²` from
/// `s = initial`, passing on `g / (√s + ε)`.
#[track_caller]
pub fn scale_by_adagrad(initial: impl Into<Hyper>, epsilon: impl Into<Hyper>) -> Optimizer {
    let initial = Hyper::checked(initial, "the initial sum", Range::NotNegative);
    let epsilon = Hyper::checked(epsilon, "epsilon", Range::Positive);
    elementwise(
        move |leaf| [leaf.zeros() + leaf.get(&initial)],
        move |gradient, [sum], leaf| {
            let sum = sum + gradient.clone().square();
            (gradient / (root(sum.clone()) + leaf.get(&epsilon)), [sum])
        },
    )
}

/// Scales by the ratio of past updates to gradients (Zeiler, 2012):
/// `g √(E[Δ²] + ε) / √(E[g²] + ε)`.
#[track_caller]
pub fn scale_by_adadelta(decay: impl Into<Hyper>, epsilon: impl Into<Hyper>) -> Optimizer {
    let (decay, epsilon) = checked(decay, epsilon);
    elementwise(
        |leaf| [leaf.zeros(), leaf.zeros()],
        move |gradient, [gradients, updates], leaf| {
            let (decay, epsilon) = (leaf.get(&decay), leaf.get(&epsilon));
            let gradients = average(gradients, gradient.clone().square(), &decay);
            let ratio = (updates.clone() + epsilon.clone()) / (gradients.clone() + epsilon);
            let update = gradient * ratio.sqrt();
            let updates = average(updates, update.clone().square(), &decay);
            (update, [gradients, updates])
        },
    )
}

/// RMSProp with decay 0.99 and epsilon 1e-8.
#[track_caller]
pub fn rmsprop(rate: impl Into<Hyper>) -> Optimizer {
    scale_by_rms(0.99, 1e-8).then(sgd(rate))
}

/// AdaGrad from a sum of zero, with epsilon 1e-10.
#[track_caller]
pub fn adagrad(rate: impl Into<Hyper>) -> Optimizer {
    scale_by_adagrad(0.0, 1e-10).then(sgd(rate))
}

/// AdaDelta with decay 0.9 and epsilon 1e-6.
#[track_caller]
pub fn adadelta(rate: impl Into<Hyper>) -> Optimizer {
    scale_by_adadelta(0.9, 1e-6).then(sgd(rate))
}
