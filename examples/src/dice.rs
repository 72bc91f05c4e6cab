//! A policy-gradient loss that can be differentiated twice, as meta-learning needs.

use burn::prelude::*;
use reburn::diff::stop_gradient;

/// Minus the mean return of some episodes, by DiCE (Foerster and others, 2018).
///
/// Each of its derivatives, of any order, is an unbiased estimate of that derivative of minus the
/// expected return, if the episodes were drawn independently from the policy as it now is. The usual
/// loss, log-probability times return, gets only the first right: it forgets that the gradient is
/// itself a mean over episodes whose chances depend on the policy.
///
/// # Shapes
///
/// Both arguments are `[episodes, steps]`: the log-probability of each action, and the reward that
/// followed it.
pub fn loss(log_probabilities: Tensor<2>, rewards: Tensor<2>) -> Tensor<1> {
    let [episodes, _] = rewards.dims();
    // How much likelier the actions through a step, and those before it, are than they were when
    // drawn. Both are 1, but have the derivatives of those chances.
    let change = log_probabilities.clone() - stop_gradient(log_probabilities);
    let so_far = change.clone().cumsum(1);
    let (through, before) = (so_far.clone().exp(), (so_far - change).exp());

    // Given the past, `through - before` has a mean of zero at every order. So it may carry any
    // baseline that the action has no part in, such as what the other episodes went on to earn.
    let to_come = rewards.clone().flip([1]).cumsum(1).flip([1]);
    let baseline = (to_come.clone().sum_dim(0) - to_come) / (episodes - 1).max(1) as f64;
    let earned = through.clone() * rewards - (through - before) * baseline;
    earned.sum() / -(episodes as f64)
}
