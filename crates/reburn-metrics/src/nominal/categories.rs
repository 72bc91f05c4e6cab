//! Two categorical variables, in which a value may be missing.

use serde::Serialize;

use crate::clustering::contingency::Contingency;
use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::input::Labelled;
use crate::state::PairTally;
use crate::{NanPolicy, Result};

/// How often each pair of categories occurs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Categories {
    #[serde(rename = "nan")]
    pub(super) nan: NanPolicy,
    #[serde(rename = "nan_as")]
    pub(super) nan_as: Option<i64>,
}

impl Statistic for Categories {
    type Input = Labelled;
    type State = PairTally;

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        Contingency.stage(input)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        if self.nan_as.is_none() {
            screen.nan(self.nan)?;
        }
        let exact = |id: f64| id.is_nan() || (id.abs() < 2f64.powi(53) && id.fract() == 0.0);
        let remedy = "categories must be whole numbers below 2^53 in size, so number them";
        (0..2).try_for_each(|column| screen.require(column, exact, remedy))
    }

    fn fold(&self, table: &mut PairTally, rows: &Rows) {
        let category = |id: f64| self.nan_as.filter(|_| id.is_nan()).unwrap_or(id as i64);
        rows.iter().for_each(|row| table.add((category(row.value(0)), category(row.value(1)))));
    }
}

/// The builder methods that say what NaN means.
macro_rules! with_missing {
    () => {
        $crate::options::with_nan!(categories.nan);

        /// Takes NaN for this category, whatever the NaN policy. TorchMetrics takes it for 0.
        #[must_use]
        pub fn with_nan_as(mut self, category: i64) -> Self {
            self.categories.nan_as = Some(category);
            self
        }
    };
}
pub(super) use with_missing;
