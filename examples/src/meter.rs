//! Counts what a GPU is asked to do. Unlike a time, a count means the same on a software adapter.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use burn::prelude::*;
use serde::Serialize;

use self::runtime::Runtime;

/// Reads a GPU's launches, and its own count of the bytes in use.
///
/// Memory is measured from what was in use when the meter was made. So a meter that is made before
/// a function's first call sees, in later calls too, the buffers that the function keeps.
///
/// CubeCL has one observer for the whole process, so nothing else may use a GPU meanwhile. It is not
/// told of the launches of a captured graph that is replayed.
///
/// ```
/// use burn::prelude::*;
/// use reburn_examples::{Backend, meter::Meter};
///
/// assert!(Meter::new(&Device::flex())?.is_none());
/// let Ok(device) = Backend::Wgpu.device() else { return Ok(()) };
/// let x = Tensor::<1>::ones([1024], &device);
/// let meter = Meter::new(&device)?.unwrap();
/// let usage = meter.read(|| drop([x.clone().sin(), x.clone().cos()]))?;
/// assert_eq!((usage.launches(), usage.peak), (2, 2 * 4096));
/// # anyhow::Ok(())
/// ```
pub struct Meter {
    device: Device,
    runtime: Runtime,
    baseline: u64,
}

/// What some work asked of a GPU.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// How often each kernel was launched.
    pub kernels: BTreeMap<&'static str, usize>,
    /// The most bytes in use at any launch or at the end, beyond those when the meter was made.
    pub peak: u64,
}

impl Usage {
    /// The launches of all kernels.
    pub fn launches(&self) -> usize {
        self.kernels.values().sum()
    }
}

/// What runs a GPU's kernels.
#[derive(Clone, Debug, Serialize)]
pub struct Adapter {
    /// As its driver names it.
    pub name: String,
    /// The graphics API that wgpu picked. Without a Vulkan driver that may be OpenGL, as `gl`.
    pub api: &'static str,
    /// Whether the CPU stands in for a card.
    pub software: bool,
}

impl Meter {
    /// A meter for `device`, or `None` if that is a CPU backend's.
    ///
    /// # Errors
    ///
    /// If the device fails.
    pub fn new(device: &Device) -> Result<Option<Self>> {
        let device = device.clone().without_autodiff();
        let Some(runtime) = Runtime::of(&device) else { return Ok(None) };
        finish(&device)?;
        Ok(Some(Self { baseline: runtime.bytes_in_use(), device, runtime }))
    }

    /// The device's adapter.
    pub fn adapter(&self) -> Adapter {
        self.runtime.adapter()
    }

    /// Runs `work` to its end on the device, and counts. That slows each launch, so don't time it.
    ///
    /// # Errors
    ///
    /// If the device fails.
    pub fn read(&self, work: impl FnOnce()) -> Result<Usage> {
        finish(&self.device)?;
        let shared = Arc::new(Mutex::new(Usage::default()));
        let usage = shared.clone();
        let _observing = self.runtime.observe(move |kernel, bytes| {
            let mut usage = usage.lock().unwrap_or_else(PoisonError::into_inner);
            *usage.kernels.entry(kernel).or_default() += 1;
            usage.peak = usage.peak.max(bytes);
        });
        work();
        finish(&self.device)?;
        let usage = shared.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let peak = usage.peak.max(self.runtime.bytes_in_use()).saturating_sub(self.baseline);
        Ok(Usage { peak, ..usage })
    }

    /// How many of the process's streams have ever read from the device. Each thread has a stream, so
    /// work on a new thread reads nothing back if this stays the same.
    pub fn readers(&self) -> usize {
        self.runtime.readers()
    }

    /// Until the guard is dropped, the process's kernels are compiled, given their buffers and
    /// counted, but not run. Their results are then meaningless, so nothing may depend on them.
    #[must_use]
    pub fn skip_arithmetic(&self) -> impl Sized + use<> {
        self.runtime.dry_run()
    }
}

/// With burn's `fusion`, this also launches the operations that were only queued.
fn finish(device: &Device) -> Result<()> {
    device.sync().context("the device failed")
}

#[cfg(feature = "wgpu")]
mod runtime {
    use std::sync::Arc;

    use burn::backend::DispatchDevice;
    use burn::prelude::Device;
    use cubecl::MemoryScope;
    use cubecl::client::Client;
    use cubecl::dry_run::DryRun;
    use cubecl::logging::{LaunchObservation, LaunchObserver};
    use cubecl::wgpu::{AutoGraphicsApi, GraphicsApi};

    use super::Adapter;

    /// CubeCL's own client. With `fusion`, kernels are launched from the fusion server, where
    /// burn's `Device` would wait for that same server.
    pub struct Runtime(Client);

    struct Observer<F>(Runtime, F);

    impl<F: Fn(&'static str, u64) + Send + Sync> LaunchObserver for Observer<F> {
        fn launched(&self, kernel: &'static str) {
            self.1(kernel, self.0.bytes_in_use());
        }
    }

    impl Runtime {
        pub fn of(device: &Device) -> Option<Self> {
            match device.as_dispatch() {
                DispatchDevice::Cube(device) => Some(Self(device.client())),
                _ => None,
            }
        }

        pub fn adapter(&self) -> Adapter {
            let identity = &self.0.properties().identity;
            Adapter {
                name: identity.name.clone(),
                api: AutoGraphicsApi::backend().to_str(),
                software: identity.physical.is_none(),
            }
        }

        /// Leaves out the runtime's own staging buffers and uniforms.
        pub fn bytes_in_use(&self) -> u64 {
            let report = self.0.memory_report(MemoryScope::Device);
            report.streams.iter().map(|stream| stream.pools.usage().bytes_in_use).sum()
        }

        /// On wgpu every read goes through a staging buffer, from a pool of its stream's.
        pub fn readers(&self) -> usize {
            let streams = self.0.memory_report(MemoryScope::Device).streams;
            let memories = streams.iter().flat_map(|stream| &stream.auxiliary);
            let staging = memories.filter(|memory| memory.name.starts_with("Staging"));
            staging.filter(|it| it.pools.dynamic.iter().any(|pool| pool.pages_peak > 0)).count()
        }

        /// Until the guard is dropped, tells `launched` of each kernel and the bytes then in use.
        pub fn observe(
            &self,
            launched: impl Fn(&'static str, u64) + Send + Sync + 'static,
        ) -> LaunchObservation {
            LaunchObservation::new(Arc::new(Observer(Self(self.0.clone()), launched)))
        }

        pub fn dry_run(&self) -> DryRun {
            DryRun::new()
        }
    }
}

/// A build without wgpu has no GPU to read.
#[cfg(not(feature = "wgpu"))]
mod runtime {
    use burn::prelude::Device;

    use super::Adapter;

    pub enum Runtime {}

    impl Runtime {
        pub fn of(_: &Device) -> Option<Self> {
            None
        }

        pub fn adapter(&self) -> Adapter {
            match *self {}
        }

        pub fn bytes_in_use(&self) -> u64 {
            match *self {}
        }

        pub fn readers(&self) -> usize {
            match *self {}
        }

        pub fn observe(&self, _: impl Fn(&'static str, u64)) -> &Self {
            self
        }

        pub fn dry_run(&self) -> Self {
            match *self {}
        }
    }
}
