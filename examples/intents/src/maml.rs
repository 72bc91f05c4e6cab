//! Second-order MAML on the adapters, for a network whose head is its prototypes.
//!
//! The library's MAML needs a head in the model, which fixes the number of intents. Here the inner
//! loop moves the adapters alone, and the adapted encoder then classifies as a ProtoNet does.

use burn::prelude::*;
use reburn::diff::one_hot;
use reburn::meta::optim::sgd;
use reburn::meta::{Algorithm, Error, Learner, LearnerConfig, MetaModel, Method, Objective, Task};
use reburn_examples::Recipe;

use crate::{Adapters, Sentences};

pub(crate) type Labels = Tensor<1, Int>;
type Labelled = (Sentences, Labels);

pub(crate) struct Maml {
    inner: Learner<Adapters, Labelled>,
    objective: Objective<Adapters, Sentences, Labels>,
    recipe: Recipe,
    ways: usize,
}

impl Maml {
    /// The objective's outputs are embeddings, all of the length `scale`.
    pub fn new(
        objective: Objective<Adapters, Sentences, Labels>,
        scale: f64,
        ways: usize,
        recipe: Recipe,
    ) -> Result<Self, Error> {
        let scoring = objective.clone();
        // At full scale an example lies so near its own prototype that this loss would be flat.
        let support_loss = move |adapters: &Adapters, (sentences, labels): &Labelled| {
            let embeddings = scoring.embed(adapters, sentences.clone()) / scale;
            scoring.loss(logits(embeddings.clone(), labels, ways, embeddings), labels.clone())
        };
        let config = LearnerConfig::new(sgd(recipe.inner_rate), recipe.inner_steps);
        let inner = config.with_proximal(recipe.proximal).init(support_loss)?;
        Ok(Self { inner, objective, recipe, ways })
    }

    fn outputs(&self, adapters: &Adapters, support: &Labelled, queries: &Sentences) -> Tensor<2> {
        let embed = |sentences: &Sentences| self.objective.embed(adapters, sentences.clone());
        logits(embed(&support.0), &support.1, self.ways, embed(queries))
    }
}

/// Minus the squared distance from each query to each label's mean, up to a constant for the query.
fn logits(support: Tensor<2>, labels: &Labels, ways: usize, queries: Tensor<2>) -> Tensor<2> {
    let members = one_hot(labels.clone(), ways);
    let prototypes = support.transpose().matmul(members.clone()) / members.sum_dim(0);
    queries.matmul(prototypes.clone()) * 2.0 - prototypes.square().sum_dim(0)
}

impl Algorithm<Adapters, Sentences, Labels> for Maml {
    fn name(&self) -> &str {
        Method::Maml.name()
    }

    fn recorded_settings(&self) -> Vec<(&'static str, String)> {
        let Recipe { inner_rate, proximal, .. } = self.recipe;
        vec![("inner rate", inner_rate.to_string()), ("proximal strength", proximal.to_string())]
    }

    fn loss(&self, meta: &MetaModel<Adapters>, task: &Task<Sentences, Labels>) -> Tensor<1> {
        let Task { support, query: (queries, labels) } = task;
        let adapted = self.inner.unroll(&meta.model, support);
        self.objective.loss(self.outputs(&adapted, support, queries), labels.clone())
    }

    fn predict(
        &self,
        meta: &MetaModel<Adapters>,
        support: &Labelled,
        queries: Sentences,
        steps: usize,
    ) -> Tensor<3> {
        let outputs = |adapters: &Adapters| self.outputs(adapters, support, &queries);
        self.inner.with_steps(steps).trajectory(&meta.model, support, outputs)
    }

    fn adapt(
        &self,
        meta: &MetaModel<Adapters>,
        support: &Labelled,
        steps: usize,
    ) -> Option<Adapters> {
        Some(self.inner.with_steps(steps).unroll(&meta.model, support))
    }
}
