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

impl Sample {
    pub(crate) fn take(iteration: usize, device: Option<&Device>) -> Result<Self, Error> {
        // Queued work holds buffers that are about to be freed.
        device.map(Device::sync).transpose()?;
        let device = device.and_then(Device::memory_pool_usage).map(|pool| pool.bytes_in_use);
        let resident = resident_bytes();
        Ok(Self { iteration, heap: allocator::live(), device, resident })
    }
}
