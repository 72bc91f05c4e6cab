//! Metrics that are the mean of an error of each element.

use std::f64::consts::LN_2;

use burn::prelude::*;

use super::outputs::{Outputs, Tables, regression};
use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::engine::memory::Footprint;
use crate::graph::{Operands, softplus};
use crate::input::Paired;
use crate::state::Totals;
use crate::{Differentiable, Result};

macro_rules! errors {
    ($($(#[$doc:meta])* $name:ident as $stored:literal: $error:ident $(then $finish:ident)?;)+) => {$(
        regression! {
            $(#[$doc])*
            $name as $stored (POOLED) {}: Errors,
            |m| Errors { layout: m.layout, error: Error::$error },
            |_, totals| totals.mean()$(.map(f64::$finish))?
        }

        impl Differentiable for $name {
            type Targets = Float;

            fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
                let Tables { predictions, targets, weights } = self.layout.tables(operands)?;
                Ok(weights.mean(Error::$error.on_graph(predictions, targets, floor(&self.layout)))$(.$finish())?.mean())
            }
        }
    )+};
}

errors! {
    /// The mean squared error.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let batch = ([[1.0, 3.0]], [[0.0, 0.0]]);
    /// assert_eq!(Mse::new().evaluate(batch), Ok(Some(5.0)));
    /// let each = Mse::new().with_outputs(2).per_output();
    /// assert_eq!(each.evaluate(batch), Ok(vec![Some(1.0), Some(9.0)]));
    /// ```
    Mse as "Mse": Squared;

    /// The root of the mean squared error. With several outputs, the mean of their roots.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(Rmse::new().evaluate(([1.0, 7.0], [0.0, 0.0])), Ok(Some(5.0)));
    /// ```
    Rmse as "Rmse": Squared then sqrt;

    /// The mean absolute error.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(Mae::new().evaluate(([1.0, -3.0], [0.0, 0.0])), Ok(Some(2.0)));
    /// ```
    Mae as "Mae": Absolute;

    /// The mean squared error of ln(1 + x). All values must exceed -1.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(Msle::new().evaluate((1.0, 0.0)), Ok(Some(1f64.ln_1p().powi(2))));
    /// ```
    Msle as "Msle": SquaredLog;

    /// The mean of |error| / |target|, as a fraction. Missing a target of zero makes it infinite;
    /// hitting one is no error.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(Mape::new().evaluate(([3.0, 0.0], [2.0, 0.0])), Ok(Some(0.25)));
    /// ```
    Mape as "Mape": Relative;

    /// The mean of 2 |error| / (|prediction| + |target|), from 0 to 2. Hitting a target of zero is
    /// no error.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(Smape::new().evaluate((3.0, 1.0)), Ok(Some(1.0)));
    /// ```
    Smape as "Smape": Symmetric;

    /// The mean of ln cosh of the error.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(LogCosh::new().evaluate((900.0, 0.0)), Ok(Some(900.0 - 2f64.ln())));
    /// ```
    LogCosh as "LogCosh": LogCosh;
}

#[derive(Clone, Copy, PartialEq)]
enum Error {
    Squared,
    Absolute,
    SquaredLog,
    Relative,
    Symmetric,
    LogCosh,
}

/// ln cosh x is ln(1 + 2 sinh²(x/2)), which keeps small values but overflows, and also
/// |x| - ln 2 + ln(1 + e^(-2|x|)), which does the reverse. They change over here.
const LOG_COSH_TAIL: f64 = 2.0;

/// The least denominator of a relative error. TorchMetrics' is about ten f32 epsilons.
fn floor(layout: &Outputs) -> f64 {
    if layout.convention.is_torchmetrics() { 1.17e-6 } else { 0.0 }
}

impl Error {
    #[inline]
    fn of(self, prediction: f64, target: f64, floor: f64) -> f64 {
        let error = (prediction - target).abs();
        match self {
            Self::Squared => error * error,
            Self::Absolute => error,
            Self::SquaredLog => (prediction.ln_1p() - target.ln_1p()).powi(2),
            Self::Relative | Self::Symmetric if error == 0.0 => 0.0,
            Self::Relative => error / target.abs().max(floor),
            Self::Symmetric => error / prediction.abs().midpoint(target.abs()).max(floor / 2.0),
            Self::LogCosh if error < LOG_COSH_TAIL => (2.0 * (error / 2.0).sinh().powi(2)).ln_1p(),
            Self::LogCosh => error - LN_2 + (-2.0 * error).exp().ln_1p(),
        }
    }

    fn on_graph(self, predictions: Tensor<2>, targets: Tensor<2>, floor: f64) -> Tensor<2> {
        let error = predictions.clone() - targets.clone();
        let over = |scale: Tensor<2>, floor: f64| {
            let scale = if floor > 0.0 { scale.clamp_min(floor) } else { scale };
            let both_zero = error.clone().equal_scalar(0) & scale.clone().equal_scalar(0);
            error.clone().abs() / scale.mask_fill(both_zero, 1)
        };
        match self {
            Self::Squared => error.square(),
            Self::Absolute => error.abs(),
            Self::SquaredLog => (predictions.log1p() - targets.log1p()).square(),
            Self::Relative => over(targets.abs(), floor),
            Self::Symmetric => over(predictions.abs() / 2.0 + targets.abs() / 2.0, floor / 2.0),
            Self::LogCosh => {
                let far = error.clone().abs().greater_equal_scalar(LOG_COSH_TAIL);
                let half = error.clone().mask_fill(far.clone(), 0) / 2.0;
                let tail = error.clone().abs() - LN_2 + softplus(error.abs() * -2.0);
                (half.sinh().square() * 2.0).log1p().mask_where(far, tail)
            }
        }
    }
}

/// The total of one error, for each output.
#[derive(Clone, PartialEq)]
pub struct Errors {
    layout: Outputs,
    error: Error,
}

impl Statistic for Errors {
    type Input = Paired;
    type State = Vec<Totals>;

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<Totals, ()>(self.layout.count(), "outputs")
    }

    fn empty(&self) -> Vec<Totals> {
        vec![Totals::default(); self.layout.count()]
    }

    fn stage(&self, input: &Paired) -> Result<Batch> {
        self.layout.stage(input)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.layout.nan)?;
        let remedy = "ln(1 + x) needs values above -1, so clamp them or use another metric";
        let checked = if self.error == Error::SquaredLog { 0..2 } else { 0..0 };
        checked.into_iter().try_for_each(|column| screen.require(column, |x| x > -1.0, remedy))
    }

    fn fold(&self, outputs: &mut Vec<Totals>, rows: &Rows) {
        let floor = floor(&self.layout);
        for row in rows.iter() {
            for (totals, (prediction, target)) in outputs.iter_mut().zip(row.pairs()) {
                totals.add(self.error.of(prediction, target, floor), row.weight());
            }
        }
    }
}
