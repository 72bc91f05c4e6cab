//! `cargo xtask compat`: programs that were written against a release must keep working.
//!
//! Every build uses today's lock file and target folder, and selects a whole workspace. So burn
//! keeps its features, and the builds of it that clippy and the tests made are used again.

pub mod interface;
mod programs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::shell::{self, Run, command};

/// The commits that were released, oldest first.
const RELEASES: [&str; 1] = ["443001abbf317af3a1f1f2bd9a8d198bd1c6c8ea"];

/// Checks today's crates against every release.
pub fn run() -> Result<()> {
    require_history()?;
    let releases: Vec<_> = (0..RELEASES.len()).map(Release::export).collect::<Result<_>>()?;
    // The programs show what a break does to a user, so they are built even after one is found.
    let outcomes = [interface::check(&releases), releases.iter().try_for_each(programs::check)];
    let faults: Vec<_> =
        outcomes.iter().filter_map(|it| Some(format!("{:#}", it.as_ref().err()?))).collect();
    ensure!(
        faults.is_empty(),
        "today's crates fail the checks against a release:\n{}",
        faults.join("\n")
    );
    Ok(())
}

/// Fails unless the checkout has every released commit, which a shallow one doesn't.
pub fn require_history() -> Result<()> {
    for commit in RELEASES {
        let found = command("git cat-file -e").arg(commit).stderr(Stdio::null()).status()?;
        ensure!(
            found.success(),
            "compatibility was NOT checked, since this checkout lacks the released commit \
             {commit}; run `git fetch --unshallow`, and then `cargo xtask compat`"
        );
    }
    Ok(())
}

/// A released commit, unpacked under the target folder.
struct Release {
    /// Its place in [`RELEASES`].
    number: usize,
    /// The commit's short name.
    name: &'static str,
    source: PathBuf,
    /// Its workspace's members, as `cargo metadata` describes them.
    packages: Vec<Value>,
}

impl Release {
    fn export(number: usize) -> Result<Self> {
        let name = &RELEASES[number][..7];
        let source = empty_folder(&format!("{name}-source"))?;
        let archive = source.with_extension("tar");
        command("git archive --output").arg(&archive).arg(RELEASES[number]).read()?;
        command("tar -xf").arg(&archive).current_dir(&source).read()?;
        fs::remove_file(archive)?;
        copy_lock_file(&source)?;
        Ok(Self { number, name, packages: shell::packages(&source)?, source })
    }
}

/// A folder under `target/compat`, with nothing in it.
fn empty_folder(name: &str) -> Result<PathBuf> {
    let folder = shell::target_folder()?.join("compat").join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

fn copy_lock_file(workspace: &Path) -> Result<()> {
    fs::copy(shell::root().join("Cargo.lock"), workspace.join("Cargo.lock"))?;
    Ok(())
}

/// A cargo command on all of `workspace`, with the checkout's configuration and target folder.
fn cargo(line: &str, workspace: &Path) -> Result<Command> {
    let mut cargo = command(&format!("cargo {line} --workspace --manifest-path"));
    cargo.arg(workspace.join("Cargo.toml")).arg("--target-dir").arg(shell::target_folder()?);
    Ok(cargo)
}
