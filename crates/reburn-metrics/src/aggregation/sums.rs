//! The mean and the sum.

use burn::prelude::*;
use serde::Serialize;

use super::column;
use crate::custom::{Measure, Rows, Screen, Statistic};
use crate::graph::Operands;
use crate::input::Values;
use crate::options::{with_fill, with_nan};
use crate::state::Totals;
use crate::{Differentiable, NanPolicy, Result};

/// The weighted mean.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let mut loss = Mean::new().init()?;
/// loss.update((1.0, 3.0))?; // a batch's mean loss, and the batch's size
/// loss.update((5.0, 1.0))?;
/// assert_eq!(loss.compute()?, Some(2.0));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Mean {
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Mean {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_nan!(nan);
    with_fill!();
}

impl Measure for Mean {
    const NAME: &str = "Mean";
    type Statistic = Summed;
    type Value = Option<f64>;

    fn statistic(&self) -> Summed {
        Summed(self.nan)
    }

    fn value(&self, totals: &Totals) -> Option<f64> {
        totals.mean().or(self.fill)
    }
}

impl Differentiable for Mean {
    type Targets = ();

    fn build(&self, operands: Operands<()>) -> Result<Tensor<1>> {
        let (values, weights) = column(operands, self.nan)?;
        Ok(weights.mean(values).reshape([1]))
    }
}

/// The weighted sum.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Sum::new().evaluate([1e16, 1.0, -1e16]), Ok(Some(1.0)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Sum {
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Sum {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_nan!(nan);
    with_fill!();
}

impl Measure for Sum {
    const NAME: &str = "Sum";
    type Statistic = Summed;
    type Value = Option<f64>;

    fn statistic(&self) -> Summed {
        Summed(self.nan)
    }

    fn value(&self, totals: &Totals) -> Option<f64> {
        totals.sum().or(self.fill)
    }
}

impl Differentiable for Sum {
    type Targets = ();

    fn build(&self, operands: Operands<()>) -> Result<Tensor<1>> {
        let (values, weights) = column(operands, self.nan)?;
        Ok(weights.sum(values).reshape([1]))
    }
}

#[derive(Clone, PartialEq)]
pub struct Summed(NanPolicy);

impl Statistic for Summed {
    type Input = Values;
    type State = Totals;

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.0)
    }

    fn fold(&self, totals: &mut Totals, rows: &Rows) {
        rows.iter().for_each(|row| totals.add(row.value(0), row.weight()));
    }
}
