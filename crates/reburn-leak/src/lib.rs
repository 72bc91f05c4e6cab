//! Measures memory growth, to prove that a loop stays flat.
