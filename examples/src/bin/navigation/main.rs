//! Meta-reinforcement learning: a policy that finds a new goal after one policy-gradient step.
//!
//! The task is the 2-D navigation of Finn, Abbeel and Levine (2017). Episodes depend on the policy,
//! so the trainer's source of tasks plays them afresh at each step. With [`dice::loss`] as the
//! objective, plain MAML then gives the meta-gradient.

mod policy;
mod trials;
mod world;

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use burn::prelude::*;
use clap::Parser;
use reburn::meta::tasks::task_seed;
use reburn::meta::{AlgorithmConfig, Method, Objective, Trainer};
use reburn::metrics::prelude::{Definition, MeanInterval};
use reburn_examples::picture::{self, Mark, Panel};
use reburn_examples::{
    CommonArgs, RunArgs, dice, exit_code, fit_until_interrupted, positive, require_memory, say,
    values,
};
use serde_json::json;

use crate::policy::Policy;
use crate::trials::Trials;
use crate::world::EDGE;

/// The adaptations of a test trial. Training takes one, so the others show whether it goes on learning.
const TEST_STEPS: usize = 3;
/// The trials that are tested at once, which bounds their memory.
const TEST_BATCH: usize = 20;
/// The steps between validations and log entries: a dozen points on a default run's curve.
const VALIDATION_INTERVAL: usize = 25;
/// About the norm of a usual meta-gradient. Second derivatives of sampled returns have long tails,
/// and one of those would stall Adam for long after.
const MAX_GRADIENT_NORM: f64 = 100.0;

/// Meta-learns a policy that finds a new goal in the plane after one policy-gradient step, and
/// draws its paths before and after adapting.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    common: CommonArgs<300>,
    /// Goals in each meta-batch
    #[arg(long, default_value = "20")]
    tasks: NonZeroUsize,
    /// The episodes that each adaptation learns from
    #[arg(long, default_value = "20")]
    episodes: NonZeroUsize,
    /// The most steps in an episode
    #[arg(long, default_value = "100")]
    horizon: NonZeroUsize,
    /// The units in each of the policy's two hidden layers
    #[arg(long, default_value = "32")]
    width: NonZeroUsize,
    /// The rate of the first adaptation. Later ones take half
    #[arg(long, default_value = "0.0015", value_parser = positive)]
    inner_rate: f64,
    /// Adam's highest rate
    #[arg(long, default_value = "0.01", value_parser = positive)]
    learning_rate: f64,
    /// Leave the second derivatives out of the meta-gradient
    #[arg(long)]
    first_order: bool,
    /// The number of unseen goals to report on
    #[arg(long, default_value = "200")]
    test_tasks: NonZeroUsize,
    #[command(flatten)]
    run: RunArgs,
}

/// The mean return of each of `count` trials, after each number of adaptations.
fn returns(trials: &Trials, policy: &Policy, count: usize) -> Result<Vec<Vec<f64>>> {
    let mut returns = vec![Vec::new(); TEST_STEPS + 1];
    for (batch, first) in (0..count).step_by(TEST_BATCH).enumerate() {
        let (_, rounds) = trials.run(policy, batch, TEST_BATCH.min(count - first), TEST_STEPS)?;
        for (returns, (_, rewards)) in returns.iter_mut().zip(rounds) {
            returns.extend(values(rewards.sum_dim(2).mean_dim(1)));
        }
    }
    Ok(returns)
}

/// The first three test trials: the mean path of each round's episodes, and below that one episode.
fn paths(trials: &Trials, policy: &Policy, count: usize) -> Result<Vec<Panel>> {
    // A batch of the size that was tested needs no new program.
    let (goals, rounds) = trials.run(policy, 0, TEST_BATCH.min(count), TEST_STEPS)?;
    let panel = |trial: usize, kind: &str, pick: fn(Tensor<4>) -> Tensor<4>| {
        let corners = [-EDGE, -EDGE, EDGE, EDGE, -EDGE, -EDGE];
        let square = Panel::new(format!("Unseen goal {}: {kind}", trial + 1), "x", "y");
        let mut panel = square.series("", Mark::Truth, &corners[..5], &corners[1..]);
        for (round, label) in [(0, "before"), (1, "1 step"), (TEST_STEPS, "3 steps")] {
            let ((positions, _), _) = &rounds[round];
            let path = pick(positions.clone().narrow(0, trial, 1));
            let [x, y] = [0, 1].map(|axis| values(path.clone().narrow(3, axis, 1)));
            panel = panel.series(label, Mark::Line, &x, &y);
        }
        panel.series("goal", Mark::Rings, &goals[trial][..1], &goals[trial][1..])
    };
    let shown = 0..goals.len().min(3);
    let means = shown.clone().map(|trial| panel(trial, "mean path", |all| all.mean_dim(1)));
    Ok(means
        .chain(shown.map(|trial| panel(trial, "one path", |all| all.narrow(1, 0, 1))))
        .collect())
}

fn run(args: &Args, device: &Device) -> Result<()> {
    let Args { common, inner_rate, .. } = args;
    let [tasks, episodes, horizon, width, test_tasks] =
        [args.tasks, args.episodes, args.horizon, args.width, args.test_tasks].map(usize::from);
    // A step of an episode has its noise twice over, a position, an action and a reward.
    let (step, rounds) = (9 * size_of::<f32>(), TEST_STEPS + 1);
    let played = [tasks.max(TEST_BATCH), rounds, episodes, horizon, step];
    require_memory("--tasks, --episodes or --horizon", &[&played])?;
    // A square layer, with its gradient and Adam's two moments.
    require_memory("--width", &[&[4, width, width, size_of::<f32>()]])?;
    require_memory("--test-tasks", &[&[test_tasks, rounds, size_of::<f64>()]])?;

    let method = if args.first_order { Method::FirstOrderMaml } else { Method::Maml };
    let objective = Objective::new(Policy::log_probabilities, dice::loss);
    let learner = AlgorithmConfig::new(method, *inner_rate).init(objective)?;
    device.seed(common.seed);
    let meta = learner.init(Policy::new(width, device))?;
    let trials = Trials::new(*inner_rate, episodes, horizon, device)?;
    let [train, validation, test] =
        [0, 1, 2].map(|stream| trials.with_seed(task_seed(common.seed, 0, stream)));

    let started = Instant::now();
    let folder = args.run.folder("navigation")?;
    let label = format!("navigation tasks={tasks} episodes={episodes} horizon={horizon}");
    let config = (args.run.trainer(common, args.learning_rate, &folder, &label))
        .with_max_gradient_norm(MAX_GRADIENT_NORM)
        .with_log_interval(VALIDATION_INTERVAL);
    let trainer = Trainer::new(&learner, config).with_validation_source(
        move |meta| Ok(validation.tasks(&meta.model, 0, tasks)?),
        VALIDATION_INTERVAL,
        1,
    );
    let trained =
        fit_until_interrupted(&trainer, meta, |step, meta| train.tasks(&meta.model, step, tasks))?;
    let by_trial = returns(&test, &trained.meta.model, test_tasks)?;
    let seconds = started.elapsed().as_secs_f64();

    say!("{method} on {test_tasks} unseen goals, with {episodes} episodes for each step:")?;
    let (mut means, mut ci95) = (Vec::new(), Vec::new());
    for (steps, returns) in by_trial.into_iter().enumerate() {
        let mean = returns.iter().sum::<f64>() / test_tasks as f64;
        let interval = mean.is_finite().then(|| MeanInterval::new().evaluate(returns));
        let half = interval.transpose()?.flatten().map(|interval| interval.half_width());
        let interval = half.map_or(String::new(), |half| format!(" ± {half:.2}"));
        say!("  mean return after {steps} steps: {mean:.2}{interval}")?;
        means.push(mean);
        ci95.push(half);
    }
    picture::save(&folder.join("paths.svg"), &paths(&test, &trained.meta.model, test_tasks)?)?;
    let results = json!({
        "returns": means, "ci95": ci95, "algorithm": method.name(), "episodes": episodes,
        "test_tasks": test_tasks, "steps": trained.steps, "resumed_from": trained.resumed_from,
    });
    common.report(seconds, results)
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(args.common.compute.run(|device| run(&args, device)))
}
