//! The metrics that keep every value.

use serde::Serialize;

use crate::custom::{Batch, Measure, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::input::{Input, Values};
use crate::math::quantile;
use crate::options::{with_fill, with_nan};
use crate::state::List;
use crate::{NanPolicy, Result};

/// Every value, flattened, in order of arrival. It grows with the data, and takes no weights.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let mut all = Cat::new().init()?;
/// all.update([1.0, 2.0])?;
/// all.update(3.0)?;
/// assert_eq!(all.compute()?, [1.0, 2.0, 3.0]);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Cat {
    #[serde(rename = "nan")]
    nan: NanPolicy,
}

impl Cat {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_nan!(nan);
}

impl Measure for Cat {
    const NAME: &str = "Cat";
    type Statistic = Listed;
    type Value = Vec<f64>;

    fn statistic(&self) -> Listed {
        Listed(self.nan)
    }

    fn value(&self, list: &List) -> Vec<f64> {
        list.to_vec()
    }
}

/// An exact quantile, interpolated linearly. It grows with the data, and takes no weights.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Quantile::new(0.5).evaluate([4.0, 1.0, 2.0, 9.0]), Ok(Some(3.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Quantile {
    #[serde(rename = "q")]
    q: f64,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Quantile {
    /// The value below which the share `q` of the data lies; 0.5 gives the median.
    pub fn new(q: f64) -> Self {
        Self { q, nan: NanPolicy::Reject, fill: None }
    }

    with_nan!(nan);
    with_fill!();
}

impl Measure for Quantile {
    const NAME: &str = "Quantile";
    type Statistic = Listed;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        ensure!((0.0..=1.0).contains(&self.q), Config, "q is {}; give one from 0 to 1", self.q);
        Ok(())
    }

    fn statistic(&self) -> Listed {
        Listed(self.nan)
    }

    fn value(&self, list: &List) -> Option<f64> {
        let mut sorted = list.to_vec();
        sorted.sort_unstable_by(f64::total_cmp);
        quantile(&sorted, self.q).or(self.fill)
    }
}

#[derive(Clone, PartialEq)]
pub struct Listed(NanPolicy);

impl Statistic for Listed {
    type Input = Values;
    type State = List;

    fn stage(&self, input: &Values) -> Result<Batch> {
        input.elementwise()?.unweighted()
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.0)
    }

    fn fold(&self, list: &mut List, rows: &Rows) {
        list.extend(rows.column(0));
    }
}
