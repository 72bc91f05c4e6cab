//! The uncertainty coefficient.

use serde::Serialize;

use super::categories::{Categories, with_missing};
use crate::clustering::contingency::Table;
use crate::custom::Measure;
use crate::math::ratio;
use crate::options::with_fill;
use crate::state::PairTally;

/// Theil's U for input `(x, y)`: the share of the entropy of `x` that `y` explains. It is not
/// symmetric, and is undefined if `x` is constant.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let value = TheilsU::new().evaluate(([0, 1, 2, 3], [5, 5, 9, 9]))?.unwrap();
/// assert!((value - 0.5).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct TheilsU {
    #[serde(flatten)]
    categories: Categories,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl TheilsU {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_missing!();
    with_fill!();
}

impl Measure for TheilsU {
    const NAME: &str = "TheilsU";
    type Statistic = Categories;
    type Value = Option<f64>;

    fn statistic(&self) -> Categories {
        self.categories
    }

    fn value(&self, tally: &PairTally) -> Option<f64> {
        let information = Table::of(tally).map(|table| table.information());
        information.and_then(|both| ratio(both.shared, both.predictions)).or(self.fill)
    }
}
