//! The program behind cargo xtask leakcheck.
