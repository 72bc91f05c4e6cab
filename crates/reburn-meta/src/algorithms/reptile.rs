//! Reptile (Nichol, Achiam and Schulman, 2018).

use burn::prelude::*;
use reburn_diff::{stop_gradient, tree};

use super::maml::Variant;
use crate::leaves::{self, cast_like};
use crate::objective::Set;
use crate::precision::wide_leaves;
use crate::repeat::repeat;
use crate::{ExampleTree, Learner, Network};

/// The meta-gradient is `start - adapted`. The query set only provides the loss that is reported.
pub(super) struct Reptile {
    pub steps: usize,
    pub minibatches: usize,
}

impl Reptile {
    fn descend<M: Network, X: ExampleTree, Y: ExampleTree>(
        &self,
        learner: &Learner<M, Set<X, Y>>,
        start: M,
        support: &Set<X, Y>,
    ) -> M {
        let count = self.minibatches.min(support.rows());
        if count <= 1 {
            return learner.unroll(&start, support);
        }
        let learner = learner.with_steps(1);
        let step = |model: M, first| learner.unroll(&model, &support.every(count, first));
        let device = tree::leaves(&start)[0].device();
        let model =
            repeat(self.steps / count, &device, start, &|model| (0..count).fold(model, step));
        (0..self.steps % count).fold(model, step)
    }
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> Variant<M, X, Y> for Reptile {
    /// Real rows come first, so each minibatch then has one.
    fn takes_padding(&self, fewest_shots: usize) -> bool {
        fewest_shots >= self.minibatches
    }

    fn loss(
        &self,
        learner: &Learner<M, Set<X, Y>>,
        model: &M,
        support: &Set<X, Y>,
        score: &dyn Fn(&M) -> Tensor<1>,
    ) -> Tensor<1> {
        let adapted = self.descend(learner, stop_gradient(model.clone()), support);
        let gap =
            leaves::zip(&wide_leaves(model), &wide_leaves(&adapted), |start, end| start - end);
        let (pull, score) = (tree::dot(&gap, &gap) / 2.0, score(&adapted));
        cast_like(pull.clone() - stop_gradient(pull), &score) + score
    }
}
