//! Maps and sets as states.

use std::collections::{BTreeMap, BTreeSet};

use super::sealed::StoredKey;
use super::{State, Stored, Words, read_len};

/// What a map or a set in a state is indexed by: `i64`, `String`, or a pair of keys.
pub trait Key: StoredKey + Ord + Clone + Send + Sync + 'static {}

impl<K: StoredKey + Ord + Clone + Send + Sync + 'static> Key for K {}

impl StoredKey for i64 {
    fn write(&self, words: &mut Vec<u64>) {
        words.push(*self as u64);
    }

    fn read(words: &mut Words) -> Option<Self> {
        Some(*words.next()? as i64)
    }
}

/// Its length in bytes, and then its UTF-8 in little-endian words.
impl StoredKey for String {
    fn write(&self, words: &mut Vec<u64>) {
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        words.push(self.len() as u64);
        words.extend(self.as_bytes().chunks(8).map(word));
    }

    fn read(words: &mut Words) -> Option<Self> {
        let len = usize::try_from(*words.next()?).ok()?;
        let bytes = words.take(len.div_ceil(8)).flat_map(|word| word.to_le_bytes()).take(len);
        String::from_utf8(bytes.collect()).ok().filter(|text| text.len() == len)
    }
}

impl<A: Key, B: Key> StoredKey for (A, B) {
    fn write(&self, words: &mut Vec<u64>) {
        self.0.write(words);
        self.1.write(words);
    }

    fn read(words: &mut Words) -> Option<Self> {
        Some((A::read(words)?, B::read(words)?))
    }
}

/// Merges the states of equal keys.
impl<K: Key, S: State> Stored for BTreeMap<K, S> {
    const GROWS: bool = true;

    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(key, state)| self.entry(key.clone()).or_default().merge(state));
    }

    fn write(&self, words: &mut Vec<u64>) {
        words.push(self.len() as u64);
        for (key, state) in self {
            key.write(words);
            state.write(words);
        }
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        (0..read_len(words)?).try_for_each(|_| self.entry(K::read(words)?).or_default().read(words))
    }
}

/// Merges by union.
impl<K: Key> Stored for BTreeSet<K> {
    const GROWS: bool = true;

    fn merge(&mut self, other: &Self) {
        self.extend(other.iter().cloned());
    }

    fn write(&self, words: &mut Vec<u64>) {
        words.push(self.len() as u64);
        self.iter().for_each(|key| key.write(words));
    }

    fn read(&mut self, words: &mut Words) -> Option<()> {
        *self = (0..read_len(words)?).map(|_| K::read(words)).collect::<Option<_>>()?;
        Some(())
    }
}
