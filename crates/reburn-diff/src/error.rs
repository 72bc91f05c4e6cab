//! What can go wrong, and how it travels out of a closure.

use std::cell::Cell;
use std::panic::resume_unwind;

thread_local! {
    /// The outermost transform whose closure this thread is running, which catches what is raised.
    pub(crate) static CATCHER: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Why a transform was refused. Each message names the transform, the values and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument or a closure's result has the wrong shape, type or structure.
    #[error("{0}")]
    Mismatch(String),
    /// The tensors are on several devices, or on one that the chosen engine cannot use.
    #[error("{0}")]
    Device(String),
    /// The closure used an operation that cannot be traced.
    #[error("{0}")]
    Unsupported(String),
    /// The closure read the value of a traced tensor.
    #[error("{0}")]
    ReadsValue(String),
    /// The closure used a real tensor without [`constant`](crate::constant).
    #[error("{0}")]
    OutsideTensor(String),
    /// A traced tensor was used after the closure that made it had returned.
    #[error("{0}")]
    Escaped(String),
    /// The closure cut burn's tape where only [`stop_gradient`](crate::stop_gradient) can.
    #[error("{0}")]
    Detach(String),
    /// The derivative that was asked for does not exist.
    #[error("{0}")]
    NotDifferentiable(String),
    /// A gather, scatter or embedding met an index outside its axis.
    #[error("{0}")]
    IndexOutOfRange(String),
    /// A call would exceed the [size limit](crate::Settings::with_size_limit) or the
    /// [memory limit](crate::Settings::with_memory_limit), or its memory could not be allocated.
    #[error("{0}")]
    TooLarge(String),
    /// An iteration did not reach its tolerance.
    #[error("{0}")]
    NotConverged(String),
    /// [`check_grads`](crate::check_grads) found a wrong derivative.
    #[error("{0}")]
    Check(String),
    /// The function given to [`callback_checked`](crate::callback_checked) returned this error.
    #[error("{0}")]
    Callback(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub(crate) fn escaped(name: &str) -> Self {
        Self::Escaped(format!(
            "{name}: a traced tensor was used after the closure that made it had returned, or on \
             another thread; return it from that closure instead, for example as the auxiliary \
             output of `value_and_grad_with_aux`"
        ))
    }

    pub(crate) fn outside_tensor(name: &str) -> Self {
        Self::OutsideTensor(format!(
            "{name}: the closure uses a tensor or module from outside the transform; pass it as an \
         argument, or bring it in with `constant(&t)`, and make new tensors on `x.device()`"
        ))
    }

    /// Leaves the closure that is being traced. The enclosing transform returns the error.
    pub(crate) fn raise(self) -> ! {
        if CATCHER.get().is_some() && cfg!(panic = "unwind") {
            resume_unwind(Box::new(self))
        }
        panic!("{self}")
    }
}

/// What a transform does with the result of its `try_` twin.
#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T, Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) if CATCHER.get().is_some() => error.raise(),
        Err(error) => panic!("{error}"),
    }
}
