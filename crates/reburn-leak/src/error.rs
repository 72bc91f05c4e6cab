//! Why a measurement could not be made.

use burn::tensor::ExecutionError;

/// Why a measurement could not be made. A leak is not an error: see [`Report`](crate::Report).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program's global allocator isn't [`CountingAllocator`](crate::CountingAllocator).
    #[error(
        "the heap can't be measured, because the counting allocator isn't installed; add this to \
         the test file or binary:\n\n    #[global_allocator]\n    static ALLOCATOR: \
         CountingAllocator = CountingAllocator::new();"
    )]
    AllocatorMissing,
    /// The run is too short to show growth.
    #[error(
        "leak check: {iterations} iterations with a warm-up of {warm_up} can't show growth; warm \
         up for at least one iteration, and run at least twice as many in all"
    )]
    #[non_exhaustive]
    TooShort {
        /// The length of the run.
        iterations: usize,
        /// The length of its warm-up.
        warm_up: usize,
    },
    /// The device failed while finishing its queued work.
    #[error("leak check: the device failed to finish its work: {0}")]
    Device(#[from] ExecutionError),
}
