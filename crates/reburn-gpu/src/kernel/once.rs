//! Works a register out once, for as long as its block is open.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::shader::Val;

/// Something that keeps the registers which it has worked out, under keys of type `K`.
pub trait Once<'b, K: Eq + Hash> {
    fn known(&mut self) -> &mut FxHashMap<K, Val<'b>>;

    /// The register that `key` stands for. `make` runs unless one is known and can be seen from here.
    fn once(&mut self, key: K, make: impl FnOnce(&mut Self) -> Val<'b>) -> Val<'b> {
        match self.known().get(&key) {
            Some(&known) if known.builder.is_visible(known) => known,
            _ => {
                let made = make(self);
                self.known().insert(key, made);
                made
            }
        }
    }
}
