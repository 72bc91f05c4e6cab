//! The frame of the algorithms that fit a head to the support set's embeddings, with no inner loop.

use burn::prelude::*;
use reburn_diff::tree;

use super::MaskedAlgorithm;
use crate::leaves::Leaves;
use crate::objective::{Inputs, Set, without_classes};
use crate::{Error, ExampleTree, MetaModel, Network, Normalization, Objective};

pub(super) struct ClosedForm<M, X, Y: ExampleTree, H> {
    pub name: &'static str,
    pub objective: Objective<M, X, Y>,
    pub normalization: Normalization,
    pub head: H,
}

/// A head that has a formula.
pub(super) trait Head: Send + Sync + 'static {
    /// The first values of what is learned besides the model.
    fn init(&self, _model: &impl Network) -> Leaves {
        Vec::new()
    }

    /// The outputs for the queries' embeddings.
    fn outputs(&self, learned: &[Tensor<1>], support: &Embedded, queries: Tensor<2>) -> Tensor<2>;
}

/// A support set as matrices, each with a row for every example. The rows of padding are zeros.
pub(super) struct Embedded {
    pub features: Tensor<2>,
    /// One-hot for classes.
    pub targets: Tensor<2>,
    /// A column of ones.
    pub ones: Tensor<2>,
}

impl Embedded {
    pub fn new<M: Network, X: ExampleTree, Y: ExampleTree>(
        objective: &Objective<M, X, Y>,
        support: &Set<X, Y>,
        features: Tensor<2>,
    ) -> Self {
        let ones = Tensor::ones([support.rows(), 1], (&features.device(), features.dtype()));
        let targets = objective.target_matrix(support, &features);
        let [features, targets, ones] =
            [features, targets, ones].map(|rows| support.inputs.only_real(rows));
        Self { features, targets, ones }
    }

    /// Logits with no chance for a class that has no example.
    pub fn only_supported(&self, logits: Tensor<2>) -> Tensor<2> {
        without_classes(logits, self.targets.clone().sum_dim(0).equal_elem(0.0))
    }
}

impl<M: Network, X: ExampleTree, Y: ExampleTree, H: Head> ClosedForm<M, X, Y, H> {
    fn outputs(&self, meta: &MetaModel<M>, support: &Set<X, Y>, inputs: &Inputs<X>) -> Tensor<2> {
        let embed = |model: &M, inputs: &Inputs<X>| self.objective.embedded(model, inputs);
        let model = self.normalization.prepare(&meta.model, |model| embed(model, &support.inputs));
        // One batch if their shapes allow it, so that batch norm treats both sets alike.
        let (features, queries) = match tree::try_cat(&[support.inputs.clone(), inputs.clone()]) {
            Ok(both) => {
                let (all, shots) = (embed(&model, &both), support.rows());
                (all.clone().slice_dim(0, ..shots), all.slice_dim(0, shots..))
            }
            Err(_) => (embed(&model, &support.inputs), embed(&model, inputs)),
        };
        let support = Embedded::new(&self.objective, support, features);
        let outputs = self.head.outputs(&meta.learned_values(), &support, queries);
        if self.objective.classes.is_some() { support.only_supported(outputs) } else { outputs }
    }
}

impl<M: Network, X: ExampleTree, Y: ExampleTree, H: Head> MaskedAlgorithm<M, X, Y>
    for ClosedForm<M, X, Y, H>
{
    fn name(&self) -> &str {
        self.name
    }

    fn init(&self, model: &M) -> Result<Leaves, Error> {
        Ok(self.head.init(model))
    }

    fn loss(&self, meta: &MetaModel<M>, support: &Set<X, Y>, query: &Set<X, Y>) -> Tensor<1> {
        self.objective.score(self.outputs(meta, support, &query.inputs), query)
    }

    fn predict(
        &self,
        meta: &MetaModel<M>,
        support: &Set<X, Y>,
        inputs: &Inputs<X>,
        steps: usize,
    ) -> Tensor<3> {
        let outputs = self.outputs(meta, support, inputs);
        let [examples, columns] = outputs.dims();
        outputs.unsqueeze::<3>().expand([steps + 1, examples, columns])
    }
}
