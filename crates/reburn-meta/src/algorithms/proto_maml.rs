//! Proto-MAML (Triantafillou and others, 2020).

use burn::prelude::*;
use reburn_diff::tree;

use super::cautious::at_test_time;
use super::closed_form::Embedded;
use super::protonet::prototypes;
use super::{MaskedAlgorithm, Method};
use crate::error::or_panic;
use crate::learner::Descent;
use crate::leaves::{Leaves, Selection};
use crate::objective::{Inputs, Set};
use crate::{Error, ExampleTree, LearnerConfig, MetaModel, Network, Normalization, Objective};

/// MAML on the embedding and on a linear head, which starts as the task's prototypical network.
pub(super) struct ProtoMaml<M, X, Y: ExampleTree> {
    pub config: LearnerConfig,
    pub objective: Objective<M, X, Y>,
    pub normalization: Normalization,
    pub cautious: bool,
}

/// Weights of `[features, ways]`, and biases of `[1, ways]`.
type Linear = (Tensor<2>, Tensor<2>);

impl<M: Network, X: ExampleTree, Y: ExampleTree> ProtoMaml<M, X, Y> {
    fn selection(&self, model: &M) -> Result<Selection, Error> {
        Selection::of_group(tree::describe(model), &self.config.group)
    }

    /// Hands `f` the inner loop on the leaves of the model and the head, and the way from those to
    /// the logits of the queries.
    fn descend<T>(
        &self,
        config: &LearnerConfig,
        model: &M,
        (support, queries): (&Set<X, Y>, &Inputs<X>),
        f: impl FnOnce(&Descent, &dyn Fn(Leaves) -> Tensor<2>) -> T,
    ) -> T {
        let embed = |model: &M, inputs: &Inputs<X>| self.objective.embedded(model, inputs);
        let embedded = Embedded::new(&self.objective, support, embed(model, &support.inputs));
        // -‖x - c‖² is 2 c·x - ‖c‖², but for a term that all classes share.
        let centres = prototypes(&embedded).transpose();
        let head: Linear = (centres.clone() * 2.0, -centres.square().sum_dim(0));
        let selection = or_panic(self.selection(model)).followed_by(tree::describe(&head));
        let start = (model.clone(), head);

        let logits = |model: &M, (weights, biases): Linear, inputs: &Inputs<X>| {
            embedded.only_supported(embed(model, inputs).matmul(weights) + biases)
        };
        let loss = |leaves, _: &Tensor<1, Int>| {
            let (model, head) = tree::with_leaves(&start, leaves);
            self.objective.score(logits(&model, head, &support.inputs), support)
        };
        let answer = |leaves| {
            let (model, head) = tree::with_leaves(&start, leaves);
            let model = self.normalization.prepare(&model, |model| embed(model, &support.inputs));
            logits(&model, head, queries)
        };
        f(
            &Descent { config, selection: &selection, start: &tree::leaves(&start), loss: &loss },
            &answer,
        )
    }
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> MaskedAlgorithm<M, X, Y> for ProtoMaml<M, X, Y> {
    fn name(&self) -> &str {
        Method::ProtoMaml.name()
    }

    fn init(&self, model: &M) -> Result<Leaves, Error> {
        self.selection(model).map(|_| Vec::new())
    }

    fn loss(&self, meta: &MetaModel<M>, support: &Set<X, Y>, query: &Set<X, Y>) -> Tensor<1> {
        self.descend(&self.config, &meta.model, (support, &query.inputs), |descent, answer| {
            self.objective.score(answer(descent.run(self.config.meta_gradient, None).0), query)
        })
    }

    fn predict(
        &self,
        meta: &MetaModel<M>,
        support: &Set<X, Y>,
        inputs: &Inputs<X>,
        steps: usize,
    ) -> Tensor<3> {
        let mut config = self.config.clone();
        at_test_time(&mut config, steps, self.cautious);
        self.descend(&config, &meta.model, (support, inputs), |descent, answer| {
            descent.watch(&|leaves, _| answer(leaves))
        })
    }
}
