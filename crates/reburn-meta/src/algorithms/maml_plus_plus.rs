//! MAML++ (Antoniou, Edwards and Storkey, 2019).

use std::sync::Arc;

use burn::prelude::*;
use reburn_diff::tree;

use super::maml::{LEARNED_BYTES, Variant};
use crate::leaves::{self, Leaves, Selection, cast_like, row_at};
use crate::limit::excess;
use crate::model::batch_norm_paths;
use crate::objective::Set;
use crate::optim::{Hyper, sgd};
use crate::precision::{wide, wide_leaves};
use crate::{Error, ExampleTree, Learner, MetaModel, Network};

/// Scores the query set after every step, and learns a rate for each step and layer (a multiple of
/// the base rate) and, for each step, offsets to batch norm's scales and shifts.
pub(super) struct MamlPlusPlus {
    pub rate: f64,
    pub steps: usize,
}

/// The positions of the batch-norm layers' leaves.
fn batch_norm_leaves(model: &impl Network) -> Vec<usize> {
    let paths = batch_norm_paths(model);
    let infos = tree::describe(model).into_iter().enumerate();
    infos.filter(|(_, info)| paths.contains(&info.path)).map(|(at, _)| at).collect()
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> Variant<M, X, Y> for MamlPlusPlus {
    fn init(&self, model: &M, adapted: &Selection) -> Result<Leaves, Error> {
        let (all, batch_norm) = (wide_leaves(model), batch_norm_leaves(model));
        let channels: usize = batch_norm.iter().map(|&leaf| all[leaf].dims()[0]).sum();
        if let Some(excess) = excess(&[self.steps, adapted.infos().len() + channels, LEARNED_BYTES])
        {
            return Err(Error::Config(format!(
                "maml++: learning rates and offsets for {} inner steps {excess}; take fewer",
                self.steps
            )));
        }
        let rates = leaves::write(vec![1.0; self.steps * adapted.infos().len()], &all[0]);
        let offsets = batch_norm.into_iter().map(|leaf| {
            leaves::write(vec![0.0; (self.steps + 1) * all[leaf].dims()[0]], &all[leaf])
        });
        Ok(std::iter::once(rates).chain(offsets).collect())
    }

    fn learner(&self, base: &Learner<M, Set<X, Y>>, meta: &MetaModel<M>) -> Learner<M, Set<X, Y>> {
        let table = |values: Tensor<1>, rows: usize| {
            let [len] = values.dims();
            values.reshape([rows, len / rows])
        };
        let mut learned = meta.learned_values().into_iter();
        let rates = learned.next().expect("the meta-model was made for another algorithm");
        let rates = Hyper::per_step_and_layer(table(rates, self.steps)) * self.rate;
        let tables = learned.map(|offsets| table(offsets, self.steps + 1));
        let offsets: Vec<_> = batch_norm_leaves(&meta.model).into_iter().zip(tables).collect();

        base.with_optimizer(sgd(rates)).with_view(Arc::new(move |mut all, count| {
            for (leaf, offsets) in &offsets {
                let value = wide(all[*leaf].clone());
                let offset = cast_like(row_at(offsets.clone(), count.clone()), &value);
                all[*leaf] = cast_like(value + offset, &all[*leaf]);
            }
            all
        }))
    }

    fn loss(
        &self,
        learner: &Learner<M, Set<X, Y>>,
        model: &M,
        support: &Set<X, Y>,
        score: &dyn Fn(&M) -> Tensor<1>,
    ) -> Tensor<1> {
        // Step k weighs k, so the last matters most and the early ones still get a direct signal.
        let weighted = |model: &M, count: &Tensor<1, Int>| {
            let loss = wide(score(model));
            leaves::to_float(count.clone(), &loss) * loss
        };
        learner.total(model, support, weighted) / (self.steps * (self.steps + 1) / 2) as f64
    }
}
