//! The cosine between vectors.

use burn::prelude::*;
use serde::Serialize;

use super::outputs::Tables;
use super::vectors::{leading, tables};
use crate::custom::{Batch, Measure, Rows, Screen, StateOf, Statistic};
use crate::graph::Operands;
use crate::input::Paired;
use crate::math::{ratio, scaled};
use crate::options::{with_convention, with_fill, with_nan};
use crate::state::Partial;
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
