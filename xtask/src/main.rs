//! The project's tasks. This launcher doesn't link burn, so it starts at once.

mod ci;
mod compat;
mod fusion;
mod gpu_kit;
mod launch;
mod package;
mod readme;
mod shell;
mod valgrind;

use std::process::{ExitCode, ExitStatus};

use anyhow::{Result, bail};

const USAGE: &str = "\
Usage: cargo xtask <TASK>

Tasks:
  ci                Run everything that CI runs
  compat            Check that programs written against each release still work
  leakcheck [ARGS]  Prove that memory stays flat (--help lists its flags)
  bench [ARGS]      Time the benchmark workloads (--help lists its flags)
  gpu-kit           Pack what a machine with a GPU and no Rust needs to check and time them
  fusion [ARGS]     Run the GPU engine's tests with burn's fusion and autotune features
  package           Package the library crates, and use them from fresh projects
  valgrind          Run the compiled engine's small tests under valgrind

leakcheck and bench are built with optimisation. With --dev they reuse the tests' build instead.";

fn main() -> Result<ExitCode> {
    if std::env::var_os(compat::interface::AS_RUSTDOC).is_some() {
        return compat::interface::rustdoc().map(exit_code);
    }
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    match args[..] {
        [program @ ("leakcheck" | "bench"), ref args @ ..] => {
            return Ok(exit_code(launch::command(program, args)?.status()?));
        }
        ["ci"] => ci::run()?,
        ["compat"] => compat::run()?,
        ["gpu-kit"] => gpu_kit::run()?,
        ["package"] => package::run()?,
        ["valgrind"] => valgrind::run()?,
        []
        | ["help"]
        | ["-h" | "--help"]
        | ["ci" | "compat" | "fusion" | "gpu-kit" | "package" | "valgrind", "-h" | "--help"] => {
            println!("{USAGE}");
        }
        ["fusion", ref args @ ..] => fusion::run(args)?,
        _ => bail!("there is no task `{}`\n\n{USAGE}", args.join(" ")),
    }
    Ok(ExitCode::SUCCESS)
}

fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().map_or(1, |code| code as u8))
}
