//! Meta-learning for burn on reusable inner learners.
//!
//! It works with any `#[derive(Module)]` model, and is written on `reburn-diff`'s public transforms
//! alone. Each layer is built from the ones below it, and is usable by itself:
//!
//! | To | Use |
//! |---|---|
//! | run a whole experiment, with validation and checkpoints | [`Trainer`] |
//! | get meta-gradients and scores from one of eleven algorithms | [`AlgorithmConfig`], [`MetaLearner`] |
//! | write an algorithm of your own | [`Algorithm`] |
//! | differentiate through an inner loop | [`Learner`], [`MetaGradient`] |
//! | differentiate through an optimizer's step | [`optim`] |
//! | differentiate a black-box solver | [`Implicit`], [`LinearSolver`] |
//! | differentiate what has no derivative | [`ZeroOrder`] |
//!
//! The default features `images`, `zip`, `curves` and `progress` bring image folders, zip archives
//! of them, the trainer's `curve.svg` and its progress bar. Switching one off drops its
//! dependencies and removes no item: loading images is then an error, and nothing is drawn.

/// What reburn's own programs share with the trainer. Not part of the interface.
#[doc(hidden)]
pub mod __output;
mod algorithms;
mod batch;
mod error;
mod examples;
mod implicit;
mod learner;
mod leaves;
mod limit;
mod meta_learner;
mod mode;
mod model;
mod objective;
pub mod optim;
mod origin;
mod precision;
mod repeat;
mod solve;
pub mod tasks;
mod trainer;
mod zero_order;

use reburn_diff::{Settings, Statistics, Tape};

pub use algorithms::{Algorithm, AlgorithmConfig, Method};
pub use batch::{Task, Tasks};
pub use error::Error;
pub use examples::{ExampleTree, Examples};
pub use implicit::Implicit;
pub use learner::{Learner, LearnerConfig, MetaGradient};
pub use meta_learner::{Estimate, MetaLearner, PendingLoss, Score};
pub use model::{MetaModel, Network};
pub use objective::{Mask, Normalization, Objective};
pub use solve::{LinearSolver, Solution, SolveStatus};
pub use trainer::{
    Best, Criterion, LogEntry, OuterOptimizer, Progress, Stop, Trained, Trainer, TrainerConfig,
};
pub use zero_order::{Estimator, ZeroOrder};

/// Runs transforms that put nothing on burn's tape and leave running statistics alone.
fn off_tape<T>(transforms: impl FnOnce() -> T) -> T {
    Settings::current().with_tape(Tape::Off).with_statistics(Statistics::Discard).scope(transforms)
}
