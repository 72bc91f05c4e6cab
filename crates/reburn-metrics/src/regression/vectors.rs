//! Metrics that compare whole vectors along the last axis.

use burn::prelude::*;
use serde::Serialize;

use super::outputs::Tables;
use crate::classification::Predictions;
use crate::custom::{Batch, Measure, Rows, Screen, StateOf, Statistic};
use crate::error::ensure;
use crate::graph::{Operands, log_softmax};
use crate::input::Paired;
use crate::math::{log_sum_exp, ratio, scaled};
use crate::options::{with_convention, with_fill, with_nan};
use crate::state::{Partial, Totals};
use crate::{Convention, Differentiable, NanPolicy, Result};

/// The mean cosine between predicted and target vectors, which lie along the last axis.
///
/// A zero vector has no cosine, and is left out unless there is a fill value.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([[2.0, 0.0], [0.0, 3.0]], [[1.0, 0.0], [1.0, 0.0]]);
/// assert_eq!(CosineSimilarity::new().evaluate(batch), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct CosineSimilarity {
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    convention: Convention,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl CosineSimilarity {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_nan!(nan);
    with_convention!(convention);
    with_fill!();
}

impl Measure for CosineSimilarity {
    const NAME: &str = "CosineSimilarity";
    type Statistic = Cosines;
    type Value = Option<f64>;

    fn statistic(&self) -> Cosines {
        Cosines(self.nan)
    }

    fn value(&self, cosines: &StateOf<Self>) -> Option<f64> {
        let all = cosines.filled(self.fill);
        if self.convention.is_torchmetrics() { all.sum() } else { all.mean() }.or(self.fill)
    }
}

impl Differentiable for CosineSimilarity {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let Tables { predictions: x, targets: y, mut weights } = tables(operands, self.nan)?;
        let zero = |vectors: &Tensor<2>| vectors.clone().equal_scalar(0).all_dim(1);
        let finite = |vectors: &Tensor<2>| vectors.clone().is_finite().all_dim(1);
        weights.leave_out((zero(&x) & finite(&y)) | (zero(&y) & finite(&x)), &x);
        let [x, y] = [x, y].map(|vectors| {
            let vectors = weights.blank(vectors, 1.0);
            // The scale keeps the squares in range, and cancels at every order.
            let vectors = vectors.clone() / vectors.abs().max_dim(1);
            vectors.clone() / vectors.square().sum_dim(1).sqrt()
        });
        let (cosines, summed) = ((x * y).sum_dim(1), self.convention.is_torchmetrics());
        Ok(if summed { weights.sum(cosines) } else { weights.mean(cosines) }.reshape([1]))
    }
}

#[derive(Clone, PartialEq)]
pub struct Cosines(NanPolicy);

impl Statistic for Cosines {
    type Input = Paired;
    type State = Partial;

    fn stage(&self, input: &Paired) -> Result<Batch> {
        input.batch(leading(input.targets.shape()))
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.0)
    }

    fn fold(&self, cosines: &mut Partial, rows: &Rows) {
        for row in rows.iter() {
            let [x, y] = [0, 1].map(|column| scaled(row.values(column)));
            let norms = [&x, &y].map(|vector| vector.clone().map(|x| x * x).sum::<f64>().sqrt());
            let cosine = ratio(x.zip(y).map(|(x, y)| x * y).sum(), norms[0] * norms[1]);
            cosines.add(cosine.map(|cosine| cosine.clamp(-1.0, 1.0)), row.weight());
        }
    }
}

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
    divergences: Divergences,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl KlDivergence {
    /// The metric for two distributions that are both logits, or both probabilities.
    pub fn new(distributions: Predictions) -> Self {
        Self { divergences: Divergences { distributions, nan: NanPolicy::Reject }, fill: None }
    }

    with_nan!(divergences.nan);
    with_fill!();
}

impl Measure for KlDivergence {
    const NAME: &str = "KlDivergence";
    type Statistic = Divergences;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let labels = self.divergences.distributions == Predictions::Labels;
        ensure!(!labels, Config, "labels are not distributions; pass logits or probabilities");
        Ok(())
    }

    fn statistic(&self) -> Divergences {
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
        let Divergences { distributions, nan } = self.divergences;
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Divergences {
    #[serde(rename = "distributions")]
    distributions: Predictions,
    #[serde(rename = "nan")]
    nan: NanPolicy,
}

impl Divergences {
    fn log_probabilities(&self, values: &[f64]) -> impl Iterator<Item = f64> {
        let logits = self.distributions == Predictions::Logits;
        let total = if logits { log_sum_exp(values.iter().copied()) } else { scaled(values).sum() };
        let both = values.iter().zip(scaled(values));
        both.map(move |(logit, mass)| if logits { logit - total } else { (mass / total).ln() })
    }
}

impl Statistic for Divergences {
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
            let term = |(p, q): (f64, f64)| if q.is_finite() { p.exp() * (p - q) } else { -q };
            totals.add(logs.filter(|(p, _)| p.is_finite()).map(term).sum(), row.weight());
        }
    }
}

fn leading(shape: &[usize]) -> &[usize] {
    &shape[..shape.len().saturating_sub(1)]
}

fn tables(operands: Operands<Float>, nan: NanPolicy) -> Result<Tables> {
    let leading = leading(&operands.predictions.shape).to_vec();
    Tables::new(operands, &leading, nan)
}
