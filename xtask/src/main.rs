//! The project's tasks. This launcher doesn't link burn, so it starts at once.

mod ci;
mod launch;
mod package;
mod readme;
mod shell;

use std::process::ExitCode;

use anyhow::{Result, bail};

const USAGE: &str = "\
Usage: cargo xtask <TASK>

Tasks:
  ci                Run everything that CI runs
  leakcheck [ARGS]  Prove that memory stays flat (--help lists its flags)
  bench [ARGS]      Time the benchmark workloads (--help lists its flags)
  package           Package the library crates, and use them from fresh projects

leakcheck and bench are built with optimisation. With --dev they reuse the tests' build instead.";

fn main() -> Result<ExitCode> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    match args[..] {
        [program @ ("leakcheck" | "bench"), ref args @ ..] => {
            let status = launch::command(program, args)?.status()?;
            return Ok(ExitCode::from(status.code().map_or(1, |code| code as u8)));
        }
        ["ci"] => ci::run()?,
        ["package"] => package::run()?,
        [] | ["help"] | ["-h" | "--help"] | ["ci" | "package", "-h" | "--help"] => {
            println!("{USAGE}");
        }
        _ => bail!("there is no task `{}`\n\n{USAGE}", args.join(" ")),
    }
    Ok(ExitCode::SUCCESS)
}
