//! The error as a fraction of the size of all targets.

use burn::prelude::*;
use serde::Serialize;

use super::outputs::{Outputs, Tables, with_outputs};
use super::summary::{Each, Summary};
use crate::custom::{Breakdown, Measure, StateOf};
use crate::graph::{Operands, quotient};
use crate::math::{mean, ratio};
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The weighted mean absolute percentage error, Σ |error| / Σ |target|, as a fraction. Unlike
/// [`Mape`](super::Mape) it bears targets of zero, and is undefined only if all are.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Wmape::new().evaluate(([1.0, 7.0], [0.0, 8.0])), Ok(Some(0.25)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Wmape {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Wmape {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::POOLED, fill: None }
    }

    with_outputs!();

    fn share(&self, (errors, targets): &(Totals, Totals)) -> Option<f64> {
        ratio(errors.sum()?, targets.sum()?.max(self.layout.floor()))
    }
}

impl Default for Wmape {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Wmape {
    const NAME: &str = "Wmape";
    type Statistic = Each<Sizes>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<Sizes> {
        Each(self.layout, Sizes)
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for Wmape {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|sizes| self.share(sizes).or(self.fill)).collect()
    }
}

impl Differentiable for Wmape {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let Tables { predictions, targets, weights } = self.layout.tables(operands)?;
        let errors = weights.sum((predictions - targets.clone()).abs());
        let (size, floor) = (weights.sum(targets.abs()), self.layout.floor());
        Ok(quotient(errors, if floor > 0.0 { size.clamp_min(floor) } else { size }).mean())
    }
}

/// The totals of the absolute errors and of the absolute targets.
#[derive(Clone, Copy, PartialEq)]
pub struct Sizes;

impl Summary for Sizes {
    type State = (Totals, Totals);

    #[inline]
    fn add(&self, (errors, targets): &mut Self::State, prediction: f64, target: f64, weight: f64) {
        errors.add((prediction - target).abs(), weight);
        targets.add(target.abs(), weight);
    }
}
