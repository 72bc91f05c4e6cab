//! What can go wrong.

use std::io;
use std::path::PathBuf;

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
