//! The p-norm of the errors.

use burn::prelude::*;
use serde::Serialize;

use super::outputs::{Outputs, Tables, with_outputs};
use super::summary::{Each, Summary};
use crate::custom::{Breakdown, Measure, StateOf};
use crate::error::ensure;
use crate::graph::{Operands, raised};
use crate::math::mean;
use crate::state::PowerSum;
use crate::{Differentiable, Result};

/// The Minkowski distance between all predictions and all targets, (Σ |error|ᵖ)^(1/p). It is a sum, so
/// it grows with their number.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Minkowski::new(2.0).evaluate(([3.0, 4.0], [0.0, 0.0])), Ok(Some(5.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Minkowski {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "p")]
    p: f64,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Minkowski {
    /// The distance of order `p`, which must be finite and at least 1.
    pub fn new(p: f64) -> Self {
        Self { layout: Outputs::POOLED, p, fill: None }
    }

    with_outputs!();
}

impl Measure for Minkowski {
    const NAME: &str = "Minkowski";
    type Statistic = Each<Powers>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let p = self.p;
        ensure!((1.0..f64::INFINITY).contains(&p), Config, "p is {p}; give a finite number from 1");
        self.layout.check()
    }

    fn statistic(&self) -> Each<Powers> {
        Each(self.layout, Powers(self.p))
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for Minkowski {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|sum| sum.norm().or(self.fill)).collect()
    }
}

impl Differentiable for Minkowski {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        let Tables { predictions, targets, weights } = self.layout.tables(operands)?;
        let errors = (predictions - targets).abs();
        // The scale keeps the powers in range, and cancels at every order.
        let scale = errors.clone().max_dim(0);
        let (exact, all_exact) = (errors.clone().equal_scalar(0), scale.clone().equal_scalar(0));
        let shares = errors / scale.clone().mask_fill(all_exact.clone(), 1);
        let powers = raised(shares.mask_fill(exact.clone(), 1), self.p).mask_fill(exact, 0);
        Ok((raised(weights.sum(powers).mask_fill(all_exact, 1), self.p.recip()) * scale).mean())
    }
}

/// The sum of the errors' sizes to this power.
#[derive(Clone, Copy, PartialEq)]
pub struct Powers(f64);

impl Summary for Powers {
    type State = PowerSum;

    #[inline]
    fn add(&self, sum: &mut PowerSum, prediction: f64, target: f64, weight: f64) {
        sum.add(prediction - target, self.0, weight);
    }
}
