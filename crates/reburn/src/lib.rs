//! Derivatives of any order, streaming metrics and meta-learning for burn.
