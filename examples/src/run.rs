//! Where a training run writes, and how it is paced.

use std::f64::consts::PI;
use std::fs;
use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use reburn::meta::TrainerConfig;

use crate::{CommonArgs, note, prepare_folder};

/// How the outer rate moves.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Schedule {
    /// A short warm-up, then half a cosine that reaches zero at --steps
    Cosine,
    /// The same rate throughout
    Constant,
}

/// The flags of any program that has a trainer.
#[derive(Args, Clone, Debug)]
pub struct RunArgs {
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
    /// How Adam's rate moves
    #[arg(long, value_enum, default_value = "cosine")]
    pub(crate) schedule: Schedule,
}

impl RunArgs {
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

    /// A trainer that writes to `folder`, whose rate peaks at `learning_rate`. `label` describes the
    /// rest of the run: a checkpoint made with another label, rate or schedule is refused.
    pub fn trainer<const STEPS: usize>(
        &self,
        common: &CommonArgs<STEPS>,
        learning_rate: f64,
        folder: &Path,
        label: &str,
    ) -> TrainerConfig {
        if self.resume && !folder.join("checkpoint.bpk").exists() {
            note!("{} has no checkpoint, so training starts afresh.", folder.display());
        }
        let (steps, schedule) = (common.steps, self.schedule);
        TrainerConfig::new(steps)
            .with_schedule(move |step| learning_rate * schedule.factor(step, steps))
            .with_seed(common.seed)
            .with_label(format!("{label} learning-rate={learning_rate} schedule={schedule:?}"))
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
