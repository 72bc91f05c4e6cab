//! The quality of pan-sharpening without a reference, after Alparone et al.

use serde::Serialize;

use super::bands::Shifts;
use crate::Result;
use crate::custom::{Measure, StateOf};
use crate::error::ensure;
use crate::options::{with_convention, with_nan};
use crate::state::Totals;

/// The side of the window that blurs the panchromatic images by default, as in TorchMetrics.
const BLUR: usize = 7;

/// D_λ: how much the [`Uqi`](crate::image::Uqi) between two bands differs in the fused images from the
/// multispectral ones, averaged over pairs of bands. It takes [`Pansharpened`](super::Pansharpened).
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let image = Tensor::<4>::random([1, 3, 12, 12], Default::default(), &Device::flex());
/// assert_eq!(SpectralDistortion::new(3).evaluate((&image, &image)), Ok(Some(0.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SpectralDistortion {
    #[serde(flatten)]
    settings: Settings,
}

impl SpectralDistortion {
    /// The mean absolute difference, for images with so many bands.
    pub fn new(bands: usize) -> Self {
        Self { settings: Settings::new(bands, true, None) }
    }

    /// Takes the mean of this power of the differences, and then its root.
    #[must_use]
    pub fn with_power(mut self, power: f64) -> Self {
        self.settings.power = power;
        self
    }

    with_nan!(settings.shifts.nan);
    with_convention!(settings.shifts.convention);
}

impl Measure for SpectralDistortion {
    const NAME: &str = "SpectralDistortion";
    type Statistic = Shifts;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.settings.check()
    }

    fn statistic(&self) -> Shifts {
        self.settings.shifts
    }

    fn value(&self, shifts: &StateOf<Self>) -> Option<f64> {
        self.settings.distortion(shifts)
    }
}

/// D_s: how much the [`Uqi`](crate::image::Uqi) between a band and the panchromatic image differs at the
/// high resolution from the low one, averaged over bands. It takes [`Pansharpened`](super::Pansharpened).
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let [fine, coarse] = [24, 12].map(|side| Tensor::<4>::ones([1, 1, side, side], &Device::flex()));
/// let images = (&fine, &coarse, &fine, &coarse);
/// assert_eq!(SpatialDistortion::new(1).evaluate(images), Ok(Some(0.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SpatialDistortion {
    #[serde(flatten)]
    settings: Settings,
}

impl SpatialDistortion {
    /// The mean absolute difference, for images with so many bands.
    pub fn new(bands: usize) -> Self {
        Self { settings: Settings::new(bands, false, Some(BLUR)) }
    }

    /// Takes the mean of this power of the differences, and then its root.
    #[must_use]
    pub fn with_power(mut self, power: f64) -> Self {
        self.settings.power = power;
        self
    }

    /// Sets the side of the window that blurs the panchromatic images before they shrink. It is 7.
    #[must_use]
    pub fn with_blur(mut self, size: usize) -> Self {
        self.settings.shifts.blur = Some(size);
        self
    }

    with_nan!(settings.shifts.nan);
    with_convention!(settings.shifts.convention);
}

impl Measure for SpatialDistortion {
    const NAME: &str = "SpatialDistortion";
    type Statistic = Shifts;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.settings.check()
    }

    fn statistic(&self) -> Shifts {
        self.settings.shifts
    }

    fn value(&self, shifts: &StateOf<Self>) -> Option<f64> {
        self.settings.distortion(shifts)
    }
}

/// Quality with no reference: (1 − D_λ)^α (1 − D_s)^β, of [`SpectralDistortion`] and
/// [`SpatialDistortion`].
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let image = Tensor::<4>::random([1, 3, 12, 12], Default::default(), &Device::flex());
/// assert_eq!(Qnr::new(3).evaluate((&image, &image, &image, &image)), Ok(Some(1.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Qnr {
    #[serde(flatten)]
    settings: Settings,
    #[serde(rename = "exponents")]
    exponents: [f64; 2],
}

impl Qnr {
    /// The quality with α = β = 1, for images with so many bands.
    pub fn new(bands: usize) -> Self {
        Self { settings: Settings::new(bands, true, Some(BLUR)), exponents: [1.0; 2] }
    }

    /// Sets α and β.
    #[must_use]
    pub fn with_exponents(self, spectral: f64, spatial: f64) -> Self {
        Self { exponents: [spectral, spatial], ..self }
    }

    /// Sets the power of both distortions.
    #[must_use]
    pub fn with_power(mut self, power: f64) -> Self {
        self.settings.power = power;
        self
    }

    /// Sets the [blur](SpatialDistortion::with_blur) of the spatial distortion.
    #[must_use]
    pub fn with_blur(mut self, size: usize) -> Self {
        self.settings.shifts.blur = Some(size);
        self
    }

    with_nan!(settings.shifts.nan);
    with_convention!(settings.shifts.convention);
}

impl Measure for Qnr {
    const NAME: &str = "Qnr";
    type Statistic = Shifts;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let [alpha, beta] = self.exponents;
        ensure!(
            alpha >= 0.0 && beta >= 0.0,
            Config,
            "the exponents are {alpha} and {beta}; give numbers that are not negative"
        );
        self.settings.check()
    }

    fn statistic(&self) -> Shifts {
        self.settings.shifts
    }

    fn value(&self, shifts: &StateOf<Self>) -> Option<f64> {
        let (spectral, spatial) = shifts.split_at(self.settings.shifts.pairs());
        let quality =
            |shifts, exponent| Some((1.0 - self.settings.distortion(shifts)?).powf(exponent));
        Some(quality(spectral, self.exponents[0])? * quality(spatial, self.exponents[1])?)
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
struct Settings {
    #[serde(flatten)]
    shifts: Shifts,
    #[serde(rename = "power")]
    power: f64,
}

impl Settings {
    fn new(bands: usize, spectral: bool, blur: Option<usize>) -> Self {
        let (nan, convention) = Default::default();
        Self { shifts: Shifts { bands, spectral, blur, nan, convention }, power: 1.0 }
    }

    fn check(&self) -> Result<()> {
        let power = self.power;
        ensure!(
            power > 0.0 && power.is_finite(),
            Config,
            "the power is {power}; give a positive number"
        );
        self.shifts.check()
    }

    fn distortion(&self, shifts: &[Totals]) -> Option<f64> {
        let powers = shifts.iter().map(|shift| Some(shift.mean()?.abs().powf(self.power)));
        Some((powers.sum::<Option<f64>>()? / shifts.len() as f64).powf(self.power.recip()))
    }
}
