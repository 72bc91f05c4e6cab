//! What a model computes, and how that is scored.

use std::fmt;
use std::sync::Arc;

use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use reburn_diff::{one_hot, tree};

use crate::error::ensure;
use crate::leaves::{cast_like, to_float};
use crate::precision::wide;
use crate::{Error, Examples, Network, Tasks};

/// A supervised problem: how a model `M` maps inputs `X` to outputs of shape
/// `[examples, outputs]`, and how those are scored against targets `Y`.
///
/// ```
/// use burn::nn::Linear;
/// use burn::prelude::*;
/// use reburn_meta::Objective;
///
/// let five_way = Objective::classification(5, |model: &Linear, x: Tensor<2>| model.forward(x));
/// let robust = Objective::new(
///     |model: &Linear, x: Tensor<2>| model.forward(x),
///     |outputs, targets: Tensor<2>| (outputs - targets).abs().mean(),
/// );
/// ```
pub struct Objective<M, X, Y: Examples> {
    forward: Arc<Forward<M, X>>,
    embedding: Option<Arc<Forward<M, X>>>,
    loss: Arc<dyn Fn(Tensor<2>, Y) -> Tensor<1> + Send + Sync>,
    pub(crate) classes: Option<Classes<Y>>,
}

type Forward<M, X> = dyn Fn(&M, X) -> Tensor<2> + Send + Sync;

/// What only a classification problem has.
pub(crate) struct Classes<Y: Examples> {
    pub ways: usize,
    pub labels: fn(Y) -> Tensor<1, Int>,
    stacked_labels: fn(Y::Stacked) -> Tensor<2, Int>,
}

/// Where batch norm gets its statistics when a model is scored on a query set.
///
/// Either way they come from the task at hand alone, and the meta-model's running statistics are
/// neither read nor written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Normalization {
    /// From the query set, as in the MAML paper. Each prediction depends on the other queries.
    #[default]
    Transductive,
    /// From the support set. Each query is predicted alone.
    SupportOnly,
}

impl<M: Network, X: Examples, Y: Examples> Objective<M, X, Y> {
    /// A problem with a loss of your own, which returns a scalar.
    pub fn new(
        forward: impl Fn(&M, X) -> Tensor<2> + Send + Sync + 'static,
        loss: impl Fn(Tensor<2>, Y) -> Tensor<1> + Send + Sync + 'static,
    ) -> Self {
        Self { forward: Arc::new(forward), embedding: None, loss: Arc::new(loss), classes: None }
    }

    /// The features that a prototypical network compares. Default: the outputs.
    #[must_use]
    pub fn with_embedding(
        self,
        embed: impl Fn(&M, X) -> Tensor<2> + Send + Sync + 'static,
    ) -> Self {
        Self { embedding: Some(Arc::new(embed)), ..self }
    }

    /// The model's outputs.
    pub fn forward(&self, model: &M, inputs: X) -> Tensor<2> {
        (self.forward)(model, inputs)
    }

    /// The model's embeddings.
    pub fn embed(&self, model: &M, inputs: X) -> Tensor<2> {
        self.embedding.as_ref().unwrap_or(&self.forward)(model, inputs)
    }

    /// The loss of some outputs.
    pub fn loss(&self, outputs: Tensor<2>, targets: Y) -> Tensor<1> {
        (self.loss)(outputs, targets)
    }

    /// The share of rows whose largest output is the label's, if there are labels.
    pub(crate) fn accuracy(&self, outputs: Tensor<2>, targets: Y) -> Option<Tensor<1>> {
        let labels = (self.classes.as_ref()?.labels)(targets);
        // Zero, or NaN if the model has diverged and its argmax means nothing.
        let broken = (wide(outputs.clone()) * 0.0).sum();
        let hits = outputs.argmax(1).squeeze_dim::<1>(1).cast(labels.dtype()).equal(labels);
        Some(to_float(hits.int(), &broken).mean() + broken)
    }

    /// Refuses labels that name no class, since a traced loss would quietly ignore them.
    pub(crate) fn check_tasks(&self, tasks: &Tasks<X, Y>) -> Result<(), Error> {
        tasks.stacks().try_for_each(|(_, (support, query))| {
            self.check_targets(&support.1)?;
            self.check_targets(&query.1)
        })
    }

    pub(crate) fn check_targets(&self, targets: &Y::Stacked) -> Result<(), Error> {
        let Some(Classes { ways, stacked_labels, .. }) = &self.classes else { return Ok(()) };
        for label in stacked_labels(targets.clone()).into_data().iter::<i64>() {
            ensure!(
                (0..*ways as i64).contains(&label),
                Tasks,
                "a task has the label {label}, but the objective has {ways} ways; number each \
                 task's classes from 0"
            );
        }
        Ok(())
    }
}

impl<M: Network, X: Examples> Objective<M, X, Tensor<2>> {
    /// Mean squared error.
    pub fn regression(forward: impl Fn(&M, X) -> Tensor<2> + Send + Sync + 'static) -> Self {
        Self::new(forward, |outputs, targets: Tensor<2>| {
            let (have, want) = (outputs.dims(), targets.dims());
            assert!(
                have == want,
                "Objective::regression: the model's outputs have shape {have:?}, but the targets \
                 {want:?}"
            );
            (outputs - targets).square().mean()
        })
    }
}

impl<M: Network, X: Examples> Objective<M, X, Tensor<1, Int>> {
    /// Mean cross-entropy of logits for labels in `0..ways`. Evaluation reports accuracy too.
    pub fn classification(
        ways: usize,
        forward: impl Fn(&M, X) -> Tensor<2> + Send + Sync + 'static,
    ) -> Self {
        let cross_entropy = move |logits: Tensor<2>, labels: Tensor<1, Int>| {
            let (have, [examples]) = (logits.dims(), labels.dims());
            assert!(
                have == [examples, ways],
                "Objective::classification: the model's logits have shape {have:?}, but there are \
                 {examples} labels and {ways} ways"
            );
            let picked = log_softmax(logits.clone(), 1) * membership(labels, ways, &logits);
            picked.sum() / -(examples as f64)
        };
        let classes = Classes { ways, labels: |labels| labels, stacked_labels: |labels| labels };
        Self { classes: Some(classes), ..Self::new(forward, cross_entropy) }
    }
}

/// `[examples, ways]` ones and zeros, in another tensor's float type.
pub(crate) fn membership(labels: Tensor<1, Int>, ways: usize, like: &Tensor<2>) -> Tensor<2> {
    cast_like(one_hot(labels, ways), like)
}

impl Normalization {
    /// The model to apply to queries. `pass` runs a model on the support set.
    pub(crate) fn prepare<M: Network>(self, model: &M, pass: impl FnOnce(&M) -> Tensor<2>) -> M {
        match self {
            Self::Transductive => model.clone(),
            Self::SupportOnly => tree::calibrate(model, |model: &M| drop(pass(model))),
        }
    }
}

impl<M, X, Y: Examples> Clone for Objective<M, X, Y> {
    fn clone(&self) -> Self {
        Self {
            forward: Arc::clone(&self.forward),
            embedding: self.embedding.clone(),
            loss: Arc::clone(&self.loss),
            classes: self.classes.as_ref().map(|classes| Classes { ..*classes }),
        }
    }
}

impl<M, X, Y: Examples> fmt::Debug for Objective<M, X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ways = self.classes.as_ref().map(|classes| classes.ways);
        f.debug_struct("Objective").field("ways", &ways).finish_non_exhaustive()
    }
}
