//! An algorithm as a [`MetaLearner`](crate::MetaLearner) runs it.

use burn::prelude::*;
use reburn_diff::vmap;

use super::Algorithm;
use crate::leaves::Leaves;
use crate::objective::{Inputs, Set};
use crate::{Error, ExampleTree, MetaModel, Task};

/// [`Algorithm`], on sets that may be padded.
pub(crate) trait MaskedAlgorithm<M: Module, X, Y>: Send + Sync + 'static {
    fn name(&self) -> &str;

    fn recorded_settings(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Whether it gives the right answers for padded tasks with at least this many shots.
    fn takes_padding(&self, _fewest_shots: usize) -> bool {
        true
    }

    fn init(&self, model: &M) -> Result<Leaves, Error>;

    fn loss(&self, meta: &MetaModel<M>, support: &Set<X, Y>, query: &Set<X, Y>) -> Tensor<1>;

    fn predict(
        &self,
        meta: &MetaModel<M>,
        support: &Set<X, Y>,
        inputs: &Inputs<X>,
        steps: usize,
    ) -> Tensor<3>;

    fn adapt(&self, _meta: &MetaModel<M>, _support: &Set<X, Y>, _steps: usize) -> Option<M> {
        None
    }
}

/// A user's algorithm, which knows nothing of masks.
pub(crate) struct Unpadded<A>(pub A);

impl<M, X, Y, A> MaskedAlgorithm<M, X, Y> for Unpadded<A>
where
    M: Module,
    X: ExampleTree,
    Y: ExampleTree,
    A: Algorithm<M, X, Y>,
{
    fn name(&self) -> &str {
        self.0.name()
    }

    fn recorded_settings(&self) -> Vec<(&'static str, String)> {
        self.0.recorded_settings()
    }

    fn takes_padding(&self, _: usize) -> bool {
        false
    }

    fn init(&self, model: &M) -> Result<Leaves, Error> {
        self.0.init(model)
    }

    fn loss(&self, meta: &MetaModel<M>, support: &Set<X, Y>, query: &Set<X, Y>) -> Tensor<1> {
        self.0.loss(meta, &Task { support: support.pair(), query: query.pair() })
    }

    fn predict(
        &self,
        meta: &MetaModel<M>,
        support: &Set<X, Y>,
        inputs: &Inputs<X>,
        steps: usize,
    ) -> Tensor<3> {
        let outputs = self.0.predict(meta, &support.pair(), inputs.examples.clone(), steps);
        if support.classes.is_none() {
            return outputs;
        }
        vmap(|logits| support.restrict(logits), &outputs)
    }

    fn adapt(&self, meta: &MetaModel<M>, support: &Set<X, Y>, steps: usize) -> Option<M> {
        self.0.adapt(meta, &support.pair(), steps)
    }
}
