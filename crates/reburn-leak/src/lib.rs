//! Measures memory growth, to prove that a loop stays flat.
//!
//! Install [`CountingAllocator`] in a test file of its own, and hand one iteration of the loop to
//! [`assert_flat`]:
//!
//! ```
//! use burn::prelude::*;
//! use reburn_leak::{CountingAllocator, assert_flat};
//!
//! #[global_allocator]
//! static ALLOCATOR: CountingAllocator = CountingAllocator::new();
//!
//! let device = Device::flex();
//! assert_flat(&device, || {
//!     let _ = Tensor::<1>::ones([100], &device).exp().sum();
//! });
//! ```
//!
//! [`LeakCheck`] sets the length of the run and returns a [`Report`]. [`measure`] and
//! [`live_bytes`] read the same counters directly.
//!
//! The counters cover the whole process, so that a leak on a worker thread is seen. Checks take
//! turns, but any other test that runs beside one disturbs it.

mod allocator;
mod check;
mod error;
mod report;
mod sample;

pub use allocator::{CountingAllocator, HeapUse, live_bytes, measure};
pub use check::{LeakCheck, assert_flat};
pub use error::Error;
pub use report::Report;
pub use sample::{Sample, device_bytes, resident_bytes};
