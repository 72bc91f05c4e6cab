//! Inner steps that are cut short where the loss is too sharp for them.

use burn::prelude::*;
use reburn_diff::tree;

use crate::LearnerConfig;
use crate::leaves::{self, Leaves};
use crate::optim::{Optimizer, Step, Transformation};

/// Multiplies what it is given, `g`, by `factor`, or by less if that is above the inverse of the
/// curvature that the last step met, `‖Δw‖ / ‖Δg‖`.
///
/// Gradient descent diverges once its rate times the curvature passes 2. Nothing in training holds
/// that product down for the steps that a meta-gradient doesn't see.
pub(super) struct Cautious {
    factor: f64,
    /// How many steps are taken in full. The first always is, as it has no curvature to go by.
    trusted: usize,
}

impl Cautious {
    /// Gradient descent, for iMAML (Rajeswaran and others, 2019). An implicit meta-gradient sees no
    /// step, and for the same reason any optimizer may find the minimum.
    pub fn descent(rate: f64) -> Optimizer {
        Optimizer::new(Self { factor: -rate, trusted: 1 })
    }
}

/// Makes the inner loop of training one of `steps`, and if asked, cautious beyond its own.
pub(super) fn at_test_time(config: &mut LearnerConfig, steps: usize, cautious: bool) {
    if cautious && steps > config.steps {
        let last = Optimizer::new(Cautious { factor: 1.0, trusted: config.steps });
        config.optimizer = config.optimizer.clone().then(last);
    }
    config.steps = steps;
}

/// The state is the last gradient, then the squared length of the last step.
impl Transformation for Cautious {
    fn init(&self, step: &Step) -> Leaves {
        let zeros = step.params().iter().map(Tensor::zeros_like);
        zeros.chain([leaves::scalar(0.0, &step.params()[0])]).collect()
    }

    fn update(&self, mut gradients: Leaves, state: Leaves, step: &Step) -> (Leaves, Leaves) {
        let (moved, previous) = state.split_last().expect("the state ends with a length");
        let change = leaves::zip(&gradients, previous, |now, before| now - before);
        let inverse_curvature = (moved.clone() / tree::dot(&change, &change)).sqrt();
        let in_full = step.count.clone().lower_elem(self.trusted as i64);
        let (in_full, limit) = (in_full.bool_or(moved.clone().equal_elem(0.0)), self.factor.abs());
        let rate =
            inverse_curvature.mask_fill(in_full, limit).clamp_max(limit) * self.factor.signum();

        let descend = |g: &Tensor<1>| g.clone() * leaves::cast_like(rate.clone(), g);
        let updates: Leaves = gradients.iter().map(descend).collect();
        gradients.push(tree::dot(&updates, &updates));
        (updates, gradients)
    }
}
