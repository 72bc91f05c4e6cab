//! The outcome of a check.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Sample;

/// Flat means growth below this many bytes for each iteration.
pub(crate) const TOLERANCE: f64 = 1.0;

/// What a [`LeakCheck`](crate::LeakCheck) found. It prints as one sentence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use = "a report fails nothing by itself: ask `leaks()`, or use `assert_flat`"]
pub struct Report {
    /// The iterations that ran, extensions included.
    pub iterations: usize,
    /// The iterations before the stretch that the slopes describe. If it is more than the warm-up
    /// that was asked for, memory was still moving then.
    pub warm_up: usize,
    /// The slope of the live heap.
    pub bytes_per_iteration: f64,
    /// The slope that the heap was held to. It is one byte, unless the heap wandered in a short run
    /// on a GPU: see [`LeakCheck::with_device`](crate::LeakCheck::with_device).
    pub tolerance: f64,
    /// The slope of the device's pool, if it has one.
    pub device_bytes_per_iteration: Option<f64>,
    /// The slope of resident memory, where the system reports it. It is too noisy to judge by, but
    /// it is the only figure that shows a leak in a driver or a C library.
    pub resident_bytes_per_iteration: Option<f64>,
    /// Readings from before the first iteration to after the last.
    pub samples: Vec<Sample>,
}

impl Report {
    /// Whether the heap or the device's pool grew.
    pub fn leaks(&self) -> bool {
        self.bytes_per_iteration >= self.tolerance
            || self.device_bytes_per_iteration.is_some_and(|slope| slope >= TOLERANCE)
    }

    /// Whether memory neither rose nor fell. A fall could hide a leak, so it isn't proof.
    pub(crate) fn is_level(&self) -> bool {
        let slopes = [self.bytes_per_iteration, self.device_bytes_per_iteration.unwrap_or(0.0)];
        slopes.iter().all(|slope| slope.abs() < TOLERANCE)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.leaks() { "leaks" } else { "flat" };
        write!(f, "{verdict}: {:.2} bytes of heap", self.bytes_per_iteration)?;
        if self.tolerance > TOLERANCE {
            write!(f, " (tolerance {:.2})", self.tolerance)?;
        }
        if let Some(slope) = self.device_bytes_per_iteration {
            write!(f, " and {slope:.2} of device memory")?;
        }
        write!(f, " per iteration, between iterations {} and {}", self.warm_up, self.iterations)
    }
}
