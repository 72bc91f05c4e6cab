//! The outer loop, with validation, a log and checkpoints.

mod adam;
mod checkpoint;
mod config;
#[cfg(feature = "curves")]
mod curve;
mod files;
mod log;
#[cfg(feature = "progress")]
mod progress;

use std::convert::Infallible;

use burn::prelude::*;

use checkpoint::{Identity, Run, refuse};
pub use config::TrainerConfig;
use files::Folder;
pub use log::LogEntry;

use crate::{Error, ExampleTree, MetaLearner, MetaModel, Network, Score, Tasks};

/// Meta-trains with burn's Adam.
///
/// It asks for each step's tasks by number. If they depend on that number alone, a run that is
/// killed at any moment and resumed ends, on a CPU, with the very weights of an unbroken one.
///
/// For a model in half precision, Adam's moments and the sum of its steps are kept in f32.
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
///
/// // burn alone reads the model back.
/// let model = LinearConfig::new(1, 1).init(&device).load_file(folder.path().join("checkpoint.bpk"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Trainer<M: Network, X: ExampleTree, Y: ExampleTree> {
    learner: MetaLearner<M, X, Y>,
    config: TrainerConfig,
    validation: Option<Validation<X, Y>>,
}

#[derive(Clone, Debug)]
struct Validation<X: ExampleTree, Y: ExampleTree> {
    tasks: Tasks<X, Y>,
    interval: usize,
    steps: usize,
}

/// The result of a finished run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trained<M: Network> {
    /// The meta-model after the last step, on the device that it started on.
    pub meta: MetaModel<M>,
    /// How many steps the checkpoint had taken, if the run was resumed from one.
    pub resumed_from: Option<usize>,
    /// The whole log, from before any resumption too.
    pub history: Vec<LogEntry>,
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> Trainer<M, X, Y> {
    /// A trainer for a learner, whose compiled programs it shares.
    pub fn new(learner: &MetaLearner<M, X, Y>, config: TrainerConfig) -> Self {
        Self { learner: learner.clone(), config, validation: None }
    }

    /// Scores these tasks after `steps` adaptation steps, every `interval` outer steps and at the
    /// end.
    #[must_use]
    pub fn with_validation(self, tasks: Tasks<X, Y>, interval: usize, steps: usize) -> Self {
        Self { validation: Some(Validation { tasks, interval, steps }), ..self }
    }

    /// Trains on `tasks(step)` for each step, counted from 0.
    ///
    /// # Errors
    ///
    /// If a step fails, a file can't be written, or the folder's checkpoint is damaged, foreign, made
    /// with other settings or not to be resumed. The last checkpoint stays good.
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
        self.train(meta, &mut |step| {
            tasks(step).map_err(|error| Error::TaskSource { step, source: error.into() })
        })
    }

    fn train(
        &self,
        meta: MetaModel<M>,
        tasks: &mut dyn FnMut(usize) -> Result<Tasks<X, Y>, Error>,
    ) -> Result<Trained<M>, Error> {
        let config = &self.config;
        config.validate(self.validation.as_ref().map(|validation| validation.interval))?;
        self.learner.check_origin(&meta)?;
        let origin = self.learner.origin(&meta.model).with(adam::settings(&config.adam));
        let meta = MetaModel { origin: Some(origin), ..meta };
        let device = meta.devices().swap_remove(0);
        let optimizer = adam::restorable(&config.adam, &device);
        let mut run = Run::new(meta, optimizer);
        let folder = config.output.as_deref().map(Folder::open).transpose()?;
        let resumed_from = match &folder {
            Some(folder) => self.take_over(folder, &mut run)?,
            None => None,
        };

        #[cfg(feature = "progress")]
        let bar = progress::bar(self.learner.name(), config, run.journal.step);
        for step in run.journal.step..config.steps {
            device.seed(mix(config.seed, step));
            let rate = config.rate(step)?;
            let (loss, gradient) =
                self.learner.finite_gradient(&run.meta, &tasks(step)?, Some(step))?;
            run.step(rate, loss, gradient);
            #[cfg(feature = "progress")]
            bar.inc(1);

            let due = |interval| (step + 1).is_multiple_of(interval) || step + 1 == config.steps;
            let validation = self.validation.as_ref().filter(|validation| due(validation.interval));
            if validation.is_some() || due(config.log_interval) {
                let score = validation.map(|validation| self.validate(validation, &run.meta));
                let entry = run.journal.close_entry(rate, score.transpose()?);
                folder.iter().try_for_each(|folder| folder.append_to_log(entry))?;
                #[cfg(feature = "progress")]
                bar.set_message(progress::summary(&run.journal.history));
            }
            if let Some(folder) = folder.as_ref().filter(|_| due(config.checkpoint_interval)) {
                #[cfg(feature = "curves")]
                folder.draw_curve(self.learner.name(), &run.journal.history)?;
                run.save(&folder.checkpoint(), &self.identity())?;
            }
        }
        Ok(Trained { meta: run.meta, resumed_from, history: run.journal.history })
    }

    /// Resumes from the folder's checkpoint or makes sure that it has none, before writing to it.
    fn take_over(&self, folder: &Folder, run: &mut Run<M>) -> Result<Option<usize>, Error> {
        let path = folder.checkpoint();
        if !self.config.resume && path.exists() {
            return Err(refuse(&path)(
                "already exists. Resume from it, or choose another folder".into(),
            ));
        }
        let resumed = run.resume(&path, &self.identity())?;
        let (done, wanted) = (run.journal.step, self.config.steps);
        if done > wanted {
            return Err(refuse(&path)(format!(
                "has taken {done} steps, more than the {wanted} asked for. Ask for at least {done}"
            )));
        }
        folder.rewrite_log(&run.journal.history)?;
        Ok(resumed.then_some(done))
    }

    fn validate(&self, validation: &Validation<X, Y>, meta: &MetaModel<M>) -> Result<Score, Error> {
        Ok(self.learner.evaluate(meta, &validation.tasks, validation.steps)?[validation.steps])
    }

    fn identity(&self) -> Identity {
        let (label, seed) = (self.config.label.clone(), self.config.seed);
        Identity { algorithm: self.learner.name().to_owned(), label, seed }
    }
}

/// A step's seed. The odd multiplier keeps the steps of nearby seeds from coinciding.
fn mix(seed: u64, step: usize) -> u64 {
    seed.wrapping_add((step as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15))
}
