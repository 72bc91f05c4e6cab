//! The continuous ranked probability score.

use burn::prelude::*;
use serde::Serialize;

use crate::custom::{Batch, Measure, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::graph::{Operands, like};
use crate::input::Paired;
use crate::options::{with_fill, with_nan};
use crate::state::Totals;
use crate::{Differentiable, NanPolicy, Result};

/// The mean continuous ranked probability score of ensemble forecasts: the mean distance of a member
/// from the target, less half that between two members. For one member it is [`Mae`](super::Mae).
///
/// # Shapes
///
/// Predictions are `[..., members]`, and targets `[...]`. `on_graph` compares every two members, so its
/// memory goes as their square.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Crps::new().evaluate(([[0.0, 4.0]], [1.0])), Ok(Some(1.0)));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Crps {
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Crps {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_nan!(nan);
    with_fill!();
}

impl Measure for Crps {
    const NAME: &str = "Crps";
    type Statistic = Ensembles;
    type Value = Option<f64>;

    fn statistic(&self) -> Ensembles {
        Ensembles(self.nan)
    }

    fn value(&self, totals: &Totals) -> Option<f64> {
        totals.mean().or(self.fill)
    }
}

impl Differentiable for Crps {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let members = members(&operands.predictions.shape, &operands.targets.shape)?;
        let mut weights = operands.weights(&operands.targets.shape)?;
        let (ensembles, rows) = (operands.predictions.flat, operands.targets.flat.dims()[0]);
        let targets = like(operands.targets.flat, &ensembles).reshape([rows, 1]);
        let [ensembles, targets] =
            weights.screen([ensembles.reshape([rows, members]), targets], self.nan);
        let gaps = ensembles.clone().reshape([rows, members, 1])
            - ensembles.clone().reshape([rows, 1, members]);
        let spread = gaps.abs().reshape([rows, members * members]).mean_dim(1);
        Ok(weights.mean((ensembles - targets).abs().mean_dim(1) - spread / 2.0).reshape([1]))
    }
}

fn members(predictions: &[usize], targets: &[usize]) -> Result<usize> {
    let (&members, leading) = predictions.split_last().unwrap_or((&0, &[]));
    ensure!(
        members > 0 && leading == targets,
        Shape,
        "predictions have shape {predictions:?} and targets {targets:?}; give each target an \
         ensemble along a last axis, as [samples, members] and [samples]"
    );
    Ok(members)
}

/// The total of the ensembles' scores.
#[derive(Clone, PartialEq)]
pub struct Ensembles(NanPolicy);

impl Statistic for Ensembles {
    type Input = Paired;
    type State = Totals;

    fn stage(&self, input: &Paired) -> Result<Batch> {
        members(input.predictions.shape(), input.targets.shape())?;
        let columns =
            [("predictions", input.predictions.clone()), ("targets", input.targets.clone())];
        Batch::new(input.targets.shape(), columns, input.weights.clone())
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.0)
    }

    /// The score is twice the mean quantile loss of the sorted members, of which no term is negative.
    fn fold(&self, totals: &mut Totals, rows: &Rows) {
        let mut errors = Vec::new();
        for row in rows.iter() {
            errors.clear();
            errors.extend(row.values(0).iter().map(|member| member - row.value(1)));
            errors.sort_unstable_by(f64::total_cmp);
            let members = errors.len() as f64;
            let loss = |(rank, &error): (usize, &f64)| {
                error * (f64::from(error > 0.0) - (rank as f64 + 0.5) / members)
            };
            totals.add(
                2.0 * errors.iter().enumerate().map(loss).sum::<f64>() / members,
                row.weight(),
            );
        }
    }
}
