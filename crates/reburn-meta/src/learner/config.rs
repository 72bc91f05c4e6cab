//! The settings of an inner loop.

use burn::module::ParamGroup;
use burn::prelude::*;
use reburn_diff::{Model, Tree};

use super::Learner;
use crate::error::ensure;
use crate::optim::Optimizer;
use crate::{Error, LinearSolver};

/// How derivatives pass through an inner loop of `n` steps. The adapted weights are the same in
/// every mode.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum MetaGradient {
    /// Through every step. Memory grows with `n`.
    #[default]
    Exact,
    /// The inner gradients count as constants, so the adapted weights move one for one with the
    /// start. Memory is constant, unless the optimizer has hyperparameters being learned.
    FirstOrder,
    /// Through this many last steps. The earlier ones pass the gradient on to the start unchanged.
    Truncated(usize),
    /// The exact meta-gradient, for one more forward pass. Memory grows with `√n`.
    Checkpointed,
    /// As if the loop had reached a minimum, by the implicit function theorem. Memory is constant.
    /// The start matters only through [`LearnerConfig::with_proximal`], and the optimizer's
    /// hyperparameters not at all.
    Implicit(LinearSolver),
}

/// The settings of a [`Learner`].
#[derive(Clone, Debug)]
pub struct LearnerConfig {
    pub(crate) optimizer: Optimizer,
    pub(crate) steps: usize,
    pub(crate) meta_gradient: MetaGradient,
    pub(crate) group: ParamGroup,
    pub(crate) proximal: f64,
}

impl LearnerConfig {
    /// An inner loop that takes `steps` steps with an optimizer.
    pub fn new(optimizer: Optimizer, steps: usize) -> Self {
        let (meta_gradient, group) = (MetaGradient::Exact, ParamGroup::all());
        Self { optimizer, steps, meta_gradient, group, proximal: 0.0 }
    }

    /// How [`Learner::unroll`] is differentiated. Default: exactly.
    #[must_use]
    pub fn with_meta_gradient(self, meta_gradient: MetaGradient) -> Self {
        Self { meta_gradient, ..self }
    }

    /// Adapts only these parameters. The others still get meta-gradients. Default: all.
    #[must_use]
    pub fn with_group(self, group: ParamGroup) -> Self {
        Self { group, ..self }
    }

    /// Adds `strength / 2 · ‖w - start‖²` to the loss. Default: 0.
    #[must_use]
    pub fn with_proximal(self, strength: f64) -> Self {
        Self { proximal: strength, ..self }
    }

    /// A learner that minimises `loss(model, data)`, a scalar. The data may be any tree.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or implicit mode is asked of an optimizer with weight decay.
    pub fn init<M: Model, D: Tree<K> + 'static, K: 'static>(
        &self,
        loss: impl Fn(&M, &D) -> Tensor<1> + Send + Sync + 'static,
    ) -> Result<Learner<M, D>, Error> {
        self.init_with_step(move |model: &M, data: &D, _| loss(model, data))
    }

    /// A learner whose loss also sees how many steps have been taken, from 0, as a traced tensor of
    /// one element. So each step may take its own minibatch, and a long loop is still one `scan`.
    ///
    /// An implicit meta-gradient is that of a minimum of the loss that would follow the last step.
    ///
    /// ```
    /// use burn::prelude::*;
    /// use reburn_diff::tree;
    /// use reburn_meta::{LearnerConfig, optim::sgd};
    ///
    /// // Each step halves the way to one of two targets, in turn.
    /// let learner = LearnerConfig::new(sgd(0.25), 3).init_with_step(
    ///     |w: &Tensor<1>, targets: &Tensor<1>, step| (w.clone() - tree::select(targets, step % 2)).square(),
    /// )?;
    /// let device = Device::flex();
    /// let targets = Tensor::from_floats([4.0, 8.0], &device);
    /// assert_eq!(learner.adapt(&Tensor::zeros([1], &device), &targets).into_scalar::<f32>(), 4.5);
    /// # Ok::<(), reburn_meta::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`init`](Self::init).
    pub fn init_with_step<M: Model, D: Tree<K> + 'static, K: 'static>(
        &self,
        loss: impl Fn(&M, &D, Tensor<1, Int>) -> Tensor<1> + Send + Sync + 'static,
    ) -> Result<Learner<M, D>, Error> {
        self.validate()?;
        Ok(Learner::new(self.clone(), std::sync::Arc::new(loss)))
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let strength = self.proximal;
        ensure!(
            strength.is_finite() && strength >= 0.0,
            Config,
            "the proximal strength is {strength}; it must be finite and at least 0"
        );
        if let MetaGradient::Implicit(solver) = self.meta_gradient {
            solver.validate()?;
            ensure!(
                !self.optimizer.decays_weights,
                Config,
                "the implicit meta-gradient assumes a minimum of the loss, and an optimizer with \
                 weight decay stops elsewhere; add the penalty to the loss instead"
            );
        }
        Ok(())
    }
}
