//! The whole program, on tiny data.

mod download;
// The other examples' tests use the rest of it.
#[allow(dead_code)]
#[path = "../../../tests/common/program.rs"]
mod program;
mod running;
#[allow(dead_code)]
#[path = "../../../tests/common/server.rs"]
mod server;
