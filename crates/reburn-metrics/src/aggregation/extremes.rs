//! The least and the greatest value.

use burn::prelude::*;
use serde::Serialize;

use super::column;
use crate::custom::{Measure, Rows, Screen, Statistic};
use crate::graph::{Operands, spoil};
use crate::input::Values;
use crate::options::{with_fill, with_nan};
use crate::state::Extremes;
use crate::{Differentiable, NanPolicy, Result};

/// The least value whose weight isn't zero.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Min::new().evaluate([2.0, -1.0]), Ok(Some(-1.0)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Min {
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Min {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_nan!(nan);
    with_fill!();
}

impl Measure for Min {
    const NAME: &str = "Min";
    type Statistic = Bounded;
    type Value = Option<f64>;

    fn statistic(&self) -> Bounded {
        Bounded(self.nan)
    }

    fn value(&self, extremes: &Extremes) -> Option<f64> {
        extremes.min().or(self.fill)
    }
}

impl Differentiable for Min {
    type Targets = ();

    fn build(&self, operands: Operands<()>) -> Result<Tensor<1>> {
        let (values, weights) = column(operands, self.nan)?;
        Ok(extreme(weights.blank(values, f64::INFINITY), Tensor::min_dim).reshape([1]))
    }
}

/// The greatest value whose weight isn't zero.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Max::new().evaluate([2.0, -1.0]), Ok(Some(2.0)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Max {
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Max {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_nan!(nan);
    with_fill!();
}

impl Measure for Max {
    const NAME: &str = "Max";
    type Statistic = Bounded;
    type Value = Option<f64>;

    fn statistic(&self) -> Bounded {
        Bounded(self.nan)
    }

    fn value(&self, extremes: &Extremes) -> Option<f64> {
        extremes.max().or(self.fill)
    }
}

impl Differentiable for Max {
    type Targets = ();

    fn build(&self, operands: Operands<()>) -> Result<Tensor<1>> {
        let (values, weights) = column(operands, self.nan)?;
        Ok(extreme(weights.blank(values, f64::NEG_INFINITY), Tensor::max_dim).reshape([1]))
    }
}

/// Some backends' extremes pass over a NaN.
fn extreme(values: Tensor<2>, along: fn(Tensor<2>, usize) -> Tensor<2>) -> Tensor<2> {
    spoil(along(values.clone(), 0), values.is_nan().any_dim(0))
}

#[derive(Clone, PartialEq)]
pub struct Bounded(NanPolicy);

impl Statistic for Bounded {
    type Input = Values;
    type State = Extremes;

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.0)
    }

    fn fold(&self, extremes: &mut Extremes, rows: &Rows) {
        rows.iter().for_each(|row| extremes.add(row.value(0)));
    }
}
