//! What a model computes, and how that is scored.

mod classes;
mod set;

use std::fmt;
use std::sync::Arc;

use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use reburn_diff::tree;

pub(crate) use classes::Census;
use classes::{Classes, Ways, membership};
pub use set::Mask;
pub(crate) use set::{Inputs, Set, hopeless, without_classes};

use crate::leaves::{cast_like, to_float};
use crate::precision::wide;
use crate::{Error, ExampleTree, Network, Tasks};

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
pub struct Objective<M, X, Y: ExampleTree> {
    forward: Arc<Forward<M, X>>,
    embedding: Option<Arc<Forward<M, X>>>,
    loss: Arc<Loss<Y>>,
    /// The same loss, if it has a form that leaves padding out.
    masked_loss: Option<Arc<MaskedLoss<Y>>>,
    pub(crate) classes: Option<Classes<Y>>,
    /// What only a regression has: its targets, as the outputs should be.
    pub(crate) values: Option<fn(Y) -> Tensor<2>>,
}

type Forward<M, X> = dyn Fn(&M, X) -> Tensor<2> + Send + Sync;
type Loss<Y> = dyn Fn(Tensor<2>, Y) -> Tensor<1> + Send + Sync;
type MaskedLoss<Y> = dyn Fn(Tensor<2>, Y, &Mask) -> Tensor<1> + Send + Sync;

/// Inputs, targets, and which rows are real.
type Padded<X, Y> = (X, Y, Option<Tensor<1, Bool>>);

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

impl<M: Network, X: ExampleTree, Y: ExampleTree> Objective<M, X, Y> {
    /// A problem with a loss of your own, which returns a scalar.
    pub fn new(
        forward: impl Fn(&M, X) -> Tensor<2> + Send + Sync + 'static,
        loss: impl Fn(Tensor<2>, Y) -> Tensor<1> + Send + Sync + 'static,
    ) -> Self {
        let (forward, loss) = (Arc::new(forward), Arc::new(loss));
        Self { forward, embedding: None, loss, masked_loss: None, classes: None, values: None }
    }

    /// Replaces the loss by one of your own, which returns a scalar. A classification objective keeps
    /// its accuracy, and either kind the algorithms that build a head.
    ///
    /// It is given just a task's own examples and classes, so each size of task has a program. For one
    /// program, use [`with_masked_loss`](Self::with_masked_loss).
    ///
    /// ```
    /// use burn::nn::{Linear, loss::CrossEntropyLossConfig};
    /// use burn::prelude::*;
    /// use reburn_meta::{AlgorithmConfig, Method, Objective};
    ///
    /// let smoothed = CrossEntropyLossConfig::new().with_smoothing(Some(0.1));
    /// let objective = Objective::classification(5, |model: &Linear, x: Tensor<2>| model.forward(x))
    ///     .with_loss(move |logits, labels| smoothed.init(&logits.device()).forward(logits, labels));
    /// let learner = AlgorithmConfig::new(Method::ProtoNet, 0.1).init(objective)?;
    /// # Ok::<(), reburn_meta::Error>(())
    /// ```
    #[must_use]
    pub fn with_loss(
        self,
        loss: impl Fn(Tensor<2>, Y) -> Tensor<1> + Send + Sync + 'static,
    ) -> Self {
        let unmasked = self.with_masked_loss(move |outputs, targets, _| loss(outputs, targets));
        Self { masked_loss: None, ..unmasked }
    }

    /// Like [`with_loss`](Self::with_loss), for a loss that leaves out what a [`Mask`] says is padding.
    /// [Padded](Tasks::padded) tasks of all sizes then share one program.
    ///
    /// ```
    /// use burn::nn::Linear;
    /// use burn::prelude::*;
    /// use burn::tensor::activation::log_softmax;
    /// use reburn_meta::Objective;
    ///
    /// // Label smoothing: a tenth of each target is spread over the task's own classes.
    /// let objective = Objective::classification(2, |model: &Linear, x: Tensor<2>| model.forward(x))
    ///     .with_masked_loss(|logits, labels, mask| {
    ///         let surprise = -log_softmax(logits, 1);
    ///         let spread = (mask.classes.clone() / mask.classes.clone().sum()).unsqueeze_dim(1);
    ///         let each = surprise.clone().gather(1, labels.unsqueeze_dim(1)) * 0.9 + surprise.matmul(spread) * 0.1;
    ///         mask.mean(each.squeeze_dim(1))
    ///     });
    /// let device = Device::flex();
    /// let loss = objective.loss(Tensor::zeros([1, 2], &device), Tensor::from_ints([1], &device));
    /// assert!((loss.into_scalar::<f32>() - 2_f32.ln()).abs() < 1e-6);
    /// ```
    #[must_use]
    pub fn with_masked_loss(
        self,
        loss: impl Fn(Tensor<2>, Y, &Mask) -> Tensor<1> + Send + Sync + 'static,
    ) -> Self {
        let labels = self.classes.as_ref().map(|classes| classes.labels);
        let masked = Arc::new(move |outputs: Tensor<2>, targets: Y, mask: &Mask| {
            let value = loss(outputs.clone(), targets.clone(), mask);
            let Some(labels) = labels else { return value };
            // Zero, or NaN if a label that nobody has read from the device names no class.
            let stray = (membership(labels(targets), outputs.dims()[1], &outputs) * 0.0).sum();
            cast_like(stray, &value) + value
        });
        let inner = Arc::clone(&masked);
        let whole = move |outputs: Tensor<2>, targets| {
            inner(outputs.clone(), targets, &Mask::new(&outputs, [None, None]))
        };
        Self { loss: Arc::new(whole), masked_loss: Some(masked), ..self }
    }

    /// The features on which ProtoNet, R2D2 and Proto-MAML build their heads. Default: the outputs.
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
    ///
    /// # Panics
    ///
    /// In a classification or a regression, if their shape doesn't fit the targets.
    pub fn loss(&self, outputs: Tensor<2>, targets: Y) -> Tensor<1> {
        self.check_shape(&outputs, &targets);
        (self.loss)(outputs, targets)
    }

    fn check_shape(&self, outputs: &Tensor<2>, targets: &Y) {
        let have = outputs.dims();
        if let Some(Classes { ways, rule, labels, .. }) = self.classes {
            let [examples] = labels(targets.clone()).dims();
            assert!(
                have[0] == examples && (have[1] == ways || rule != Ways::Exactly),
                "Objective::classification: the model's logits have shape {have:?}, but there are \
                 {examples} labels and {ways} ways"
            );
        }
    }
}

/// What the built-in algorithms use, on sets that may be padded.
impl<M: Network, X: ExampleTree, Y: ExampleTree> Objective<M, X, Y> {
    /// A task's sets, its support set first, for logits of `width` columns if its ways may vary.
    pub(crate) fn sets<const N: usize>(
        &self,
        sets: [Padded<X, Y>; N],
        width: Option<usize>,
    ) -> [Set<X, Y>; N] {
        let classes = self.classes.as_ref().zip(width);
        let classes = classes.map(|(classes, width)| classes.present(&sets[0].1, width));
        sets.map(|(examples, targets, real)| Set {
            inputs: Inputs { examples, real },
            targets,
            classes: classes.clone(),
        })
    }

    /// The model's outputs for some inputs of the task that has this support set.
    pub(crate) fn outputs(&self, model: &M, support: &Set<X, Y>, inputs: &Inputs<X>) -> Tensor<2> {
        support.restrict(inputs.through(|examples| self.forward(model, examples)))
    }

    pub(crate) fn embedded(&self, model: &M, inputs: &Inputs<X>) -> Tensor<2> {
        inputs.through(|examples| self.embed(model, examples))
    }

    /// The loss of the outputs for a set.
    pub(crate) fn score(&self, outputs: Tensor<2>, set: &Set<X, Y>) -> Tensor<1> {
        let masks = [set.inputs.real.as_ref(), set.classes.as_ref()];
        let Some(loss) = self.masked_loss.as_ref().filter(|_| masks.iter().any(Option::is_some))
        else {
            return self.loss(outputs, set.targets.clone());
        };
        self.check_shape(&outputs, &set.targets);
        loss(outputs.clone(), set.targets.clone(), &Mask::new(&outputs, masks))
    }

    /// The share of a set's examples whose largest output is the label's, if there are labels.
    pub(crate) fn accuracy(&self, outputs: Tensor<2>, set: &Set<X, Y>) -> Option<Tensor<1>> {
        let labels = (self.classes.as_ref()?.labels)(set.targets.clone());
        // Zero, or NaN if the model has diverged and its argmax means nothing.
        let broken = (wide(outputs.clone()) * 0.0).sum();
        let mask = Mask::new(&outputs, [set.inputs.real.as_ref(), None]);
        let hits = outputs.argmax(1).squeeze_dim::<1>(1).cast(labels.dtype()).equal(labels);
        Some(mask.mean(to_float(hits.int(), &broken)) + broken)
    }

    /// The outputs that would fit a set exactly, one-hot for classes, in another tensor's float type.
    pub(crate) fn target_matrix(&self, set: &Set<X, Y>, like: &Tensor<2>) -> Tensor<2> {
        let targets = set.targets.clone();
        match (&self.classes, &set.classes, self.values) {
            (Some(classes), Some(present), _) => {
                membership((classes.labels)(targets), present.dims()[0], like)
            }
            (.., Some(values)) => cast_like(values(targets), like),
            _ => {
                unreachable!("a head is built only for classes of any number, or for a regression")
            }
        }
    }

    /// For an algorithm that builds its head from the support set, and so takes any number of ways.
    pub(crate) fn with_any_ways(self) -> Self {
        Self { classes: self.classes.map(|classes| Classes { rule: Ways::Any, ..classes }), ..self }
    }

    pub(crate) fn takes_padding(&self) -> bool {
        self.masked_loss.is_some()
    }

    /// The classes, if tasks may differ in how many they have.
    pub(crate) fn varying_classes(&self) -> Option<&Classes<Y>> {
        self.classes.as_ref().filter(|classes| classes.rule != Ways::Exactly)
    }

    /// The columns of the logits that tasks of up to `ways` share, if tasks may differ in that.
    pub(crate) fn padded_width(&self, ways: usize) -> Option<usize> {
        self.varying_classes().map(|classes| classes.ways.max(ways))
    }

    /// Refuses labels that name no class. Those that episodes didn't draw must be read, which
    /// happens only if it `may_wait` for the device.
    pub(crate) fn check_tasks(&self, tasks: &Tasks<X, Y>, may_wait: bool) -> Result<(), Error> {
        let Some(classes) = &self.classes else { return Ok(()) };
        tasks.stacks().iter().try_for_each(|stack| classes.check_stack(stack, may_wait))
    }
}

impl<M: Network, X: ExampleTree> Objective<M, X, Tensor<2>> {
    /// Mean squared error.
    pub fn regression(forward: impl Fn(&M, X) -> Tensor<2> + Send + Sync + 'static) -> Self {
        let squares = |outputs: Tensor<2>, targets: Tensor<2>| {
            let (have, want) = (outputs.dims(), targets.dims());
            assert!(
                have == want,
                "Objective::regression: the model's outputs have shape {have:?}, but the targets \
                 {want:?}"
            );
            (outputs - targets).square()
        };
        let masked = move |outputs, targets, mask: &Mask| {
            mask.mean(squares(outputs, targets).mean_dim(1).squeeze_dim(1))
        };
        Self {
            masked_loss: Some(Arc::new(masked)),
            values: Some(|targets| targets),
            ..Self::new(forward, move |outputs, targets| squares(outputs, targets).mean())
        }
    }
}

impl<M: Network, X: ExampleTree> Objective<M, X, Tensor<1, Int>> {
    /// Mean cross-entropy of logits for labels in `0..ways`. Evaluation reports accuracy too.
    ///
    /// ProtoNet, R2D2 and Proto-MAML also take tasks of fewer ways, or of more.
    pub fn classification(
        ways: usize,
        forward: impl Fn(&M, X) -> Tensor<2> + Send + Sync + 'static,
    ) -> Self {
        let picked = |logits: Tensor<2>, labels: Tensor<1, Int>| {
            log_softmax(logits.clone(), 1) * membership(labels, logits.dims()[1], &logits)
        };
        let cross_entropy = move |logits: Tensor<2>, labels| {
            let [examples, _] = logits.dims();
            picked(logits, labels).sum() / -(examples as f64)
        };
        let masked = move |logits, labels, mask: &Mask| {
            -mask.mean(picked(logits, labels).sum_dim(1).squeeze_dim(1))
        };
        let classes = Classes::<Tensor<1, Int>> {
            ways,
            rule: Ways::Exactly,
            labels: |labels| labels,
            batched_labels: |labels| labels,
        };
        Self {
            masked_loss: Some(Arc::new(masked)),
            classes: Some(classes),
            ..Self::new(forward, cross_entropy)
        }
    }

    /// Lets a task have fewer ways than the model has logits. Its classes are those up to the highest
    /// label of its support set, and the other logits count in no loss, accuracy or prediction.
    ///
    /// An adapted model still has them all, so read only its first columns. On an objective that isn't
    /// a [`classification`](Self::classification), this does nothing.
    ///
    /// ```
    /// use burn::nn::{Linear, LinearConfig};
    /// use burn::prelude::*;
    /// use reburn_meta::{AlgorithmConfig, Method, Objective};
    ///
    /// let device = Device::flex();
    /// let objective = Objective::classification(10, |model: &Linear, x: Tensor<2>| model.forward(x));
    /// let learner = AlgorithmConfig::new(Method::Maml, 0.1).init(objective.with_varying_ways())?;
    /// let meta = learner.init(LinearConfig::new(3, 10).init(&device))?;
    ///
    /// let (inputs, labels) = (Tensor::<2>::ones([2, 3], &device), Tensor::from_ints([0, 1], &device));
    /// let logits = learner.predict(&meta, &(inputs.clone(), labels), &inputs, 1)?;
    /// assert!(logits.argmax(2).max().into_scalar::<i32>() < 2);
    /// # Ok::<(), reburn_meta::Error>(())
    /// ```
    #[must_use]
    pub fn with_varying_ways(self) -> Self {
        Self {
            classes: self.classes.map(|classes| Classes { rule: Ways::AtMost, ..classes }),
            ..self
        }
    }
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

impl<M, X, Y: ExampleTree> Clone for Objective<M, X, Y> {
    fn clone(&self) -> Self {
        Self {
            forward: Arc::clone(&self.forward),
            embedding: self.embedding.clone(),
            loss: Arc::clone(&self.loss),
            masked_loss: self.masked_loss.clone(),
            classes: self.classes.clone(),
            values: self.values,
        }
    }
}

impl<M, X, Y: ExampleTree> fmt::Debug for Objective<M, X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ways = self.classes.as_ref().map(|classes| classes.ways);
        f.debug_struct("Objective").field("ways", &ways).finish_non_exhaustive()
    }
}
