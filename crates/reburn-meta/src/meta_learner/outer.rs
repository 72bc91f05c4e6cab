//! One step of a burn optimizer on a meta-model, which a gradient that isn't finite never harms.

use burn::optim::ModuleOptimizer;
use burn::prelude::*;
use burn::tensor::Transaction;
use reburn_diff::__devices::is_host;
use reburn_diff::{optimizer_step, tree};

use super::MetaLearner;
use crate::leaves::{Leaves, read, zip};
use crate::mode::{is_on_autodiff, plain, trainable};
use crate::model::has_half_precision;
use crate::precision::{wide, wide_leaves, with_narrowed};
use crate::{Error, ExampleTree, MetaModel, Network, Tasks};

impl<M: Network, X: ExampleTree, Y: ExampleTree> MetaLearner<M, X, Y> {
    /// Takes one outer step with one of burn's optimizers, and returns the loss before it. That
    /// waits for the device, which [`queue_step`](Self::queue_step) doesn't.
    ///
    /// For weights in half precision the optimizer computes in f32, but each result is rounded.
    /// [`Trainer`](crate::Trainer) also keeps what rounding loses.
    ///
    /// # Errors
    ///
    /// As [`gradient`](Self::gradient), and [`Error::NonFinite`] if the loss or its gradient isn't
    /// finite. The meta-model and the optimizer are then as they were.
    pub fn step(
        &self,
        optimizer: &mut ModuleOptimizer,
        rate: f64,
        meta: &mut MetaModel<M>,
        tasks: &Tasks<X, Y>,
    ) -> Result<f64, Error> {
        let (summary, gradient) = self.summarised_gradient(meta, tasks, true)?;
        let loss = PendingLoss { summary }.read()?;
        *meta = outer_step(optimizer, rate, meta, &gradient, &Guard::CHECKED, &mut Leaves::new());
        Ok(loss)
    }

    /// Like [`step`](Self::step), but reads nothing back from a GPU, so that the host can prepare
    /// the next step while the device takes this one.
    ///
    /// If the loss or its gradient isn't finite there, or a label is out of range, the device keeps
    /// the old weights and gives the optimizer a gradient of zero. [`PendingLoss::read`] reports it.
    ///
    /// ```
    /// # use burn::nn::{Linear, LinearConfig};
    /// # use burn::{optim::AdamConfig, prelude::*};
    /// # use reburn_meta::{AlgorithmConfig, Method, Objective, Tasks};
    /// # let device = Device::flex();
    /// # let points = (Tensor::<3>::ones([4, 5, 1], &device), Tensor::full([4, 5, 1], 9.0, &device));
    /// # let tasks = Tasks::new(points.clone(), points);
    /// # let objective = Objective::regression(|model: &Linear, x: Tensor<2>| model.forward(x));
    /// # let learner = AlgorithmConfig::new(Method::Maml, 0.1).init(objective)?;
    /// # let mut meta = learner.init(LinearConfig::new(1, 1).init(&device))?;
    /// let mut adam = AdamConfig::new().init();
    /// let first = learner.queue_step(&mut adam, 0.1, &mut meta, &tasks)?;
    /// let second = learner.queue_step(&mut adam, 0.1, &mut meta, &tasks)?;
    /// assert!(first.read()? > second.read()?);
    /// # Ok::<(), reburn_meta::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// On flex and ndarray, as [`step`](Self::step). On other devices, only what shows without
    /// reading a value.
    pub fn queue_step(
        &self,
        optimizer: &mut ModuleOptimizer,
        rate: f64,
        meta: &mut MetaModel<M>,
        tasks: &Tasks<X, Y>,
    ) -> Result<PendingLoss, Error> {
        let (loss, gradient, guard) = self.guarded_gradient(meta, tasks, None, false)?;
        *meta = outer_step(optimizer, rate, meta, &gradient, &guard, &mut Leaves::new());
        Ok(loss)
    }

    /// The loss and the meta-gradient of a step. On the host they are checked at once, and so are the
    /// labels. Elsewhere `reads_labels` says whether to wait for those.
    pub(crate) fn guarded_gradient(
        &self,
        meta: &MetaModel<M>,
        tasks: &Tasks<X, Y>,
        step: Option<usize>,
        reads_labels: bool,
    ) -> Result<(PendingLoss, MetaModel<M>, Guard), Error> {
        let on_host = is_host(&meta.device());
        let (summary, gradient) = self.summarised_gradient(meta, tasks, on_host || reads_labels)?;
        let guard = if on_host {
            finite_loss(&read(summary.clone()), step).map(|_| Guard::CHECKED)?
        } else {
            Guard { broken: Some(summary.clone().sum().is_finite().bool_not()) }
        };
        Ok((PendingLoss { summary }, gradient, guard))
    }
}

/// The loss of a step from [`MetaLearner::queue_step`], which its device may still be taking.
#[derive(Clone, Debug)]
#[must_use = "only `read` tells whether the step was taken"]
pub struct PendingLoss {
    summary: Tensor<1>,
}

impl PendingLoss {
    /// Waits for the step, and returns the loss before it.
    ///
    /// # Errors
    ///
    /// [`Error::NonFinite`] if the loss or its gradient wasn't finite, so that the step left the
    /// weights as they were.
    pub fn read(self) -> Result<f64, Error> {
        finite_loss(&read(self.summary), None)
    }

    /// Reads the losses of the steps from `first` on, in one wait.
    pub(crate) fn read_all(losses: Vec<Self>, first: usize) -> Result<Vec<f64>, Error> {
        if losses.is_empty() {
            return Ok(Vec::new());
        }
        let add = |all: Transaction, loss: Self| all.register(loss.summary);
        let summaries = losses.into_iter().fold(Transaction::default(), add).execute();
        let loss = |(summary, step): (TensorData, usize)| {
            finite_loss(&summary.iter().collect::<Vec<f64>>(), Some(step))
        };
        summaries.into_iter().zip(first..).map(loss).collect()
    }
}

fn finite_loss(summary: &[f64], step: Option<usize>) -> Result<f64, Error> {
    let (loss, is_finite) = (summary[0], summary.iter().all(|value| value.is_finite()));
    if is_finite { Ok(loss) } else { Err(Error::NonFinite { step, loss }) }
}

/// What stands between a gradient that isn't finite and the model.
pub(crate) struct Guard {
    /// Whether the step must not count. It stays on the device.
    broken: Option<Tensor<1, Bool>>,
}

impl Guard {
    /// For a gradient that the host has seen to be finite.
    const CHECKED: Self = Self { broken: None };

    /// A part of the gradient, or zeros, which keep the optimizer's state finite.
    pub fn slope(&self, slope: Tensor<1>) -> Tensor<1> {
        let Some(broken) = &self.broken else { return slope };
        let broken = broken.clone().expand(slope.dims());
        slope.mask_fill(broken, 0.0)
    }

    /// The new weights, or the old ones. Momentum moves them even on a gradient of zero.
    pub fn weights(&self, old: &[Tensor<1>], new: Leaves) -> Leaves {
        let Some(broken) = &self.broken else { return new };
        zip(old, &new, |old, new| new.mask_where(broken.clone().expand(old.dims()), old))
    }
}

/// The optimizer sees only wide tensors, so its state is wide too.
///
/// If the meta-model has tensors in half precision, `unrounded` gets its leaves as the optimizer
/// left them. A step that is handed those goes on from them, so that small steps add up.
pub(crate) fn outer_step<M: Network>(
    optimizer: &mut ModuleOptimizer,
    rate: f64,
    meta: &MetaModel<M>,
    gradient: &MetaModel<M>,
    guard: &Guard,
    unrounded: &mut Leaves,
) -> MetaModel<M> {
    if !has_half_precision(meta) && guard.broken.is_none() {
        return optimizer_step(optimizer, rate, meta.clone(), gradient);
    }
    let old = wide_weights(meta, unrounded);
    let start = tree::with_leaves(&plain(meta), old.clone());
    let gradient = tree::map(&plain(gradient), |slope| guard.slope(wide(slope)));
    let new = tree::leaves(&optimizer_step(optimizer, rate, start, &gradient));
    with_weights(meta, guard.weights(&old, new), unrounded)
}

/// The leaves that a step starts from.
pub(crate) fn wide_weights<M: Network>(meta: &MetaModel<M>, unrounded: &Leaves) -> Leaves {
    if unrounded.is_empty() { wide_leaves(&plain(meta)) } else { unrounded.clone() }
}

/// The meta-model with the leaves that a step ended on. If it rounds them, `unrounded` keeps them.
pub(crate) fn with_weights<M: Network>(
    meta: &MetaModel<M>,
    weights: Leaves,
    unrounded: &mut Leaves,
) -> MetaModel<M> {
    let stepped = trainable(&with_narrowed(&plain(meta), &weights), is_on_autodiff(meta));
    if has_half_precision(meta) {
        *unrounded = weights;
    }
    stepped
}
