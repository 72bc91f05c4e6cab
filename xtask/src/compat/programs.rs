//! Builds a release's examples, and runs its README's, against today's crates.
//!
//! They join a twin of today's workspace, whose folders are links into the checkout. There today's
//! crates have the paths and features that they have in the tests, and so the same artifacts.

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_dir as symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Release, cargo, copy_lock_file, empty_folder};
use crate::readme;
use crate::shell::{self, Run, text};

/// The folder of the package that holds the released programs.
const MEMBER: &str = "released";

pub(super) fn check(release: &Release) -> Result<()> {
    let twin = empty_folder(&format!("{}-programs", release.name))?;
    link_workspace(&twin)?;
    let examples = release.packages.iter().find(|package| package["name"] == "reburn-examples");
    let examples = examples.context("the release has no examples")?;
    let snippets = readme::examples(&fs::read_to_string(release.source.join("README.md"))?);
    ensure!(!snippets.is_empty(), "the release's README has no Rust example");

    let prefix = format!("{MEMBER}-{}", release.name);
    let mut manifest =
        format!("[package]\nname = \"{prefix}\"\nedition = {}\n", examples["edition"]);
    let (mut programs, mut runnable) = (Vec::new(), Vec::new());
    for target in list(examples, "targets") {
        let (name, path) = (text(target, "name"), &target["src_path"]);
        if target["kind"][0] == "lib" {
            manifest += &format!("[lib]\nname = \"{name}\"\npath = {path}\n");
        } else if target["kind"][0] == "bin" {
            manifest += &format!("[[bin]]\nname = \"{prefix}-{name}\"\npath = {path}\n");
            programs.push(format!("{prefix}-{name}"));
        }
    }
    let bin = twin.join(MEMBER).join("src/bin");
    fs::create_dir_all(&bin)?;
    for (index, snippet) in snippets.iter().enumerate() {
        let name = format!("{prefix}-readme-{index}");
        fs::write(bin.join(format!("{name}.rs")), &snippet.source)?;
        runnable.extend(snippet.runs.then(|| name.clone()));
        programs.push(name);
    }
    manifest += &dependencies_and_features(examples, release)?;
    fs::write(twin.join(MEMBER).join("Cargo.toml"), manifest)?;

    cargo("build", &twin)?.args(programs.iter().map(|name| format!("--bin={name}"))).run()?;
    let built = shell::target_folder()?.join("debug");
    let run = |name| Command::new(built.join(format!("{name}{}", env::consts::EXE_SUFFIX))).run();
    runnable.iter().try_for_each(run)
}

fn link_workspace(twin: &Path) -> Result<()> {
    let root = shell::root();
    for package in shell::packages(&root)? {
        let manifest = Path::new(text(&package, "manifest_path")).strip_prefix(&root)?;
        let top = manifest.iter().next().context("a member has no folder")?;
        if !twin.join(top).exists() {
            symlink(root.join(top), twin.join(top))?;
        }
    }
    let manifest = fs::read_to_string(root.join("Cargo.toml"))?;
    let members = "\nmembers = [";
    ensure!(manifest.contains(members), "the workspace's manifest lists no members");
    fs::write(
        twin.join("Cargo.toml"),
        manifest.replace(members, &format!("{members}{MEMBER:?}, ")),
    )?;
    copy_lock_file(twin)
}

/// Those tables of a released package, with today's crates in place of the release's. JSON's
/// strings and arrays are valid TOML.
fn dependencies_and_features(package: &Value, release: &Release) -> Result<String> {
    let mut tables = String::from("[dependencies]\n");
    for dependency in list(package, "dependencies").filter(|it| it["kind"].is_null()) {
        let source = match dependency["path"].as_str() {
            Some(path) => {
                let member = Path::new(path).strip_prefix(&release.source)?;
                format!("path = {:?}", Path::new("..").join(member))
            }
            None => format!("version = {}", dependency["req"]),
        };
        tables += &format!(
            "{} = {{ {source}, default-features = {}, features = {} }}\n",
            dependency["name"], dependency["uses_default_features"], dependency["features"]
        );
    }
    let features = package["features"].as_object().into_iter().flatten();
    let (names, lines): (Vec<_>, String) =
        features.map(|(name, enables)| (name, format!("{name} = {enables}\n"))).unzip();
    Ok(format!("{tables}[features]\ndefault = {names:?}\n{lines}"))
}

fn list<'a>(object: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    object[key].as_array().into_iter().flatten()
}
