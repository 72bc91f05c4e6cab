//! The Kullback–Leibler divergence.

use burn::prelude::*;
use serde::Serialize;

use super::divergences::{Divergence, Divergences};
use super::outputs::Tables;
use super::vectors::tables;
use crate::classification::Predictions;
use crate::custom::Measure;
use crate::graph::{Operands, log_softmax};
use crate::options::{with_fill, with_nan};
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The mean of KL(p ‖ q) in nats, for input `(p, q)` with distributions along the last axis.
///
/// Probabilities are scaled to sum to one. Log-probabilities are logits.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let kl = KlDivergence::new(Predictions::Probabilities);
/// assert_eq!(kl.evaluate(([1.0, 0.0], [0.5, 0.5])), Ok(Some(2f64.ln())));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct KlDivergence {
    #[serde(flatten)]
    divergences: Divergences<KullbackLeibler>,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl KlDivergence {
    /// The metric for two distributions that are both logits, or both probabilities.
    pub fn new(distributions: Predictions) -> Self {
        Self { divergences: Divergences::new(distributions, KullbackLeibler), fill: None }
    }

    with_nan!(divergences.nan);
    with_fill!();
}

impl Measure for KlDivergence {
    const NAME: &str = "KlDivergence";
    type Statistic = Divergences<KullbackLeibler>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.divergences.check()
    }

    fn statistic(&self) -> Self::Statistic {
        self.divergences
    }

    fn value(&self, totals: &Totals) -> Option<f64> {
        totals.mean().or(self.fill)
    }
}

impl Differentiable for KlDivergence {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        let Divergences { distributions, nan, .. } = self.divergences;
        let Tables { predictions: p, targets: q, weights } = tables(operands, nan)?;
        // Where p is zero the term is zero, so neither logarithm may be taken of what is there.
        let (p, log_p, log_q) = if distributions == Predictions::Logits {
            let absent = p.clone().equal_scalar(f64::NEG_INFINITY);
            let (log_p, log_q) = (log_softmax(p), log_softmax(q));
            (log_p.clone().exp(), log_p.mask_fill(absent.clone(), 0), log_q.mask_fill(absent, 0))
        } else {
            let absent = p.clone().equal_scalar(0);
            let [p, q] = [p, q].map(|table| table.clone() / table.sum_dim(1));
            (p.clone(), p.mask_fill(absent.clone(), 1).log(), q.mask_fill(absent, 1).log())
        };
        Ok(weights.mean((p * (log_p - log_q)).sum_dim(1)).reshape([1]))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KullbackLeibler;

impl Divergence for KullbackLeibler {
    fn term(log_p: f64, log_q: f64) -> f64 {
        match (log_p.is_finite(), log_q.is_finite()) {
            (true, true) => log_p.exp() * (log_p - log_q),
            (true, false) => -log_q,
            (false, _) => 0.0,
        }
    }
}
