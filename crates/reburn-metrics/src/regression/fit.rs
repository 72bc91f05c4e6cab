//! Metrics that compare the spread of predictions and targets.

use burn::prelude::*;

use super::outputs::{Outputs, Tables, regression};
use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::engine::memory::Footprint;
use crate::graph::{Operands, quotient};
use crate::input::Paired;
use crate::math::ratio;
use crate::state::{CoMoments, Moments};
use crate::{Convention, Differentiable, Result};

/// One output's predictions and targets, and the errors between them. The errors' variance follows
/// from the others, but only by a subtraction that loses it when the fit is good.
type Fit = (CoMoments, Moments);

macro_rules! shares {
    ($($(#[$doc:meta])* $name:ident as $stored:literal: bias counts $biased:literal;)+) => {$(
        regression! {
            $(#[$doc])*
            $name as $stored (ONE) { #[serde(rename = "variance_weighted")] variance_weighted: bool = false }: Fits,
            |m| Fits(m.layout),
            |m, fit| explained(fit, $biased, m.layout.convention, m.fill),
            weigh |m: &$name, fit: &Fit| {
                if m.variance_weighted { fit.0.y().variance(0.0).unwrap_or(0.0) } else { 1.0 }
            }
        }

        impl $name {
            /// Weighs each output by the variance of its targets, in place of equally.
            #[must_use]
            pub fn variance_weighted(self) -> Self {
                Self { variance_weighted: true, ..self }
            }
        }

        impl Differentiable for $name {
            type Targets = Float;

            fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
                Ok(explained_on_graph(self.layout.tables(operands)?, $biased, self.variance_weighted))
            }
        }
    )+};
}

shares! {
    /// The coefficient of determination, R². It is undefined for constant targets.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(R2::new().evaluate(([1.0, 5.0], [0.0, 4.0])), Ok(Some(0.75)));
    /// ```
    R2 as "R2": bias counts true;

    /// The explained variance: [`R2`] without the penalty for a constant offset.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(ExplainedVariance::new().evaluate(([1.0, 5.0], [0.0, 4.0])), Ok(Some(1.0)));
    /// ```
    ExplainedVariance as "ExplainedVariance": bias counts false;
}

/// TorchMetrics' R² takes a sum of squares up to this for zero.
const NEGLIGIBLE: f64 = 1e-4;

fn explained(
    (pair, errors): &Fit,
    biased: bool,
    convention: Convention,
    fill: Option<f64>,
) -> Option<f64> {
    let bias = if biased { errors.mean()? } else { 0.0 };
    // An infinite error has no variance, but its square is infinite.
    let spread = if bias.is_infinite() { 0.0 } else { errors.variance(0.0)? };
    let (unexplained, variance) = (spread + bias * bias, pair.y().variance(0.0)?);
    let value = ratio(unexplained, variance).map(|share| 1.0 - share);
    let negligible = if biased { NEGLIGIBLE / errors.weight() } else { 0.0 };
    let stays = value.map_or(fill.is_some(), |value| !value.is_finite());
    match convention {
        Convention::TorchMetrics if !stays && unexplained <= negligible => Some(1.0),
        Convention::TorchMetrics if !stays && variance <= negligible => Some(0.0),
        _ => value,
    }
}

fn explained_on_graph(tables: Tables, biased: bool, variance_weighted: bool) -> Tensor<1> {
    let Tables { predictions, targets, weights } = tables;
    let errors = predictions - targets.clone();
    let errors = if biased { errors } else { weights.centre(errors) };
    let variance = weights.mean(weights.centre(targets).square());
    let unexplained = quotient(weights.mean(errors.square()), variance.clone());
    let average = if variance_weighted {
        quotient((unexplained * variance.clone()).sum(), variance.sum())
    } else {
        unexplained.mean()
    };
    1.0_f64 - average
}

regression! {
    /// Pearson's correlation. It is undefined if predictions or targets are constant.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let r = Pearson::new().evaluate(([1.0, 2.0, 3.0, 4.0], [1.0, 3.0, 2.0, 4.0]))?.unwrap();
    /// assert!((r - 0.8).abs() < 1e-15);
    /// # Ok::<(), reburn_metrics::Error>(())
    /// ```
    Pearson as "Pearson" (ONE) {}: Fits, |m| Fits(m.layout), |_, fit| fit.0.correlation()
}

impl Differentiable for Pearson {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let [xx, xy, yy] = second_moments(&self.layout.tables(operands)?);
        Ok(quotient(xy, xx.sqrt() * yy.sqrt()).mean())
    }
}

regression! {
    /// Lin's concordance correlation, from population moments: [`Pearson`] with a penalty for any
    /// difference in mean or scale.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(Concordance::new().evaluate(([1.0, 3.0], [0.0, 2.0])), Ok(Some(2.0 / 3.0)));
    /// ```
    Concordance as "Concordance" (ONE) {}: Fits, |m| Fits(m.layout),
    |m, fit| concordance(fit, correction(&m.layout))
}

/// What is taken from the number of samples in a variance.
fn correction(layout: &Outputs) -> f64 {
    layout.convention.is_torchmetrics().into()
}

fn concordance((pair, errors): &Fit, correction: f64) -> Option<f64> {
    let spread = pair.x().variance(correction)? + pair.y().variance(correction)?;
    ratio(2.0 * pair.covariance(correction)?, spread + errors.mean()?.powi(2))
}

impl Differentiable for Concordance {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        let tables = self.layout.tables(operands)?;
        let [xx, xy, yy] = second_moments(&tables);
        let Tables { predictions, targets, weights } = tables;
        let mut penalty = weights.mean(predictions - targets.clone()).square();
        if self.layout.convention.is_torchmetrics() {
            // Sample moments are n / (n − 1) times as large, which is to shrink the penalty.
            penalty = penalty * (1.0_f64 - weights.sum(targets.ones_like()).recip());
        }
        Ok(quotient(xy * 2.0, xx + yy + penalty).mean())
    }
}

/// Each output's variance of predictions, covariance, and variance of targets.
fn second_moments(Tables { predictions, targets, weights }: &Tables) -> [Tensor<2>; 3] {
    let (x, y) = (weights.centre(predictions.clone()), weights.centre(targets.clone()));
    [x.clone().square(), x * y.clone(), y.square()].map(|products| weights.mean(products))
}

#[derive(Clone, PartialEq)]
pub struct Fits(Outputs);

impl Statistic for Fits {
    type Input = Paired;
    type State = Vec<Fit>;

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<Fit, ()>(self.0.count(), "outputs")
    }

    fn empty(&self) -> Vec<Fit> {
        vec![Fit::default(); self.0.count()]
    }

    fn stage(&self, input: &Paired) -> Result<Batch> {
        self.0.stage(input)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.0.nan)
    }

    fn fold(&self, fits: &mut Vec<Fit>, rows: &Rows) {
        for row in rows.iter() {
            for ((pair, errors), (prediction, target)) in fits.iter_mut().zip(row.pairs()) {
                pair.add(prediction, target, row.weight());
                errors.add(prediction - target, row.weight());
            }
        }
    }
}
