//! The project's tasks: ci, leakcheck, bench and package.
