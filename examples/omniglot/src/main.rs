//! Meta-learns to tell unseen handwritten characters apart from a drawing or a few of each.
//!
//! The data is Omniglot, by Lake, Salakhutdinov and Tenenbaum. The set-up follows Finn, Abbeel and
//! Levine (2017).

mod characters;
mod download;
mod network;

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use burn::prelude::*;
use clap::{Parser, ValueEnum};
use reburn::meta::tasks::{EpisodesConfig, task_seed};
use reburn::meta::{Method, Objective, Score, Trainer};
use reburn_examples::picture::{self, Mark, Panel};
use reburn_examples::{
    CommonArgs, Recipe, TrainingArgs, exit_code, fit_until_interrupted, in_groups, require_memory,
    say,
};
use serde_json::json;

use crate::characters::{DRAWINGS, DataArgs, SIDE};
use crate::network::Network;

/// Meta-learns to tell unseen handwritten characters apart from a drawing or a few of each.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    common: CommonArgs<1000>,
    /// The characters in a task
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(2..))]
    ways: u16,
    /// The same for validation and test tasks. Only protonet, r2d2 and proto-maml can take more than
    /// they trained on [default: --ways]
    #[arg(long, value_parser = clap::value_parser!(u16).range(2..))]
    test_ways: Option<u16>,
    /// Have each training task draw from 2 to --ways characters, and from 1 to --shots drawings
    #[arg(long)]
    ranges: bool,
    /// The drawings of each character that a task adapts on. Reptile trains on as many for each of
    /// its --minibatches
    #[arg(long, default_value = "1")]
    shots: NonZeroUsize,
    /// The same for validation and test tasks, which score as many more [default: --shots]
    #[arg(long)]
    test_shots: Option<NonZeroUsize>,
    /// The drawings of each character that a training task scores [default: --shots, or at least 3]
    #[arg(long)]
    queries: Option<NonZeroUsize>,
    /// The filters of each convolution
    #[arg(long, default_value = "64")]
    filters: NonZeroUsize,
    /// The characters to report on. Choose settings on the validation ones
    #[arg(long, value_enum, default_value = "test")]
    report_on: Split,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    training: TrainingArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Split {
    Validation,
    Test,
}

fn defaults(method: Method, shots: usize, queries: usize) -> Recipe {
    let maml = Recipe {
        tasks: 16,
        learning_rate: 2.5e-3,
        inner_rate: 0.5,
        inner_steps: 1,
        test_steps: 3,
        proximal: 0.0,
        damping: 0.0,
        minibatches: 1,
    };
    match method {
        Method::Maml => maml,
        Method::Reptile => {
            let minibatches = (DRAWINGS.saturating_sub(queries) / shots).clamp(1, 8);
            Recipe {
                tasks: 4,
                learning_rate: 5e-3,
                inner_rate: 0.3,
                inner_steps: 8,
                test_steps: 5,
                minibatches,
                ..maml
            }
        }
        Method::MamlPlusPlus => Recipe { inner_steps: 2, test_steps: 2, ..maml },
        Method::ImplicitMaml => Recipe {
            tasks: 8,
            inner_steps: 5,
            test_steps: 5,
            proximal: 0.02,
            damping: 10.0,
            ..maml
        },
        Method::ProtoNet | Method::R2d2 => Recipe { test_steps: 0, ..maml },
        Method::ProtoMaml => Recipe { inner_rate: 0.01, test_steps: 1, ..maml },
        _ => maml,
    }
}

fn run(args: &Args, device: &Device) -> Result<()> {
    let Args { common, training, .. } = args;
    let (ways, shots) = (usize::from(args.ways), args.shots.get());
    let test_ways = args.test_ways.map_or(ways, usize::from);
    ensure!(
        test_ways <= ways
            || matches!(training.algorithm, Method::ProtoNet | Method::R2d2 | Method::ProtoMaml),
        "{} has a head of {ways} ways, too few for --test-ways {test_ways}; raise --ways, or choose \
         protonet, r2d2 or proto-maml",
        training.algorithm
    );
    let most_ways = ways.max(test_ways);
    let queries = args.queries.map_or(shots.max(3), usize::from);
    let test_shots = args.test_shots.map_or(shots, usize::from);
    let recipe = training.recipe(defaults(training.algorithm, shots, queries));
    let train_shots = shots.saturating_mul(recipe.minibatches);
    let drawings = train_shots.saturating_add(queries).max(test_shots.saturating_mul(2));
    let (filters, test_tasks) = (args.filters.get(), training.test_tasks.get());
    // Three convolutions of 3 by 3, each with a gradient and Adam's two moments.
    require_memory("--filters", &[&[3 * 9 * 4, filters, filters, size_of::<f32>()]])?;
    // A task of more drawings than a character has is refused below, in better words.
    let task = [most_ways, drawings.min(DRAWINGS), SIDE * SIDE * size_of::<f32>()].iter().product();
    require_memory("--tasks or --ways", &[&[recipe.tasks, task]])?;
    require_memory(
        "--test-tasks, --test-steps or --ways",
        &[&[test_tasks, task], &[test_tasks, recipe.test_steps, size_of::<Score>()]],
    )?;
    let characters = args.data.load(most_ways, drawings)?;
    let counts = [&characters.train, &characters.validation, &characters.test].map(|set| set.len());
    let [train_count, validation_count, test_count] = counts;
    say!(
        "Characters: {train_count} to train, {validation_count} to validate, {test_count} to test."
    )?;

    let episodes = |stream, config: EpisodesConfig, classes| {
        let seed = task_seed(common.seed, 0, stream);
        config.with_rotations(true).with_seed(seed).init::<4>(classes, device)
    };
    let (fewest_ways, fewest_shots) =
        if args.ranges { (2, recipe.minibatches) } else { (ways, train_shots) };
    let sizes = EpisodesConfig::ranges(fewest_ways..=ways, fewest_shots..=train_shots);
    let train = episodes(0, sizes.with_queries(queries), &characters.train)?;
    let validation =
        episodes(1, EpisodesConfig::new(test_ways, test_shots), &characters.validation)?;
    let (split, unseen) = match args.report_on {
        Split::Validation => ("validation", &characters.validation),
        Split::Test => ("test", &characters.test),
    };
    let unseen = episodes(2, EpisodesConfig::new(test_ways, test_shots), unseen)?;

    let objective =
        Objective::classification(ways, Network::forward).with_embedding(Network::embed);
    let varies = args.ranges || test_ways != ways;
    let objective = if varies { objective.with_varying_ways() } else { objective };
    let learner = training.algorithm(recipe).init(objective)?;
    device.seed(common.seed);
    let meta = learner.init(Network::new(filters, ways, device))?;

    let started = Instant::now();
    let folder = training.folder("omniglot")?;
    let label = format!(
        "omniglot ways={ways} shots={shots} queries={queries} filters={filters} characters={:08x}{}",
        characters.fingerprint(),
        if args.ranges { " ranges" } else { "" }
    );
    let validation = in_groups(test_tasks.min(200), |n, size| validation.batch(n, size));
    let trainer = Trainer::new(&learner, training.trainer(common, recipe, &folder, &label))
        .with_validation(validation, 250, recipe.test_steps);
    let trained =
        fit_until_interrupted(&trainer, meta, |step, _| Ok(train.batch(step, recipe.tasks)))?;
    let tasks = in_groups(test_tasks, |n, size| unseen.batch(n, size));
    let scores = learner.evaluate(&trained.meta, &tasks, recipe.test_steps)?;
    let seconds = started.elapsed().as_secs_f64();

    let by_step: Vec<_> = scores.iter().filter_map(|score| score.accuracy).collect();
    let accuracy = by_step.last().context("the learner reported no accuracy")?;
    let by_step: Vec<_> = by_step.iter().map(|accuracy| accuracy.mean).collect();
    let interval = accuracy.ci95.map_or(String::new(), |half| format!(" ± {:.2}", 100.0 * half));
    say!(
        "{}, {test_ways}-way {test_shots}-shot, on {test_tasks} tasks of {split} characters: {:.2}{interval}%",
        training.algorithm,
        100.0 * accuracy.mean
    )?;
    let panel = Panel::new(format!("Unseen {split} characters"), "adaptation steps", "accuracy");
    picture::save(&folder.join("adaptation.svg"), &[panel.sequence("", Mark::Beads, &by_step)])?;
    let results = json!({
        "accuracy": accuracy.mean, "ci95": accuracy.ci95, "accuracy_by_step": by_step,
        "algorithm": training.algorithm.name(), "ways": ways, "shots": shots,
        "test_ways": test_ways, "test_shots": test_shots,
        "test_tasks": test_tasks, "report_on": split,
        "characters": { "train": train_count, "validation": validation_count, "test": test_count },
        "steps": trained.steps, "resumed_from": trained.resumed_from,
    });
    common.report(seconds, results)
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(args.common.compute.run(|device| run(&args, device)))
}
