//! A value that is taken on several subsets of the data.

use serde::Serialize;

use crate::state::Moments;
use crate::{Report, Reportable, Scalar};

/// The mean of a value over subsets of the data, and how much it varies. As a [`Scalar`] it is `mean`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spread {
    /// The mean.
    pub mean: Option<f64>,
    /// The standard deviation.
    pub deviation: Option<f64>,
}

impl Spread {
    /// The variance has the `correction` of [`Moments::variance`].
    pub(super) fn of(values: impl Iterator<Item = f64>, correction: f64) -> Self {
        let mut moments = Moments::default();
        values.for_each(|value| moments.add(value, 1.0));
        Self { mean: moments.mean(), deviation: moments.variance(correction).map(f64::sqrt) }
    }
}

impl Reportable for Spread {
    fn report(&self, name: &str, report: &mut Report) {
        self.mean.report(name, report);
        self.deviation.report(&format!("{name}/deviation"), report);
    }
}

impl Scalar for Spread {
    fn scalar(&self) -> Option<f64> {
        self.mean
    }
}
