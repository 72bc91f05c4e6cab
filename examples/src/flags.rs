//! The flags that every program takes.

use std::fmt;

use anyhow::{Result, ensure};
use burn::prelude::*;
use clap::{Args, ValueEnum};
use reburn::diff::{Engine, Settings};
use serde::Serialize;

/// A burn backend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// burn's pure-Rust CPU backend
    #[default]
    Flex,
    /// burn's older CPU backend
    Ndarray,
    /// A GPU; needs a build with `--features wgpu`
    Wgpu,
}

impl Backend {
    /// The name, as the flag spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Flex => "flex",
            Self::Ndarray => "ndarray",
            Self::Wgpu => "wgpu",
        }
    }

    /// The backend's default device, without autodiff.
    ///
    /// # Errors
    ///
    /// For wgpu, if this build lacks the `wgpu` feature or this machine has no adapter.
    pub fn device(self) -> Result<Device> {
        match self {
            Self::Flex => Ok(Device::flex()),
            #[allow(deprecated)]
            Self::Ndarray => Ok(Device::ndarray()),
            Self::Wgpu => wgpu_device(),
        }
    }
}

#[cfg(feature = "wgpu")]
fn wgpu_device() -> Result<Device> {
    use std::panic;

    // burn reports a missing adapter by panicking at the first operation, on a thread of its own.
    // Programs open their device before they start any work, so silencing the hook hides nothing.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let opened = panic::catch_unwind(|| {
        let device = Device::wgpu(burn::tensor::DeviceKind::DefaultDevice);
        Tensor::<1>::ones([1], &device).into_data();
        device
    });
    panic::set_hook(hook);
    opened.map_err(|_| {
        anyhow::anyhow!(
            "--backend wgpu: no usable graphics adapter was found; install a Vulkan, Metal or \
             DirectX 12 driver, or use --backend flex"
        )
    })
}

#[cfg(not(feature = "wgpu"))]
fn wgpu_device() -> Result<Device> {
    anyhow::bail!(
        "--backend wgpu: this program was built without wgpu; build it again with \
         `--features wgpu`, or use --backend flex"
    )
}

/// What runs the programs that the transforms build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum EngineChoice {
    /// reburn's fused kernels
    Compiled,
    /// The backend's own operations, one at a time
    Burn,
}

impl EngineChoice {
    /// The name, as the flag spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Compiled => "compiled",
            Self::Burn => "burn",
        }
    }

    /// The settings under which transforms use this engine.
    pub fn settings(self) -> Settings {
        Settings::new().with_engine(match self {
            Self::Compiled => Engine::Compiled,
            Self::Burn => Engine::Burn,
        })
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for EngineChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// `--backend` and `--engine`.
#[derive(Args, Clone, Copy, Debug)]
pub struct ComputeArgs {
    /// The burn backend that holds the tensors
    #[arg(long, value_enum, default_value_t)]
    pub backend: Backend,
    /// What computes the derivatives [default: compiled]
    #[arg(long, value_enum)]
    pub engine: Option<EngineChoice>,
}

impl ComputeArgs {
    /// The engine that was asked for, or else the compiled one.
    pub fn engine(&self) -> EngineChoice {
        self.engine.unwrap_or(EngineChoice::Compiled)
    }

    /// Opens the device, and runs `program` on it with the engine in force.
    ///
    /// # Errors
    ///
    /// If the device cannot be opened, or `program` fails.
    pub fn run<T>(&self, program: impl FnOnce(&Device) -> Result<T>) -> Result<T> {
        let device = self.backend.device()?;
        self.engine().settings().scope(|| program(&device))
    }
}

/// Refuses sizes that cannot fit, before a failed allocation aborts the program. `bytes` is what
/// the program itself will hold, as a sum of products; the transforms judge their own memory.
///
/// # Errors
///
/// If there is no room for that. The message asks for lower values of `flags`.
pub fn require_memory(flags: &str, bytes: &[&[usize]]) -> Result<()> {
    let product = |factors: &&[usize]| factors.iter().map(|&factor| factor as f64).product::<f64>();
    let bytes: f64 = bytes.iter().map(product).sum();
    ensure!(
        Settings::current().has_room_for(bytes as u64),
        "this run would take {:.1} GB, more than the memory allows; lower {flags}",
        bytes / 1e9
    );
    Ok(())
}

/// The flags of every example. `STEPS` is the program's default for `--steps`.
#[derive(Args, Clone, Copy, Debug)]
pub struct CommonArgs<const STEPS: usize> {
    /// Fixes every random draw
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// The number of optimisation steps
    // clap keeps `default_value_t` in a static, which all values of `STEPS` would share.
    #[arg(long, default_value = &*STEPS.to_string().leak())]
    pub steps: usize,
    /// Where to compute
    #[command(flatten)]
    pub compute: ComputeArgs,
    /// End with the results as one line of JSON
    #[arg(long)]
    pub json: bool,
}
