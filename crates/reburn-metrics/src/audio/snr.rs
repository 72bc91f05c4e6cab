//! Ratios of signal to noise, which differ in what they take as one signal and whether scale counts.

use burn::prelude::*;
use serde::Serialize;

use super::decibels::{Decibels, Unit};
use super::losses::Loss;
use crate::custom::Measure;
use crate::graph::Operands;
use crate::options::{with_fill, with_nan};
use crate::scores::Scores;
use crate::state::Partial;
use crate::{Differentiable, Result};

/// The setting that all the ratios have.
macro_rules! with_epsilon {
    () => {
        /// Adds `epsilon` to every energy, which keeps a loss finite on silence. TorchMetrics adds that of
        /// the input's type, such as `f32::EPSILON`.
        #[must_use]
        pub fn with_epsilon(mut self, epsilon: f64) -> Self {
            self.decibels.epsilon = epsilon;
            self
        }
    };
}

/// The signal-to-noise ratio in decibels: the target's energy over the error's. Its negative is a loss.
///
/// It is infinite for equal signals. A pair of silent ones is left out, unless there is a fill value.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let signals = ([11.0, -9.0], [10.0, -10.0]);
/// let decibels = Snr::new().evaluate(signals)?.unwrap();
/// assert!((decibels - 20.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Snr {
    #[serde(flatten)]
    decibels: Decibels,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Snr {
    /// The default settings.
    pub fn new() -> Self {
        Self { decibels: Decibels::new(Unit::Signal, false), fill: None }
    }

    /// Takes its mean from each signal first.
    #[must_use]
    pub fn zero_mean(mut self) -> Self {
        self.decibels.zero_mean = true;
        self
    }

    with_epsilon!();
    with_nan!(decibels.nan);
    with_fill!();
}

impl Default for Snr {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Snr {
    const NAME: &str = "Snr";
    type Statistic = Scores<Decibels>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.decibels.check()
    }

    fn statistic(&self) -> Scores<Decibels> {
        Scores(self.decibels)
    }

    fn value(&self, scores: &Partial) -> Option<f64> {
        scores.mean(self.fill)
    }
}

impl Differentiable for Snr {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        self.decibels.on_graph(operands)
    }
}

/// The scale-invariant signal-to-distortion ratio: [`Snr`], once the target is scaled to fit the
/// prediction. If either is silent the pair is left out, unless there is a fill value or an epsilon.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let signals = ([10.0, 1.0], [2.0, 0.0]);
/// let decibels = SiSdr::new().evaluate(signals)?.unwrap();
/// assert!((decibels - 20.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SiSdr {
    #[serde(flatten)]
    decibels: Decibels,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl SiSdr {
    /// The default settings.
    pub fn new() -> Self {
        Self { decibels: Decibels::new(Unit::Signal, true), fill: None }
    }

    /// Takes its mean from each signal first.
    #[must_use]
    pub fn zero_mean(mut self) -> Self {
        self.decibels.zero_mean = true;
        self
    }

    with_epsilon!();
    with_nan!(decibels.nan);
    with_fill!();
}

impl Default for SiSdr {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for SiSdr {
    const NAME: &str = "SiSdr";
    type Statistic = Scores<Decibels>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.decibels.check()
    }

    fn statistic(&self) -> Scores<Decibels> {
        Scores(self.decibels)
    }

    fn value(&self, scores: &Partial) -> Option<f64> {
        scores.mean(self.fill)
    }
}

impl Differentiable for SiSdr {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        self.decibels.on_graph(operands)
    }
}

/// The scale-invariant signal-to-noise ratio: [`SiSdr`] of signals less their means.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let signals = ([15.0, -5.0, 6.0, 4.0], [1.0, -1.0, 0.0, 0.0]);
/// let decibels = SiSnr::new().evaluate(signals)?.unwrap();
/// assert!((decibels - 20.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SiSnr {
    #[serde(flatten)]
    decibels: Decibels,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl SiSnr {
    /// The default settings.
    pub fn new() -> Self {
        Self {
            decibels: Decibels { zero_mean: true, ..Decibels::new(Unit::Signal, true) },
            fill: None,
        }
    }

    with_epsilon!();
    with_nan!(decibels.nan);
    with_fill!();
}

impl Default for SiSnr {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for SiSnr {
    const NAME: &str = "SiSnr";
    type Statistic = Scores<Decibels>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.decibels.check()
    }

    fn statistic(&self) -> Scores<Decibels> {
        Scores(self.decibels)
    }

    fn value(&self, scores: &Partial) -> Option<f64> {
        scores.mean(self.fill)
    }
}

impl Differentiable for SiSnr {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        self.decibels.on_graph(operands)
    }
}

/// [`SiSdr`] of whole spectrograms, of shape `[..., frequencies, frames, 2]`. The last axis holds the
/// real and the imaginary part.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// # use burn::prelude::*;
/// let bin = |parts| Tensor::<3>::from_floats([[parts]], &Device::flex());
/// let decibels = ComplexSiSnr::new().evaluate((bin([10.0, 1.0]), bin([2.0, 0.0])))?.unwrap();
/// assert!((decibels - 20.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ComplexSiSnr {
    #[serde(flatten)]
    decibels: Decibels,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl ComplexSiSnr {
    /// The default settings.
    pub fn new() -> Self {
        Self { decibels: Decibels::new(Unit::Spectrogram, true), fill: None }
    }

    /// Takes its mean from each spectrogram first.
    #[must_use]
    pub fn zero_mean(mut self) -> Self {
        self.decibels.zero_mean = true;
        self
    }

    with_epsilon!();
    with_nan!(decibels.nan);
    with_fill!();
}

impl Default for ComplexSiSnr {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for ComplexSiSnr {
    const NAME: &str = "ComplexSiSnr";
    type Statistic = Scores<Decibels>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.decibels.check()
    }

    fn statistic(&self) -> Scores<Decibels> {
        Scores(self.decibels)
    }

    fn value(&self, scores: &Partial) -> Option<f64> {
        scores.mean(self.fill)
    }
}

impl Differentiable for ComplexSiSnr {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        self.decibels.on_graph(operands)
    }
}

/// The source-aggregated signal-to-distortion ratio, of signals of shape `[..., sources, time]`. It adds
/// up the sources' energies before it divides, so one of them may be silent. They share one scale.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let sources = ([[10.0, 0.0], [0.0, 1.0]], [[2.0, 0.0], [0.0, 0.0]]);
/// let decibels = SaSdr::new().evaluate(sources)?.unwrap();
/// assert!((decibels - 20.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SaSdr {
    #[serde(flatten)]
    decibels: Decibels,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl SaSdr {
    /// The default settings.
    pub fn new() -> Self {
        Self { decibels: Decibels::new(Unit::Sources, true), fill: None }
    }

    /// Takes its mean from each source first.
    #[must_use]
    pub fn zero_mean(mut self) -> Self {
        self.decibels.zero_mean = true;
        self
    }

    /// Takes the targets at their own scale.
    #[must_use]
    pub fn scale_dependent(mut self) -> Self {
        self.decibels.scale_invariant = false;
        self
    }

    with_epsilon!();
    with_nan!(decibels.nan);
    with_fill!();
}

impl Default for SaSdr {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for SaSdr {
    const NAME: &str = "SaSdr";
    type Statistic = Scores<Decibels>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.decibels.check()
    }

    fn statistic(&self) -> Scores<Decibels> {
        Scores(self.decibels)
    }

    fn value(&self, scores: &Partial) -> Option<f64> {
        scores.mean(self.fill)
    }
}

impl Differentiable for SaSdr {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        self.decibels.on_graph(operands)
    }
}
