//! Meta-SGD (Li, Zhou, Chen and Li, 2017).

use super::maml::Variant;
use crate::leaves::{Leaves, Selection};
use crate::objective::Set;
use crate::optim::{Hyper, sgd};
use crate::precision::wide_leaves;
use crate::{Error, ExampleTree, Learner, MetaModel, Network};

/// Learns a rate for every adapted element, as a multiple of the base rate. The outer optimizer's
/// steps are then in proportion to the rate, however small that is.
pub(super) struct MetaSgd {
    pub rate: f64,
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> Variant<M, X, Y> for MetaSgd {
    fn init(&self, model: &M, adapted: &Selection) -> Result<Leaves, Error> {
        Ok(adapted.pick(&wide_leaves(model)).iter().map(|leaf| leaf.ones_like()).collect())
    }

    fn learner(&self, base: &Learner<M, Set<X, Y>>, meta: &MetaModel<M>) -> Learner<M, Set<X, Y>> {
        base.with_optimizer(sgd(Hyper::per_parameter(&meta.learned_values()) * self.rate))
    }
}
