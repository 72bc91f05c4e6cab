//! What a program is compiled for.

use reburn_plan::{Hardware, Threads};

use crate::kernels::fused::MAX_MAPS;

/// About 50 µs, which is several times what it takes to hand work to another thread.
const GRAIN: usize = 150_000;
/// With that grain, a little over half of a small second-level cache. The two shrink together, so
/// that small arrays can be planned like large ones.
const CACHE_PER_GRAIN: usize = 2;

/// An instruction set that the kernels are built for. All share one source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// Plain Rust on 128-bit arrays.
    Portable,
    /// AVX2 with FMA.
    Avx2,
    /// AVX-512.
    Avx512,
    /// NEON.
    Neon,
}

impl Level {
    /// The levels that this processor has, slowest first.
    pub fn available() -> Vec<Self> {
        let all = [Self::Portable, Self::Avx2, Self::Avx512, Self::Neon];
        all.into_iter().filter(|level| level.is_available()).collect()
    }

    fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => pulp::x86::V3::is_available(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => pulp::x86::V4::is_available(),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => pulp::aarch64::Neon::is_available(),
            _ => false,
        }
    }

    /// The level at which to copy packed rows of this many bytes. A vector that straddles two cache
    /// lines costs more than two that don't.
    pub(crate) fn for_rows(self, bytes: usize) -> Self {
        let halves = self == Self::Avx512 && bytes % 64 == 32 && Self::Avx2.is_available();
        if halves { Self::Avx2 } else { self }
    }

    /// The size of a vector.
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::Portable | Self::Neon => 16,
            Self::Avx2 => 32,
            Self::Avx512 => 64,
        }
    }
}

/// Choices for [`Routine::compile_with`](crate::Routine::compile_with).
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Always one that the processor has: the kernels rely on that.
    level: Level,
    threads: Threads,
    grain: usize,
}

impl Default for Options {
    fn default() -> Self {
        let level = Level::available().pop().unwrap_or(Level::Portable);
        Self { level, threads: Threads::Ask(rayon::current_num_threads), grain: GRAIN }
    }
}

impl Options {
    /// Uses this instruction set in place of the processor's best.
    ///
    /// # Panics
    ///
    /// If it is not among [`Level::available`].
    pub fn with_level(self, level: Level) -> Self {
        assert!(level.is_available(), "this processor lacks {level:?}; see Level::available()");
        Self { level, ..self }
    }

    /// Splits work this many ways at most. The default is the size of rayon's current pool.
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads: Threads::Exactly(threads.max(1)), ..self }
    }

    /// Sets the least work, in estimated cycles, that is worth a thread. Tiles scale with it.
    pub fn with_grain(self, cycles: usize) -> Self {
        Self { grain: cycles.max(1), ..self }
    }

    /// The instruction set.
    pub fn level(&self) -> Level {
        self.level
    }

    /// This engine, as the planner needs to know it.
    pub fn hardware(&self) -> Hardware {
        let Self { level, threads, grain } = *self;
        let cache_bytes = grain.saturating_mul(CACHE_PER_GRAIN);
        Hardware { vector_bytes: level.bytes(), loop_len: MAX_MAPS, grain, cache_bytes, threads }
    }
}
