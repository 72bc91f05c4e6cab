//! What a scenario measures itself with.

use anyhow::{Context, Result};
use burn::prelude::*;
use reburn::leak::{LeakCheck, Report, device_bytes, live_bytes};
use reburn_examples::Backend;
use serde::{Deserialize, Serialize};

use crate::job::Job;
use crate::scenarios::Kind;

/// The fewest iterations that a loop may have.
pub const SHORTEST: usize = 20;

/// One loop or experiment within a scenario.
#[derive(Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    pub finding: Finding,
}

#[derive(Serialize, Deserialize)]
pub enum Finding {
    /// How memory changed over a loop.
    Loop(Report),
    /// The least growth that an experiment showed, and the iterations that it spanned.
    Experiment { bytes: usize, iterations: usize },
}

/// Runs a scenario's cases, and collects what they show.
pub struct Probe {
    /// The backend's device, without autodiff.
    pub device: Device,
    pub job: Job,
    cases: Vec<Case>,
}

impl Probe {
    pub fn new(job: Job) -> Result<Self> {
        let device = job.backend.device()?;
        device.seed(0);
        Ok(Self { device, job, cases: Vec::new() })
    }

    /// The same device, with autodiff.
    pub fn autodiff(&self) -> Device {
        self.device.clone().autodiff()
    }

    /// How long to run a loop whose usual length is `usual`. Slow set-ups do less of it, which
    /// costs little: the counters are exact, so a steady leak shows in a short run too.
    pub fn iterations(&self, usual: usize) -> usize {
        let default = match (cfg!(debug_assertions), self.job.backend == Backend::Wgpu) {
            (false, false) => usual,
            (true, true) => usual / 100,
            _ => usual / 10,
        };
        let asked = self.job.length.iterations.filter(|_| self.job.scenario.kind == Kind::Flat);
        asked.unwrap_or(default).max(SHORTEST)
    }

    /// Measures a loop whose usual length is `usual`.
    pub fn repeat(
        &mut self,
        name: &str,
        usual: usize,
        step: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        self.repeat_exactly(name, self.iterations(usual), step)
    }

    /// Measures a loop, whatever the flags say of its length.
    pub fn repeat_exactly(
        &mut self,
        name: &str,
        iterations: usize,
        mut step: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let check = LeakCheck::new().with_device(&self.device).with_iterations(iterations);
        let mut status = Ok(());
        let mut step = || {
            if status.is_ok() {
                status = step();
            }
        };
        // A GPU's heap is seldom level, and extending each loop for that takes too long without
        // optimisation. There only a scenario that looks leaky gets the longer run.
        let brief = check.clone().with_warm_up(iterations / 4).with_extensions(0);
        let report = match self.job.is_hurried().then(|| brief.run(&mut step)).transpose()? {
            Some(report) if !report.leaks() || self.job.scenario.kind != Kind::Flat => report,
            _ => check.run(&mut step)?,
        };
        status.with_context(|| format!("in the case {name}"))?;
        self.cases.push(Case { name: name.into(), finding: Finding::Loop(report) });
        Ok(())
    }

    /// Requires that an experiment leaves nothing behind. It returns the bytes that it left.
    pub fn leaves_nothing(
        &mut self,
        name: &str,
        experiment: impl FnMut(&Self) -> Result<isize>,
    ) -> Result<()> {
        self.experiment(name, 1, experiment)
    }

    /// Records an experiment, which returns the bytes gained over so many iterations.
    ///
    /// It is tried a few times, since a first use fills caches. A real leak shows every time.
    pub fn experiment(
        &mut self,
        name: &str,
        iterations: usize,
        mut experiment: impl FnMut(&Self) -> Result<isize>,
    ) -> Result<()> {
        let mut bytes = usize::MAX;
        for _ in 0..4 {
            let gained = experiment(self).with_context(|| format!("in the case {name}"))?;
            bytes = bytes.min(gained.max(0) as usize);
            if bytes < iterations {
                break;
            }
        }
        self.cases
            .push(Case { name: name.into(), finding: Finding::Experiment { bytes, iterations } });
        Ok(())
    }

    /// The bytes now live where the tensors are. On a GPU that leaves out the heap, where one
    /// reading can't be told from the runtime's own changes.
    pub fn memory(&self) -> Result<isize> {
        Ok(device_bytes(&self.device)?.unwrap_or(live_bytes()? as u64) as isize)
    }

    pub fn into_cases(self) -> Vec<Case> {
        self.cases
    }
}

impl Case {
    pub fn report(&self) -> Option<&Report> {
        match &self.finding {
            Finding::Loop(report) => Some(report),
            Finding::Experiment { .. } => None,
        }
    }

    pub fn bytes_per_iteration(&self) -> f64 {
        match self.finding {
            Finding::Loop(ref report) => report.bytes_per_iteration,
            Finding::Experiment { bytes, iterations } => bytes as f64 / iterations as f64,
        }
    }

    pub fn device_bytes_per_iteration(&self) -> Option<f64> {
        self.report()?.device_bytes_per_iteration
    }

    pub fn leaks(&self) -> bool {
        self.report().map_or(self.bytes_per_iteration() >= 1.0, Report::leaks)
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.finding {
            Finding::Loop(report) => write!(f, "[{}] {report}", self.name),
            Finding::Experiment { bytes, iterations } => {
                write!(f, "[{}] gains {bytes} bytes in {iterations} iterations", self.name)
            }
        }
    }
}
