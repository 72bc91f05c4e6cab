//! Keeps the manual whole.
