//! The example's parts and the whole program, on a tiny model.

mod download;
mod encoder;
mod files;
mod learning;
// The other examples' tests use the rest of it.
#[allow(dead_code)]
#[path = "../../../tests/binaries/program.rs"]
mod program;
mod running;
mod tables;
mod tiny;
