//! What the programs of one function share between shapes.

use std::hash::BuildHasher;

use lru::LruCache;
use rustc_hash::FxBuildHasher;

use super::executable::Placement;
use crate::build::Precedents;
use crate::trace::recording::Recording;

/// The precedents of one function, for one placement.
pub(super) struct Family {
    placement: Placement,
    pub precedents: Precedents,
}

impl Family {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.precedents.bytes()
    }
}

/// The families that no thread is compiling for, each with its bytes.
pub(super) struct Families {
    /// Unlike functions may share one, which only costs them time.
    by_key: LruCache<u64, (Family, usize)>,
    bytes: usize,
}

impl Default for Families {
    fn default() -> Self {
        Self { by_key: LruCache::unbounded(), bytes: 0 }
    }
}

impl Families {
    /// A hash of what no shape changes.
    pub fn key(recording: &Recording, placement: &Placement) -> u64 {
        let Recording { operations, markers, tensors, .. } = recording;
        FxBuildHasher.hash_one((operations.len(), markers, tensors, placement))
    }

    /// Lends one out, or starts one.
    pub fn take(&mut self, key: u64, placement: &Placement) -> Family {
        self.remove(key).filter(|family| family.placement == *placement).unwrap_or_else(|| Family {
            placement: placement.clone(),
            precedents: Precedents::default(),
        })
    }

    /// If another thread has started one meanwhile, the larger stays.
    pub fn put(&mut self, key: u64, mut family: Family) {
        family.precedents.keep();
        let rivals = self.remove(key).into_iter().chain([family]);
        let sized = rivals.map(|family| (family.bytes(), family));
        let (bytes, family) = sized.max_by_key(|&(bytes, _)| bytes).expect("one was given");
        self.by_key.put(key, (family, bytes));
        self.bytes += bytes;
    }

    /// Drops the least recently used, until so many are left at most, of so many bytes.
    pub fn trim(&mut self, count: usize, bytes: usize) {
        while (self.by_key.len() > count || self.bytes > bytes)
            && let Some((_, (_, own))) = self.by_key.pop_lru()
        {
            self.bytes -= own;
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn remove(&mut self, key: u64) -> Option<Family> {
        let (family, bytes) = self.by_key.pop(&key)?;
        self.bytes -= bytes;
        Some(family)
    }
}
