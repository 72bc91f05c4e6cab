//! The Jensen–Shannon divergence.

use std::f64::consts::LN_2;

use burn::prelude::*;
use serde::Serialize;

use super::divergences::{Divergence, Divergences};
use super::outputs::Tables;
use super::vectors::tables;
use crate::classification::Predictions;
use crate::custom::Measure;
use crate::graph::{self, Operands, log_softmax};
use crate::math::softplus;
use crate::options::{with_fill, with_nan};
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The mean Jensen–Shannon divergence in nats, from 0 to ln 2, for input `(p, q)` with distributions
/// along the last axis. Its square root is a distance.
///
/// Probabilities are scaled to sum to one. Log-probabilities are logits.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let js = JensenShannon::new(Predictions::Probabilities);
/// assert_eq!(js.evaluate(([1.0, 0.0], [0.0, 1.0])), Ok(Some(2f64.ln())));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct JensenShannon {
    #[serde(flatten)]
    divergences: Divergences<ToMixture>,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl JensenShannon {
    /// The metric for two distributions that are both logits, or both probabilities.
    pub fn new(distributions: Predictions) -> Self {
        Self { divergences: Divergences::new(distributions, ToMixture), fill: None }
    }

    with_nan!(divergences.nan);
    with_fill!();
}

impl Measure for JensenShannon {
    const NAME: &str = "JensenShannon";
    type Statistic = Divergences<ToMixture>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.divergences.check()
    }

    fn statistic(&self) -> Divergences<ToMixture> {
        self.divergences
    }

    fn value(&self, totals: &Totals) -> Option<f64> {
        totals.mean().map(|mean| mean.clamp(0.0, LN_2)).or(self.fill)
    }
}

impl Differentiable for JensenShannon {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        let Divergences { distributions, nan, .. } = self.divergences;
        let Tables { predictions: p, targets: q, weights } = tables(operands, nan)?;
        let [log_p, log_q] = [p, q].map(|table| {
            if distributions == Predictions::Logits {
                return log_softmax(table);
            }
            // The slope of a logarithm at 0 would make the whole gradient NaN.
            let absent = table.clone().equal_scalar(0);
            let logs = table.clone().mask_fill(absent.clone(), 1).log();
            logs.mask_fill(absent, f64::NEG_INFINITY) - table.sum_dim(1).log()
        });
        let half = |own: Tensor<2>, other: Tensor<2>| {
            let absent = own.clone().equal_scalar(f64::NEG_INFINITY);
            own.clone().exp() * (LN_2 - graph::softplus((other - own).mask_fill(absent, 0))) / 2.0
        };
        let terms = half(log_p.clone(), log_q.clone()) + half(log_q, log_p);
        Ok(weights.mean(terms.sum_dim(1)).reshape([1]))
    }
}

/// Half the KL divergence of each side from their mixture m, with ln(p / m) = ln 2 − ln(1 + q / p).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ToMixture;

impl Divergence for ToMixture {
    fn term(log_p: f64, log_q: f64) -> f64 {
        let half = |own: f64, other: f64| {
            if own.is_finite() { own.exp() * (LN_2 - softplus(other - own)) / 2.0 } else { 0.0 }
        };
        half(log_p, log_q) + half(log_q, log_p)
    }
}
