//! The deviance of the Tweedie distributions.

use burn::prelude::*;
use serde::Serialize;

use super::outputs::{Outputs, Tables, with_outputs};
use super::summary::{Each, Summary};
use crate::custom::{Breakdown, Measure, Screen, StateOf};
use crate::error::ensure;
use crate::graph::{Operands, raised, spoil};
use crate::math::mean;
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The mean deviance of targets from a Tweedie distribution about each prediction.
///
/// | Power | Distribution | Predictions | Targets |
/// |---|---|---|---|
/// | below 0 | extreme stable | positive | any |
/// | 0 | normal, which gives [`Mse`](super::Mse) | any | any |
/// | 1 | Poisson | positive | not negative |
/// | between 1 and 2 | compound Poisson–gamma | positive | not negative |
/// | 2 | gamma | positive | positive |
/// | above 2 | stable; 3 is the inverse Gaussian | positive | positive |
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(TweedieDeviance::new(1.0).evaluate(([2.0, 3.0], [0.0, 3.0])), Ok(Some(2.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct TweedieDeviance {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "power")]
    power: f64,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl TweedieDeviance {
    /// The metric for a distribution whose variance goes as its mean to this power.
    pub fn new(power: f64) -> Self {
        Self { layout: Outputs::POOLED, power, fill: None }
    }

    with_outputs!();
}

impl Measure for TweedieDeviance {
    const NAME: &str = "TweedieDeviance";
    type Statistic = Each<Deviances>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let power = self.power;
        ensure!(
            power.is_finite() && (power <= 0.0 || power >= 1.0),
            Config,
            "the power is {power}; give a finite one that is not between 0 and 1"
        );
        self.layout.check()
    }

    fn statistic(&self) -> Each<Deviances> {
        Each(self.layout, Deviances(self.power))
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for TweedieDeviance {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        outputs.iter().map(|totals| totals.mean().or(self.fill)).collect()
    }
}

impl Differentiable for TweedieDeviance {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        let Tables { predictions, targets, weights } = self.layout.tables(operands)?;
        Ok(weights.mean(Deviances(self.power).on_graph(predictions, targets)).mean())
    }
}

/// The total of the deviances of this power.
#[derive(Clone, Copy, PartialEq)]
pub struct Deviances(f64);

impl Summary for Deviances {
    type State = Totals;

    fn screen(&self, screen: &Screen) -> Result<()> {
        let power = self.0;
        let needs = |what: &str| {
            format!(
                "a Tweedie deviance of power {power} needs {what}, so transform them or change the power"
            )
        };
        screen.require(0, |mean| power == 0.0 || mean > 0.0, needs("positive predictions"))?;
        screen.require(
            1,
            |y| !(1.0..2.0).contains(&power) || y >= 0.0,
            needs("targets that are not negative"),
        )?;
        screen.require(1, |y| power < 2.0 || y > 0.0, needs("positive targets"))
    }

    #[inline]
    fn add(&self, totals: &mut Totals, prediction: f64, target: f64, weight: f64) {
        totals.add(self.of(prediction, target), weight);
    }
}

impl Deviances {
    fn of(self, mean: f64, y: f64) -> f64 {
        let (a, b) = (1.0 - self.0, 2.0 - self.0);
        let half = match self.0 {
            0.0 => (y - mean).powi(2) / 2.0,
            1.0 if y == 0.0 => mean,
            1.0 => y * (y / mean).ln() + (mean - y),
            2.0 => (mean / y).ln() + (y - mean) / mean,
            _ => y.max(0.0).powf(b) / (a * b) - y * mean.powf(a) / a + mean.powf(b) / b,
        };
        2.0 * half
    }

    fn on_graph(self, mean: Tensor<2>, y: Tensor<2>) -> Tensor<2> {
        if self.0 == 0.0 {
            return (y - mean).square();
        }
        let (a, b) = (1.0 - self.0, 2.0 - self.0);
        // Where a target isn't positive its own term is 0, and no logarithm or power may see it.
        let absent = y.clone().lower_equal_scalar(0);
        let safe = y.clone().mask_fill(absent.clone(), 1);
        let mut refused = mean.clone().lower_equal_scalar(0) | mean.clone().is_nan();
        if self.0 >= 1.0 {
            refused =
                refused | if self.0 < 2.0 { y.clone().lower_scalar(0) } else { absent.clone() };
        }
        let half = match self.0 {
            1.0 => y.clone() * (safe / mean.clone()).log() + (mean - y),
            2.0 => (mean.clone() / safe).log() + (y - mean.clone()) / mean,
            _ => {
                raised(safe, b).mask_fill(absent, 0) / (a * b) - y * raised(mean.clone(), a) / a
                    + raised(mean, b) / b
            }
        };
        spoil(half * 2.0, refused)
    }
}
