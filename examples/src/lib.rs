//! Example programs for reburn.
