//! `cargo xtask package`: packages the library crates, and uses them as a stranger would.
//!
//! All builds are unoptimised, and share one target folder and our lock file. burn is still built
//! once for the examples and once for the README's project, and checked once for the docs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::readme;
use crate::shell::{self, Run, command, text};

const BACKENDS: [&str; 7] =
    ["burn-cpu", "burn-cuda", "burn-flex", "burn-ndarray", "burn-rocm", "burn-tch", "burn-wgpu"];
/// The GPU engine is built on these, and nothing else may need them without a GPU's feature.
const CUBECL: [&str; 3] = ["burn-cubecl", "cubecl", "reburn-gpu"];
const TRACING_AND_ENGINES: [&str; 7] = [
    "burn-capture",
    "reburn-cpu",
    "reburn-derive",
    "reburn-diff",
    "reburn-graph",
    "reburn-numeric",
    "reburn-plan",
];

const DEFAULT_FEATURES_ONLY: [&str; 4] = ["image", "indicatif", "plotters", "zip"];

/// This crate of the default features adds features to two that burn's backtraces use. Without it,
/// all of burn would be built again.
const KEEPS_BURNS_BUILD: &str = r#"png = "0.18""#;

/// Without the default features, a program that reads images still builds, and is told what it lacks.
const WITHOUT_IMAGES: &str = r#"fn main() {
    let refusal = reburn::meta::tasks::ImageFolderConfig::new([1, 1]).load(".").unwrap_err();
    assert!(refusal.to_string().contains("the feature `images`"));
}"#;

/// Runs every check on the last commit. Those that compile take long, so one that fails doesn't
/// stop the others.
pub fn run() -> Result<()> {
    let members = shell::packages(&shell::root())?;
    let libraries: Vec<&Value> = members.iter().filter(|it| it["publish"].is_null()).collect();
    let selection: Vec<&str> = libraries.iter().flat_map(|it| ["-p", text(it, "name")]).collect();
    let stage = Stage::new()?;

    stage.cargo("package --no-verify", &shell::root()).args(&selection).run()?;
    let mut patches = String::from("[patch.crates-io]\n");
    for library in &libraries {
        let folder = stage.unpack(library)?;
        patches += &format!("{} = {{ path = {folder:?} }}\n", text(library, "name"));
    }
    libraries.iter().try_for_each(|library| stage.check_dependencies(library, &patches))?;

    let readme = fs::read_to_string(shell::root().join("README.md"))?;
    let version = format!("version = \"{}\"", env!("CARGO_PKG_VERSION"));
    let packaged = readme::dependencies(&readme, &version)? + &patches;
    let url = stage.repository()?;
    let from_git = readme::dependencies(&readme, &format!("git = {url:?}"))?;
    // With no backend's feature, as on docs.rs. The GPU engine alone has one, and CI builds its docs so.
    let without_gpu = selection.chunks(2).filter(|pair| pair[1] != "reburn-gpu").flatten();
    let mut doc = stage.cargo("doc --no-deps", &shell::root());
    doc.args(without_gpu).env("RUSTDOCFLAGS", "--deny warnings");

    let outcomes = [
        stage.run_programs(&url, &members),
        stage.run_examples(&stage.project("from-packages", &packaged)?, &readme),
        stage.run_lean(&packaged, &readme),
        stage.run_examples(&stage.project("from-git", &from_git)?, &readme),
        doc.run(),
    ];
    let faults = outcomes.iter().filter_map(|it| Some(format!("{:#}", it.as_ref().err()?)));
    let faults: Vec<_> = faults.collect();
    ensure!(faults.is_empty(), "the packages fail these checks:\n{}", faults.join("\n"));
    eprintln!("\nThe packages are in {}", stage.target.join("package").display());
    Ok(())
}

/// Where the checks happen.
struct Stage {
    /// Holds the fresh projects, outside the checkout.
    outside: TempDir,
    /// The target folder of every build, which is kept for the next run.
    target: PathBuf,
}

impl Stage {
    fn new() -> Result<Self> {
        let outside = TempDir::with_prefix("reburn-package-")?;
        Ok(Self { outside, target: shell::target_folder()?.join("package-check") })
    }

    fn cargo(&self, line: &str, folder: &Path) -> Command {
        let mut cargo = command(&format!("cargo {line}"));
        cargo.current_dir(folder).env("CARGO_TARGET_DIR", &self.target);
        cargo
    }

    /// Unpacks a library's archive, and checks that it has what a reader of crates.io expects.
    fn unpack(&self, library: &Value) -> Result<PathBuf> {
        let name = format!("{}-{}", text(library, "name"), text(library, "version"));
        let archive = self.target.join("package").join(format!("{name}.crate"));
        command("tar -xzf").arg(archive).current_dir(&self.outside).read()?;
        let folder = self.outside.path().join(&name);
        for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
            ensure!(folder.join(file).is_file(), "{name} was packaged without {file}");
        }
        for key in ["description", "license", "readme", "rust_version"] {
            ensure!(!text(library, key).is_empty(), "{name} has no {key} in its manifest");
        }
        Ok(folder)
    }

    /// Makes a project whose manifest ends with `tables`.
    fn project(&self, name: &str, tables: &str) -> Result<PathBuf> {
        let folder = self.outside.path().join(name);
        fs::create_dir_all(folder.join("src/bin"))?;
        // The profile is the workspace's, so that the examples' build has many of its dependencies.
        let manifest = format!(
            "[package]\nname = \"{name}\"\nedition = \"2024\"\n[workspace]\n\
             [profile.dev]\ndebug = false\npackage.\"*\".codegen-units = 16\n{tables}"
        );
        fs::write(folder.join("Cargo.toml"), manifest)?;
        fs::write(folder.join("src/lib.rs"), "")?;
        fs::copy(shell::root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
        Ok(folder)
    }

    /// No crate forces a backend or the GPU engine, and metrics need no tracing or engine code.
    fn check_dependencies(&self, library: &Value, patches: &str) -> Result<()> {
        let (name, version) = (text(library, "name"), text(library, "version"));
        let unwanted = match name {
            "reburn-gpu" => BACKENDS.to_vec(),
            "reburn-metrics" => [&BACKENDS[..], &CUBECL, &TRACING_AND_ENGINES].concat(),
            _ => [&BACKENDS[..], &CUBECL].concat(),
        };
        let defaults = name != "reburn-gpu";
        let dependency = format!("{{ version = \"{version}\", default-features = {defaults} }}");
        let tables = format!("[dependencies]\n{name} = {dependency}\n{patches}");
        self.assert_absent(&self.project(&format!("only-{name}"), &tables)?, &unwanted)
    }

    /// Runs the README's examples without reburn's default features.
    fn run_lean(&self, tables: &str, readme: &str) -> Result<()> {
        let lean = format!("\n{KEEPS_BURNS_BUILD}\nreburn = {{ default-features = false, ");
        let lean = self.project("lean", &tables.replacen("\nreburn = { ", &lean, 1))?;
        self.assert_absent(&lean, &DEFAULT_FEATURES_ONLY)?;
        self.run_examples(&lean, readme)?;
        fs::write(lean.join("src/bin/images.rs"), WITHOUT_IMAGES)?;
        self.cargo("run --bin images", &lean).run()
    }

    fn assert_absent(&self, project: &Path, crates: &[&str]) -> Result<()> {
        let tree = self.cargo("tree --quiet --prefix none --edges no-dev", project).read()?;
        let mut names = tree.lines().filter_map(|line| line.split(' ').next());
        let user = names.next().context("cargo listed no dependencies")?;
        let found = names.find(|name| crates.contains(name));
        ensure!(found.is_none(), "the project {user} would build {}", found.unwrap_or_default());
        Ok(())
    }

    fn run_examples(&self, project: &Path, readme: &str) -> Result<()> {
        let examples = readme::examples(readme);
        ensure!(examples.iter().any(|it| it.runs), "the README has no Rust example to run");
        for (index, example) in examples.iter().enumerate() {
            fs::write(project.join(format!("src/bin/readme-{index}.rs")), &example.source)?;
            let verb = if example.runs { "run" } else { "build" };
            let ran = self.cargo(&format!("{verb} --bin readme-{index}"), project).run();
            ran.with_context(|| format!("in {}", project.display()))?;
        }
        Ok(())
    }

    /// Clones the checkout, and returns the clone's URL. It is the same on every run, since cargo
    /// keeps a copy for each URL that it sees.
    fn repository(&self) -> Result<String> {
        let clone = self.target.join("reburn.git");
        if clone.exists() {
            fs::remove_dir_all(&clone)?;
        }
        command("git clone --quiet --bare .").arg(&clone).run()?;
        let path = clone.to_string_lossy().replace('\\', "/");
        Ok(format!("file:///{}", path.trim_start_matches('/')))
    }

    /// Builds the example programs in a fresh clone, as the README does, and starts each. The
    /// README's first command comes first, so with no earlier run its time is that of a cold build.
    fn run_programs(&self, url: &str, members: &[Value]) -> Result<()> {
        let clone = self.outside.path().join("clone");
        command("git clone --quiet").arg(url).arg(&clone).run()?;
        self.cargo("build --locked --bin sine", &clone).run()?;
        self.program("sine").arg("--quick").run()?;

        let examples = shell::root().join("examples");
        let is_example = |it: &&Value| Path::new(text(it, "manifest_path")).starts_with(&examples);
        let targets = members.iter().filter(is_example).filter_map(|it| it["targets"].as_array());
        let programs = targets.flatten().filter(|target| target["kind"][0] == "bin");
        let programs: Vec<_> = programs.map(|target| text(target, "name")).collect();
        let selection = programs.iter().flat_map(|&name| ["--bin", name]);
        self.cargo("build --locked", &clone).args(selection).run()?;
        programs.iter().try_for_each(|name| self.program(name).arg("--help").read().map(drop))
    }

    fn program(&self, name: &str) -> Command {
        let file = format!("{name}{}", env::consts::EXE_SUFFIX);
        let mut command = Command::new(self.target.join("debug").join(file));
        command.current_dir(&self.outside);
        command
    }
}
