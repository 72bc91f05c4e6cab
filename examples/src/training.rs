//! The flags and the training run that the meta-learning programs share.

use std::num::NonZeroUsize;
use std::ops::ControlFlow::{Break, Continue};
use std::path::{Path, PathBuf};
use std::process;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use anyhow::{Context, Result};
use burn::grad_clipping::GradientClippingConfig;
use burn::optim::AdamConfig;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use reburn::meta::{
    AlgorithmConfig, ExampleTree, LinearSolver, MetaGradient, MetaModel, Method, Network, Stop,
    Tasks, Trained, Trainer, TrainerConfig,
};

use crate::{CommonArgs, RunArgs, note};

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

/// The flags of a meta-learning program.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Meta-learning (unstated defaults depend on the algorithm)")]
pub struct TrainingArgs {
    /// The meta-learning algorithm
    #[arg(long, default_value = "maml", value_parser = method())]
    pub algorithm: Method,
    #[command(flatten)]
    run: RunArgs,
    /// Tasks in each meta-batch
    #[arg(long)]
    tasks: Option<NonZeroUsize>,
    /// Adam's highest rate
    #[arg(long, value_parser = positive)]
    learning_rate: Option<f64>,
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

    /// See [`RunArgs::folder`].
    ///
    /// # Errors
    ///
    /// If the folder cannot be made or written to.
    pub fn folder(&self, program: &str) -> Result<PathBuf> {
        self.run.folder(program)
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
        let schedule = self.run.schedule;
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
        let adam = AdamConfig::new().with_epsilon(1e-8).with_grad_clipping(clipping);
        self.run.trainer(common, learning_rate, folder, tasks).with_adam(adam).with_label(label)
    }
}

/// Trains on `tasks(step, meta)` until the last step, or until Ctrl-C. That ends the run after its
/// present step, with a checkpoint, and the program goes on with the model so far. A second Ctrl-C,
/// or one after training, ends the program at once.
///
/// # Errors
///
/// If training fails, or Ctrl-C cannot be caught.
pub fn fit_until_interrupted<M: Network, X: ExampleTree, Y: ExampleTree>(
    trainer: &Trainer<M, X, Y>,
    meta: MetaModel<M>,
    mut tasks: impl FnMut(usize, &MetaModel<M>) -> Result<Tasks<X, Y>>,
) -> Result<Trained<M>> {
    /// What a shell reports for a program that SIGINT ended.
    const ENDED_BY_SIGINT: i32 = 128 + 2;
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    static INTERRUPTED: AtomicBool = AtomicBool::new(false);
    // A process can set its handler only once.
    static HANDLER: LazyLock<Result<(), ctrlc::Error>> = LazyLock::new(|| {
        ctrlc::set_handler(|| {
            if RUNS.load(SeqCst) == 0 || INTERRUPTED.swap(true, SeqCst) {
                process::exit(ENDED_BY_SIGINT);
            }
            note!("Stopping after this step. Press Ctrl-C again to quit at once.");
        })
    });

    HANDLER.as_ref().context("cannot catch Ctrl-C")?;
    RUNS.fetch_add(1, SeqCst);
    let trained = trainer.fit_with(
        meta,
        |step, meta| Ok(tasks(step, meta)?),
        |_| if INTERRUPTED.load(SeqCst) { Break(()) } else { Continue(()) },
    );
    RUNS.fetch_sub(1, SeqCst);
    let trained = trained?;
    if trained.stopped == Some(Stop::Callback) {
        note!("Stopped after {} steps. To go on, add --resume to the command.", trained.steps);
    }
    Ok(trained)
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

/// Parses a flag that takes a rate.
///
/// # Errors
///
/// Unless it is a finite number above zero.
pub fn positive(text: &str) -> Result<f64, &'static str> {
    finite(text).filter(|&number| number > 0.0).ok_or("expected a finite number above zero")
}

fn not_negative(text: &str) -> Result<f64, &'static str> {
    finite(text).filter(|&number| number >= 0.0).ok_or("expected a finite number, zero or above")
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}
