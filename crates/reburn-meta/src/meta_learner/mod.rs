//! An algorithm's compiled programs, over whole meta-batches.

mod devices;
mod evaluate;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use burn::module::Param;
use burn::optim::ModuleOptimizer;
use burn::prelude::*;
use reburn_diff::{Compiled, Settings, compile, optimizer_step, tree, value_and_grad, vmap};

pub use evaluate::{Estimate, Score};

use crate::batch::Stack;
use crate::leaves::read;
use crate::{Algorithm, Error, Examples, MetaModel, Network, Objective, Task, Tasks, off_tape};

/// Trains and evaluates with an [`Algorithm`]. Make one with
/// [`AlgorithmConfig::init`](crate::AlgorithmConfig::init).
///
/// A meta-gradient is one program, compiled once for each size of task and then reused. The learner
/// holds no weights, puts nothing on burn's tape, and never changes a model's running statistics.
///
/// ```
/// use burn::nn::{Linear, LinearConfig};
/// use burn::optim::AdamConfig;
/// use burn::prelude::*;
/// use burn::tensor::Distribution;
/// use reburn_meta::{AlgorithmConfig, Method, Objective, Tasks};
///
/// // Each task is a line through the origin, with a slope between 2 and 4.
/// let device = Device::flex();
/// let lines = || {
///     let slopes = Tensor::<3>::random([8, 1, 1], Distribution::Uniform(2.0, 4.0), &device);
///     let points = || {
///         let x = Tensor::<3>::random([8, 5, 1], Distribution::Normal(0.0, 1.0), &device);
///         (x.clone(), x * slopes.clone())
///     };
///     Tasks::new(points(), points())
/// };
///
/// let objective = Objective::regression(|model: &Linear, x: Tensor<2>| model.forward(x));
/// let learner = AlgorithmConfig::new(Method::Maml, 0.1).init(objective)?;
/// let mut meta = learner.init(LinearConfig::new(1, 1).init(&device))?;
/// let mut adam = AdamConfig::new().init();
/// for _ in 0..100 {
///     learner.step(&mut adam, 0.1, &mut meta, &lines())?;
/// }
/// let scores = learner.evaluate(&meta, &lines(), 5)?;
/// assert!(scores[5].loss.mean < scores[0].loss.mean);
/// # Ok::<(), reburn_meta::Error>(())
/// ```
pub struct MetaLearner<M: Network, X: Examples, Y: Examples> {
    algorithm: Arc<dyn Algorithm<M, X, Y>>,
    objective: Objective<M, X, Y>,
    gradient: Arc<GradientProgram<M, X, Y>>,
    testing: Arc<evaluate::Programs<M, X, Y>>,
    settings: Option<Settings>,
    devices: Vec<Device>,
    timeout: Duration,
}

type GradientProgram<M, X, Y> = Compiled<(MetaModel<M>, Stack<X, Y>), Gradient<M>>;

/// `[loss, squared norm]`, for a single read that shows whether all is finite, and the gradient.
type Gradient<M> = (Tensor<1>, MetaModel<M>);

impl<M: Network, X: Examples, Y: Examples> MetaLearner<M, X, Y> {
    /// A learner for an algorithm of your own. The objective scores its predictions.
    pub fn new(algorithm: impl Algorithm<M, X, Y>, objective: Objective<M, X, Y>) -> Self {
        let algorithm: Arc<dyn Algorithm<M, X, Y>> = Arc::new(algorithm);
        let traced = Arc::clone(&algorithm);
        let gradient = compile(move |(meta, stack): (MetaModel<M>, Stack<X, Y>)| {
            let mean_loss = |meta: MetaModel<M>| {
                vmap(|(support, query)| traced.loss(&meta, &Task { support, query }), &stack).mean()
            };
            let (loss, gradient) = value_and_grad(mean_loss, &meta);
            let size = crate::leaves::cast_like(tree::dot(&gradient, &gradient), &loss);
            (Tensor::cat(vec![loss, size], 0), gradient)
        });
        Self {
            gradient: Arc::new(gradient),
            testing: Arc::new(evaluate::Programs::new(&algorithm, &objective)),
            algorithm,
            objective,
            settings: None,
            devices: Vec::new(),
            timeout: Duration::from_secs(600),
        }
    }

    /// Chooses the engine and the size limit. Default: the calling thread's settings.
    #[must_use]
    pub fn with_settings(self, settings: Settings) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Splits each meta-batch evenly across these devices, local or remote, with a thread for each.
    /// The meta-gradient is the same as on one device, and arrives on the meta-model's.
    #[must_use]
    pub fn with_devices(self, devices: impl IntoIterator<Item = Device>) -> Self {
        Self { devices: devices.into_iter().map(Device::without_autodiff).collect(), ..self }
    }

    /// How long to wait for the devices of a split meta-batch before failing. Default: 10 minutes.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The algorithm's name.
    pub fn name(&self) -> &str {
        self.algorithm.name()
    }

    /// A meta-model that starts from `model`, in training mode.
    ///
    /// # Errors
    ///
    /// If the inner loop would have nothing to adapt.
    pub fn init(&self, model: M) -> Result<MetaModel<M>, Error> {
        let model = model.valid();
        let learned = self.algorithm.init(&model)?.into_iter().map(Param::from_tensor).collect();
        Ok(MetaModel { model, learned }.train())
    }

    /// The mean outer loss of the tasks, and its meta-gradient.
    ///
    /// # Errors
    ///
    /// If a label is out of range, the model can't be traced, a solve fails or a device is lost.
    pub fn gradient(
        &self,
        meta: &MetaModel<M>,
        tasks: &Tasks<X, Y>,
    ) -> Result<(Tensor<1>, MetaModel<M>), Error> {
        let (summary, gradient) = self.summarised_gradient(meta, tasks)?;
        Ok((summary.narrow(0, 0, 1), gradient))
    }

    /// Takes one outer step with one of burn's optimizers, and returns the loss before it.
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
        let (loss, gradient) = self.finite_gradient(meta, tasks, None)?;
        *meta = optimizer_step(optimizer, rate, meta.clone(), &gradient);
        Ok(loss)
    }

    /// The loss and the meta-gradient of a step, if both are finite.
    pub(crate) fn finite_gradient(
        &self,
        meta: &MetaModel<M>,
        tasks: &Tasks<X, Y>,
        step: Option<usize>,
    ) -> Result<(f64, MetaModel<M>), Error> {
        let (summary, gradient) = self.summarised_gradient(meta, tasks)?;
        match read(summary)[..] {
            [loss, size] if loss.is_finite() && size.is_finite() => Ok((loss, gradient)),
            ref summary => Err(Error::NonFinite { step, loss: summary[0] }),
        }
    }

    fn summarised_gradient(
        &self,
        meta: &MetaModel<M>,
        tasks: &Tasks<X, Y>,
    ) -> Result<Gradient<M>, Error> {
        self.objective.check_tasks(tasks)?;
        if self.devices.is_empty() {
            self.local_gradient(&training(meta), tasks)
        } else {
            self.split_gradient(meta, tasks)
        }
    }

    fn local_gradient(
        &self,
        meta: &MetaModel<M>,
        tasks: &Tasks<X, Y>,
    ) -> Result<Gradient<M>, Error> {
        let parts = tasks.stacks().map(|(count, stack)| {
            Ok((count, self.run(|| self.gradient.try_call(&(meta.clone(), stack.clone())))?))
        });
        weighted_mean(parts, tasks.len())
    }

    fn run<T>(&self, call: impl FnOnce() -> Result<T, reburn_diff::Error>) -> Result<T, Error> {
        Ok(self.settings().scope(|| off_tape(call))?)
    }

    fn settings(&self) -> Settings {
        self.settings.unwrap_or_else(Settings::current)
    }
}

/// The mean of gradients that each stand for a number of tasks, `total` in all.
fn weighted_mean<M: Network>(
    parts: impl Iterator<Item = Result<(usize, Gradient<M>), Error>>,
    total: usize,
) -> Result<Gradient<M>, Error> {
    let mut sum: Option<Gradient<M>> = None;
    for part in parts {
        let (count, gradient) = part?;
        if count == total {
            return Ok(gradient);
        }
        let share = tree::map(&gradient, |leaf| leaf * (count as f64 / total as f64));
        sum = Some(match sum {
            Some(sum) => tree::zip(&sum, &share, |sum, share| sum + share),
            None => share,
        });
    }
    Ok(sum.expect("a meta-batch has a task"))
}

/// The meta-model on an autodiff device, where batch norm measures its input. On a plain one it
/// would use running statistics, which meta-training never updates.
fn training<M: Network>(meta: &MetaModel<M>) -> MetaModel<M> {
    let lifted = meta.devices().iter().any(Device::is_autodiff);
    if lifted { meta.clone() } else { meta.clone().train() }
}

impl<M: Network, X: Examples, Y: Examples> Clone for MetaLearner<M, X, Y> {
    fn clone(&self) -> Self {
        Self {
            algorithm: Arc::clone(&self.algorithm),
            objective: self.objective.clone(),
            gradient: Arc::clone(&self.gradient),
            testing: Arc::clone(&self.testing),
            settings: self.settings,
            devices: self.devices.clone(),
            timeout: self.timeout,
        }
    }
}

impl<M: Network, X: Examples, Y: Examples> fmt::Debug for MetaLearner<M, X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MetaLearner").field("algorithm", &self.name()).finish_non_exhaustive()
    }
}
