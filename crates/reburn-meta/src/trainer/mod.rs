//! The outer loop, with validation, a log and checkpoints.

#[cfg(feature = "progress")]
mod bar;
mod best;
mod checkpoint;
mod config;
#[cfg(feature = "curves")]
mod curve;
mod files;
mod log;
mod optimizer;
mod outcome;
mod packs;
mod restore;
mod run;
mod session;
mod update;
mod validation;

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;

use burn::prelude::*;
use reburn_metrics::Collection;
use reburn_metrics::input::Input;

pub use best::{Best, Criterion};
pub use config::TrainerConfig;
pub use log::LogEntry;
pub use optimizer::OuterOptimizer;
pub use outcome::{Progress, Stop, Trained};
use session::Session;
use validation::{Metrics, Supply, Validation};

use crate::{Error, ExampleTree, MetaLearner, MetaModel, Network, Tasks};

/// How a source of tasks fails.
type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// Meta-trains with any of burn's optimizers, and keeps the model that validates best.
///
/// It asks for each step's tasks by number. If they depend on that number and the model alone, a run
/// that is killed at any moment and resumed ends, on a CPU, with the very weights of an unbroken one.
///
/// On a GPU it waits for the device only to log, validate or write a checkpoint. For a model in half
/// precision, the optimizer's state and the sum of its steps are kept in f32.
///
/// ```
/// use burn::nn::{Linear, LinearConfig};
/// use burn::prelude::*;
/// use reburn_meta::{AlgorithmConfig, Method, Objective, Tasks, Trainer, TrainerConfig};
///
/// let device = Device::flex();
/// let line = |step: usize| {
///     let x = Tensor::<3>::from_floats([[[-1.0], [0.5], [1.0]]], &device);
///     let points = (x.clone(), x * (2 + step % 3) as f64);
///     Tasks::new(points.clone(), points)
/// };
/// let objective = Objective::regression(|model: &Linear, x: Tensor<2>| model.forward(x));
/// let learner = AlgorithmConfig::new(Method::MetaSgd, 0.1).init(objective)?;
/// let meta = learner.init(LinearConfig::new(1, 1).init(&device))?;
///
/// let folder = tempfile::tempdir()?;
/// let config = TrainerConfig::new(60).with_learning_rate(0.1).with_output(folder.path());
/// let trained = Trainer::new(&learner, config).with_validation(line(1), 20, 1).fit(meta, line)?;
/// assert!(trained.history[2].loss < trained.history[0].loss);
/// let best = trained.best.expect("there was a validation");
/// assert!(best.entry.step % 20 == 0);
///
/// // burn alone reads the model back.
/// let model = LinearConfig::new(1, 1).init(&device).load_file(folder.path().join("checkpoint.bpk"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Trainer<M: Network, X: ExampleTree, Y: ExampleTree> {
    learner: MetaLearner<M, X, Y>,
    config: TrainerConfig,
    validation: Option<Validation<M, X, Y>>,
    metrics: Metrics<Y>,
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> Trainer<M, X, Y> {
    /// A trainer for a learner, whose compiled programs it shares.
    pub fn new(learner: &MetaLearner<M, X, Y>, config: TrainerConfig) -> Self {
        Self { learner: learner.clone(), config, validation: None, metrics: Metrics::new() }
    }

    /// Scores these tasks after `steps` adaptation steps, every `interval` outer steps and at the
    /// end.
    #[must_use]
    pub fn with_validation(self, tasks: Tasks<X, Y>, interval: usize, steps: usize) -> Self {
        let tasks = Supply::Fixed(tasks);
        Self { validation: Some(Validation { tasks, interval, steps }), ..self }
    }

    /// Like [`with_validation`](Self::with_validation), for tasks that depend on the meta-model, as
    /// a policy's episodes do. They should depend on nothing else: after resuming, the best model
    /// is validated once more, to compare later ones with.
    #[must_use]
    pub fn with_validation_source(
        self,
        tasks: impl Fn(&MetaModel<M>) -> Result<Tasks<X, Y>, SourceError> + Send + Sync + 'static,
        interval: usize,
        steps: usize,
    ) -> Self {
        let tasks = Supply::Drawn(Arc::new(tasks));
        Self { validation: Some(Validation { tasks, interval, steps }), ..self }
    }

    /// Logs these metrics at each validation, in [`LogEntry::metrics`]. They get the adapted model's
    /// outputs and the targets of each task's queries, and pool all the tasks. That takes a second
    /// pass over the tasks. Call it again for another collection.
    ///
    /// ```
    /// # use burn::nn::{Linear, LinearConfig};
    /// # use burn::prelude::*;
    /// # use reburn_meta::{AlgorithmConfig, Criterion, Method, Objective, Tasks, Trainer, TrainerConfig};
    /// use reburn_metrics::prelude::{Collection, F1, Goal, Predictions, Recall, Task};
    ///
    /// # let device = Device::flex();
    /// # let set = (Tensor::<3>::from_floats([[[-1.0], [1.0]]], &device), Tensor::from_ints([[0, 1]], &device));
    /// # let tasks = Tasks::new(set.clone(), set);
    /// # let objective = Objective::classification(2, |model: &Linear, x: Tensor<2>| model.forward(x));
    /// # let learner = AlgorithmConfig::new(Method::Maml, 0.5).init(objective)?;
    /// # let meta = learner.init(LinearConfig::new(1, 2).init(&device))?;
    /// let two_way = Task::multiclass(2, Predictions::Logits);
    /// let metrics =
    ///     Collection::new().with("f1", F1::new(two_way)).with("recall", Recall::new(two_way).per_class());
    /// let by_f1 = Criterion::Metric("f1".into(), Goal::Maximize);
    /// let config = TrainerConfig::new(1000).with_learning_rate(0.2).with_criterion(by_f1).with_patience(2);
    ///
    /// let trainer = Trainer::new(&learner, config).with_validation(tasks.clone(), 10, 1);
    /// let trained = trainer.with_metrics(metrics).fit(meta, |_| tasks.clone())?;
    /// assert!(trained.steps < 1000);
    /// assert_eq!(trained.best.unwrap().entry.metrics["recall/1"], Some(1.0));
    /// # Ok::<(), reburn_meta::Error>(())
    /// ```
    #[must_use]
    pub fn with_metrics<I: Input + From<(Tensor<2>, Y)>>(self, metrics: Collection<I>) -> Self {
        self.with_mapped_metrics(metrics, |outputs, targets| (outputs, targets).into())
    }

    /// Like [`with_metrics`](Self::with_metrics), for metrics that take something else. `input`
    /// makes that of a task's outputs and targets.
    #[must_use]
    pub fn with_mapped_metrics<I: Input>(
        mut self,
        metrics: Collection<I>,
        input: impl Fn(Tensor<2>, Y) -> I + Send + Sync + 'static,
    ) -> Self {
        self.metrics.add(metrics, input);
        self
    }

    /// Trains on `tasks(step)` for each step, counted from 0.
    ///
    /// # Errors
    ///
    /// If a step fails, a file can't be written, or the folder's checkpoint is damaged, foreign, made
    /// with other settings or not to be resumed. The last checkpoint stays good.
    ///
    /// On a GPU, a step that isn't finite leaves the weights as they were, and is reported at the
    /// next log entry or checkpoint.
    pub fn fit(
        &self,
        meta: MetaModel<M>,
        mut tasks: impl FnMut(usize) -> Tasks<X, Y>,
    ) -> Result<Trained<M>, Error> {
        self.fit_checked(meta, |step| Ok::<_, Infallible>(tasks(step)))
    }

    /// Like [`fit`](Self::fit), for a source of tasks that can fail.
    ///
    /// # Errors
    ///
    /// As [`fit`](Self::fit), and [`Error::TaskSource`].
    pub fn fit_checked<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        &self,
        meta: MetaModel<M>,
        mut tasks: impl FnMut(usize) -> Result<Tasks<X, Y>, E>,
    ) -> Result<Trained<M>, Error> {
        self.fit_with(meta, |step, _| tasks(step).map_err(E::into), |_| ControlFlow::Continue(()))
    }

    /// Like [`fit_checked`](Self::fit_checked), with a source that sees the meta-model that the step
    /// starts from, and a callback after each step.
    ///
    /// If the callback breaks, the run writes a checkpoint and returns. It adds no log entry, so that
    /// resuming gives the log of an unbroken run.
    ///
    /// ```
    /// # use burn::nn::{Linear, LinearConfig};
    /// # use burn::prelude::*;
    /// # use reburn_meta::{AlgorithmConfig, Method, Objective, Stop, Tasks, Trainer, TrainerConfig};
    /// use std::ops::ControlFlow;
    ///
    /// # let device = Device::flex();
    /// # let objective = Objective::regression(|model: &Linear, x: Tensor<2>| model.forward(x));
    /// # let learner = AlgorithmConfig::new(Method::Maml, 0.1).init(objective)?;
    /// # let meta = learner.init(LinearConfig::new(1, 1).init(&device))?;
    /// let x = Tensor::<3>::ones([4, 5, 1], &device);
    /// let trained = Trainer::new(&learner, TrainerConfig::new(1000)).fit_with(
    ///     meta,
    ///     |_step, meta| {
    ///         // Each task asks for a little more than the model now says.
    ///         let points = (x.clone(), meta.model.forward(x.clone()) + 1.0);
    ///         Ok(Tasks::try_new(points.clone(), points)?)
    ///     },
    ///     |progress| if progress.step == 3 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
    /// )?;
    /// assert_eq!((trained.steps, trained.stopped), (3, Some(Stop::Callback)));
    /// # Ok::<(), reburn_meta::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`fit_checked`](Self::fit_checked).
    pub fn fit_with(
        &self,
        meta: MetaModel<M>,
        mut tasks: impl FnMut(usize, &MetaModel<M>) -> Result<Tasks<X, Y>, SourceError>,
        mut callback: impl FnMut(&Progress<M>) -> ControlFlow<()>,
    ) -> Result<Trained<M>, Error> {
        Session::open(self, meta)?.train(&mut tasks, &mut callback)
    }
}
