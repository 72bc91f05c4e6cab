//! The working memory of the whole process.
//!
//! A call borrows an arena, and writes each byte before it reads it. So any arena that is large
//! enough serves any program, and the pool never holds more of them than there were calls at once.

use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};

use reburn_graph::RunError;
use reburn_plan::LINE;

/// The bytes of the arenas that no call is using.
pub fn bytes() -> usize {
    lock().bytes
}

/// Keeps at most `total` bytes of idle arenas, and none larger than `each`, from now on.
pub fn set_limits(total: usize, each: usize) {
    let mut pool = lock();
    (pool.total, pool.each) = (total, each);
    trim(pool);
}

/// Frees the arenas that no call is using.
pub fn clear() {
    let mut pool = lock();
    let idle = std::mem::take(&mut pool.idle);
    pool.bytes = 0;
    drop((pool, idle));
}

/// The result of `attempt`, which allocates so many bytes. Idle arenas make way if they must.
///
/// # Errors
///
/// If it fails even then.
pub fn allocate<T>(bytes: usize, attempt: impl Fn() -> Option<T>) -> Result<T, RunError> {
    let again = || {
        clear();
        attempt()
    };
    attempt().or_else(again).ok_or(RunError::OutOfMemory { bytes })
}

/// An arena of up to so many bytes grows by `realloc`, which keeps the pages that it has touched.
/// A larger one is freed first, since some allocators would hold both copies at once.
const MAX_GROWN: usize = 256 << 20;

/// Bytes, with a spare [`LINE`] so that they can start on one. `realloc` would copy aligned memory.
#[derive(Default)]
struct Arena(Vec<MaybeUninit<u8>>);

impl Arena {
    fn bytes(&self) -> usize {
        self.0.len().saturating_sub(LINE)
    }

    /// With at least so many bytes, which is more than it has.
    fn grown(mut self, bytes: usize) -> Option<Self> {
        let len = bytes.checked_next_multiple_of(LINE)?.checked_add(LINE)?;
        self.0.try_reserve_exact(len - self.0.len()).ok()?;
        // SAFETY: there is room for that many, and they need no values.
        unsafe { self.0.set_len(len) };
        Some(self)
    }
}

struct Pool {
    /// From the shortest to the longest.
    idle: Vec<Arena>,
    bytes: usize,
    total: usize,
    each: usize,
}

fn lock() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> =
        Mutex::new(Pool { idle: Vec::new(), bytes: 0, total: usize::MAX, each: usize::MAX });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    /// The place of the first arena of at least so many bytes.
    fn position(&self, bytes: usize) -> usize {
        self.idle.partition_point(|arena| arena.bytes() < bytes)
    }

    fn remove(&mut self, at: usize) -> Arena {
        let arena = self.idle.remove(at);
        self.bytes -= arena.bytes();
        arena
    }
}

/// Short arenas leave first, since a long one can do their work. Freeing holds no lock.
fn trim(mut pool: MutexGuard<'_, Pool>) {
    let mut freed = Vec::new();
    while let Some(longest) = pool.idle.last() {
        let at = match longest.bytes() > pool.total.min(pool.each) {
            true => pool.idle.len() - 1,
            false if pool.bytes > pool.total => 0,
            false => break,
        };
        freed.push(pool.remove(at));
    }
    drop((pool, freed));
}

/// An arena, which goes back to the pool when this is dropped.
pub(crate) struct Loan(Arena);

impl Loan {
    /// The shortest idle arena that has so many bytes, or else the longest, made longer.
    pub fn new(bytes: usize) -> Result<Self, RunError> {
        let mut pool = lock();
        let at = pool.idle.len().checked_sub(1).map(|last| pool.position(bytes).min(last));
        let idle = at.map(|at| pool.remove(at));
        drop(pool);
        let reused = idle.and_then(|arena| match arena.bytes() {
            own if own >= bytes => Some(arena),
            own if own <= MAX_GROWN => arena.grown(bytes),
            _ => None,
        });
        reused.map_or_else(|| allocate(bytes, || Arena::default().grown(bytes)), Ok).map(Self)
    }

    pub fn start(&mut self) -> *mut u8 {
        let start = self.0.0.as_mut_ptr();
        start.wrapping_add(start.addr().wrapping_neg() % LINE).cast()
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let (mut pool, bytes) = (lock(), self.0.bytes());
        let at = pool.position(bytes);
        pool.idle.insert(at, std::mem::take(&mut self.0));
        pool.bytes += bytes;
        trim(pool);
    }
}
