//! Settings that many metrics share, and the builder methods for them.

use serde::Serialize;

/// What to do with a row of input that holds NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum NanPolicy {
    /// Refuse the batch with an error.
    #[default]
    Reject,
    /// Leave the row out, along with its weight. A row of infinities is never left out.
    Skip,
}

/// Whose choices a metric follows where libraries differ, as on absent classes, ties and 0/0.
///
/// Set it on a [`Task`](crate::classification::Task), or on a metric that has none. Where
/// TorchMetrics gives NaN for 0/0, the value stays undefined. A fill value overrides its other
/// answers to 0/0.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let task = Task::multiclass(3, Predictions::Labels);
/// let hamming = |task| HammingDistance::new(task).with_average(Average::Macro);
/// let batch = ([0, 1, 2], [0, 1, 1]); // class 2 is never the target
/// assert_eq!(hamming(task).evaluate(batch), Ok(Some(0.25)));
/// assert_eq!(hamming(task.with_convention(Convention::TorchMetrics)).evaluate(batch), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Convention {
    /// Each metric's own documentation holds.
    #[default]
    Standard,
    /// The values of TorchMetrics 1.9, to compare with results that came from it. The manual's page
    /// on metrics lists what changes.
    TorchMetrics,
}

impl Convention {
    pub(crate) fn is_standard(&self) -> bool {
        *self == Self::Standard
    }

    pub(crate) fn is_torchmetrics(self) -> bool {
        self == Self::TorchMetrics
    }

    /// The user's fill value, or else the number that TorchMetrics puts for 0/0 if it is followed.
    pub(crate) fn fill(self, fill: Option<f64>, theirs: f64) -> Option<f64> {
        fill.or(self.is_torchmetrics().then_some(theirs))
    }
}

/// Whether a higher or a lower value is the better one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Goal {
    /// Higher is better, as for accuracy.
    Maximize,
    /// Lower is better, as for a loss.
    Minimize,
}

macro_rules! with_fill {
    () => {
        $crate::options::with_fill!(fill);
    };
    ($($field:ident).+) => {
        /// Puts `value` wherever this metric would be undefined, also inside an average. A value
        /// that has diverged to an infinity or NaN is not undefined, and stays.
        #[must_use]
        pub fn with_fill(mut self, value: f64) -> Self {
            self.$($field).+ = Some(value);
            self
        }
    };
}

macro_rules! with_nan {
    ($($field:ident).+) => {
        /// Sets what happens to rows that hold NaN. By default they are an error.
        #[must_use]
        pub fn with_nan(mut self, policy: $crate::NanPolicy) -> Self {
            self.$($field).+ = policy;
            self
        }
    };
}

macro_rules! with_convention {
    ($($field:ident).+) => {
        /// Sets whose choices to follow where libraries differ.
        #[must_use]
        pub fn with_convention(mut self, convention: $crate::Convention) -> Self {
            self.$($field).+ = convention;
            self
        }
    };
}

macro_rules! per_class {
    () => {
        /// Reports one value for each class or label, in place of their average.
        #[must_use]
        pub fn per_class(self) -> $crate::wrappers::PerClass<Self> {
            $crate::wrappers::PerClass::new(self)
        }
    };
}

pub(crate) use {per_class, with_convention, with_fill, with_nan};
