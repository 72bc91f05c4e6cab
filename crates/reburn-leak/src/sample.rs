//! One reading of every kind of memory.

use burn::tensor::Device;
use serde::{Deserialize, Serialize};

use crate::{Error, allocator};

/// The memory in use between two iterations, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// How many iterations had finished.
    pub iteration: usize,
    /// Live heap.
    pub heap: usize,
    /// Live buffers in the device's pool. CPU backends have no pool: their tensors are on the heap.
    pub device: Option<u64>,
    /// The process's resident memory, where the system reports it.
    pub resident: Option<usize>,
}

/// The process's resident memory in bytes, where the system reports it.
///
/// It includes what C libraries and drivers hold, and freed pages that the allocator keeps. So it
/// moves in pages, and for reasons outside the program's control.
pub fn resident_bytes() -> Option<usize> {
    memory_stats::memory_stats().map(|stats| stats.physical_mem)
}

/// The bytes of live buffers in the device's pool, or `None` if it has no pool, as on a CPU.
///
/// It first waits for queued work, and empties the caches that the runtime keeps in the pool.
///
/// # Errors
///
/// If the device fails.
pub fn device_bytes(device: &Device) -> Result<Option<u64>, Error> {
    device.sync()?;
    device.memory_cleanup();
    device.sync()?;
    Ok(device.memory_pool_usage().map(|pool| pool.bytes_in_use))
}

impl Sample {
    pub(crate) fn take(iteration: usize, device: Option<&Device>) -> Result<Self, Error> {
        let device = device.map(device_bytes).transpose()?.flatten();
        let resident = resident_bytes();
        Ok(Self { iteration, heap: allocator::live(), device, resident })
    }
}
