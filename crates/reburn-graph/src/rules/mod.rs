//! Each primitive's rules. They emit primitives, so transforms nest.
//!
//! A derivative is written once, as a jvp. Reverse mode transposes what the jvp emitted.

pub(crate) mod batch;
pub(crate) mod jvp;
pub(crate) mod transpose;

use crate::{Graph, Value};

/// The sum of two terms, where `None` is zero.
pub(crate) fn add(g: &mut Graph, a: Option<Value>, b: Option<Value>) -> Option<Value> {
    match (a, b) {
        (Some(a), Some(b)) => Some(g.add(a, b)),
        _ => a.or(b),
    }
}

impl Graph {
    /// The value, or zeros in the type of `like` for `None`.
    pub fn or_zeros(&mut self, value: Option<Value>, like: Value) -> Value {
        value.unwrap_or_else(|| self.fill_like(0.0, like))
    }
}
