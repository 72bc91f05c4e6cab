//! An estimate with its uncertainty.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A value with its confidence interval.
///
/// It prints as `0.9870 ± 0.0040`, or with both ends if they aren't equally far from the value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Interval {
    /// The estimate.
    pub value: f64,
    /// The interval's lower end.
    pub low: f64,
    /// The interval's upper end.
    pub high: f64,
    /// The estimate's standard error.
    pub standard_error: f64,
    /// How many samples it rests on.
    pub count: u64,
}

impl Interval {
    /// Half the distance between the two ends.
    pub fn half_width(&self) -> f64 {
        (self.high - self.low) / 2.0
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { value, low, high, .. }, digits) = (self, f.precision().unwrap_or(4));
        let lopsided = ((high - value) - (value - low)).abs() > 1e-6 * self.half_width();
        if lopsided {
            write!(f, "{value:.digits$} [{low:.digits$}, {high:.digits$}]")
        } else {
            write!(f, "{value:.digits$} ± {:.digits$}", self.half_width())
        }
    }
}

pub(crate) fn check_level(level: f64) -> crate::Result<()> {
    crate::error::ensure!(
        level > 0.0 && level < 1.0,
        Config,
        "the confidence level is {level}; give one between 0 and 1, such as 0.95"
    );
    Ok(())
}
