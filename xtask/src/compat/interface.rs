//! Compares the public crates' items and features with a release's.
//!
//! Left to itself, cargo-semver-checks would check burn again for each crate and side. So it is
//! given rustdoc's JSON, which one `cargo doc` writes for all the crates of a side.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::{Release, cargo};
use crate::shell::{self, Run, command, text};

/// Published crates whose interfaces carry no promise.
const DETAILS: [&str; 6] =
    ["reburn-cpu", "reburn-derive", "reburn-gpu", "reburn-graph", "reburn-numeric", "reburn-plan"];

/// Set while cargo runs this program in place of rustdoc.
pub const AS_RUSTDOC: &str = "REBURN_XTASK_AS_RUSTDOC";

pub(super) fn check(releases: &[Release]) -> Result<()> {
    command("cargo semver-checks --version")
        .read()
        .context("cargo-semver-checks is needed; .ci/run has the command that installs it")?;
    let packages = shell::packages(&shell::root())?;
    let today = document(&shell::root(), &[])?;
    for release in releases {
        let released = document(&release.source, &own_artifacts(release))?;
        for package in release.packages.iter().filter(|package| is_public(package)) {
            check_features(package, &packages)?;
            let file = format!("{}.json", text(package, "name").replace('-', "_"));
            let mut compare = command("cargo semver-checks --release-type minor");
            compare.arg("--baseline-rustdoc").arg(released.path().join(&file));
            compare.arg("--current-rustdoc").arg(today.path().join(&file)).run()?;
        }
    }
    Ok(())
}

fn is_public(package: &Value) -> bool {
    package["publish"].is_null() && !DETAILS.contains(&text(package, "name"))
}

/// rustdoc's JSON doesn't list features, so cargo-semver-checks can't miss one.
fn check_features(released: &Value, today: &[Value]) -> Result<()> {
    let name = text(released, "name");
    let package = today.iter().find(|package| package["name"] == name);
    let features =
        &package.with_context(|| format!("the released crate {name} is gone"))?["features"];
    for (feature, _) in released["features"].as_object().into_iter().flatten() {
        ensure!(features[feature].is_array(), "{name} has lost the released feature `{feature}`");
    }
    Ok(())
}

/// Cargo names an artifact by its package's place in the workspace and by its profile, and so would
/// take a release's crates for today's. A setting that has no bearing on a check keeps them apart.
fn own_artifacts(release: &Release) -> Vec<String> {
    let units = 1000 + release.number;
    let setting = |package| {
        format!("--config=profile.dev.package.{}.codegen-units={units}", text(package, "name"))
    };
    release.packages.iter().map(setting).collect()
}

/// A folder with the JSON of each library. Its name is new, so cargo takes no library for fresh.
fn document(workspace: &Path, options: &[String]) -> Result<TempDir> {
    let folder = TempDir::with_prefix("reburn-rustdoc-")?;
    let flags = [
        "-Zunstable-options",
        "--output-format=json",
        "--document-private-items",
        "--document-hidden-items",
        "--cap-lints=allow",
        &format!("--out-dir={}", folder.path().display()),
    ];
    let mut doc = cargo("doc --lib --no-deps", workspace)?;
    doc.args(options).env("CARGO_ENCODED_RUSTDOCFLAGS", flags.join("\x1f"));
    doc.env("RUSTDOC", env::current_exe()?).env(AS_RUSTDOC, "1").run()?;
    Ok(folder)
}

/// Runs rustdoc with its unstable JSON unlocked, and without cargo's choice of output folder.
///
/// Build scripts watch `RUSTC_BOOTSTRAP`, so setting it for all of cargo would rebuild burn.
pub fn rustdoc() -> Result<ExitStatus> {
    let mut args: Vec<OsString> = env::args_os().skip(1).collect();
    if let Some(at) = args.iter().position(|arg| arg == "-o") {
        args.drain(at..at + 2);
    }
    Ok(Command::new("rustdoc").args(args).env("RUSTC_BOOTSTRAP", "1").status()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::check_features;

    #[test]
    fn a_feature_or_a_crate_may_come_but_not_go() {
        let one = json!({ "name": "reburn", "features": { "flex": [] } });
        let two = json!({ "name": "reburn", "features": { "flex": [], "plot": [] } });
        assert!(check_features(&one, std::slice::from_ref(&two)).is_ok());
        let fault = |today: &[_]| check_features(&two, today).unwrap_err().to_string();
        assert_eq!(fault(&[one]), "reburn has lost the released feature `plot`");
        assert_eq!(fault(&[]), "the released crate reburn is gone");
    }
}
