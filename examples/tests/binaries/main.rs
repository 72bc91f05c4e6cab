//! Runs each program from end to end, on tiny problems.

mod burgers;
mod constrained;
mod dependencies;
mod flags;
mod hessian;
mod hyperopt;
#[cfg(unix)]
mod interrupt;
mod navigation;
mod optimize;
mod pinn;
#[path = "../common/program.rs"]
mod program;
mod sine;
