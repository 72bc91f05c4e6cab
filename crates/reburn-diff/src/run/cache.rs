//! The process-wide cache of programs, and the working memory that they share.
//!
//! A transform records its closure on every call and looks the program up by what was recorded, so
//! a cached program is never stale. The least recently used ones leave first.
//!
//! A new shape needs a program of its own. Once a function has met a few, that is made from the
//! derivative and the tiles of the others, and is the program that it would be without them.
//!
//! A program has no working memory of its own. Each call borrows an arena, which stays for the next
//! call of any program, [compiled](crate::compile) or not. One limit bounds programs and arenas.
//!
//! ```
//! use reburn_diff::cache;
//!
//! cache::set_limits(64, 256 << 20);
//! assert!(cache::usage().entries <= 64);
//! ```

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use reburn_cpu::pool;
use rustc_hash::FxBuildHasher;

use crate::Error;
use crate::build::Precedents;
use crate::run::executable::{Executable, Placement};
use crate::run::families::Families;
use crate::run::gpu;
use crate::trace::recording::Recording;

const DEFAULT_ENTRIES: usize = 256;
const DEFAULT_BYTES: usize = 1 << 30;
/// Families only save time, so they get one part in this many of the bytes that a call can spare.
const FAMILY_SHARE: usize = 8;

/// What the cache holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The number of programs.
    pub entries: usize,
    /// An upper bound of their memory, what they leave for other shapes, the arenas that no call is
    /// using, and a GPU's captures.
    pub bytes: usize,
    /// How many programs this process has compiled.
    pub compilations: u64,
    /// How many of those reused the derivative of other shapes.
    pub reuses: u64,
}

/// Bounds the cache, at once. `bytes` covers the programs and all arenas between calls. A call
/// that needs a larger arena still runs, but allocates it each time.
///
/// The defaults are 256 programs and 1 GiB. Until this is called, the largest arena that a live
/// [`Compiled`](crate::Compiled) function needs may stay on top of that.
pub fn set_limits(entries: usize, bytes: usize) {
    let mut cache = lock();
    (cache.max_entries, cache.max_bytes) = (entries, Some(bytes));
    cache.trim();
}

/// What the cache holds now.
pub fn usage() -> Usage {
    let cache = lock();
    let bytes = cache.held() + pool::bytes() + gpu::captured_bytes();
    let Cache { compilations, reuses, .. } = *cache;
    Usage { entries: cache.entries.len(), bytes, compilations, reuses }
}

/// Empties the cache, and frees every arena that no call is using. A [`Compiled`](crate::Compiled)
/// function keeps the code of its programs.
pub fn clear() {
    let mut cache = lock();
    (cache.entries, cache.bytes, cache.cached) = (LruCache::unbounded(), 0, Sizes::default());
    cache.families = Families::default();
    cache.trim();
    pool::clear();
    gpu::clear_captures();
}

/// Says that a program is in use, so that older programs make way for its arena.
pub(crate) struct Claim(usize);

impl Claim {
    /// `None` for a program without an arena.
    pub fn new(executable: &Executable) -> Option<Self> {
        let bytes = Some(executable.arena_bytes()).filter(|&bytes| bytes > 0)?;
        let mut cache = lock();
        cache.claimed.insert(bytes);
        cache.trim();
        Some(Self(bytes))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut cache = lock();
        cache.claimed.remove(self.0);
        cache.trim();
    }
}

/// Sizes of arenas, each with the number of programs that need it.
#[derive(Default)]
struct Sizes(BTreeMap<usize, usize>);

impl Sizes {
    fn insert(&mut self, bytes: usize) {
        *self.0.entry(bytes).or_default() += 1;
    }

    fn remove(&mut self, bytes: usize) {
        match self.0.get_mut(&bytes) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.0.remove(&bytes),
        }
    }

    fn largest_within(&self, limit: usize) -> usize {
        self.0.range(..=limit).next_back().map_or(0, |(&bytes, _)| bytes)
    }
}

struct Entry {
    recording: Recording,
    executable: Arc<Executable>,
    bytes: usize,
}

struct Cache {
    /// By hash. An entry is compared in full before it is used.
    entries: LruCache<u64, Arc<Entry>>,
    /// What the entries hold, which is no arena.
    bytes: usize,
    families: Families,
    /// The arenas that the entries need.
    cached: Sizes,
    /// The arenas of the calls under way, and of what compiled functions remember.
    claimed: Sizes,
    max_entries: usize,
    /// `None` until the user sets it.
    max_bytes: Option<usize>,
    compilations: u64,
    reuses: u64,
}

impl Cache {
    /// All but the arenas and captures.
    fn held(&self) -> usize {
        self.bytes + self.families.bytes()
    }

    fn limit(&self) -> usize {
        self.max_bytes.unwrap_or(DEFAULT_BYTES)
    }

    fn insert(&mut self, hash: u64, entry: Entry) {
        self.bytes += entry.bytes;
        self.cached.insert(entry.executable.arena_bytes());
        if let Some(replaced) = self.entries.put(hash, Arc::new(entry)) {
            self.forget(&replaced);
        }
    }

    fn forget(&mut self, entry: &Entry) {
        self.bytes -= entry.bytes;
        self.cached.remove(entry.executable.arena_bytes());
    }

    /// Evicts what is past the limits, and leaves the rest of the bytes to the arenas.
    fn trim(&mut self) {
        let limit = self.limit();
        // The newest program never makes way: it is likely to be the one that needs the arena.
        let beside_arena = limit - self.claimed.largest_within(limit);
        let newest = self.entries.peek_mru().map_or(0, |(_, entry)| entry.bytes);
        self.families.trim(self.max_entries, beside_arena.saturating_sub(newest) / FAMILY_SHARE);
        while (self.entries.len() > self.max_entries
            || self.held() > if self.entries.len() > 1 { beside_arena } else { limit })
            && let Some((_, entry)) = self.entries.pop_lru()
        {
            self.forget(&entry);
        }
        let [cached, claimed] =
            [&self.cached, &self.claimed].map(|sizes| sizes.largest_within(usize::MAX));
        // Without this, a hot loop past the default would fault in all its pages on each call.
        let extra = if self.max_bytes.is_none() { claimed } else { 0 };
        pool::set_limits((limit - self.held()).saturating_add(extra), cached.max(claimed));
        gpu::limit_captures(limit - self.held());
    }
}

fn lock() -> MutexGuard<'static, Cache> {
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(|| {
        Mutex::new(Cache {
            entries: LruCache::unbounded(),
            bytes: 0,
            families: Families::default(),
            cached: Sizes::default(),
            claimed: Sizes::default(),
            max_entries: DEFAULT_ENTRIES,
            max_bytes: None,
            compilations: 0,
            reuses: 0,
        })
    });
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The program for a recording. If there is none, `make` makes it, and holds no lock meanwhile.
pub(crate) fn executable(
    recording: Recording,
    placement: Placement,
    make: impl FnOnce(&Recording, Placement, &mut Precedents) -> Result<Executable, Error>,
) -> Result<Arc<Executable>, Error> {
    let hash = FxBuildHasher.hash_one((&recording, &placement));
    let found = lock().entries.get(&hash).cloned();
    if let Some(entry) = found
        .filter(|entry| entry.executable.placement == placement && entry.recording == recording)
    {
        return Ok(entry.executable.clone());
    }

    let key = Families::key(&recording, &placement);
    let mut family = lock().families.take(key, &placement);
    let made = make(&recording, placement, &mut family.precedents).map(Arc::new);
    let reuses = std::mem::take(&mut family.precedents.templates.reuses);
    let entry = made.as_ref().ok().cloned().map(|executable| {
        let bytes = recording.bytes() + executable.bytes();
        Entry { recording, executable, bytes }
    });
    let mut cache = lock();
    cache.families.put(key, family);
    if let Some(entry) = entry {
        cache.compilations += 1;
        cache.reuses += reuses;
        if entry.bytes <= cache.limit() {
            cache.insert(hash, entry);
        }
    }
    cache.trim();
    made
}

#[cfg(test)]
mod tests {
    use burn::prelude::*;

    use super::{DEFAULT_BYTES, usage};
    use crate::{compile, cond};

    /// This needs a process in which nothing sets limits.
    #[test]
    fn by_default_only_a_compiled_function_keeps_an_arena_past_the_limit() {
        // The branch that needs the arena is never taken, so its pages are never touched.
        let vast = |x: Tensor<1>| x.expand([DEFAULT_BYTES / 4]).cumsum(0).max();
        let f = move |x: Tensor<1>| cond(&x.clone().lower_elem(0.0), vast, |x| x, &x);
        let (x, compiled) = (Tensor::ones([1], &reburn_test_support::flex()), compile(f));
        f(x.clone());
        assert!(usage().bytes < DEFAULT_BYTES);
        compiled.call(&x);
        assert!(usage().bytes > DEFAULT_BYTES);
        drop(compiled);
        assert!(usage().bytes < DEFAULT_BYTES);
    }
}
