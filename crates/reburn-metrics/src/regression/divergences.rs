//! Divergences between distributions that lie along the last axis.

use serde::Serialize;

use super::vectors::leading;
use crate::classification::Predictions;
use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::input::Paired;
use crate::math::{log_sum_exp, scaled};
use crate::state::Totals;
use crate::{NanPolicy, Result};

/// A divergence that is a sum over outcomes.
pub trait Divergence: Copy + PartialEq + Send + Sync + 'static {
    /// One outcome's part, from its two log-probabilities, either of which may be −∞.
    fn term(log_p: f64, log_q: f64) -> f64;
}

/// The total of a divergence.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Divergences<D> {
    #[serde(rename = "distributions")]
    pub(super) distributions: Predictions,
    #[serde(rename = "nan")]
    pub(super) nan: NanPolicy,
    #[serde(skip)]
    divergence: D,
}

impl<D> Divergences<D> {
    pub(super) fn new(distributions: Predictions, divergence: D) -> Self {
        Self { distributions, nan: NanPolicy::Reject, divergence }
    }

    pub(super) fn check(&self) -> Result<()> {
        let labels = self.distributions == Predictions::Labels;
        ensure!(!labels, Config, "labels are not distributions; pass logits or probabilities");
        Ok(())
    }

    fn log_probabilities(&self, values: &[f64]) -> impl Iterator<Item = f64> {
        let logits = self.distributions == Predictions::Logits;
        let total = if logits { log_sum_exp(values.iter().copied()) } else { scaled(values).sum() };
        let both = values.iter().zip(scaled(values));
        both.map(move |(logit, mass)| if logits { logit - total } else { (mass / total).ln() })
    }
}

impl<D: Divergence> Statistic for Divergences<D> {
    type Input = Paired;
    type State = Totals;

    fn stage(&self, input: &Paired) -> Result<Batch> {
        input.batch(leading(input.targets.shape()))
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.nan)?;
        let (nothing, remedy) = match self.distributions {
            Predictions::Logits => (f64::NEG_INFINITY, "logits must be below +∞, and some finite"),
            _ => (0.0, "probabilities must be finite and not negative, and some positive"),
        };
        (0..2).try_for_each(|column| {
            screen.require(column, |x| (nothing..f64::INFINITY).contains(&x), remedy)?;
            screen.require_any(column, |x| x > nothing, remedy)
        })
    }

    fn fold(&self, totals: &mut Totals, rows: &Rows) {
        for row in rows.iter() {
            let logs =
                self.log_probabilities(row.values(0)).zip(self.log_probabilities(row.values(1)));
            totals.add(logs.map(|(p, q)| D::term(p, q)).sum(), row.weight());
        }
    }
}
