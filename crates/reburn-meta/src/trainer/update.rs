//! From a meta-gradient to the next meta-model.

use burn::grad_clipping::GradientClipping;
use burn::module::ParamId;
use burn::optim::ModuleOptimizer;
use reburn_diff::tree;

use super::TrainerConfig;
use super::packs::Packs;
use crate::leaves::{Leaves, cast_like};
use crate::meta_learner::{Guard, outer_step, wide_weights, with_weights};
use crate::model::{ids, with_ids};
use crate::precision::wide_leaves;
use crate::{MetaModel, Network};

/// The outer optimizer at work.
pub(super) struct Updater {
    pub optimizer: ModuleOptimizer,
    /// The [`distinct_ids`](crate::model::distinct_ids) that the run began with. The optimizer's
    /// state and the checkpoint go by these.
    pub first_ids: Vec<ParamId>,
    /// See [`outer_step`].
    pub unrounded: Leaves,
    /// What the optimizer steps, if not the tensors themselves, and the clipping of each tensor,
    /// which it then can't do.
    packs: Option<(Packs, Option<GradientClipping>)>,
    max_norm: Option<f64>,
}

impl Updater {
    /// One whose optimizer has no state yet.
    pub fn new<M: Network>(
        config: &TrainerConfig,
        meta: &MetaModel<M>,
        first_ids: Vec<ParamId>,
        unrounded: Leaves,
        is_packed: bool,
    ) -> Self {
        let (optimizer, packs) = if is_packed {
            let (optimizer, clipping) = config.optimizer.for_packs(&meta.device());
            (optimizer, Some((Packs::new(wide_weights(meta, &unrounded)), clipping)))
        } else {
            (config.optimizer.for_tensors(meta), None)
        };
        Self { optimizer, first_ids, unrounded, packs, max_norm: config.max_gradient_norm }
    }

    pub fn is_packed(&self) -> bool {
        self.packs.is_some()
    }

    /// The next meta-model, with this one's ids.
    pub fn step<M: Network>(
        &mut self,
        rate: f64,
        meta: &MetaModel<M>,
        mut gradient: MetaModel<M>,
        guard: &Guard,
    ) -> MetaModel<M> {
        let Self { optimizer, first_ids, unrounded, packs, max_norm } = self;
        let stepped = if let Some((packs, clipping)) = packs {
            let slopes = wide_leaves(&gradient);
            let slopes = match clipping {
                None => limited(packs.pack(slopes), *max_norm),
                Some(clipping) => {
                    let slopes = limited(slopes, *max_norm).into_iter();
                    packs.pack(slopes.map(|slope| clipping.clip_gradient(slope)).collect())
                }
            };
            with_weights(meta, packs.step(optimizer, rate, slopes, guard), unrounded)
        } else {
            if max_norm.is_some() {
                gradient = tree::with_leaves(&gradient, limited(wide_leaves(&gradient), *max_norm));
            }
            let [meta, gradient] = [meta.clone(), gradient].map(|it| with_ids(it, first_ids));
            outer_step(optimizer, rate, &meta, &gradient, guard, unrounded)
        };
        with_ids(stepped, &ids(meta))
    }
}

/// Scales all the slopes down by one factor, if their norm is past the limit. The squares don't
/// overflow, or the step would count as not finite.
fn limited(slopes: Leaves, max_norm: Option<f64>) -> Leaves {
    let Some(limit) = max_norm else { return slopes };
    let excess = (tree::dot(&slopes, &slopes).sqrt() / limit).clamp_min(1.0);
    slopes.into_iter().map(|slope| slope.clone() / cast_like(excess.clone(), &slope)).collect()
}
