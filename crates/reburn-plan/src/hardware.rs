//! What an engine tells the planner of itself.

use std::ops::Range;

/// All that a plan depends on, besides its graph.
#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    /// The size of the operands of one arithmetic instruction: eight or more.
    pub vector_bytes: usize,
    /// The most elementwise instructions that one loop can hold.
    pub loop_len: usize,
    /// The least work, in estimated cycles, that is worth a thread: one or more.
    pub grain: usize,
    /// The bytes that one thread can count on finding in its core's cache. Tiles scale with it.
    pub cache_bytes: usize,
    /// The most ways to split work.
    pub threads: Threads,
}

/// A number of threads, which is one or more.
#[derive(Clone, Copy, Debug)]
pub enum Threads {
    /// So many.
    Exactly(usize),
    /// As many as this says. It is asked only for large work, so small programs never start a pool.
    Ask(fn() -> usize),
}

impl Hardware {
    /// How many threads this much work deserves.
    pub fn threads_for(&self, cycles: usize) -> usize {
        match (cycles / self.grain, self.threads) {
            (0 | 1, _) => 1,
            (most, Threads::Exactly(threads)) => most.min(threads),
            (most, Threads::Ask(threads)) => most.min(threads()),
        }
    }
}

/// Part `index` of `0..count` cut evenly into `parts`, of which the first are the longer.
#[inline]
pub fn part(count: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (count / parts) + index.min(count % parts);
    start(index)..start(index + 1)
}
