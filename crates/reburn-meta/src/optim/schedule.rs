//! Factors that change with the step, to multiply a hyperparameter by.
//!
//! The step `t` counts from 0, and is a tensor, so a scheduled loop is still one program.
//!
//! ```
//! use reburn_meta::optim::{schedule, sgd};
//!
//! // Warm up to 0.1 over five steps, while decaying to nothing over a hundred.
//! let optimizer = sgd(schedule::linear(0.0, 1.0, 5) * schedule::cosine(100) * 0.1);
//! ```

use std::f64::consts::PI;

use burn::prelude::*;

use super::Hyper;

/// Any function of the step, which it gets as a one-element tensor.
pub fn from_fn(schedule: impl Fn(Tensor<1>) -> Tensor<1> + Send + Sync + 'static) -> Hyper {
    Hyper::from_fn(move |step, leaf| schedule(step.count(leaf)))
}

/// A straight line from `start` to `end` over `steps` steps, then `end`.
///
/// # Panics
///
/// If `steps` is zero, as do the other schedules.
#[track_caller]
pub fn linear(start: f64, end: f64, steps: usize) -> Hyper {
    polynomial(start, end, steps, 1.0)
}

/// `end + (start - end) (1 - t / steps)^power`, then `end`.
#[track_caller]
pub fn polynomial(start: f64, end: f64, steps: usize, power: f64) -> Hyper {
    over(steps, move |done| (-done + 1.0).powf_scalar(power) * (start - end) + end)
}

/// Half a cosine wave from 1 to 0 over `steps` steps, then 0.
#[track_caller]
pub fn cosine(steps: usize) -> Hyper {
    over(steps, |done| ((done * PI).cos() + 1.0) / 2.0)
}

/// `decay^t`.
///
/// # Panics
///
/// If `decay` isn't positive.
#[track_caller]
pub fn exponential(decay: f64) -> Hyper {
    assert!(decay > 0.0, "schedule::exponential: the decay is {decay}; it must be above 0");
    from_fn(move |step| (step * decay.ln()).exp())
}

/// A function of the fraction of `steps` that is done.
#[track_caller]
fn over(steps: usize, shape: impl Fn(Tensor<1>) -> Tensor<1> + Send + Sync + 'static) -> Hyper {
    assert!(steps > 0, "a schedule needs at least one step");
    from_fn(move |step| shape((step / steps as f64).clamp_max(1.0)))
}
