//! Meta-Curvature (Park and Oliva, 2019).

use burn::prelude::*;
use reburn_diff::tree;

use super::maml::{LEARNED_BYTES, Variant};
use crate::leaves::{self, Leaves, Selection};
use crate::limit::excess_of;
use crate::objective::Set;
use crate::optim::{Optimizer, Step, Transformation, sgd};
use crate::precision::wide_leaves;
use crate::{Error, ExampleTree, Learner, MetaModel, Network};

/// Learns a square matrix for each mode of each adapted tensor, and multiplies the inner gradient
/// by them along those modes. A vector gets a diagonal one.
pub(super) struct MetaCurvature {
    pub rate: f64,
}

/// A tensor's modes: its first two axes, and any others, such as a filter's, taken together.
fn modes(shape: &[usize]) -> Vec<usize> {
    match shape {
        [first, second, rest @ ..] if !rest.is_empty() => {
            vec![*first, *second, rest.iter().product()]
        }
        _ => shape.to_vec(),
    }
}

/// A long axis, such as an embedding's vocabulary, makes a matrix far larger than the model.
fn check_size(adapted: &Selection) -> Result<(), Error> {
    let entries = |info: &tree::LeafInfo| match modes(&info.shape).as_slice() {
        [] | [_] => info.shape.iter().product::<usize>() as f64,
        sizes => sizes.iter().map(|&size| (size as f64).powi(2)).sum(),
    };
    let bytes = adapted.infos().map(entries).sum::<f64>() * LEARNED_BYTES as f64;
    let largest = adapted.infos().max_by(|a, b| entries(a).total_cmp(&entries(b)));
    let Some((excess, largest)) = excess_of(bytes).zip(largest) else { return Ok(()) };
    Err(Error::Config(format!(
        "meta-curvature: learning a square matrix for each axis {excess}; leave `{}`, of shape \
         {:?}, out of the inner loop with `with_group`, or use meta-sgd",
        largest.path, largest.shape
    )))
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> Variant<M, X, Y> for MetaCurvature {
    fn init(&self, model: &M, adapted: &Selection) -> Result<Leaves, Error> {
        check_size(adapted)?;
        let identities = |(info, leaf): (&tree::LeafInfo, Tensor<1>)| {
            let identity = |size: usize| {
                let entries = (0..size * size).map(|index| f64::from(index % (size + 1) == 0));
                leaves::write(entries.collect(), &leaf)
            };
            match modes(&info.shape).as_slice() {
                [] | [_] => vec![leaf.ones_like()],
                sizes => sizes.iter().copied().map(identity).collect(),
            }
        };
        Ok(adapted.infos().zip(adapted.pick(&wide_leaves(model))).flat_map(identities).collect())
    }

    fn learner(&self, base: &Learner<M, Set<X, Y>>, meta: &MetaModel<M>) -> Learner<M, Set<X, Y>> {
        base.with_optimizer(
            Optimizer::new(Precondition(meta.learned_values())).then(sgd(self.rate)),
        )
    }
}

struct Precondition(Leaves);

impl Transformation for Precondition {
    fn update(&self, gradients: Leaves, state: Leaves, step: &Step) -> (Leaves, Leaves) {
        let mut matrices = self.0.iter().cloned();
        let precondition = |(leaf, gradient): (usize, Tensor<1>)| {
            let mut next = || {
                let matrix =
                    matrices.next().expect("the meta-model was made for another algorithm");
                leaves::cast_like(matrix, &step.params()[leaf])
            };
            let ([len], sizes) = (gradient.dims(), modes(&step.info(leaf).shape));
            if sizes.len() < 2 {
                return gradient * next();
            }
            // Each product moves the first mode to the end, so a full round restores the order.
            sizes.into_iter().fold(gradient, |gradient, size| {
                let matrix = next().reshape([size, size]).transpose();
                gradient.reshape([size, len / size]).transpose().matmul(matrix).reshape([len])
            })
        };
        (gradients.into_iter().enumerate().map(precondition).collect(), state)
    }
}
