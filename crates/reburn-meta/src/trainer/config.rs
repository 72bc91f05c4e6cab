//! The trainer's settings.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use burn::optim::AdamConfig;

use super::{Criterion, OuterOptimizer};
use crate::Error;
use crate::error::ensure;

/// The settings of a [`Trainer`](super::Trainer).
#[derive(Clone)]
pub struct TrainerConfig {
    pub(super) steps: usize,
    pub(super) schedule: Arc<dyn Fn(usize) -> f64 + Send + Sync>,
    pub(super) optimizer: OuterOptimizer,
    pub(super) max_gradient_norm: Option<f64>,
    pub(super) criterion: Criterion,
    pub(super) patience: Option<usize>,
    pub(super) seed: u64,
    pub(super) output: Option<PathBuf>,
    pub(super) resume: bool,
    pub(super) label: String,
    pub(super) checkpoint_interval: usize,
    pub(super) log_interval: usize,
    #[cfg_attr(not(feature = "progress"), allow(dead_code))]
    pub(super) progress: bool,
}

impl TrainerConfig {
    /// A run that ends after `steps` outer steps, counting those before any resumption.
    pub fn new(steps: usize) -> Self {
        Self {
            steps,
            schedule: Arc::new(|_| 1e-3),
            optimizer: AdamConfig::new().with_epsilon(1e-8).into(),
            max_gradient_norm: None,
            criterion: Criterion::default(),
            patience: None,
            seed: 0,
            output: None,
            resume: false,
            label: String::new(),
            checkpoint_interval: 1000,
            log_interval: 100,
            progress: false,
        }
    }

    /// A constant outer rate. Default: 0.001.
    #[must_use]
    pub fn with_learning_rate(self, rate: f64) -> Self {
        self.with_schedule(move |_| rate)
    }

    /// The outer rate as a function of the step, which counts from 0.
    #[must_use]
    pub fn with_schedule(self, rate: impl Fn(usize) -> f64 + Send + Sync + 'static) -> Self {
        Self { schedule: Arc::new(rate), ..self }
    }

    /// The outer optimizer: the config of any of burn's, such as `AdamWConfig::new()`, or an
    /// [`OuterOptimizer`]. Default: Adam with epsilon 1e-8, and neither weight decay nor clipping.
    #[must_use]
    pub fn with_optimizer(self, optimizer: impl Into<OuterOptimizer>) -> Self {
        Self { optimizer: optimizer.into(), ..self }
    }

    /// [`with_optimizer`](Self::with_optimizer), for Adam.
    #[must_use]
    pub fn with_adam(self, adam: AdamConfig) -> Self {
        self.with_optimizer(adam)
    }

    /// Scales the whole meta-gradient down to this norm whenever it is longer, which keeps its
    /// direction. burn's own clipping takes each tensor alone, and comes after this. Default: no
    /// limit.
    #[must_use]
    pub fn with_max_gradient_norm(self, limit: f64) -> Self {
        Self { max_gradient_norm: Some(limit), ..self }
    }

    /// How validations are compared, for the best model and for patience. Default: by accuracy if
    /// the objective classifies, and else by loss.
    #[must_use]
    pub fn with_criterion(self, criterion: Criterion) -> Self {
        Self { criterion, ..self }
    }

    /// Stops early, once this many validations in a row are no better than the best. By default
    /// the run takes all its steps.
    #[must_use]
    pub fn with_patience(self, validations: usize) -> Self {
        Self { patience: Some(validations), ..self }
    }

    /// The model's device is seeded from this and the step before each step, so that dropout and
    /// random tensors repeat after resuming. Default: 0.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The folder for `checkpoint.bpk`, `best.bpk`, `log.jsonl` and, with the feature `curves`,
    /// `curve.svg`. By default nothing is written.
    #[must_use]
    pub fn with_output(self, folder: impl Into<PathBuf>) -> Self {
        Self { output: Some(folder.into()), ..self }
    }

    /// Whether to continue from the output folder's checkpoint, if it has one. By default finding
    /// one there is an error.
    #[must_use]
    pub fn with_resume(self, resume: bool) -> Self {
        Self { resume, ..self }
    }

    /// Describes what the trainer can't see, such as the tasks. A checkpoint made
    /// under another label is refused.
    #[must_use]
    pub fn with_label(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    /// Steps between checkpoints. There is also one at the end, or on stopping. Default: 1,000.
    #[must_use]
    pub fn with_checkpoint_interval(self, steps: usize) -> Self {
        Self { checkpoint_interval: steps, ..self }
    }

    /// Steps between log entries. There is also one at each validation and at the end.
    /// Default: 100.
    #[must_use]
    pub fn with_log_interval(self, steps: usize) -> Self {
        Self { log_interval: steps, ..self }
    }

    /// Whether to draw a progress bar, when standard error is a terminal and the feature `progress`
    /// is on. Default: no.
    #[must_use]
    pub fn with_progress(self, progress: bool) -> Self {
        Self { progress, ..self }
    }

    pub(super) fn validate(&self, validation_interval: Option<usize>) -> Result<(), Error> {
        let intervals = [
            ("checkpoint", Some(self.checkpoint_interval)),
            ("log", Some(self.log_interval)),
            ("validation", validation_interval),
        ];
        for (name, interval) in intervals {
            ensure!(
                interval != Some(0),
                Config,
                "the {name} interval is 0 steps; make it at least 1"
            );
        }
        if let Some(limit) = self.max_gradient_norm {
            ensure!(
                limit.is_finite() && limit > 0.0,
                Config,
                "the limit on the gradient's norm is {limit}; it must be finite and above 0"
            );
        }
        ensure!(
            self.patience != Some(0),
            Config,
            "the patience is 0 validations; make it at least 1"
        );
        ensure!(
            self.output.is_some() || !self.resume,
            Config,
            "there is nothing to resume from without an output folder; name the earlier run's"
        );
        Ok(())
    }

    pub(super) fn rate(&self, step: usize) -> Result<f64, Error> {
        let rate = (self.schedule)(step);
        ensure!(
            rate.is_finite() && rate >= 0.0,
            Config,
            "the outer rate at step {step} is {rate}; it must be finite and at least 0"
        );
        Ok(rate)
    }
}

impl fmt::Debug for TrainerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("TrainerConfig");
        fields.field("steps", &self.steps).field("output", &self.output).finish_non_exhaustive()
    }
}
