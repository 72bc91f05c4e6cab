//! Runs the scripts in `peers`.

use std::collections::BTreeMap;
use std::env;
use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use reburn_examples::note;

use crate::catalogue::{Entry, Suite};
use crate::report::Report;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");
const REQUIREMENTS: &str = include_str!("../peers/requirements.txt");

/// A Python that has the peers: the one given, or that of a virtual environment beside this program.
pub fn python(given: Option<PathBuf>) -> Result<PathBuf> {
    if let Some(python) = given {
        let finds = "import importlib.util as u, sys; \
                     sys.exit(' '.join(it for it in sys.argv[1:] if not u.find_spec(it)) or 0)";
        let packages = REQUIREMENTS.lines().filter_map(|line| line.split("==").next());
        complete(Command::new(&python).args(["-c", finds]).args(packages)).with_context(|| {
            format!(
                "--python {}: it needs the packages of {FOLDER}/requirements.txt, and lacks any named above",
                python.display()
            )
        })?;
        return Ok(python);
    }
    let program = env::current_exe()?;
    let folder =
        program.ancestors().nth(2).context("this program is in no target folder")?.join("peers");
    let python = folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    // Written last, so that an interrupted installation is made again.
    let stamp = folder.join("requirements.txt");
    if fs::read_to_string(&stamp).ok().as_deref() != Some(REQUIREMENTS) {
        note!("Installing the peers into {}. They take several gigabytes.", folder.display());
        let install = ["-m", "pip", "install", "--requirement"];
        complete(Command::new("python3").args(["-m", "venv"]).arg(&folder))
            .and_then(|()| {
                complete(
                    Command::new(&python)
                        .args(install)
                        .arg(Path::new(FOLDER).join("requirements.txt")),
                )
            })
            .context(
                "--peers could not install them; it needs python3 with venv, or else --python PATH",
            )?;
        fs::write(stamp, REQUIREMENTS)?;
    }
    Ok(python)
}

/// Adds the peers' rows for these workloads.
pub fn run(python: &Path, entries: &[&Entry], report: &mut Report) -> Result<()> {
    let mut scripts = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        let script = match entry.suite {
            Suite::Derivatives | Suite::Metrics => "bench.py",
            Suite::Scale => "scale.py",
            Suite::Variants | Suite::Scaling => continue,
        };
        scripts.entry(script).or_default().push(entry.name);
    }
    if scripts.is_empty() {
        note!("The peers have none of these workloads.");
    }
    scripts.iter().try_for_each(|(script, names)| run_script(python, script, names, report))
}

fn run_script(python: &Path, name: &str, workloads: &[&str], report: &mut Report) -> Result<()> {
    let mut script = Command::new(python);
    script.arg(Path::new(FOLDER).join(name)).args(workloads).stdout(Stdio::piped());
    let mut child = script.spawn().with_context(|| format!("{script:?} did not start"))?;
    for line in BufReader::new(child.stdout.take().context("the script has no output")?).lines() {
        let line = line?;
        match serde_json::from_str(&line) {
            Ok(row) => report.add(row)?,
            Err(_) => note!("{line}"),
        }
    }
    let status = child.wait()?;
    ensure!(status.success(), "{script:?} failed ({status})");
    Ok(())
}

/// Runs a command to its end, with its output kept out of ours.
fn complete(command: &mut Command) -> Result<()> {
    let status = command
        .stdout(io::stderr())
        .status()
        .with_context(|| format!("{command:?} did not start"))?;
    ensure!(status.success(), "{} failed ({status})", command.get_program().display());
    Ok(())
}
