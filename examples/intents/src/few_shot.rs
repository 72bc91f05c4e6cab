//! Meta-training, scoring and using the adapters.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use burn::prelude::*;
use reburn::diff::tree;
use reburn::meta::{AlgorithmConfig, MetaLearner, MetaModel, Method, Objective, Task, Tasks};
use reburn::metrics::prelude::{Definition, MeanInterval};
use reburn_examples::Recipe;

use crate::classifier::Prototypes;
use crate::maml::{Labels, Maml};
use crate::{Adapters, Classifier, Episode, Pretrained, Sentences, Tokens};

/// Squared distances between embeddings, which are at most 4, are divided by this to make logits.
/// Both 0.1 and 0.5 did worse on Banking77's validation intents.
const TEMPERATURE: f64 = 0.25;

/// ProtoNet or MAML, on a pretrained encoder's adapters, for tasks of some number of intents.
///
/// Its [`MetaModel`] serves any number, so one of these may train what another uses.
pub struct FewShot<'a> {
    model: &'a Pretrained,
    learner: MetaLearner<Adapters, Sentences, Labels>,
    ways: usize,
    /// MAML's steps at test time. ProtoNet has no inner loop.
    test_steps: Option<usize>,
}

/// The share of queries that were classified rightly, as a mean over episodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Accuracy {
    /// The mean.
    pub mean: f64,
    /// Half the width of its 95% confidence interval, if there were two episodes or more.
    pub ci95: Option<f64>,
}

impl<'a> FewShot<'a> {
    /// The methods that there are.
    pub const METHODS: [Method; 2] = [Method::ProtoNet, Method::Maml];

    /// The default settings of one of the [`METHODS`](Self::METHODS).
    pub fn recipe(method: Method) -> Recipe {
        Recipe {
            tasks: 1,
            learning_rate: 1e-3,
            inner_rate: 0.1,
            inner_steps: 1,
            test_steps: usize::from(method == Method::Maml),
            proximal: 0.0,
            damping: 0.0,
            minibatches: 1,
        }
    }

    /// Sets a method up for tasks of `ways` intents.
    ///
    /// # Errors
    ///
    /// If the method is not among the [`METHODS`](Self::METHODS), or a setting is out of range.
    pub fn new(model: &'a Pretrained, method: Method, recipe: Recipe, ways: usize) -> Result<Self> {
        let (forward, scale) = (model.forward(), TEMPERATURE.powf(-0.5));
        let embed = move |adapters: &Adapters, sentences| forward(adapters, sentences) * scale;
        let objective = Objective::classification(ways, embed);
        let (learner, test_steps) = match method {
            Method::ProtoNet => (AlgorithmConfig::new(method, 0.0).init(objective)?, None),
            Method::Maml => {
                let maml = Maml::new(objective.clone(), scale, ways, recipe)?;
                (MetaLearner::new(maml, objective), Some(recipe.test_steps))
            }
            _ => bail!("intents cannot be learned by {method}; choose protonet or maml"),
        };
        Ok(Self { model, learner, ways, test_steps })
    }

    /// What a `Trainer` takes.
    pub fn learner(&self) -> &MetaLearner<Adapters, Sentences, Labels> {
        &self.learner
    }

    /// An episode of these sentences, as the [`learner`](Self::learner) takes it.
    pub fn task(&self, sentences: &[Tokens], episode: &Episode) -> Tasks<Sentences, Labels> {
        let examples = Vec::from_iter(episode.rows().map(|row| &sentences[row]));
        let shots = episode.support.len();
        // ProtoNet embeds the two sets in one pass, and MAML in passes of their own.
        let [support, query] = if self.test_steps.is_none() {
            let both = self.model.pack(&examples);
            [0..shots, shots..examples.len()].map(|set| tree::slice(&both, set))
        } else {
            [&examples[..shots], &examples[shots..]].map(|set| self.model.pack(set))
        };
        Tasks::stack([Task {
            support: (support, self.labels(&episode.support)),
            query: (query, self.labels(&episode.query)),
        }])
    }

    /// A classifier of the intents that these examples show.
    ///
    /// # Errors
    ///
    /// If the labels are not `0..ways`, each at least once, or as [`Pretrained::embed`].
    pub fn classifier(
        &self,
        meta: &MetaModel<Adapters>,
        examples: &[(&Tokens, usize)],
    ) -> Result<Classifier<'a>> {
        let (sentences, labels): (Vec<_>, Vec<_>) = examples.iter().copied().unzip();
        let adapters = self.adapt(meta, examples)?;
        let embeddings = self.model.embed(&adapters, &sentences)?;
        let prototypes = Prototypes::new(self.ways, embeddings.iter().zip(labels));
        Ok(Classifier { model: self.model, adapters, prototypes })
    }

    /// Scores episodes of these sentences, as a [`classifier`](Self::classifier) for each would.
    /// Without inner steps, a sentence is embedded once, however many episodes it is in.
    ///
    /// # Errors
    ///
    /// If there is no episode, or as [`classifier`](Self::classifier).
    pub fn accuracy(
        &self,
        meta: &MetaModel<Adapters>,
        sentences: &[Tokens],
        episodes: &[Episode],
    ) -> Result<Accuracy> {
        ensure!(!episodes.is_empty(), "there is no episode to score");
        let sharing = if self.test_steps.unwrap_or(0) == 0 { episodes.len() } else { 1 };
        let mut scores = Vec::new();
        for group in episodes.chunks(sharing) {
            let support = group[0].support.iter().map(|&(row, label)| (&sentences[row], label));
            let adapters = self.adapt(meta, &Vec::from_iter(support))?;
            let rows = BTreeSet::from_iter(group.iter().flat_map(Episode::rows));
            let tokens = Vec::from_iter(rows.iter().map(|&row| &sentences[row]));
            let embeddings: HashMap<_, _> =
                rows.into_iter().zip(self.model.embed(&adapters, &tokens)?).collect();
            scores.extend(group.iter().map(|Episode { support, query }| {
                let examples = support.iter().map(|(row, label)| (&embeddings[row], *label));
                let prototypes = Prototypes::new(self.ways, examples);
                let is_right = |(row, label): &&_| prototypes.nearest(&embeddings[row]) == *label;
                query.iter().filter(is_right).count() as f64 / query.len() as f64
            }));
        }
        let interval = MeanInterval::new().evaluate(scores)?.context("there is no score")?;
        let ci95 = Some(interval.half_width()).filter(|half| half.is_finite());
        Ok(Accuracy { mean: interval.value, ci95 })
    }

    /// The adapters after the inner loop, if there is one.
    fn adapt(&self, meta: &MetaModel<Adapters>, examples: &[(&Tokens, usize)]) -> Result<Adapters> {
        let labels = BTreeSet::from_iter(examples.iter().map(|&(_, label)| label));
        ensure!(
            !labels.is_empty() && labels.iter().copied().eq(0..self.ways),
            "the examples have the labels {labels:?}; give each from 0 up to {} an example",
            self.ways
        );
        let Some(steps @ 1..) = self.test_steps else { return Ok(meta.model.clone()) };
        let sentences = Vec::from_iter(examples.iter().map(|&(sentence, _)| sentence));
        let support = (self.model.pack(&sentences), self.labels(examples));
        self.learner.adapt(meta, &support, steps).context("cannot adapt to the examples")
    }

    fn labels<T>(&self, examples: &[(T, usize)]) -> Labels {
        let labels = Vec::from_iter(examples.iter().map(|&(_, label)| label as i64));
        Tensor::from_ints(&labels[..], self.model.device())
    }
}
