//! An algorithm's compiled programs, over whole meta-batches.

mod devices;
mod evaluate;
mod outer;
mod parts;
mod score;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use burn::module::Param;
use burn::prelude::*;
use reburn_diff::{Compiled, Settings, compile, tree, value_and_grad, vmap};

pub use outer::PendingLoss;
pub(crate) use outer::{Guard, outer_step, wide_weights, with_weights};
use parts::Part;
pub use score::{Estimate, Score};

use crate::algorithms::{MaskedAlgorithm, Unpadded};
use crate::leaves::{Leaves, add, cast_like};
use crate::mode::{as_configured, is_on_autodiff, lifted, plain, trainable};
use crate::origin::{ALGORITHM, Bearing, Origin, Setting};
use crate::precision::{wide_leaves, with_narrowed};
use crate::{
    Algorithm, AlgorithmConfig, Error, ExampleTree, MetaModel, Network, Objective, Tasks, off_tape,
};

/// Trains and evaluates with an [`Algorithm`]. Make one with
/// [`AlgorithmConfig::init`](crate::AlgorithmConfig::init).
///
/// A meta-gradient is one program, compiled once for each size of task and then reused. The learner
/// holds no weights, puts nothing on burn's tape, and never changes a model's running statistics.
/// It needs no autodiff device, and what it returns is on the device of the model that it was given.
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
pub struct MetaLearner<M: Network, X: ExampleTree, Y: ExampleTree> {
    algorithm: Arc<dyn MaskedAlgorithm<M, X, Y>>,
    /// What made the algorithm, if it is a built-in one.
    config: Option<AlgorithmConfig>,
    objective: Objective<M, X, Y>,
    gradient: Arc<GradientProgram<M, X, Y>>,
    testing: Arc<evaluate::Programs<M, X, Y>>,
    settings: Option<Settings>,
    devices: Vec<Device>,
    timeout: Duration,
}

type GradientProgram<M, X, Y> = Compiled<(MetaModel<M>, Part<X, Y>), Gradient<M>>;

/// A summary and the gradient, both on a plain device. The summary is the loss, then 0 if the
/// gradient's square is finite and else NaN, so that a single read shows whether to take a step.
type Gradient<M> = (Tensor<1>, MetaModel<M>);

impl<M: Network, X: ExampleTree, Y: ExampleTree> MetaLearner<M, X, Y> {
    /// A learner for an algorithm of your own. The objective scores its predictions.
    pub fn new(algorithm: impl Algorithm<M, X, Y>, objective: Objective<M, X, Y>) -> Self {
        Self::masked(Unpadded(algorithm), objective)
    }

    pub(crate) fn masked(
        algorithm: impl MaskedAlgorithm<M, X, Y>,
        objective: Objective<M, X, Y>,
    ) -> Self {
        let algorithm: Arc<dyn MaskedAlgorithm<M, X, Y>> = Arc::new(algorithm);
        let (traced, problem) = (Arc::clone(&algorithm), objective.clone());
        let gradient = compile(move |(meta, part): (MetaModel<M>, Part<X, Y>)| {
            let mean_loss = |meta: MetaModel<M>| {
                let task_loss = |(support, query)| {
                    let [support, query] = problem.sets([support, query], part.width);
                    traced.loss(&meta, &support, &query)
                };
                vmap(task_loss, &part.data).mean()
            };
            let (loss, gradient) = value_and_grad(mean_loss, &meta);
            let slopes = wide_leaves(&gradient);
            let broken = cast_like(tree::dot(&slopes, &slopes) * 0.0, &loss);
            (Tensor::cat(vec![loss, broken], 0), gradient)
        });
        Self {
            gradient: Arc::new(gradient),
            testing: Arc::new(evaluate::Programs::new(&algorithm, &objective)),
            algorithm,
            config: None,
            objective,
            settings: None,
            devices: Vec::new(),
            timeout: Duration::from_secs(600),
        }
    }

    pub(crate) fn built_from(self, config: &AlgorithmConfig) -> Self {
        Self { config: Some(config.clone()), ..self }
    }

    /// Chooses the engine and the limits on memory. Default: the calling thread's settings.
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

    /// A meta-model that starts from `model`, on that model's device.
    ///
    /// # Errors
    ///
    /// If the inner loop would have nothing to adapt, or what the algorithm learns besides would
    /// be past the memory limit.
    pub fn init(&self, model: M) -> Result<MetaModel<M>, Error> {
        let (autodiff, model) = (is_on_autodiff(&model), plain(&model));
        let learned = self.settings().scope(|| self.algorithm.init(&model))?;
        let learned = learned.into_iter().map(Param::from_tensor).collect();
        let origin = Some(self.origin(&model));
        Ok(trainable(&MetaModel { model, learned, origin }, autodiff))
    }

    /// This learner's settings, for a model.
    pub(crate) fn origin(&self, model: &M) -> Origin {
        let own = self.algorithm.recorded_settings().into_iter();
        Origin::default()
            .with([Setting::new(ALGORITHM, self.name(), Bearing::Learned)])
            .with(own.map(|(name, value)| Setting::new(name, value, Bearing::Learned)))
            .with(self.config.iter().flat_map(|config| config.settings_for(model)))
    }

    /// Refuses learned values that another learner's settings gave their meaning. A start alone is
    /// just weights, and may be tried under any.
    pub(crate) fn check_origin(&self, meta: &MetaModel<M>) -> Result<(), Error> {
        let Some(origin) = meta.origin.as_ref().filter(|_| !meta.learned.is_empty()) else {
            return Ok(());
        };
        let differences = self.origin(&meta.model).differences(&origin.stored(), Bearing::Learned);
        differences.map_or(Ok(()), |differences| {
            Err(Error::Config(format!(
                "the meta-model was made by a learner with other settings ({differences}), which \
                 what it learned depends on; use those, or pass its `model` to this learner's `init`"
            )))
        })
    }

    /// The mean outer loss of the tasks, and its meta-gradient.
    ///
    /// # Errors
    ///
    /// If a label is out of range, the model can't be traced, a solve fails, a device is lost, or
    /// `meta` holds what a learner with other settings learned.
    pub fn gradient(
        &self,
        meta: &MetaModel<M>,
        tasks: &Tasks<X, Y>,
    ) -> Result<(Tensor<1>, MetaModel<M>), Error> {
        let (summary, gradient) = self.summarised_gradient(meta, tasks, true)?;
        let loss = summary.narrow(0, 0, 1);
        Ok(if is_on_autodiff(meta) {
            (loss.autodiff(), lifted(&gradient))
        } else {
            (loss, gradient)
        })
    }

    /// Unless it `may_wait`, labels that only the device knows go unchecked. A stray one gives NaN.
    fn summarised_gradient(
        &self,
        meta: &MetaModel<M>,
        tasks: &Tasks<X, Y>,
        may_wait: bool,
    ) -> Result<Gradient<M>, Error> {
        self.check_origin(meta)?;
        self.objective.check_tasks(tasks, may_wait)?;
        if self.devices.is_empty() {
            self.local_gradient(meta, tasks)
        } else {
            self.split_gradient(meta, tasks)
        }
    }

    fn local_gradient(
        &self,
        meta: &MetaModel<M>,
        tasks: &Tasks<X, Y>,
    ) -> Result<Gradient<M>, Error> {
        let parts = self.parts(tasks).into_iter().map(|(count, part)| {
            let inputs = (training(meta), part);
            let (summary, gradient) = self.run(|| self.gradient.try_call(&inputs))?;
            Ok((count, (summary.without_autodiff(), plain(&gradient))))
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
    let mut sum: Option<(Gradient<M>, Leaves)> = None;
    for part in parts {
        let (count, gradient) = part?;
        if count == total {
            return Ok(gradient);
        }
        let weigh = |leaf| leaf * (count as f64 / total as f64);
        let share: Leaves = wide_leaves(&gradient).into_iter().map(weigh).collect();
        sum = Some(match sum {
            Some((like, sum)) => (like, add(&sum, &share)),
            None => (gradient, share),
        });
    }
    let (like, sum) = sum.expect("a meta-batch has a task");
    Ok(with_narrowed(&like, &sum))
}

/// The meta-model as a program takes it: in training mode, where batch norm measures its input.
/// Otherwise it would use running statistics, which meta-training never updates.
fn training<M: Network>(meta: &MetaModel<M>) -> MetaModel<M> {
    MetaModel { origin: None, ..as_configured(lifted(meta)) }
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> Clone for MetaLearner<M, X, Y> {
    fn clone(&self) -> Self {
        Self {
            algorithm: Arc::clone(&self.algorithm),
            config: self.config.clone(),
            objective: self.objective.clone(),
            gradient: Arc::clone(&self.gradient),
            testing: Arc::clone(&self.testing),
            settings: self.settings,
            devices: self.devices.clone(),
            timeout: self.timeout,
        }
    }
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> fmt::Debug for MetaLearner<M, X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MetaLearner").field("algorithm", &self.name()).finish_non_exhaustive()
    }
}
