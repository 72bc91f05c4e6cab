//! A threshold that was chosen, and what it achieves.

use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::{Report, Reportable, Result, Scalar};

/// The best that a classifier can do in one respect, while it stays good enough in another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OperatingPoint {
    /// That best value.
    pub value: f64,
    /// The least prediction to call positive, in the units of a [`CurvePoint`](super::CurvePoint)'s.
    /// It is `None` if no threshold does better than calling nothing positive.
    pub threshold: Option<f64>,
}

impl Scalar for Option<OperatingPoint> {
    fn scalar(&self) -> Option<f64> {
        self.map(|point| point.value)
    }
}

impl Reportable for Option<OperatingPoint> {
    fn report(&self, name: &str, report: &mut Report) {
        self.scalar().report(name, report);
        self.and_then(|point| point.threshold).report(&format!("{name}/threshold"), report);
    }
}

pub(super) fn check_least(name: &str, least: f64) -> Result<()> {
    ensure!(
        (0.0..=1.0).contains(&least),
        Config,
        "the least {name} is {least}; give one from 0 to 1"
    );
    Ok(())
}
