//! Prototypical networks (Snell, Swersky and Zemel, 2017).

use burn::prelude::*;

use super::closed_form::{Embedded, Head};

/// Classifies a query by its squared distance to each class's mean support embedding.
pub(super) struct ProtoNet;

/// `[ways, features]`: each class's mean, or zeros if it has no example.
pub(super) fn prototypes(support: &Embedded) -> Tensor<2> {
    let members = support.targets.clone().transpose();
    members.clone().matmul(support.features.clone()) / members.sum_dim(1).clamp_min(1.0)
}

impl Head for ProtoNet {
    fn outputs(&self, _: &[Tensor<1>], support: &Embedded, queries: Tensor<2>) -> Tensor<2> {
        let gaps = queries.unsqueeze_dim::<3>(1) - prototypes(support).unsqueeze_dim(0);
        -gaps.square().sum_dim(2).squeeze_dim::<2>(2)
    }
}
