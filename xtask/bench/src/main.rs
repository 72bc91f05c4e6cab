//! Times reburn on the workloads of the scripts in `peers`, and on variants of them.

// These panic on a closed pipe. `say!` and `note!` don't.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod catalogue;
mod chart;
mod check;
mod count;
mod knuth;
mod metrics;
mod paired;
mod peak;
mod peers;
mod publish;
mod record;
mod report;
mod runner;
mod sentences;
mod sweep;
mod tables;
mod timing;
mod vision;
mod workloads;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use reburn::leak::CountingAllocator;
use reburn_examples::meter::Meter;
use reburn_examples::{Backend, ComputeArgs, EngineChoice, exit_code, note, say};
use serde_json::json;

use crate::catalogue::{Build, Entry, Suite};
use crate::record::Record;
use crate::report::Report;
use crate::runner::Runner;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

/// Times reburn's workloads. Each result is first checked against another engine's.
#[derive(Parser)]
struct Args {
    /// The workloads to time, in place of a suite
    workloads: Vec<String>,
    /// The groups of workloads to time
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        default_value = "derivatives,metrics",
        conflicts_with = "workloads"
    )]
    suite: Vec<Suite>,
    /// Name every workload, and stop
    #[arg(long)]
    list: bool,
    /// Describe wgpu's adapter in one line of JSON, and stop
    #[arg(long)]
    adapter: bool,
    /// Count launches and device memory on wgpu, with no check and no timing. Quick with --dev too
    #[arg(long, conflicts_with_all = ["programs", "peers", "against", "sweep"])]
    count: bool,
    /// Print each workload's program in place of timing it
    #[arg(long)]
    programs: bool,
    /// Print one line of JSON for each workload and peer
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: ComputeArgs,
    /// Time the burn engine too
    #[arg(long, conflicts_with = "engine")]
    both_engines: bool,
    /// Time JAX, PyTorch and each field's own tools too, and print the ratios
    #[arg(long, group = "rivals")]
    peers: bool,
    /// A Python that has the peers [default: a virtual environment made under target/]
    #[arg(long, value_name = "PATH", requires = "peers")]
    python: Option<PathBuf>,
    #[command(flatten)]
    files: publish::Files,
    #[command(flatten)]
    effort: timing::Effort,
    /// Time this and another build of this program in turns, and print this one's time over its
    #[arg(long, value_name = "PATH", conflicts_with_all = ["programs", "json", "both_engines", "peers"])]
    against: Option<PathBuf>,
    /// How many turns each build gets for each workload
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u16).range(1..), requires = "against")]
    rounds: u16,
    /// Fail at any size where fewer gradients take longer than all, or the compiled engine than burn's
    #[arg(long, conflicts_with_all = ["workloads", "suite", "programs", "json", "engine", "both_engines", "peers", "against"])]
    sweep: bool,
    #[command(flatten)]
    sizes: sweep::Sizes,
}

fn main() -> ExitCode {
    exit_code(run(Args::parse()))
}

fn run(args: Args) -> Result<()> {
    if args.list {
        catalogue::ALL.iter().try_for_each(|Entry { name, suite, about, .. }| match args.json {
            true => say!("{}", json!({ "workload": name, "suite": suite, "about": about })),
            false => say!("{name:<26}{about}"),
        })?;
        return Ok(());
    }
    if args.adapter {
        let meter = Meter::new(&Backend::Wgpu.device()?)?.context("wgpu has no adapter")?;
        return Ok(say!("{}", json!(meter.adapter()))?);
    }
    ensure!(
        args.effort.seconds.is_finite() && args.effort.seconds >= 0.0,
        "--seconds {}: give a time of zero or more",
        args.effort.seconds
    );
    if args.sweep {
        let compute = ComputeArgs { engine: Some(EngineChoice::Compiled), ..args.compute };
        return compute.run(|device| sweep::run(&args.sizes, device, args.effort.seconds));
    }
    let entries = catalogue::select(&args.workloads, &args.suite)?;
    if let Some(other) = &args.against {
        let flags = [
            format!("--backend={}", args.compute.backend),
            format!("--engine={}", args.compute.engine()),
            format!("--seconds={}", args.effort.seconds),
        ];
        return paired::run(other, &entries, args.rounds, &flags);
    }
    if args.programs {
        return args.compute.run(|device| {
            for entry in entries {
                if let Build::Derivative(build) = entry.build {
                    say!(
                        "{}\n{:#}",
                        entry.name,
                        build(workloads::Draws::new(0, device)).program()
                    )?;
                }
            }
            Ok(())
        });
    }
    args.files.prepare()?;
    if let Some(path) = &args.files.load {
        let record = Record::load(path)?;
        args.files.write(&record)?;
        return report::compare(&record, args.json);
    }
    let python = args.peers.then(|| peers::python(args.python)).transpose()?;
    let mut engines = vec![args.compute.engine()];
    engines.extend(args.both_engines.then_some(EngineChoice::Burn));
    engines.dedup();
    if args.count {
        return args.compute.run(|device| count::run(&entries, &engines, device, args.json));
    }

    let mut report = Report::new(args.json, args.files.save.clone());
    args.compute.run(|device| {
        let adapter = Meter::new(device)?.map(|meter| meter.adapter());
        if let Some(adapter) = adapter.filter(|adapter| adapter.software) {
            note!("{} is software: its times say nothing of a GPU's.", adapter.name);
        }
        for entry in &entries {
            for runner in Runner::all(entry, &engines) {
                let backend = args.compute.backend;
                report.add(timing::time(entry, device, backend, runner, args.effort)?)?;
            }
        }
        // Measured last, so that no workload's first call finds the threads started by it.
        if args.compute.backend != Backend::Wgpu
            && entries.iter().any(|entry| entry.flops().is_some())
        {
            report.set_peak(peak::flops(device, args.effort)?)?;
        }
        Ok(())
    })?;
    if let Some(python) = python {
        peers::run(&python, &entries, &mut report)?;
    }
    args.files.write(&report.record)?;
    report::compare(&report.record, args.json)
}
