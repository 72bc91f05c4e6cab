//! MAML, and the frame that the other gradient-based algorithms fill in.

use burn::module::ParamGroup;
use burn::prelude::*;
use reburn_diff::tree;

use super::MaskedAlgorithm;
use super::cautious::at_test_time;
use crate::leaves::{Leaves, Selection};
use crate::mode::{flags, with_flags};
use crate::objective::{Inputs, Set};
use crate::{Error, ExampleTree, Learner, MetaModel, Network, Normalization, Objective};

/// What training takes for each learned number: itself, its gradient and Adam's moments, in f32.
pub(super) const LEARNED_BYTES: usize = 4 * size_of::<f32>();

/// Adapts a model by gradient steps on the support set, as a [`Variant`] says.
pub(super) struct Maml<M: 'static, X: ExampleTree, Y: ExampleTree> {
    pub name: &'static str,
    pub learner: Learner<M, Set<X, Y>>,
    pub objective: Objective<M, X, Y>,
    pub normalization: Normalization,
    pub variant: Box<dyn Variant<M, X, Y>>,
    pub cautious: bool,
}

/// Where an algorithm departs from MAML.
pub(super) trait Variant<M: Network, X: ExampleTree, Y: ExampleTree>: Send + Sync {
    /// The first values of what is learned besides the model.
    fn init(&self, _model: &M, _adapted: &Selection) -> Result<Leaves, Error> {
        Ok(Vec::new())
    }

    /// See [`MaskedAlgorithm::takes_padding`].
    fn takes_padding(&self, _fewest_shots: usize) -> bool {
        true
    }

    /// The inner learner for the current meta-model.
    fn learner(&self, base: &Learner<M, Set<X, Y>>, _meta: &MetaModel<M>) -> Learner<M, Set<X, Y>> {
        base.clone()
    }

    /// The outer loss. `score` is a model's loss on the query set.
    fn loss(
        &self,
        learner: &Learner<M, Set<X, Y>>,
        model: &M,
        support: &Set<X, Y>,
        score: &dyn Fn(&M) -> Tensor<1>,
    ) -> Tensor<1> {
        score(&learner.unroll(model, support))
    }
}

/// MAML itself. First-order MAML and iMAML differ only in their learners.
pub(super) struct Plain;

impl<M: Network, X: ExampleTree, Y: ExampleTree> Variant<M, X, Y> for Plain {}

/// ANIL when no group is given: it adapts the layer that holds the model's last parameter.
pub(super) struct LastLayer;

impl<M: Network, X: ExampleTree, Y: ExampleTree> Variant<M, X, Y> for LastLayer {
    fn learner(&self, base: &Learner<M, Set<X, Y>>, meta: &MetaModel<M>) -> Learner<M, Set<X, Y>> {
        base.with_config(|config| config.group = last_layer(&meta.model))
    }
}

pub(super) fn last_layer(model: &impl Network) -> ParamGroup {
    fn layer(path: &str) -> Option<&str> {
        path.rsplit_once('.').map(|(layer, _)| layer)
    }
    let infos = tree::describe(model);
    let last = infos.last().and_then(|info| layer(&info.path));
    let paths = infos.iter().map(|info| info.path.as_str()).filter(|path| layer(path) == last);
    ParamGroup::from_paths(paths.collect())
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> Maml<M, X, Y> {
    fn outputs(&self, model: &M, support: &Set<X, Y>, inputs: &Inputs<X>) -> Tensor<2> {
        let pass = |model: &M| self.objective.outputs(model, support, &support.inputs);
        self.objective.outputs(&self.normalization.prepare(model, pass), support, inputs)
    }

    fn test_learner(&self, meta: &MetaModel<M>, steps: usize) -> Learner<M, Set<X, Y>> {
        let learner = self.variant.learner(&self.learner, meta);
        learner.with_config(|config| at_test_time(config, steps, self.cautious))
    }
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> MaskedAlgorithm<M, X, Y> for Maml<M, X, Y> {
    fn name(&self) -> &str {
        self.name
    }

    fn takes_padding(&self, fewest_shots: usize) -> bool {
        self.variant.takes_padding(fewest_shots)
    }

    fn init(&self, model: &M) -> Result<Leaves, Error> {
        self.variant.init(model, &self.learner.selection(model)?)
    }

    fn loss(&self, meta: &MetaModel<M>, support: &Set<X, Y>, query: &Set<X, Y>) -> Tensor<1> {
        let score =
            |model: &M| self.objective.score(self.outputs(model, support, &query.inputs), query);
        self.variant.loss(&self.variant.learner(&self.learner, meta), &meta.model, support, &score)
    }

    fn predict(
        &self,
        meta: &MetaModel<M>,
        support: &Set<X, Y>,
        inputs: &Inputs<X>,
        steps: usize,
    ) -> Tensor<3> {
        let learner = self.test_learner(meta, steps);
        learner.trajectory(&meta.model, support, |model| self.outputs(model, support, inputs))
    }

    fn adapt(&self, meta: &MetaModel<M>, support: &Set<X, Y>, steps: usize) -> Option<M> {
        let model = self.test_learner(meta, steps).unroll(&meta.model, support);
        let pass = |model: &M| self.objective.outputs(model, support, &support.inputs);
        // A transductive model gets the support set's statistics too. Otherwise burn, given a
        // plain input, would normalise it by a mean of 0 and a variance of 1.
        let (measures, calibrated) =
            (flags(&model), || Normalization::SupportOnly.prepare(&model, pass));
        Some(match self.normalization {
            Normalization::SupportOnly => calibrated(),
            Normalization::Transductive if measures.contains(&true) => {
                with_flags(calibrated(), &measures)
            }
            Normalization::Transductive => model,
        })
    }
}
