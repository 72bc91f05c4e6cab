//! The Tree derive macro of reburn.
