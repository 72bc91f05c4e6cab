//! The process-wide cache of programs.
//!
//! A transform records its closure on every call and looks the program up by what was recorded, so
//! a cached program is never stale. The least recently used ones leave first.
//!
//! ```
//! use reburn_diff::cache;
//!
//! cache::set_limits(64, 256 << 20);
//! assert!(cache::usage().entries <= 64);
//! ```

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use rustc_hash::FxBuildHasher;

use crate::Error;
use crate::program::{Executable, Placement};
use crate::trace::recording::Recording;

/// What the cache holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The number of programs.
    pub entries: usize,
    /// An upper bound of their memory, working space included.
    pub bytes: usize,
    /// How many programs this process has compiled.
    pub compilations: u64,
}

/// Bounds the cache, at once. The defaults are 256 programs and 1 GiB.
pub fn set_limits(entries: usize, bytes: usize) {
    let mut cache = lock();
    (cache.max_entries, cache.max_bytes) = (entries, bytes);
    cache.trim();
}

/// What the cache holds now.
pub fn usage() -> Usage {
    let cache = lock();
    Usage { entries: cache.entries.len(), bytes: cache.bytes, compilations: cache.compilations }
}

/// Empties the cache. A [`Compiled`](crate::Compiled) function keeps the programs that it uses.
pub fn clear() {
    let mut cache = lock();
    (cache.entries, cache.bytes) = (LruCache::unbounded(), 0);
}

struct Entry {
    recording: Recording,
    executable: Arc<Executable>,
    bytes: usize,
}

struct Cache {
    /// By hash. An entry is compared in full before it is used.
    entries: LruCache<u64, Arc<Entry>>,
    bytes: usize,
    max_entries: usize,
    max_bytes: usize,
    compilations: u64,
}

impl Cache {
    fn trim(&mut self) {
        while self.entries.len() > self.max_entries || self.bytes > self.max_bytes {
            self.bytes -= self.entries.pop_lru().map_or(self.bytes, |(_, entry)| entry.bytes);
        }
    }
}

fn lock() -> MutexGuard<'static, Cache> {
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(|| {
        Mutex::new(Cache {
            entries: LruCache::unbounded(),
            bytes: 0,
            max_entries: 256,
            max_bytes: 1 << 30,
            compilations: 0,
        })
    });
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The program for a recording. Compiling holds no lock.
pub(crate) fn executable(
    name: &'static str,
    recording: Recording,
    placement: Placement,
) -> Result<Arc<Executable>, Error> {
    use burn::backend::DeviceOps;
    let Placement { device, engine, tracked, size_limit } = &placement;
    let hash = FxBuildHasher.hash_one((
        &recording,
        device.as_dispatch().id(),
        engine,
        tracked,
        size_limit,
    ));
    let found = lock().entries.get(&hash).cloned();
    if let Some(entry) = found
        .filter(|entry| entry.executable.placement == placement && entry.recording == recording)
    {
        return Ok(entry.executable.clone());
    }

    let executable = Arc::new(Executable::new(name, &recording, placement)?);
    let bytes = recording.bytes() + executable.bytes();
    let mut cache = lock();
    cache.compilations += 1;
    if bytes <= cache.max_bytes {
        let replaced = cache
            .entries
            .put(hash, Arc::new(Entry { recording, executable: executable.clone(), bytes }));
        cache.bytes = cache.bytes + bytes - replaced.map_or(0, |entry| entry.bytes);
        cache.trim();
    }
    Ok(executable)
}
