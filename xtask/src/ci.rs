//! `cargo xtask ci`: every check, the quickest first.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::shell::{Run, command};
use crate::{compat, launch};

/// Runs the checks, and stops at the first that fails.
pub fn run() -> Result<()> {
    command("cargo fmt --all --check").run()?;
    python()?;
    // Each of these selects the whole workspace, and so the same features. burn is then checked
    // once, for the first two, and built once, for the next two. `compat` uses both again.
    command("cargo clippy --workspace --all-targets --locked -- --deny warnings").run()?;
    command("cargo doc --workspace --lib --no-deps")
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()?;
    command("cargo test --workspace").run()?;
    launch::command("leakcheck", &["--dev", "--backend", "all"])?.run()?;
    match compat::require_history() {
        Ok(()) => compat::run()?,
        // The depth of a checkout is no fault of the code, so it is the last word and no failure.
        Err(missing) => eprintln!("\nWARNING: {missing}"),
    }
    Ok(())
}

fn python() -> Result<()> {
    command("ruff check").run()?;
    // The scripts are in no package, so mypy would take two files of one name for one module.
    let files = command("git ls-files -z *.py").read()?;
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for file in files.split_terminator('\0') {
        folders.entry(Path::new(file).parent()).or_default().push(file);
    }
    folders.values().try_for_each(|files| command("mypy").args(files).run())?;
    command("python3 -B -m unittest discover xtask/gpu-kit").run()
}
