//! What can go wrong.

use std::io;
use std::path::{Path, PathBuf};

use crate::SolveStatus;
use crate::tasks::TasksError;

/// A failure of a learner, a solver or the trainer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Settings that are out of range, or don't fit each other or the model.
    #[error("{0}")]
    Config(String),

    /// Tasks whose tensors don't fit each other or the objective.
    #[error("{0}")]
    Tasks(String),

    /// Classes that could not be read, split or sampled.
    #[error(transparent)]
    Classes(#[from] TasksError),

    /// A linear solve that failed.
    #[error(
        "{solver} {status}: the relative residual is {residual:.3e} after {steps} steps, against \
         a tolerance of {tolerance:.1e}; try a solver that suits the matrix (conjugate gradients \
         need a symmetric definite one), more steps, or damping"
    )]
    #[non_exhaustive]
    Solve {
        /// Which solver.
        solver: String,
        /// How it ended.
        status: SolveStatus,
        /// `‖b - A x‖ / ‖b‖`.
        residual: f64,
        /// The residual that was asked for.
        tolerance: f64,
        /// The number of steps taken.
        steps: usize,
    },

    /// A black-box solver whose answer doesn't solve its problem.
    #[error(
        "the solver's answer leaves a residual of {residual:.3e}, above the tolerance of \
         {tolerance:.1e}, so its implicit derivative would be wrong; solve more exactly"
    )]
    #[non_exhaustive]
    NotASolution {
        /// The residual's largest element.
        residual: f64,
        /// The largest that was allowed.
        tolerance: f64,
    },

    /// An outer loss or a meta-gradient that is infinite or NaN. The step was not taken.
    #[error(
        "the meta-gradient{} is not finite (the loss is {loss}); lower the inner or the outer \
         rate, or look in the tasks for NaN or a label out of range",
        step.map(|step| format!(" of step {step}")).unwrap_or_default()
    )]
    #[non_exhaustive]
    NonFinite {
        /// The trainer's step, counted from 0.
        step: Option<usize>,
        /// The outer loss.
        loss: f64,
    },

    /// A device of a split meta-batch that failed, or stopped answering.
    #[error("device {index} of the meta-batch, {device}, failed: {reason}")]
    #[non_exhaustive]
    Device {
        /// Its position among the learner's devices.
        index: usize,
        /// Its description.
        device: String,
        /// What happened.
        reason: String,
    },

    /// A file that the trainer can't resume from, or won't overwrite.
    #[error("the checkpoint {} {problem}; it was left as it is", path.display())]
    #[non_exhaustive]
    Checkpoint {
        /// The file.
        path: PathBuf,
        /// What is wrong with it, and what to do.
        problem: String,
    },

    /// A failure of the function that gives the trainer its tasks.
    #[error("cannot get the tasks of step {step}: {source}")]
    #[non_exhaustive]
    TaskSource {
        /// The trainer's step, counted from 0.
        step: usize,
        /// The function's error.
        source: Box<dyn std::error::Error + Send + Sync>,
    },

    /// A failure of the function that gives the trainer its validation tasks.
    #[error("cannot get the validation tasks: {0}")]
    ValidationSource(#[source] Box<dyn std::error::Error + Send + Sync>),

    /// Metrics of the trainer's that are set up wrongly, or refuse a model's outputs.
    #[error("cannot compute the validation metrics: {0}")]
    Metrics(#[source] reburn_metrics::Error),

    /// A function that could not be traced, differentiated or run.
    #[error(transparent)]
    Transform(reburn_diff::Error),

    /// A file that could not be read or written.
    #[error("cannot {action} {}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was being done.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }
}

/// This crate's own errors pass through a transform as a callback's, and are unwrapped again.
impl From<reburn_diff::Error> for Error {
    fn from(error: reburn_diff::Error) -> Self {
        match error {
            reburn_diff::Error::Callback(source) => match source.downcast::<Self>() {
                Ok(own) => *own,
                Err(source) => Self::Transform(reburn_diff::Error::Callback(source)),
            },
            error => Self::Transform(error),
        }
    }
}

/// Returns early with an error of the given variant unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $variant:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::$variant(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

/// What the panicking twin of a `try_*` function does with its result.
#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T, Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
