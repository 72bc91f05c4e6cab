//! The loop of one call of `fit`.

use std::ops::ControlFlow;

use super::checkpoint::{Identity, refuse};
use super::files::Folder;
use super::run::Run;
use super::validation::{Validation, Values};
use super::{Criterion, Progress, SourceError, Stop, Trained, Trainer};
use crate::error::ensure;
use crate::{Error, ExampleTree, MetaModel, Network, Score, Tasks};

/// A run, and the folder that it has taken over.
pub(super) struct Session<'a, M: Network, X: ExampleTree, Y: ExampleTree> {
    trainer: &'a Trainer<M, X, Y>,
    run: Run<M>,
    folder: Option<Folder>,
    resumed_from: Option<usize>,
    /// The step of the model that this session last wrote as the best.
    saved_best: Option<usize>,
}

type Source<'a, M, X, Y> = dyn FnMut(usize, &MetaModel<M>) -> Result<Tasks<X, Y>, SourceError> + 'a;

impl<'a, M: Network, X: ExampleTree, Y: ExampleTree> Session<'a, M, X, Y> {
    /// Resumes from the folder's checkpoint or makes sure that it has none, before writing to it.
    pub fn open(trainer: &'a Trainer<M, X, Y>, meta: MetaModel<M>) -> Result<Self, Error> {
        let Trainer { learner, config, .. } = trainer;
        trainer.check(&meta)?;
        let origin = learner.origin(&meta.model).with(config.optimizer.settings(&meta));
        let mut run = Run::new(config, MetaModel { origin: Some(origin), ..meta });
        let folder = config.output.as_deref().map(Folder::open).transpose()?;
        let mut resumed_from = None;
        if let Some(folder) = &folder {
            let path = folder.checkpoint();
            if !config.resume && path.exists() {
                return Err(refuse(&path)(
                    "already exists. Resume from it, or choose another folder".into(),
                ));
            }
            resumed_from = run.resume(&path, config, &trainer.identity())?.then(|| run.steps());
            let (done, wanted) = (run.steps(), config.steps);
            if done > wanted {
                return Err(refuse(&path)(format!(
                    "has taken {done} steps, more than the {wanted} asked for. Ask for at least {done}"
                )));
            }
            folder.rewrite_log(&run.journal.history)?;
        }
        let mut session = Self { trainer, run, folder, resumed_from, saved_best: None };
        // The last run may have been killed between its checkpoint and its best model.
        session.save_best()?;
        Ok(session)
    }

    pub fn train(
        mut self,
        tasks: &mut Source<M, X, Y>,
        callback: &mut dyn FnMut(&Progress<M>) -> ControlFlow<()>,
    ) -> Result<Trained<M>, Error> {
        let config = &self.trainer.config;
        #[cfg(feature = "progress")]
        let bar = super::bar::new(self.trainer.learner.name(), config, self.run.steps());
        let mut stopped = self.lost_patience();
        while stopped.is_none() && self.run.steps() < config.steps {
            let rate = self.step(tasks)?;
            let has_logged = self.log(rate)?;
            let (step, history) = (self.run.steps(), &self.run.journal.history);
            #[cfg(feature = "progress")]
            {
                bar.inc(1);
                if has_logged {
                    bar.set_message(super::bar::summary(history));
                }
            }

            let entry = history.last().filter(|_| has_logged);
            let is_asked = callback(&Progress { step, meta: &self.run.meta, entry }).is_break();
            stopped = self.lost_patience().or(is_asked.then_some(Stop::Callback));
            if stopped.is_some() || self.is_due(config.checkpoint_interval) {
                self.save()?;
            }
        }
        self.run.catch_up()?;
        let (steps, best) = (self.run.steps(), self.run.best());
        let stopped = stopped.filter(|_| steps < config.steps);
        let (meta, history) = (self.run.meta, self.run.journal.history);
        Ok(Trained { meta, resumed_from: self.resumed_from, history, steps, stopped, best })
    }

    /// Takes the next step, and returns its rate.
    fn step(&mut self, tasks: &mut Source<M, X, Y>) -> Result<f64, Error> {
        let Trainer { learner, config, .. } = self.trainer;
        let (step, meta) = (self.run.steps(), &self.run.meta);
        meta.device().seed(mix(config.seed, step));
        let rate = config.rate(step)?;
        let tasks = tasks(step, meta).map_err(|source| Error::TaskSource { step, source })?;
        // On a GPU a bad label shows only as NaN. One wait names it, if every step would have it.
        let is_first = step == self.resumed_from.unwrap_or(0);
        let gradient = learner.guarded_gradient(meta, &tasks, Some(step), is_first)?;
        self.run.step(rate, gradient)?;
        Ok(rate)
    }

    /// Validates and logs, if either is due. Says whether it was.
    fn log(&mut self, rate: f64) -> Result<bool, Error> {
        let trainer = self.trainer;
        let validation = trainer.validation.as_ref().filter(|it| self.is_due(it.interval));
        if validation.is_none() && !self.is_due(trainer.config.log_interval) {
            return Ok(false);
        }
        self.run.catch_up()?;
        let measured = validation.map(|validation| self.validate(validation)).transpose()?;
        let entry = self.run.journal.close_entry(rate, measured);
        self.folder.iter().try_for_each(|folder| folder.append_to_log(entry))?;
        Ok(true)
    }

    /// Measures the present model, and enters it in the contest.
    fn validate(&mut self, validation: &Validation<M, X, Y>) -> Result<(Score, Values), Error> {
        let Trainer { learner, config, metrics, .. } = self.trainer;
        let measure = |meta: &MetaModel<M>| -> Result<_, Error> {
            // A source that draws from the device then gives every model the same draws.
            meta.device().seed(!config.seed);
            let (score, values) = validation.measure(learner, metrics, meta)?;
            Ok((config.criterion.cost(&score, &values)?, (score, values)))
        };
        let (step, (cost, measured)) = (self.run.steps(), measure(&self.run.meta)?);
        let is_regular = step.is_multiple_of(validation.interval);
        let cost_of = |leader: &MetaModel<M>| Ok(measure(leader)?.0);
        self.run.contest.enter((step, &self.run.meta), cost, is_regular, cost_of)?;
        Ok(measured)
    }

    /// Makes sure that every step so far was finite, and only then writes a checkpoint.
    fn save(&mut self) -> Result<(), Error> {
        let Some(folder) = &self.folder else { return Ok(()) };
        self.run.catch_up()?;
        #[cfg(feature = "curves")]
        folder.draw_curve(self.trainer.learner.name(), &self.run.journal.history)?;
        self.run.save(&folder.checkpoint(), &self.trainer.identity())?;
        self.save_best()
    }

    fn save_best(&mut self) -> Result<(), Error> {
        let best = self.run.contest.winner((self.run.steps(), &self.run.meta));
        let news = best.filter(|(step, _)| self.saved_best != Some(*step));
        if let Some((folder, best)) = self.folder.as_ref().zip(news) {
            self.run.save_snapshot(&folder.best(), best, &self.trainer.identity())?;
            self.saved_best = Some(best.0);
        }
        Ok(())
    }

    fn is_due(&self, interval: usize) -> bool {
        let step = self.run.steps();
        step.is_multiple_of(interval) || step == self.trainer.config.steps
    }

    fn lost_patience(&self) -> Option<Stop> {
        (self.run.contest.standing.stale >= self.trainer.config.patience?).then_some(Stop::Patience)
    }
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> Trainer<M, X, Y> {
    /// All that can be found wrong before the first step.
    fn check(&self, meta: &MetaModel<M>) -> Result<(), Error> {
        let Self { learner, config, validation, metrics } = self;
        config.validate(validation.as_ref().map(|validation| validation.interval))?;
        let needs_validation = [
            ("patience", config.patience.is_some()),
            ("a criterion", config.criterion != Criterion::default()),
            ("metrics", !metrics.is_empty()),
        ];
        for (setting, is_given) in needs_validation {
            ensure!(
                validation.is_some() || !is_given,
                Config,
                "the trainer has {setting} but no validation tasks; give it some with \
                 `with_validation`"
            );
        }
        config.criterion.check(&metrics.of(&[])?)?;
        config.optimizer.check(meta)?;
        learner.check_origin(meta)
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
