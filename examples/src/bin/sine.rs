//! Meta-learns to fit a sinusoid from a few points, as in Finn, Abbeel and Levine (2017).

use std::f64::consts::PI;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::relu;
use clap::{Arg, Parser};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn::meta::tasks::task_seed;
use reburn::meta::{MetaLearner, MetaModel, Method, Objective, Score, Tasks, Trainer};
use reburn_examples::picture::{self, Mark, Panel};
use reburn_examples::{
    CommonArgs, Recipe, TrainingArgs, exit_code, fit_until_interrupted, in_groups, note,
    require_memory, say, values,
};
use serde_json::json;

/// Enough for MAML's error to level off.
const STEPS: usize = 40_000;
/// The points that a validation or test task is scored on.
const TEST_QUERIES: usize = 100;
/// An x and a y, as they are drawn and as a tensor holds them.
const POINT_BYTES: usize = 2 * (size_of::<f64>() + size_of::<f32>());
/// The least amplitude in the picture. A flatter wave would be hard to tell from the curve before
/// adaptation.
const DRAWN_AMPLITUDE: f64 = 2.0;

/// Meta-learns to fit a sinusoid from a few points, and draws the fit before and after adaptation.
#[derive(Parser)]
#[command(mut_args = quick_default)]
struct Args {
    /// Train for half a minute in a build without --release. It changes the defaults to
    /// --algorithm meta-curvature --steps 3000 --tasks 10 --learning-rate 0.01
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    common: CommonArgs<STEPS>,
    /// The points that a training task adapts on
    #[arg(long, default_value = "10")]
    shots: NonZeroUsize,
    /// The points that a test task adapts on [default: --shots]
    #[arg(long)]
    test_shots: Option<NonZeroUsize>,
    /// Take every test step at the full inner rate, as the paper does, though some tasks then diverge.
    /// Otherwise those beyond --inner-steps are shortened where the loss is too sharp for them
    #[arg(long)]
    full_steps: bool,
    #[command(flatten)]
    training: TrainingArgs,
}

/// Gives a flag the default that it has under `--quick`. Meta-Curvature is MAML with a learned
/// preconditioner, and fits best after one step when training is short.
fn quick_default(flag: Arg) -> Arg {
    let value = match flag.get_id().as_str() {
        "algorithm" => "meta-curvature",
        "steps" => "3000",
        "tasks" => "10",
        "learning_rate" => "0.01",
        _ => return flag,
    };
    flag.default_value_if("quick", "true", value)
}

fn defaults(method: Method) -> Recipe {
    let maml = Recipe {
        tasks: 25,
        learning_rate: 1e-3,
        inner_rate: 0.01,
        inner_steps: 1,
        test_steps: 10,
        proximal: 0.0,
        damping: 0.0,
        minibatches: 1,
    };
    match method {
        Method::Reptile => Recipe { inner_steps: 8, ..maml },
        Method::Anil | Method::MamlPlusPlus => Recipe { inner_steps: 3, ..maml },
        // An implicit gradient cannot see the inner loop turn unstable, so it must move slowly.
        Method::ImplicitMaml => {
            Recipe { learning_rate: 1e-4, inner_steps: 10, proximal: 5.0, ..maml }
        }
        Method::R2d2 => Recipe { test_steps: 0, ..maml },
        _ => maml,
    }
}

#[derive(Module, Debug)]
struct Network {
    first: Linear,
    second: Linear,
    head: Linear,
}

impl Network {
    fn new(device: &Device) -> Self {
        let layer = |inputs, outputs| LinearConfig::new(inputs, outputs).init(device);
        Self { first: layer(1, 40), second: layer(40, 40), head: layer(40, 1) }
    }

    fn features(&self, x: Tensor<2>) -> Tensor<2> {
        relu(self.second.forward(relu(self.first.forward(x))))
    }

    fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        self.head.forward(self.features(x))
    }
}

/// One task: a wave, and the generator of the points where it is sampled.
struct Wave {
    amplitude: f64,
    phase: f64,
    rng: Pcg64,
}

impl Wave {
    fn new(seed: u64, step: usize, task: usize) -> Self {
        let mut rng = Pcg64::seed_from_u64(task_seed(seed, step, task));
        Self { amplitude: rng.random_range(0.1..5.0), phase: rng.random_range(0.0..PI), rng }
    }

    fn at(&self, x: f64) -> f64 {
        self.amplitude * (x - self.phase).sin()
    }

    fn sample(&mut self) -> (f64, f64) {
        let x = self.rng.random_range(-5.0..5.0);
        (x, self.at(x))
    }
}

/// A supply of tasks with `shots` points to adapt on and `queries` to score.
struct Waves<'a> {
    seed: u64,
    shots: usize,
    queries: usize,
    device: &'a Device,
}

impl Waves<'_> {
    fn batch(&self, step: usize, count: usize) -> Tasks<Tensor<2>, Tensor<2>> {
        let mut waves: Vec<_> = (0..count).map(|task| Wave::new(self.seed, step, task)).collect();
        let mut set = |points: usize| {
            let (x, y): (Vec<f64>, Vec<f64>) =
                (0..count * points).map(|i| waves[i / points].sample()).unzip();
            let tensor =
                |v| Tensor::<3>::from_data(TensorData::new(v, [count, points, 1]), self.device);
            (tensor(x), tensor(y))
        };
        Tasks::new(set(self.shots), set(self.queries))
    }
}

/// The first three test tasks that are tall enough to see, after one step. Below are the same after
/// `steps`, if those are more.
fn fits(
    learner: &MetaLearner<Network, Tensor<2>, Tensor<2>>,
    meta: &MetaModel<Network>,
    test: &Waves,
    steps: usize,
) -> Result<Vec<Panel>> {
    let x: Vec<f64> = (-100..=100).map(|i| f64::from(i) / 20.0).collect();
    let inputs = Tensor::<1>::from_data(&x[..], test.device).unsqueeze_dim(1);
    let waves = (0..).map(|task| (task, Wave::new(test.seed, 0, task)));
    let (mut first, mut last) = (Vec::new(), Vec::new());
    for (task, wave) in waves.filter(|(_, wave)| wave.amplitude >= DRAWN_AMPLITUDE).take(3) {
        let support = test.batch(0, task + 1).get(task).support;
        let curves = values(learner.predict(meta, &support, &inputs, steps.max(1))?);
        let curves: Vec<_> = curves.chunks(x.len()).collect();
        let shots = [support.0, support.1].map(values);
        let panel = |after: &str, curve| {
            Panel::new(format!("Unseen task {}, after {after}", task + 1), "x", "y")
                .points("truth", Mark::Truth, x.iter().map(|&x| (x, wave.at(x))))
                .series("before", Mark::Baseline, &x, curves[0])
                .series("after", Mark::Line, &x, curve)
                .series("shots", Mark::Dots, &shots[0], &shots[1])
        };
        first.push(panel("one gradient step", curves[1]));
        last.extend((steps > 1).then(|| panel(&format!("{steps} steps"), curves[steps])));
    }
    Ok([first, last].concat())
}

fn run(args: &Args, device: &Device) -> Result<()> {
    let Args { common, shots, test_shots, full_steps, training, .. } = args;
    ensure!(
        !matches!(training.algorithm, Method::ProtoNet | Method::ProtoMaml),
        "{} classifies, and sine is a regression; try it with the omniglot program",
        training.algorithm
    );
    let recipe = training.recipe(defaults(training.algorithm));
    let objective = Objective::regression(Network::forward).with_embedding(Network::features);
    let learner = training.algorithm(recipe).with_cautious_steps(!full_steps).init(objective)?;
    device.seed(common.seed);
    let meta = learner.init(Network::new(device))?;

    let waves = |stream, shots: &NonZeroUsize, queries| Waves {
        seed: task_seed(common.seed, 0, stream),
        shots: shots.get(),
        queries,
        device,
    };
    let test_shots = test_shots.as_ref().unwrap_or(shots);
    let train = waves(0, shots, shots.get());
    let (validation, test) =
        (waves(1, test_shots, TEST_QUERIES), waves(2, test_shots, TEST_QUERIES));
    let test_tasks = training.test_tasks.get();
    require_memory(
        "--tasks or --shots",
        &[&[recipe.tasks, size_of::<Wave>()], &[recipe.tasks, 2, shots.get(), POINT_BYTES]],
    )?;
    require_memory(
        "--test-tasks, --test-shots or --test-steps",
        &[
            &[test_tasks, test_shots.get().saturating_add(TEST_QUERIES), POINT_BYTES],
            &[test_tasks, recipe.test_steps, size_of::<Score>()],
        ],
    )?;

    if cfg!(debug_assertions) && common.steps >= STEPS {
        note!(
            "This build is not optimised, so training will take minutes; try --quick, or --release."
        );
    }

    let started = Instant::now();
    let folder = training.folder("sine")?;
    let config = training.trainer(common, recipe, &folder, &format!("sine shots={shots}"));
    let validation = in_groups(test_tasks.min(100), |n, size| validation.batch(n, size));
    let trainer =
        Trainer::new(&learner, config).with_validation(validation, 1000, recipe.test_steps);
    let trained =
        fit_until_interrupted(&trainer, meta, |step, _| Ok(train.batch(step, recipe.tasks)))?;
    let tasks = in_groups(test_tasks, |n, size| test.batch(n, size));
    let scores = learner.evaluate(&trained.meta, &tasks, recipe.test_steps)?;
    let seconds = started.elapsed().as_secs_f64();

    say!("{} on {test_tasks} unseen {test_shots}-shot tasks:", training.algorithm)?;
    for (step, score) in scores.iter().enumerate() {
        let error = match (score.diverged, score.loss_of_rest) {
            (0, _) => format!("{:.3}", score.loss),
            (count, Some(rest)) => {
                format!("{:.3e}, as {count} diverged; the rest have {rest:.3}", score.loss.mean)
            }
            (_, None) => format!("{:.3e}, as all diverged", score.loss.mean),
        };
        say!("  mean squared error after {step:>2} steps: {error}")?;
    }
    let diverged: Vec<_> = scores.iter().map(|score| score.diverged).collect();
    say!("  tasks that have diverged after the last step: {}", diverged[recipe.test_steps])?;
    picture::save(
        &folder.join("fit.svg"),
        &fits(&learner, &trained.meta, &test, recipe.test_steps)?,
    )?;
    let (mse, ci95): (Vec<_>, Vec<_>) = scores.iter().map(|s| (s.loss.mean, s.loss.ci95)).unzip();
    let results = json!({
        "mse": mse, "ci95": ci95, "diverged": diverged,
        "algorithm": training.algorithm.name(), "shots": shots,
        "test_shots": test_shots, "test_tasks": test_tasks,
        "steps": trained.steps, "resumed_from": trained.resumed_from,
    });
    common.report(seconds, results)
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(args.common.compute.run(|device| run(&args, device)))
}
