//! Running cargo and other programs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The top of the checkout.
pub fn root() -> PathBuf {
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&xtask).parent().expect("xtask is a folder of the checkout").into()
}

/// A command that runs at the top of the checkout. `line` is split at spaces.
pub fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).current_dir(root());
    // `cargo run` describes xtask in these. Some build scripts watch them, so passing them on would
    // rebuild those crates whenever a build by hand alternates with one from here.
    for (name, _) in env::vars_os() {
        let name_has = |prefix| name.as_encoded_bytes().starts_with(prefix);
        if name_has(b"CARGO_PKG_".as_slice()) || name_has(b"CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// What `cargo metadata` says of a workspace.
fn metadata(workspace: &Path) -> Result<Value> {
    let mut metadata = command("cargo metadata --no-deps --format-version 1 --manifest-path");
    Ok(serde_json::from_str(&metadata.arg(workspace.join("Cargo.toml")).read()?)?)
}

/// The members of a workspace.
pub fn packages(workspace: &Path) -> Result<Vec<Value>> {
    metadata(workspace)?["packages"].as_array().cloned().context("cargo listed no packages")
}

/// A string in cargo's metadata, or an empty one.
pub fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

/// Where cargo builds.
pub fn target_folder() -> Result<PathBuf> {
    let metadata = metadata(&root())?;
    Ok(metadata["target_directory"].as_str().context("cargo named no target folder")?.into())
}

/// Ways to run a command that must succeed.
pub trait Run {
    /// Runs it on our own output streams, saying what it is and how long it took.
    fn run(&mut self) -> Result<()>;

    /// Runs it quietly, and returns its standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        eprintln!("\n$ {}", spell(self));
        let start = Instant::now();
        self.stdout(Stdio::inherit()).read()?;
        eprintln!("({} s)", start.elapsed().as_secs());
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| {
            format!("{} could not be started; is it installed?", self.get_program().display())
        })?;
        ensure!(output.status.success(), "`{}` failed ({})", spell(self), output.status);
        Ok(String::from_utf8(output.stdout)?)
    }
}

fn spell(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
