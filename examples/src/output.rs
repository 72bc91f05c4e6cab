//! Progress bars, reports and files.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};

use crate::{CommonArgs, say};

/// A bar on standard error, shown only on a terminal and cleared when it is dropped.
pub fn progress_bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {eta:>4} {msg}")
        .expect("the template is valid");
    ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}

impl<const STEPS: usize> CommonArgs<STEPS> {
    /// Says what computed the run. Under `--json`, then prints one object with the fields of
    /// `results` and `seed`, `steps`, `seconds`, `backend` and `engine`. A field of `results` wins.
    ///
    /// # Errors
    ///
    /// If standard output cannot be written to.
    pub fn report(&self, seconds: f64, results: Value) -> Result<()> {
        let (backend, engine) = (self.compute.backend, self.compute.engine());
        say!("Computed in {seconds:.1} s by the {engine} engine on the {backend} backend.")?;
        if self.json {
            let mut report = json!({
                "seed": self.seed, "steps": self.steps, "seconds": seconds,
                "backend": backend, "engine": engine,
            });
            for (name, value) in results.as_object().into_iter().flatten() {
                report[name] = value.clone();
            }
            say!("{report}")?;
        }
        Ok(())
    }
}

/// Makes a folder for results. Programs call this first, so that no long run ends with nowhere to
/// write.
///
/// # Errors
///
/// If the folder cannot be made or written to.
pub fn prepare_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .and_then(|()| tempfile::tempfile_in(folder).map(drop))
        .with_context(|| format!("cannot write to the folder {}", folder.display()))
}
