//! Gives each scenario a process of its own, so that nothing else touches the heap it measures.

use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;
use std::{env, io, thread};

use anyhow::{Result, ensure};
use burn::prelude::*;
use reburn::diff::Engine;
use reburn_examples::{Backend, EngineChoice, say};

use crate::Length;
use crate::outcome::Outcome;
use crate::probe::{Case, Probe};
use crate::scenarios::Scenario;

/// One scenario, on one backend and engine.
#[derive(Clone, Copy)]
pub struct Job {
    pub scenario: &'static Scenario,
    pub backend: Backend,
    pub engine: EngineChoice,
    pub length: Length,
}

/// The engines that can compute on a device, its default first.
pub fn engines(device: &Device) -> &'static [EngineChoice] {
    match Engine::Auto.resolve(device) {
        Engine::Compiled => &[EngineChoice::Compiled, EngineChoice::Burn],
        _ => &[EngineChoice::Burn],
    }
}

/// Runs a few jobs at a time, and shows their outcomes in order as they arrive. If one can't be
/// shown, no more jobs start.
pub fn run_all(jobs: &[Job], show: impl Fn(&Outcome) -> io::Result<()>) -> Result<Vec<Outcome>> {
    let outcomes: Vec<OnceLock<Outcome>> = jobs.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let take = || jobs.iter().zip(&outcomes).nth(next.fetch_add(1, Ordering::Relaxed));
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, |cores| cores.get().min(4)) {
            scope.spawn(|| {
                while let Some((&job, outcome)) = take() {
                    let start = Instant::now();
                    let cases = job.run_apart();
                    outcome.get_or_init(|| Outcome::new(job, cases, start.elapsed()));
                }
            });
        }
        let shown = outcomes.iter().try_for_each(|outcome| show(outcome.wait()));
        next.store(jobs.len(), Ordering::Relaxed);
        shown
    })?;
    Ok(outcomes.into_iter().filter_map(OnceLock::into_inner).collect())
}

impl Job {
    /// Whether this is wgpu in an unoptimised build, where each new kernel takes long to compile.
    /// Such a job checks a sample of the metrics and algorithms, in short loops. Unless a scenario
    /// is named, it gets such a job on the default engine only.
    pub fn is_hurried(self) -> bool {
        cfg!(debug_assertions) && self.backend == Backend::Wgpu
    }

    /// Runs the scenario, and prints its cases as one line of JSON.
    pub fn run_here(self) -> Result<()> {
        let mut probe = Probe::new(self)?;
        self.engine.settings().scope(|| (self.scenario.run)(&mut probe))?;
        say!("{}", serde_json::to_string(&probe.into_cases())?)?;
        Ok(())
    }

    fn run_apart(self) -> Result<Vec<Case>> {
        let output = Command::new(env::current_exe()?)
            .args(["--scenario", self.scenario.name, "--backend", self.backend.name()])
            .args(["--in-process", self.engine.name()])
            .args(self.length.iterations.map(|iterations| format!("--iterations={iterations}")))
            .args(self.length.full.then_some("--full"))
            .output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}\n{}", output.status, complaint.trim_end());
        // A graphics driver may print lines of its own.
        let printed = String::from_utf8_lossy(&output.stdout);
        let cases: Vec<Case> = serde_json::from_str(printed.lines().last().unwrap_or_default())?;
        ensure!(!cases.is_empty(), "it measured nothing");
        Ok(cases)
    }
}
