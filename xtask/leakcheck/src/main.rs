//! `cargo xtask leakcheck`: proves that memory stays flat, in loops that leak in other libraries.

// These panic on a closed pipe. `say!` and `note!` don't.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod job;
mod outcome;
mod plot;
mod probe;
mod scenarios;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, RangedU64ValueParser};
use clap::{Args, Parser, ValueEnum};
use reburn::leak::CountingAllocator;
use reburn_examples::{Backend, EngineChoice, exit_code, note, say};

use crate::job::Job;
use crate::scenarios::{ENGINELESS, Kind, SCENARIOS, SLOWEST};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

/// Proves that memory stays flat: under one byte for each iteration, after a warm-up.
///
/// Each scenario runs in a process of its own, on each engine. Every run includes the controls,
/// which leak on purpose. It fails if a scenario leaks, or if a control isn't flagged.
#[derive(Parser)]
#[command(name = "leakcheck")]
struct Flags {
    /// Where the tensors live
    #[arg(long, default_value = "flex", value_parser = ["flex", "ndarray", "wgpu", "all"])]
    backend: String,
    /// Run only this scenario, beside the controls; may be repeated
    #[arg(long, value_parser = scenario_names(), value_delimiter = ',')]
    scenario: Vec<String>,
    #[command(flatten)]
    length: Length,
    /// Print one line of JSON for each scenario, in place of the table
    #[arg(long)]
    json: bool,
    /// Draw memory against iteration, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Run the scenario in this very process, on this engine, and print its cases as JSON. This is
    /// the form to give to valgrind or a debugger
    #[arg(long, value_name = "ENGINE", requires = "scenario", conflicts_with = "plot")]
    in_process: Option<EngineChoice>,
}

/// How long the loops run.
#[derive(Args, Clone, Copy)]
struct Length {
    /// The length of every scenario's loops [default: their own, or less on wgpu and in an
    /// unoptimised build]
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(probe::SHORTEST as u64..))]
    iterations: Option<usize>,
    /// Take a million Hessians in hessian-loop
    #[arg(long, conflicts_with = "iterations")]
    full: bool,
}

fn scenario_names() -> PossibleValuesParser {
    PossibleValuesParser::new(SCENARIOS.iter().map(|it| PossibleValue::new(it.name).help(it.about)))
}

fn main() -> ExitCode {
    exit_code(run(&Flags::parse()))
}

fn run(flags: &Flags) -> Result<()> {
    let backends = Backend::value_variants().iter().copied();
    let backends = backends.filter(|backend| ["all", backend.name()].contains(&&*flags.backend));
    let named = |name| flags.scenario.iter().any(|other| other == name);

    if let Some(engine) = flags.in_process {
        for backend in backends {
            for scenario in SCENARIOS.iter().filter(|scenario| named(scenario.name)) {
                Job { scenario, backend, engine, length: flags.length }.run_here()?;
            }
        }
        return Ok(());
    }

    flags.plot.as_deref().map(plot::prepare).transpose()?;
    let mut jobs = Vec::new();
    for backend in backends {
        let engines = job::engines(&backend.device()?);
        for scenario in SCENARIOS {
            let wanted = match scenario.kind {
                Kind::Flat => flags.scenario.is_empty() || named(scenario.name),
                Kind::Control => true,
                Kind::DeviceControl => backend == Backend::Wgpu,
            };
            let job = |&engine| Job { scenario, backend, engine, length: flags.length };
            let too_slow = |job: &Job| {
                let is_repeat = backend == Backend::Wgpu && ENGINELESS.contains(&scenario.name);
                (job.is_hurried() && SLOWEST.contains(&scenario.name))
                    || (job.engine != engines[0] && (job.is_hurried() || is_repeat))
            };
            let all = engines.iter().filter(|_| wanted).map(job);
            jobs.extend(all.filter(|job| named(scenario.name) || !too_slow(job)));
        }
    }

    if !flags.json {
        say!("{}", outcome::heading())?;
    }
    let outcomes = job::run_all(&jobs, |outcome| match flags.json {
        true => say!("{}", outcome.json()),
        false => say!("{}", outcome.row()),
    })?;
    if let Some(path) = &flags.plot {
        plot::save(path, &outcomes)?;
    }

    let faults: Vec<String> = outcomes.iter().flat_map(|outcome| outcome.faults()).collect();
    ensure!(faults.is_empty(), "the leak check failed:\n{}", faults.join("\n"));
    note!("Every scenario is flat, and every control was flagged.");
    Ok(())
}
