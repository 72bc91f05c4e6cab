//! `cargo xtask gpu-kit`: what a machine with a GPU and Python needs for a real measurement.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::shell::{self, Run, command};

const NAME: &str = "gpu-kit";
const PROGRAMS: [&str; 2] = ["bench", "leakcheck"];
const LOADER: &str = "libvulkan.so.1";

/// The archive must stay small enough to copy to a rented machine for a run of a few minutes.
const MOST_BYTES: u64 = 60_000_000;

/// Builds the kit's folder and its archive, in the target folder.
pub fn run() -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the kit is for Linux, and must be built there");
    let loader = command(&format!("cc -print-file-name={LOADER}")).read()?;
    let loader = Path::new(loader.trim());
    ensure!(loader.is_absolute(), "the kit carries Vulkan's loader; install {LOADER} (libvulkan1)");
    command("cargo build --release --features=wgpu")
        .args(PROGRAMS.map(|program| format!("--bin={program}")))
        .run()?;

    let (root, target) = (shell::root(), shell::target_folder()?);
    let stage = tempfile::tempdir_in(&target)?;
    let kit = stage.path().join(NAME);
    copy(loader, &kit.join("lib"))?;
    copy(&root.join("xtask/gpu-kit/run.py"), &kit)?;
    for file in command("git ls-files -z xtask/bench/peers").read()?.split_terminator('\0') {
        copy(&root.join(file), &kit.join("peers"))?;
    }
    for program in PROGRAMS {
        let built = target.join("release").join(program);
        command("strip -o").arg(kit.join(program)).arg(built).read()?;
    }
    fs::write(kit.join("COMMIT"), command("git describe --always --dirty").read()?)?;

    let archive = format!("{NAME}.tar.xz");
    // gzip's archive is half as large again, and xz's default level takes minutes.
    command("tar -cJf").args([&archive, NAME]).env("XZ_OPT", "-2").current_dir(&stage).read()?;
    let bytes = fs::metadata(stage.path().join(&archive))?.len();
    ensure!(bytes < MOST_BYTES, "the kit takes {bytes} bytes compressed, past its {MOST_BYTES}");
    if target.join(NAME).exists() {
        fs::remove_dir_all(target.join(NAME))?;
    }
    for name in [NAME, &archive] {
        fs::rename(stage.path().join(name), target.join(name))?;
    }
    eprintln!(
        "\nThe kit is {} ({:.1} MB). On the machine with the GPU:\n\n    \
         python3 -m tarfile -e {archive} && python3 {NAME}/run.py",
        target.join(&archive).display(),
        bytes as f64 / 1e6
    );
    Ok(())
}

fn copy(file: &Path, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let copied = fs::copy(file, folder.join(file.file_name().unwrap_or_default()));
    copied.map(drop).with_context(|| format!("cannot copy {}", file.display()))
}
