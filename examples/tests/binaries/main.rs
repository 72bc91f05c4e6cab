//! Runs each program from end to end, on tiny problems.

mod burgers;
mod constrained;
mod download;
mod flags;
mod hessian;
mod hyperopt;
#[cfg(unix)]
mod interrupt;
mod navigation;
mod omniglot;
mod optimize;
mod pinn;
mod program;
mod sine;
