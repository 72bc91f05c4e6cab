//! The flags and the training run that the meta-learning programs share.

use std::f64::consts::PI;
use std::fs;
use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use burn::grad_clipping::GradientClippingConfig;
use burn::optim::AdamConfig;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use reburn::meta::{
    AlgorithmConfig, ExampleTree, LinearSolver, MetaGradient, Method, Tasks, TrainerConfig,
};

use crate::{CommonArgs, note, prepare_folder};

/// The settings of a meta-learning run. A program has defaults for each algorithm, and flags
/// override them.
#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    /// Tasks in each meta-batch.
    pub tasks: usize,
    /// Adam's highest rate.
    pub learning_rate: f64,
    /// The rate of the inner loop, or its first value if it is learned.
    pub inner_rate: f64,
    /// Inner steps in training.
    pub inner_steps: usize,
    /// Inner steps in validation and testing.
    pub test_steps: usize,
    /// How strongly the inner loop holds weights to their start, as iMAML needs.
    pub proximal: f64,
    /// What iMAML adds to the Hessian's diagonal before it solves for a meta-gradient.
    pub damping: f64,
    /// The parts of the support set that Reptile's training steps take in turn.
    pub minibatches: usize,
}

/// How the outer rate moves.
#[derive(Clone, Copy, Debug, ValueEnum)]
enum Schedule {
    /// A short warm-up, then half a cosine that reaches zero at --steps
    Cosine,
    /// The same rate throughout
    Constant,
}

/// The flags of a meta-learning program.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Meta-learning (unstated defaults depend on the algorithm)")]
pub struct TrainingArgs {
    /// The meta-learning algorithm
    #[arg(long, default_value = "maml", value_parser = method())]
    pub algorithm: Method,
    /// The folder for the checkpoint, the log and the pictures [default: a new one in out/]
    #[arg(long)]
    out: Option<PathBuf>,
    /// Continue from the checkpoint in --out, or in the newest default folder. A larger --steps
    /// stretches the rest of the cosine schedule
    #[arg(long)]
    resume: bool,
    /// Steps between checkpoints
    #[arg(long, default_value = "250")]
    checkpoint_every: NonZeroUsize,
    /// Tasks in each meta-batch
    #[arg(long)]
    tasks: Option<NonZeroUsize>,
    /// Adam's highest rate
    #[arg(long, value_parser = positive)]
    learning_rate: Option<f64>,
    /// How Adam's rate moves
    #[arg(long, value_enum, default_value = "cosine")]
    schedule: Schedule,
    /// The rate of the inner loop, or its first value if it is learned
    #[arg(long, value_parser = positive)]
    inner_rate: Option<f64>,
    /// Inner steps in training
    #[arg(long)]
    inner_steps: Option<NonZeroUsize>,
    /// Inner steps in validation and testing
    #[arg(long)]
    test_steps: Option<usize>,
    /// How strongly the inner loop holds weights to their start, as iMAML needs
    #[arg(long, value_parser = not_negative)]
    proximal: Option<f64>,
    /// What iMAML adds to the Hessian's diagonal before it solves for a meta-gradient
    #[arg(long, value_parser = not_negative)]
    damping: Option<f64>,
    /// The parts of the support set that Reptile's training steps take in turn
    #[arg(long)]
    minibatches: Option<NonZeroUsize>,
    /// The number of unseen tasks to report on
    #[arg(long, default_value = "600")]
    pub test_tasks: NonZeroUsize,
}

impl TrainingArgs {
    /// `defaults`, with what the flags override.
    pub fn recipe(&self, defaults: Recipe) -> Recipe {
        let inner_steps = self.inner_steps.map_or(defaults.inner_steps, NonZeroUsize::get);
        Recipe {
            tasks: self.tasks.map_or(defaults.tasks, NonZeroUsize::get),
            learning_rate: self.learning_rate.unwrap_or(defaults.learning_rate),
            inner_rate: self.inner_rate.unwrap_or(defaults.inner_rate),
            inner_steps,
            test_steps: self.test_steps.unwrap_or(defaults.test_steps),
            proximal: self.proximal.unwrap_or(defaults.proximal),
            damping: self.damping.unwrap_or(defaults.damping),
            minibatches: self
                .minibatches
                .map_or(defaults.minibatches.min(inner_steps), NonZeroUsize::get),
        }
    }

    /// The chosen algorithm, with the recipe's inner loop.
    pub fn algorithm(&self, recipe: Recipe) -> AlgorithmConfig {
        let config = AlgorithmConfig::new(self.algorithm, recipe.inner_rate)
            .with_steps(recipe.inner_steps)
            .with_proximal(recipe.proximal)
            .with_minibatches(recipe.minibatches);
        if self.algorithm != Method::ImplicitMaml {
            return config;
        }
        let solver = LinearSolver::truncated_cg().with_fixed_steps(5).with_damping(recipe.damping);
        config.with_meta_gradient(MetaGradient::Implicit(solver))
    }

    /// The run's folder, ready to be written to. Without `--out` it is the first free one of
    /// `out/PROGRAM`, `out/PROGRAM-2` and so on, so that no run replaces another; or the last one
    /// in use, under `--resume`.
    ///
    /// # Errors
    ///
    /// If the folder cannot be made or written to.
    pub fn folder(&self, program: &str) -> Result<PathBuf> {
        if let Some(out) = &self.out {
            return prepare_folder(out).map(|()| out.clone());
        }
        let out = Path::new("out");
        prepare_folder(out)?;
        let numbered = |n| out.join(if n == 1 { program.into() } else { format!("{program}-{n}") });
        let last = (1..).map(numbered).take_while(|folder| folder.exists()).last();
        if let Some(last) = last.filter(|_| self.resume) {
            return Ok(last);
        }
        let mut attempts =
            (1..).map(numbered).map(|folder| fs::create_dir(&folder).map(|()| folder));
        let made =
            attempts.find(|made| !matches!(made, Err(e) if e.kind() == ErrorKind::AlreadyExists));
        made.expect("the numbers never end").context("cannot make a folder in out; pass --out")
    }

    /// A trainer that writes to `folder`. `tasks` describes the training tasks: a checkpoint made
    /// with other tasks or another recipe is refused.
    pub fn trainer<const STEPS: usize>(
        &self,
        common: &CommonArgs<STEPS>,
        recipe: Recipe,
        folder: &Path,
        tasks: &str,
    ) -> TrainerConfig {
        if self.resume && !folder.join("checkpoint.bpk").exists() {
            note!("{} has no checkpoint, so training starts afresh.", folder.display());
        }
        let (steps, schedule) = (common.steps, self.schedule);
        let Recipe {
            learning_rate, inner_rate, inner_steps, proximal, damping, minibatches, ..
        } = recipe;
        let label = format!(
            "{tasks} tasks={} learning-rate={learning_rate} schedule={schedule:?} \
             inner-rate={inner_rate} inner-steps={inner_steps} proximal={proximal} \
             damping={damping} minibatches={minibatches}",
            recipe.tasks
        );
        // Now and then a task's inner loop blows up. Unclipped, it would stall Adam for long after.
        let clipping = Some(GradientClippingConfig::Norm(10.0));
        TrainerConfig::new(steps)
            .with_adam(AdamConfig::new().with_epsilon(1e-8).with_grad_clipping(clipping))
            .with_schedule(move |step| learning_rate * schedule.factor(step, steps))
            .with_seed(common.seed)
            .with_label(label)
            .with_output(folder)
            .with_resume(self.resume)
            .with_checkpoint_interval(self.checkpoint_every.get())
            .with_progress(true)
    }
}

impl Schedule {
    fn factor(self, step: usize, steps: usize) -> f64 {
        let (step, steps) = (step as f64, steps as f64);
        let warmth = ((step + 1.0) / (0.02 * steps)).min(1.0);
        match self {
            Self::Cosine => warmth * (1.0 + (PI * step / steps).cos()) / 2.0,
            Self::Constant => 1.0,
        }
    }
}

/// `count` tasks in groups of up to 50, which bounds the memory that evaluating them takes.
/// `batch(n, size)` makes group `n`.
///
/// # Panics
///
/// If `count` is zero.
pub fn in_groups<X: ExampleTree, Y: ExampleTree>(
    count: usize,
    batch: impl Fn(usize, usize) -> Tasks<X, Y>,
) -> Tasks<X, Y> {
    const GROUP: usize = 50;
    let groups = (0..count.div_ceil(GROUP)).map(|n| batch(n, GROUP.min(count - n * GROUP)));
    groups.reduce(Tasks::chain).expect("in_groups: the count of tasks is 0")
}

fn method() -> impl TypedValueParser<Value = Method> {
    let names = Method::ALL.iter().map(|method| method.name());
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Method>())
}

fn positive(text: &str) -> Result<f64, &'static str> {
    finite(text).filter(|&number| number > 0.0).ok_or("expected a finite number above zero")
}

fn not_negative(text: &str) -> Result<f64, &'static str> {
    finite(text).filter(|&number| number >= 0.0).ok_or("expected a finite number, zero or above")
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}
