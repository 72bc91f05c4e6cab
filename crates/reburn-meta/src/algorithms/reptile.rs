//! Reptile (Nichol, Achiam and Schulman, 2018).

use burn::prelude::*;
use reburn_diff::{stop_gradient, tree};

use super::maml::Variant;
use crate::{Examples, Learner, Network};

/// The meta-gradient is `start - adapted`. The query set only provides the loss that is reported.
pub(super) struct Reptile {
    pub steps: usize,
    pub minibatches: usize,
}

impl Reptile {
    fn descend<M: Network, X: Examples, Y: Examples>(
        &self,
        learner: &Learner<M, (X, Y)>,
        start: M,
        support: &(X, Y),
    ) -> M {
        let (inputs, targets) = support;
        let count = self.minibatches.min(inputs.axes()[0]);
        if count <= 1 {
            return learner.unroll(&start, support);
        }
        let learner = learner.with_steps(1);
        (0..count).cycle().take(self.steps).fold(start, |model, first| {
            learner.unroll(&model, &(inputs.every(count, first), targets.every(count, first)))
        })
    }
}

impl<M: Network, X: Examples, Y: Examples> Variant<M, X, Y> for Reptile {
    fn loss(
        &self,
        learner: &Learner<M, (X, Y)>,
        model: &M,
        support: &(X, Y),
        score: &dyn Fn(&M) -> Tensor<1>,
    ) -> Tensor<1> {
        let adapted = self.descend(learner, stop_gradient(model.clone()), support);
        let gap = tree::zip(model, &adapted, |start, adapted| start - adapted);
        let pull = tree::dot(&gap, &gap) / 2.0;
        score(&adapted) + (pull.clone() - stop_gradient(pull))
    }
}
