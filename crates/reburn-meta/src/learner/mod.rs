//! The inner learner.

mod config;
mod descent;

use std::fmt;
use std::sync::Arc;

use burn::prelude::*;
use reburn_diff::{Compiled, Model, Tree, compile, constant, stop_gradient, tree};

pub use config::{LearnerConfig, MetaGradient};
use descent::AtStep;
pub(crate) use descent::Descent;

use crate::error::or_panic;
use crate::implicit::attach;
use crate::leaves::{Leaves, Selection};
use crate::optim::Optimizer;
use crate::precision::{narrowed, widened};
use crate::{Error, LinearSolver, off_tape};

/// An inner loop that adapts a model `M` to data `D`. Make one with [`LearnerConfig::init`].
///
/// It is built once and used for every task. It holds no weights and no optimizer state, so
/// nothing carries over from one call to the next, and it may be shared between threads.
///
/// ```
/// use burn::prelude::*;
/// use reburn_diff::{constant, grad};
/// use reburn_meta::{LearnerConfig, optim::sgd};
///
/// let learner = LearnerConfig::new(sgd(0.25), 1)
///     .init(|w: &Tensor<1>, target: &Tensor<1>| (w.clone() - target.clone()).square())?;
///
/// let device = Device::flex();
/// let (start, target) = (Tensor::from_floats([1.0], &device), Tensor::from_floats([3.0], &device));
/// assert_eq!(learner.adapt(&start, &target).into_scalar::<f32>(), 2.0);
///
/// let outer_loss = |w: Tensor<1>| (learner.unroll(&w, &constant(&target)) - 5.0).square() / 2.0;
/// assert_eq!(grad(outer_loss, &start).into_scalar::<f32>(), -1.5);
/// # Ok::<(), reburn_meta::Error>(())
/// ```
pub struct Learner<M: 'static, D: 'static> {
    inner: InnerLoop<M, D>,
    adapt: Adapt<M, D>,
    /// Remembers how `D` is a tree, so that a changed loop can be compiled.
    compile: fn(InnerLoop<M, D>) -> Adapt<M, D>,
}

type Adapt<M, D> = Arc<dyn Fn(&M, &D) -> Result<M, Error> + Send + Sync>;
type Loss<M, D> = dyn Fn(&M, &D, Tensor<1, Int>) -> Tensor<1> + Send + Sync;

/// Changes the model's leaves, according to the step, before each use.
pub(crate) type View = dyn Fn(Leaves, &Tensor<1, Int>) -> Leaves + Send + Sync;

struct InnerLoop<M, D> {
    config: LearnerConfig,
    loss: Arc<Loss<M, D>>,
    view: Option<Arc<View>>,
}

impl<M: Model, D: 'static> Learner<M, D> {
    fn new<K: 'static>(config: LearnerConfig, loss: Arc<Loss<M, D>>) -> Self
    where
        D: Tree<K>,
    {
        let inner = InnerLoop { config, loss, view: None };
        let compile = InnerLoop::compiled::<K>;
        Self { adapt: compile(inner.clone()), inner, compile }
    }

    /// The model after the inner loop, for use at test time.
    ///
    /// This is one compiled program for each size of data. It builds no second-order graph, its
    /// memory doesn't depend on the number of steps, and it leaves `model` as it was, running
    /// statistics included.
    ///
    /// # Panics
    ///
    /// Where [`try_adapt`](Self::try_adapt) fails.
    #[track_caller]
    pub fn adapt(&self, model: &M, data: &D) -> M {
        or_panic(self.try_adapt(model, data))
    }

    /// Like [`adapt`](Self::adapt).
    ///
    /// # Errors
    ///
    /// If the group matches no trainable parameter, or the loss can't be traced.
    pub fn try_adapt(&self, model: &M, data: &D) -> Result<M, Error> {
        self.inner.selection(model)?;
        (self.adapt)(model, data)
    }

    /// The model after the inner loop, for use inside a transform. It is differentiable with
    /// respect to the model, the data and the optimizer's hyperparameters, as the
    /// [`MetaGradient`] says. The model may itself be computed, by a hypernetwork for example.
    ///
    /// # Panics
    ///
    /// If the group matches no trainable parameter.
    #[track_caller]
    pub fn unroll<K>(&self, model: &M, data: &D) -> M
    where
        D: Tree<K>,
    {
        match self.inner.config.meta_gradient {
            MetaGradient::Implicit(solver) => self.inner.implicit(model, data, solver),
            mode => self.inner.run(model, data, mode),
        }
    }

    /// What `observe` makes of the model before each step and after the last, stacked as
    /// `[steps + 1, ..]`. For use inside a transform, where it is differentiated exactly.
    #[track_caller]
    pub fn trajectory(&self, model: &M, data: &D, observe: impl Fn(&M) -> Tensor<2>) -> Tensor<3> {
        self.inner.descend(model, data, |descent, model_at| {
            descent.watch(&|leaves, count| observe(&model_at(leaves, count)))
        })
    }

    /// The same learner with another optimizer. To learn a hyperparameter, call this inside the
    /// function being differentiated.
    ///
    /// # Panics
    ///
    /// If [`LearnerConfig::init`] would refuse the optimizer.
    #[must_use]
    #[track_caller]
    pub fn with_optimizer(&self, optimizer: Optimizer) -> Self {
        let learner = self.changed(|inner| inner.config.optimizer = optimizer);
        or_panic(learner.inner.config.validate());
        learner
    }

    /// The same learner with another number of steps.
    #[must_use]
    pub fn with_steps(&self, steps: usize) -> Self {
        self.changed(|inner| inner.config.steps = steps)
    }

    pub(crate) fn with_view(&self, view: Arc<View>) -> Self {
        self.changed(|inner| inner.view = Some(view))
    }

    pub(crate) fn with_config(&self, change: impl FnOnce(&mut LearnerConfig)) -> Self {
        self.changed(|inner| change(&mut inner.config))
    }

    pub(crate) fn selection(&self, model: &M) -> Result<Selection, Error> {
        self.inner.selection(model)
    }

    /// The sum of `score(model, steps taken)` after each step, of which there must be one.
    pub(crate) fn total(
        &self,
        model: &M,
        data: &D,
        score: impl Fn(&M, &Tensor<1, Int>) -> Tensor<1>,
    ) -> Tensor<1> {
        self.inner.descend(model, data, |descent, model_at| {
            let score = |leaves, count: &Tensor<1, Int>| score(&model_at(leaves, count), count);
            let (_, total) = descent.run(self.inner.config.meta_gradient, Some(&score));
            total.expect("a score was given")
        })
    }

    fn changed(&self, change: impl FnOnce(&mut InnerLoop<M, D>)) -> Self {
        let mut inner = self.inner.clone();
        change(&mut inner);
        Self { adapt: (self.compile)(inner.clone()), inner, compile: self.compile }
    }
}

impl<M: Model, D: 'static> InnerLoop<M, D> {
    fn compiled<K: 'static>(self) -> Adapt<M, D>
    where
        D: Tree<K>,
    {
        let program: Compiled<(M, D), M> =
            compile(move |(model, data): (M, D)| self.run(&model, &data, MetaGradient::Exact));
        Arc::new(move |model, data| {
            Ok(off_tape(|| program.try_call(&(model.clone(), constant(data))))?)
        })
    }

    fn selection(&self, model: &M) -> Result<Selection, Error> {
        Selection::of_group(tree::describe(model), &self.config.group)
    }

    /// Hands `f` the loop on flat leaves, and the way back from those to a model.
    #[track_caller]
    fn descend<T>(&self, model: &M, data: &D, f: impl FnOnce(&Descent, AtStep<M>) -> T) -> T {
        let selection = or_panic(self.selection(model));
        let model_at = |leaves, count: &Tensor<1, Int>| match &self.view {
            Some(view) => tree::with_leaves(model, view(leaves, count)),
            None => tree::with_leaves(model, leaves),
        };
        let loss = |leaves, count: &Tensor<1, Int>| {
            (self.loss)(&model_at(leaves, count), data, count.clone())
        };
        let start = tree::leaves(model);
        f(
            &Descent { config: &self.config, selection: &selection, start: &start, loss: &loss },
            &model_at,
        )
    }

    #[track_caller]
    fn run(&self, model: &M, data: &D, mode: MetaGradient) -> M {
        self.descend(model, data, |descent, model_at| {
            model_at(descent.run(mode, None).0, &self.last_count(descent))
        })
    }

    #[track_caller]
    fn implicit<K>(&self, model: &M, data: &D, solver: LinearSolver) -> M
    where
        D: Tree<K>,
    {
        let selection = or_panic(self.selection(model));
        let inputs = (model.clone(), constant(data));
        let frozen = stop_gradient(constant(&inputs));
        let solution = self.run(&frozen.0, &frozen.1, MetaGradient::Implicit(solver));
        let stationarity = |adapted: Leaves, inputs: Leaves| {
            let (model, data) = tree::with_leaves(&frozen, inputs);
            self.descend(&model, &data, |descent, _| {
                narrowed(&descent.gradient(&widened(&adapted), &self.last_count(descent)), &adapted)
            })
        };
        let solution = selection.pick(&tree::leaves(&solution));
        let adapted = attach(solution, tree::leaves(&inputs), &stationarity, solver);
        tree::with_leaves(model, selection.merge(&tree::leaves(model), adapted))
    }

    fn last_count(&self, descent: &Descent) -> Tensor<1, Int> {
        Tensor::full([1], self.config.steps as i64, &descent.start[0].device())
    }
}

impl<M, D> Clone for InnerLoop<M, D> {
    fn clone(&self) -> Self {
        Self { config: self.config.clone(), loss: Arc::clone(&self.loss), view: self.view.clone() }
    }
}

impl<M, D> Clone for Learner<M, D> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), adapt: Arc::clone(&self.adapt), compile: self.compile }
    }
}

impl<M, D> fmt::Debug for Learner<M, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Learner").field(&self.inner.config).finish()
    }
}
