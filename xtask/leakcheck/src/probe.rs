//! What a scenario measures itself with.

use anyhow::{Context, Result};
use burn::prelude::*;
use reburn::leak::{LeakCheck, Report, device_bytes, live_bytes};
use reburn_examples::{Backend, EngineChoice};
use serde::{Deserialize, Serialize};

use crate::job::Job;
use crate::scenarios::Kind;

/// The fewest iterations that a loop may have.
pub const SHORTEST: usize = 20;
/// The warm-up on a GPU. Its last quarter comes after the eighth call, which captures a program.
const GPU_WARM_UP: usize = 12;
/// A short loop on a GPU holds the device's count to the byte and the heap to under 6 kB an iteration,
/// and a thorough one the heap to about 1 kB.
const GPU_SHORT: usize = 28;
const GPU_THOROUGH: usize = 96;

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
    ///
    /// A GPU's heap wanders, so there a longer loop shows a smaller leak on the host. The compiled engine
    /// gets such loops, since no CPU backend runs its code for a GPU.
    pub fn iterations(&self, usual: usize) -> usize {
        self.unless_asked(match self.job.backend {
            Backend::Wgpu if self.job.is_hurried() => GPU_SHORT.max(usual / 100),
            Backend::Wgpu if self.job.engine == EngineChoice::Burn => GPU_SHORT.max(usual / 10),
            Backend::Wgpu => GPU_THOROUGH.max(usual * 2 / 5),
            _ if cfg!(debug_assertions) => usual / 10,
            _ => usual,
        })
    }

    /// The same for work that is slow on a software adapter, and whose host code lighter loops run too.
    pub fn heavy_iterations(&self, usual: usize) -> usize {
        match self.job.backend {
            Backend::Wgpu => self.unless_asked(GPU_SHORT),
            _ => self.iterations(usual),
        }
    }

    fn unless_asked(&self, default: usize) -> usize {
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
        let mut status = Ok(());
        let mut step = || {
            if status.is_ok() {
                status = step();
            }
        };
        let report = self.check(iterations, &mut step)?;
        status.with_context(|| format!("in the case {name}"))?;
        self.cases.push(Case { name: name.into(), finding: Finding::Loop(report) });
        Ok(())
    }

    fn check(&self, iterations: usize, step: &mut dyn FnMut()) -> Result<Report> {
        let check =
            |iterations| LeakCheck::new().with_device(&self.device).with_iterations(iterations);
        if self.job.backend != Backend::Wgpu {
            return Ok(check(iterations).run(step)?);
        }
        // A GPU's heap is never level, so the check's own extensions would make every loop eight times
        // as long. Here only a loop that looks leaky is doubled, in case a cache was still filling.
        // As in an extension, its second half is then compared with its first.
        let mut length = iterations;
        loop {
            let warm_up =
                if length == iterations { GPU_WARM_UP.min(length / 2) } else { length / 2 };
            let plain = check(length).with_warm_up(warm_up).with_extensions(0);
            let report = plain.run(&mut *step)?;
            if !report.leaks() || self.job.scenario.kind != Kind::Flat || length == 4 * iterations {
                return Ok(report);
            }
            length *= 2;
        }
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
