//! Derivatives of any order, streaming metrics and meta-learning for burn.

pub use {reburn_diff as diff, reburn_leak as leak, reburn_meta as meta, reburn_metrics as metrics};
