//! reburn's engine for GPUs.
