//! The example's parts and the whole program, on a tiny model.

// Windows has no variable that moves the cache folder.
#[cfg(unix)]
mod download;
mod encoder;
mod files;
mod learning;
// The other examples' tests use the rest of it.
#[allow(dead_code)]
#[path = "../../../tests/common/program.rs"]
mod program;
mod running;
#[cfg(unix)]
#[path = "../../../tests/common/server.rs"]
mod server;
mod tables;
mod tiny;
