//! One step of a burn optimizer on a meta-model.

use burn::optim::ModuleOptimizer;
use reburn_diff::{optimizer_step, tree};

use crate::leaves::Leaves;
use crate::mode::{is_on_autodiff, plain, trainable};
use crate::model::has_half_precision;
use crate::precision::{wide, wide_leaves, with_narrowed};
use crate::{MetaModel, Network};

/// The optimizer sees only wide tensors, so its state is wide too.
///
/// If the meta-model has tensors in half precision, `unrounded` gets its leaves as the optimizer
/// left them. A step that is handed those goes on from them, so that small steps add up.
pub(crate) fn outer_step<M: Network>(
    optimizer: &mut ModuleOptimizer,
    rate: f64,
    meta: &MetaModel<M>,
    gradient: &MetaModel<M>,
    unrounded: &mut Leaves,
) -> MetaModel<M> {
    if !has_half_precision(meta) {
        return optimizer_step(optimizer, rate, meta.clone(), gradient);
    }
    let (rounded, gradient) = (plain(meta), plain(gradient));
    let start = if unrounded.is_empty() { wide_leaves(&rounded) } else { unrounded.clone() };
    let (start, gradient) = (tree::with_leaves(&rounded, start), tree::map(&gradient, wide));
    *unrounded = tree::leaves(&optimizer_step(optimizer, rate, start, &gradient));
    trainable(&with_narrowed(&rounded, unrounded), is_on_autodiff(meta))
}
