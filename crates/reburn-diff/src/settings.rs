//! Choices that apply to a whole call.

use std::cell::Cell;

/// What computes a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Engine {
    /// The compiled engine where it applies, and otherwise burn's.
    #[default]
    Auto,
    /// reburn's own kernels, for flex, ndarray and GPUs. Another device is an error, and so is a
    /// program that they cannot run, such as one with a `u64`. burn still computes a result whose
    /// `.backward()` goes through a `while_loop`.
    Compiled,
    /// burn's own operations, on any device.
    Burn,
}

/// Whether results go on burn's tape, for a later `.backward()`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tape {
    /// As `Keep`, except that a call which differentiates with respect to a module is `Off`.
    #[default]
    Auto,
    /// A result is tracked if an argument or a [`constant`](crate::constant) behind it is.
    Keep,
    /// No result is tracked.
    Off,
}

/// What becomes of the running statistics that a call computes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Statistics {
    /// They are written to the caller's module once the call has succeeded.
    #[default]
    Update,
    /// The caller's module stays as it was.
    Discard,
}

/// Settings for the transforms. Those in force at the outermost transform count.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{Engine, Settings, grad};
///
/// let x = Tensor::<1>::from_floats([3.0], &Device::flex());
/// let slope = Settings::new().with_engine(Engine::Burn).scope(|| grad(|x| x.square(), &x));
/// assert_eq!(slope.into_scalar::<f32>(), 6.0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    pub(crate) engine: Engine,
    pub(crate) tape: Tape,
    pub(crate) statistics: Statistics,
    pub(crate) limits: Limits,
}

/// The limits that the user has set, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Limits {
    /// On any one array.
    pub array: Option<u64>,
    /// On all that a call allocates at once.
    pub call: Option<u64>,
    /// The same, where the planner gives up time to keep within it.
    pub budget: Option<u64>,
}

thread_local! {
    static CURRENT: Cell<Settings> = const { Cell::new(Settings::new()) };
}

impl Default for Settings {
    fn default() -> Self {
        Self::new()
    }
}

impl Settings {
    /// The defaults: each enum's own, and limits that follow the machine's memory.
    pub const fn new() -> Self {
        Self {
            engine: Engine::Auto,
            tape: Tape::Auto,
            statistics: Statistics::Update,
            limits: Limits { array: None, call: None, budget: None },
        }
    }

    /// The settings in force on this thread.
    pub fn current() -> Self {
        CURRENT.get()
    }

    /// Chooses the engine.
    #[must_use]
    pub const fn with_engine(self, engine: Engine) -> Self {
        Self { engine, ..self }
    }

    /// Chooses whether results go on burn's tape.
    #[must_use]
    pub const fn with_tape(self, tape: Tape) -> Self {
        Self { tape, ..self }
    }

    /// Chooses whether running statistics are written back.
    #[must_use]
    pub const fn with_statistics(self, statistics: Statistics) -> Self {
        Self { statistics, ..self }
    }

    /// Refuses, before anything runs, a program that builds one array of more than this.
    ///
    /// The default is the machine's memory on flex and ndarray, and 8 GiB on other devices.
    #[must_use]
    pub const fn with_size_limit(self, bytes: u64) -> Self {
        Self { limits: Limits { array: Some(bytes), ..self.limits }, ..self }
    }

    /// Refuses, before anything runs, a program whose results and working memory together take
    /// more than this. It also stands for the size limit, unless that is set.
    ///
    /// On flex and ndarray the default is the machine's memory, or the size limit if that is more.
    /// The machine's memory is the limit of the process's control group, or else RAM and swap.
    /// burn doesn't tell how much memory other devices have, so there it has no default.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// use reburn_diff::{Error, Settings, try_hessian};
    ///
    /// let x = Tensor::<1>::ones([1000], &Device::flex());
    /// let hessian = || try_hessian(|x| x.exp().sum(), &x);
    /// let refusal = Settings::new().with_memory_limit(1 << 20).scope(hessian);
    /// assert!(matches!(refusal, Err(Error::TooLarge(_))));
    /// ```
    #[must_use]
    pub const fn with_memory_limit(self, bytes: u64) -> Self {
        Self { limits: Limits { call: Some(bytes), ..self.limits }, ..self }
    }

    /// Has each call's results and working memory fit in this many bytes, at the cost of time.
    ///
    /// The compiled engine works on fewer rows at a time, and on a CPU then computes values again in
    /// place of keeping them. If that is not enough, the call is refused with the least budget that can be
    /// met. burn's engine has one way to run a program, so there the budget is only a limit.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// use reburn_diff::{Error, Settings, compile, grad};
    ///
    /// let layers = |x: Tensor<1>| (0..60).fold(x, |x, _| (x.clone() - x.mean()).sin()).sum();
    /// let slope = |settings| compile(move |x| grad(layers, &x)).with_settings(settings);
    /// let x = Tensor::<1>::ones([25_000], &Device::flex());
    /// assert!(slope(Settings::new()).program(&x).peak_bytes() > 5 << 20);
    ///
    /// let lean = slope(Settings::new().with_memory_budget(4 << 20));
    /// assert!(lean.program(&x).peak_bytes() <= 4 << 20);
    /// let refusal = slope(Settings::new().with_memory_budget(1000)).try_call(&x);
    /// assert!(matches!(refusal, Err(Error::TooLarge(_))));
    /// ```
    #[must_use]
    pub const fn with_memory_budget(self, bytes: u64) -> Self {
        Self { limits: Limits { budget: Some(bytes), ..self.limits }, ..self }
    }

    /// Runs `body` with these settings in force on this thread.
    pub fn scope<R>(self, body: impl FnOnce() -> R) -> R {
        struct Restore(Settings);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _restore = Restore(CURRENT.replace(self));
        body()
    }
}
