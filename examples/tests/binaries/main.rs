//! Runs each program from end to end, on tiny problems.

mod burgers;
mod constrained;
mod download;
mod flags;
mod hessian;
mod hyperopt;
mod omniglot;
mod optimize;
mod pinn;
mod program;
mod sine;
