//! Derivatives of any order for ordinary burn code.
