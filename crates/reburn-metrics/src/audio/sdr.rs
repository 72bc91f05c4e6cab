//! The signal-to-distortion ratio of BSS Eval.

use std::f64::consts::LN_10;

use burn::prelude::*;
use serde::Serialize;

use super::decibels::{centred, dot};
use super::losses::Loss;
use super::projection::{explained, explained_on_graph};
use crate::custom::Measure;
use crate::error::ensure;
use crate::graph::{Operands, Weights, spoil};
use crate::options::{with_fill, with_nan};
use crate::scores::{Scorer, Scores};
use crate::state::Partial;
use crate::{Differentiable, NanPolicy, Result};

/// The longest filter. Fitting one takes time in proportion to its length squared.
const MAX_TAPS: usize = 1 << 16;
/// On the graph it also takes such memory: 34 MB for a signal in f32 at this length.
const MAX_TAPS_ON_GRAPH: usize = 1 << 11;

/// The signal-to-distortion ratio of BSS Eval in decibels: the energy of what a short filter can make of
/// the target, over that of the rest of the prediction.
///
/// If either is silent the pair is left out, unless there is a fill value.
///
/// Its negative is a loss. `on_graph` fits the filter in the input's precision, where a target with
/// little treble needs [`with_loading`](Self::with_loading) to be steady in f32.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let delayed = ([0.0, 10.0, 1.0], [1.0, 0.0, 0.0]);
/// let decibels = Sdr::new().with_taps(2).evaluate(delayed)?.unwrap();
/// assert!((decibels - 20.0).abs() < 1e-9);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sdr {
    #[serde(flatten)]
    distortion: Distortion,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Sdr {
    /// The ratio with a filter of 512 taps.
    pub fn new() -> Self {
        let distortion =
            Distortion { taps: 512, zero_mean: false, loading: 0.0, nan: NanPolicy::Reject };
        Self { distortion, fill: None }
    }

    /// Sets the filter's length, up to 65,536, or 2,048 for `on_graph`.
    #[must_use]
    pub fn with_taps(mut self, taps: usize) -> Self {
        self.distortion.taps = taps;
        self
    }

    /// Takes its mean from each signal first.
    #[must_use]
    pub fn zero_mean(mut self) -> Self {
        self.distortion.zero_mean = true;
        self
    }

    /// Adds this share of the target's energy to the diagonal of the filter's equations, to steady them.
    #[must_use]
    pub fn with_loading(mut self, loading: f64) -> Self {
        self.distortion.loading = loading;
        self
    }

    with_nan!(distortion.nan);
    with_fill!();
}

impl Default for Sdr {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Sdr {
    const NAME: &str = "Sdr";
    type Statistic = Scores<Distortion>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let Distortion { taps, loading, .. } = self.distortion;
        ensure!(
            (1..=MAX_TAPS).contains(&taps),
            Config,
            "the filter has {taps} taps; give 1 to {MAX_TAPS}"
        );
        ensure!(
            (0.0..f64::INFINITY).contains(&loading),
            Config,
            "the loading is {loading}; give 0, or a small positive number"
        );
        Ok(())
    }

    fn statistic(&self) -> Scores<Distortion> {
        Scores(self.distortion)
    }

    fn value(&self, scores: &Partial) -> Option<f64> {
        scores.mean(self.fill)
    }
}

impl Differentiable for Sdr {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        self.distortion.on_graph(operands)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Distortion {
    #[serde(rename = "taps")]
    taps: usize,
    #[serde(rename = "zero_mean")]
    zero_mean: bool,
    #[serde(rename = "loading")]
    loading: f64,
    #[serde(rename = "nan")]
    nan: NanPolicy,
}

impl Scorer for Distortion {
    fn axes(&self) -> Vec<&'static str> {
        vec!["time"]
    }

    fn nan(&self) -> NanPolicy {
        self.nan
    }

    fn score(&self, prediction: &[f64], target: &[f64], shape: &[usize]) -> Option<f64> {
        let [x, y] = [prediction, target].map(|it| centred(it, self.zero_mean.then_some(shape[0])));
        let (predicted, actual) = (dot(&x, &x), dot(&y, &y));
        if !(predicted + actual).is_finite() {
            return Some(f64::NAN);
        }
        if predicted == 0.0 || actual == 0.0 {
            return None;
        }
        let share = (explained(&x, &y, self.taps, self.loading) / predicted).min(1.0);
        Some(10.0 * (share / (1.0 - share)).log10())
    }
}

impl Loss for Distortion {
    fn zero_mean(&self) -> bool {
        self.zero_mean
    }

    fn check_graph(&self) -> Result<()> {
        let taps = self.taps;
        ensure!(
            taps <= MAX_TAPS_ON_GRAPH,
            Config,
            "the filter has {taps} taps; on the graph give up to {MAX_TAPS_ON_GRAPH}"
        );
        Ok(())
    }

    fn of_rows(
        &self,
        x: Tensor<2>,
        y: Tensor<2>,
        weights: &Weights,
    ) -> (Tensor<2>, Tensor<2, Bool>) {
        let [predicted, actual] = [&x, &y].map(|signals| signals.clone().square().sum_dim(1));
        let finite = (predicted.clone() + actual.clone()).is_finite();
        let silent = (predicted.clone().equal_scalar(0) | actual.equal_scalar(0)) & finite.clone();
        let kept = explained_on_graph(x, y, self.taps, self.loading);
        let lost = predicted - kept.clone();
        let lost = lost.clone().mask_fill(lost.lower_scalar(0), 0);
        let [kept, lost] =
            [kept, lost].map(|it| weights.blank(it.mask_fill(silent.clone(), 1), 1.0));
        (spoil((kept.log() - lost.log()) * (10.0 / LN_10), !finite), silent)
    }
}
