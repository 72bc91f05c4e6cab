//! Refuses what wouldn't fit in memory, since a failed allocation aborts the process.

use std::hint::black_box;
use std::sync::LazyLock;

use sysinfo::System;

use crate::Result;
use crate::error::ensure;

/// Below this many bytes nothing is checked, so ordinary metrics never ask the system anything.
pub(crate) const SMALL: f64 = 1e6;

/// The machine's memory or its container's limit, with swap. Zero where the system doesn't tell.
static CAPACITY: LazyLock<u64> = LazyLock::new(|| {
    let mut system = System::new();
    system.refresh_memory();
    let memory = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    memory + system.total_swap()
});

/// The memory that settings ask for, whatever the data. Bytes are floats, which can't overflow.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// The bytes of a state that has seen nothing.
    pub(crate) state: f64,
    /// The further bytes that reading a value takes, with the value's own.
    pub(crate) reading: f64,
    /// The settings at fault, such as "50000 classes".
    pub(crate) cause: String,
}

impl Footprint {
    /// A state that keeps a `State` for each of `count` things, and a reading that takes a `Value`.
    pub(crate) fn each<State, Value>(count: usize, things: &str) -> Self {
        let [state, reading] =
            [size_of::<State>(), size_of::<Value>()].map(|bytes| bytes as f64 * count as f64);
        Self { state, reading, cause: format!("{count} {things}") }
    }

    /// This much for each of `count` things.
    pub(crate) fn times(self, count: usize, things: &str) -> Self {
        let cause = format!("{} by {count} {things}", self.cause);
        Self { state: self.state * count as f64, reading: self.reading * count as f64, cause }
    }

    /// Both, with the cause of the larger.
    pub(crate) fn and(self, other: Self) -> Self {
        let (state, reading) = (self.state + other.state, self.reading + other.reading);
        Self { state, reading, ..if other.total() > self.total() { other } else { self } }
    }

    /// The same bytes, taken only while a value is read.
    pub(crate) fn while_reading(self) -> Self {
        Self { state: 0.0, reading: self.total(), ..self }
    }

    /// Fails unless there is room for `more` states and a reading, beside the `held` states.
    pub(crate) fn check(&self, held: usize, more: usize) -> Result<()> {
        let wanted = self.state * more as f64 + self.reading;
        let total = self.state * held as f64 + wanted;
        ensure!(
            total < SMALL || (machine_has(total) && can_allocate(wanted)),
            Config,
            "{} need {:.1} GB of memory, which this process can't have; give fewer, or allow it more",
            self.cause,
            total / 1e9
        );
        Ok(())
    }

    /// Fails unless there is room for so many copies of a state, beside that state.
    pub(crate) fn check_copies(&self, copies: usize) -> Result<()> {
        Self { reading: 0.0, ..self.clone() }.check(1, copies)
    }

    fn total(&self) -> f64 {
        self.state + self.reading
    }
}

/// The allocator may promise more than there is, and the process is then killed when it writes.
fn machine_has(bytes: f64) -> bool {
    *CAPACITY == 0 || bytes <= *CAPACITY as f64
}

/// Finds the process's own limits. No page is touched, so it is quick for any size.
fn can_allocate(bytes: f64) -> bool {
    let mut probe = Vec::<u8>::new();
    let granted = probe.try_reserve_exact(bytes as usize).is_ok();
    // The compiler may otherwise take an unused allocation for granted.
    black_box(&probe);
    granted
}
