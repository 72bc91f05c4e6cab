//! The crate's error type.

use std::fmt::Display;

/// The result of an operation on a metric.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with the values at fault and the remedy.
///
/// An operation that fails leaves the metric as it was.
///
/// ```
/// use reburn_metrics::{ErrorKind, prelude::*};
///
/// let accuracy = Accuracy::new(Task::multiclass(3, Predictions::Labels));
/// let error = accuracy.evaluate(([0, 1], [0, 7])).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Value);
/// assert!(error.to_string().contains("targets hold 7 in row 1"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is out of range, doesn't suit the metric, or needs more memory than there is.
    Config,
    /// The inputs' shapes don't fit each other or the metric.
    Shape,
    /// An input holds a value that the metric can't take, such as a label out of range.
    Value,
    /// The other side of a merge or a load is configured differently.
    Mismatch,
    /// A saved state is damaged, or comes from a newer version.
    Format,
    /// A tensor could not be read from its device.
    Device,
    /// A file could not be read or written.
    Io,
}

impl Error {
    /// An error for a metric of your own to return.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Says where the error happened.
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self { kind: self.kind, message: format!("{place}: {}", self.message) }
    }
}

/// Returns an error of the given kind unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
