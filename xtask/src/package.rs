//! `cargo xtask package`: packages the library crates, and uses them as a stranger would.
//!
//! All builds are unoptimised, and share one target folder and our lock file. burn is still
//! compiled once for each set of features: the README's, each example package's, and the docs'.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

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

const EXAMPLES: [&str; 2] = ["reburn-examples", "reburn-intents"];

const DEFAULT_FEATURES_ONLY: [&str; 4] = ["image", "indicatif", "plotters", "zip"];

/// Without the default features, a program that reads images still builds, and is told what it lacks.
const WITHOUT_IMAGES: &str = r#"fn main() {
    let refusal = reburn::meta::tasks::ImageFolderConfig::new([1, 1]).load(".").unwrap_err();
    assert!(refusal.to_string().contains("the feature `images`"));
}"#;

/// Runs every check on the last commit, the quickest first.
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

    for library in &libraries {
        let (name, version) = (text(library, "name"), text(library, "version"));
        let tables = format!("[dependencies]\n{name} = \"{version}\"\n{patches}");
        let project = stage.project(&format!("only-{name}"), &tables)?;
        stage.assert_absent(&project, &BACKENDS)?;
        if name != "reburn-gpu" {
            stage.assert_absent(&project, &CUBECL)?;
        }
        if name == "reburn-metrics" {
            stage.assert_absent(&project, &TRACING_AND_ENGINES)?;
        }
    }
    eprintln!(
        "\nNo crate forces a backend or the GPU engine, and reburn-metrics needs no tracing or engine code."
    );

    let readme = fs::read_to_string(shell::root().join("README.md"))?;
    let version = format!("version = \"{}\"", env!("CARGO_PKG_VERSION"));
    let tables = readme::dependencies(&readme, &version)? + &patches;
    stage.run_examples(&stage.project("from-packages", &tables)?, &readme)?;

    let lean = tables.replace("reburn = { ", "reburn = { default-features = false, ");
    let lean = stage.project("lean", &lean)?;
    stage.assert_absent(&lean, &DEFAULT_FEATURES_ONLY)?;
    stage.run_examples(&lean, &readme)?;
    fs::write(lean.join("src/bin/images.rs"), WITHOUT_IMAGES)?;
    stage.cargo("run --bin images", &lean).run()?;

    let url = stage.repository()?;
    let tables = readme::dependencies(&readme, &format!("git = {url:?}"))?;
    stage.run_examples(&stage.project("from-git", &tables)?, &readme)?;
    for name in EXAMPLES {
        let package = members.iter().find(|it| it["name"] == name);
        stage.install(package.with_context(|| format!("the workspace has no {name}"))?, &url)?;
    }
    stage.installed("sine").args(["--steps", "10"]).run()?;

    // With no backend's feature, as on docs.rs.
    let mut doc = stage.cargo("doc --no-deps", &shell::root());
    doc.args(&selection).env("RUSTDOCFLAGS", "--deny warnings").run()?;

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
        // The profile is the workspace's, so that the installed examples can share dependencies.
        let manifest = format!(
            "[package]\nname = \"{name}\"\nedition = \"2024\"\n[workspace]\n\
             [profile.dev]\ndebug = false\npackage.\"*\".codegen-units = 16\n{tables}"
        );
        fs::write(folder.join("Cargo.toml"), manifest)?;
        fs::write(folder.join("src/lib.rs"), "")?;
        fs::copy(shell::root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
        Ok(folder)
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
            self.cargo(&format!("{verb} --bin readme-{index}"), project).run()?;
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

    /// Installs a package's programs, and starts each.
    fn install(&self, package: &Value, url: &str) -> Result<()> {
        let home = self.outside.path();
        let mut install = self.cargo("install --debug --locked --root . --git", home);
        install.args([url, text(package, "name")]).run()?;
        let targets = package["targets"].as_array().into_iter().flatten();
        for target in targets.filter(|target| target["kind"][0] == "bin") {
            self.installed(text(target, "name")).arg("--help").read()?;
        }
        Ok(())
    }

    fn installed(&self, program: &str) -> Command {
        let mut command = Command::new(self.outside.path().join("bin").join(program));
        command.current_dir(&self.outside);
        command
    }
}
