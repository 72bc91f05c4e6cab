//! Builds and starts the programs that link burn: `leakcheck` and `bench`.

use std::env;
use std::process::Command;

use anyhow::Result;

use crate::shell::{self, Run};

/// The command that runs `program` with `args`, in the caller's folder.
pub fn command(program: &str, args: &[&str]) -> Result<Command> {
    let mut build = shell::command("cargo build --bin");
    build.arg(program);
    let profile = if args.contains(&"--dev") {
        // `--workspace` selects the features that the tests use, so burn isn't built again.
        build.arg("--workspace");
        "debug"
    } else {
        build.arg("--release").args(needs_wgpu(args).then_some("--features=wgpu"));
        "release"
    };
    build.read()?;

    let file = format!("{program}{}", env::consts::EXE_SUFFIX);
    let mut command = Command::new(shell::target_folder()?.join(profile).join(file));
    command.args(args.iter().filter(|&&arg| arg != "--dev"));
    Ok(command)
}

fn needs_wgpu(args: &[&str]) -> bool {
    let words: Vec<&str> = args.iter().flat_map(|arg| arg.splitn(2, '=')).collect();
    words.contains(&"--adapter")
        || words.windows(2).any(|pair| matches!(pair, ["--backend", "wgpu" | "all"]))
}

#[cfg(test)]
mod tests {
    use super::needs_wgpu;

    #[test]
    fn wgpu_is_built_only_when_the_backend_needs_it() {
        assert!(needs_wgpu(&["--json", "--backend", "wgpu"]));
        assert!(needs_wgpu(&["--backend=all"]));
        assert!(needs_wgpu(&["--adapter"]));
        assert!(!needs_wgpu(&["--backend", "flex", "--plot", "wgpu"]));
        assert!(!needs_wgpu(&[]));
    }
}
