//! Prototypical networks (Snell, Swersky and Zemel, 2017).

use burn::prelude::*;

use super::{Algorithm, Method};
use crate::objective::membership;
use crate::{Examples, MetaModel, Network, Normalization, Objective, Task};

/// Classifies a query by its squared distance to each class's mean support embedding.
pub(super) struct ProtoNet<M, X, Y: Examples> {
    pub objective: Objective<M, X, Y>,
    pub normalization: Normalization,
    pub ways: usize,
    pub labels: fn(Y) -> Tensor<1, Int>,
}

impl<M: Network, X: Examples, Y: Examples> ProtoNet<M, X, Y> {
    fn logits(&self, model: &M, (examples, targets): &(X, Y), inputs: X) -> Tensor<2> {
        let model =
            self.normalization.prepare(model, |m| self.objective.embed(m, examples.clone()));
        // One batch, so that batch norm treats both sets alike.
        let (shots, queries) = (examples.axes()[0], inputs.axes()[0]);
        let embedded = self.objective.embed(&model, examples.clone().followed_by(inputs));
        let (support, query) =
            (embedded.clone().narrow(0, 0, shots), embedded.narrow(0, shots, queries));

        let members = membership((self.labels)(targets.clone()), self.ways, &support).transpose();
        let counts = members.clone().sum_dim(1);
        let prototypes = members.matmul(support) / counts.clone().clamp_min(1.0);
        let gaps = query.unsqueeze_dim::<3>(1) - prototypes.unsqueeze_dim(0);
        let logits = -gaps.square().sum_dim(2).squeeze_dim::<2>(2);

        // A class with no example has no prototype. Its logit is finite, as 0 · ∞ would be NaN.
        let absent = counts.transpose().equal_elem(0.0).expand(logits.dims());
        let lowest = reburn_diff::stop_gradient(logits.clone().min_dim(1)) - ABSENT_MARGIN;
        logits.clone().mask_where(absent, lowest.expand(logits.dims()))
    }
}

/// Enough for `exp` to underflow in every float type.
const ABSENT_MARGIN: f64 = 1000.0;

impl<M: Network, X: Examples, Y: Examples> Algorithm<M, X, Y> for ProtoNet<M, X, Y> {
    fn name(&self) -> &str {
        Method::ProtoNet.name()
    }

    fn loss(&self, meta: &MetaModel<M>, Task { support, query }: &Task<X, Y>) -> Tensor<1> {
        self.objective.loss(self.logits(&meta.model, support, query.0.clone()), query.1.clone())
    }

    fn predict(&self, meta: &MetaModel<M>, support: &(X, Y), inputs: X, steps: usize) -> Tensor<3> {
        let logits = self.logits(&meta.model, support, inputs);
        let [examples, ways] = logits.dims();
        logits.unsqueeze::<3>().expand([steps + 1, examples, ways])
    }
}
