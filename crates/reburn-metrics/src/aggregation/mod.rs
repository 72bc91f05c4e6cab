//! Summaries of a stream of numbers, such as a loss.
//!
//! All take [`Values`](crate::input::Values): a tensor of any shape, or numbers on the host.

mod statistics;
mod student;

use burn::prelude::*;
use serde::Serialize;

use self::statistics::{Bounded, Listed, Sampled, Spread, Summed};
use crate::custom::Measure;
use crate::error::ensure;
use crate::graph::{Operands, Weights, spoil};
use crate::interval::check_level;
use crate::math::quantile;
use crate::options::{with_fill, with_nan};
use crate::state::{Extremes, List, Moments, Totals};
use crate::{Differentiable, Interval, NanPolicy, Result};

macro_rules! aggregations {
    ($(
        $(#[$doc:meta])*
        $name:ident as $stored:literal: $statistic:ident, $value:expr, |$x:ident, $weights:ident| $graph:expr;
    )+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, Serialize)]
        pub struct $name {
            #[serde(rename = "nan")]
            nan: NanPolicy,
            #[serde(rename = "fill")]
            fill: Option<f64>,
        }

        impl $name {
            /// The default settings.
            pub fn new() -> Self {
                Self::default()
            }

            with_nan!(nan);
            with_fill!();
        }

        impl Measure for $name {
            const NAME: &str = $stored;
            type Statistic = $statistic;
            type Value = Option<f64>;

            fn statistic(&self) -> $statistic {
                $statistic(self.nan)
            }

            fn value(&self, state: &$crate::custom::StateOf<Self>) -> Option<f64> {
                $value(state).or(self.fill)
            }
        }

        impl Differentiable for $name {
            type Targets = ();

            fn build(&self, operands: Operands<()>) -> Result<Tensor<1>> {
                let ($x, $weights) = column(operands, self.nan)?;
                Ok($graph.reshape([1]))
            }
        }
    )+};
}

aggregations! {
    /// The weighted mean.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let mut loss = Mean::new().init()?;
    /// loss.update((1.0, 3.0))?; // a batch's mean loss, and the batch's size
    /// loss.update((5.0, 1.0))?;
    /// assert_eq!(loss.compute()?, Some(2.0));
    /// # Ok::<(), reburn_metrics::Error>(())
    /// ```
    Mean as "Mean": Summed, Totals::mean, |x, weights| weights.mean(x);

    /// The weighted sum.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(Sum::new().evaluate([1e16, 1.0, -1e16]), Ok(Some(1.0)));
    /// ```
    Sum as "Sum": Summed, Totals::sum, |x, weights| weights.sum(x);

    /// The least value whose weight isn't zero.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(Min::new().evaluate([2.0, -1.0]), Ok(Some(-1.0)));
    /// ```
    Min as "Min": Bounded, Extremes::min, |x, weights| extreme(weights.blank(x, f64::INFINITY), Tensor::min_dim);

    /// The greatest value whose weight isn't zero.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// assert_eq!(Max::new().evaluate([2.0, -1.0]), Ok(Some(2.0)));
    /// ```
    Max as "Max": Bounded, Extremes::max, |x, weights| extreme(weights.blank(x, f64::NEG_INFINITY), Tensor::max_dim);
}

/// The values as `[rows, 1]`, with their weights.
fn column(operands: Operands<()>, nan: NanPolicy) -> Result<(Tensor<2>, Weights)> {
    let mut weights = operands.weights(&operands.predictions.shape)?;
    let [values] = weights.screen([operands.predictions.flat.unsqueeze_dim(1)], nan);
    Ok((values, weights))
}

/// Some backends' extremes pass over a NaN.
fn extreme(values: Tensor<2>, along: fn(Tensor<2>, usize) -> Tensor<2>) -> Tensor<2> {
    spoil(along(values.clone(), 0), values.is_nan().any_dim(0))
}

/// The variance: squared deviations from the mean, divided by the total weight less a correction.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Variance::new().evaluate([1.0, 3.0]), Ok(Some(2.0)));
/// assert_eq!(Variance::new().with_correction(0).evaluate([1.0, 3.0]), Ok(Some(1.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Variance {
    #[serde(rename = "correction")]
    correction: u32,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Variance {
    /// The sample variance, whose correction is 1.
    pub fn new() -> Self {
        Self { correction: 1, nan: NanPolicy::Reject, fill: None }
    }

    /// Sets the correction. With 0 this is the population variance.
    #[must_use]
    pub fn with_correction(self, correction: u32) -> Self {
        Self { correction, ..self }
    }

    with_nan!(nan);
    with_fill!();
}

impl Default for Variance {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Variance {
    const NAME: &str = "Variance";
    type Statistic = Spread;
    type Value = Option<f64>;

    fn statistic(&self) -> Spread {
        Spread(self.nan)
    }

    fn value(&self, moments: &Moments) -> Option<f64> {
        moments.variance(self.correction.into()).or(self.fill)
    }
}

impl Differentiable for Variance {
    type Targets = ();

    fn build(&self, operands: Operands<()>) -> Result<Tensor<1>> {
        let (values, weights) = column(operands, self.nan)?;
        let freedom = weights.sum(values.ones_like()) - f64::from(self.correction);
        let freedom = freedom.clone().mask_fill(freedom.lower_equal_scalar(0), f64::NAN);
        Ok((weights.sum(weights.centre(values).square()) / freedom).reshape([1]))
    }
}

/// The mean with its confidence interval, as few-shot results are reported.
///
/// Give it one value for each task or episode. The interval is Student's, which for hundreds of
/// tasks is the customary 1.96 standard errors, and is infinite for one. It takes no weights.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let mut accuracy = MeanInterval::new().init()?;
/// for task_accuracy in [0.8, 1.0, 0.9, 0.9] {
///     accuracy.update(task_accuracy)?;
/// }
/// assert_eq!(format!("{:.2}", accuracy.compute()?.unwrap()), "0.90 ± 0.13");
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MeanInterval {
    #[serde(rename = "level")]
    level: f64,
    #[serde(rename = "nan")]
    nan: NanPolicy,
}

impl MeanInterval {
    /// The mean with its 95% interval.
    pub fn new() -> Self {
        Self { level: 0.95, nan: NanPolicy::Reject }
    }

    /// Sets the confidence level, between 0 and 1.
    #[must_use]
    pub fn with_level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    with_nan!(nan);
}

impl Default for MeanInterval {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for MeanInterval {
    const NAME: &str = "MeanInterval";
    type Statistic = Sampled;
    type Value = Option<Interval>;

    fn check(&self) -> Result<()> {
        check_level(self.level)
    }

    fn statistic(&self) -> Sampled {
        Sampled(self.nan)
    }

    fn value(&self, moments: &Moments) -> Option<Interval> {
        let value = moments.mean()?;
        let count = moments.weight() as u64;
        let standard_error =
            moments.variance(1.0).map_or(f64::INFINITY, |v| (v / count as f64).sqrt());
        let reach = standard_error * student::critical_value(self.level, count.max(2) - 1);
        Some(Interval { value, low: value - reach, high: value + reach, standard_error, count })
    }
}

/// Every value, flattened, in order of arrival. It grows with the data, and takes no weights.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let mut all = Cat::new().init()?;
/// all.update([1.0, 2.0])?;
/// all.update(3.0)?;
/// assert_eq!(all.compute()?, [1.0, 2.0, 3.0]);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Cat {
    #[serde(rename = "nan")]
    nan: NanPolicy,
}

impl Cat {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    with_nan!(nan);
}

impl Measure for Cat {
    const NAME: &str = "Cat";
    type Statistic = Listed;
    type Value = Vec<f64>;

    fn statistic(&self) -> Listed {
        Listed(self.nan)
    }

    fn value(&self, list: &List) -> Vec<f64> {
        list.to_vec()
    }
}

/// An exact quantile, interpolated linearly. It grows with the data, and takes no weights.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// assert_eq!(Quantile::new(0.5).evaluate([4.0, 1.0, 2.0, 9.0]), Ok(Some(3.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Quantile {
    #[serde(rename = "q")]
    q: f64,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Quantile {
    /// The value below which the share `q` of the data lies; 0.5 gives the median.
    pub fn new(q: f64) -> Self {
        Self { q, nan: NanPolicy::Reject, fill: None }
    }

    with_nan!(nan);
    with_fill!();
}

impl Measure for Quantile {
    const NAME: &str = "Quantile";
    type Statistic = Listed;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        ensure!((0.0..=1.0).contains(&self.q), Config, "q is {}; give one from 0 to 1", self.q);
        Ok(())
    }

    fn statistic(&self) -> Listed {
        Listed(self.nan)
    }

    fn value(&self, list: &List) -> Option<f64> {
        let mut sorted = list.to_vec();
        sorted.sort_unstable_by(f64::total_cmp);
        quantile(&sorted, self.q).or(self.fill)
    }
}
