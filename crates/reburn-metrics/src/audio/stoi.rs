//! Short-time objective intelligibility.

use std::array::from_fn;
use std::f64::consts::TAU;

use realfft::RealFftPlanner;
use serde::Serialize;

use super::decibels::dot;
use super::resample::resample;
use crate::custom::Measure;
use crate::error::ensure;
use crate::math::mean;
use crate::options::{with_fill, with_nan};
use crate::scores::{Scorer, Scores};
use crate::state::Partial;
use crate::{NanPolicy, Result};

// The constants of Taal et al.
const RATE: usize = 10_000;
const FRAME: usize = 256;
const HOP: usize = FRAME / 2;
const FFT: usize = 512;
/// Thirds of an octave, of which the lowest is centred on so many hertz.
const BANDS: usize = 15;
const LOWEST: f64 = 150.0;
/// The frames of one segment, which last 384 ms.
const SEGMENT: usize = 30;
/// A frame is silent if it is so many decibels below the loudest.
const SILENT: f64 = 40.0;
/// The distortion of a band in a frame counts up to so many decibels above the target.
const WORST: f64 = 15.0;

/// STOI, as `pystoi` has it: how well the envelopes of predicted and clean speech correlate.
///
/// It needs 0.4 s of speech. A signal with less, once its silent frames are gone, is left out unless
/// there is a fill value.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let clean: Vec<f64> = (0..8000).map(|at| f64::from(at * at).sin()).collect();
/// let quieter: Vec<f64> = clean.iter().map(|sample| sample / 4.0).collect();
/// assert!(Stoi::new(16_000).evaluate((quieter, clean))?.unwrap() > 0.999);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Stoi {
    #[serde(flatten)]
    intelligibility: Intelligibility,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Stoi {
    /// The metric for signals with so many samples a second, from 1,000 to 384,000.
    pub fn new(rate: usize) -> Self {
        Self {
            intelligibility: Intelligibility { rate, extended: false, nan: NanPolicy::Reject },
            fill: None,
        }
    }

    /// ESTOI, of Jensen and Taal, which suits noise that comes and goes.
    #[must_use]
    pub fn extended(mut self) -> Self {
        self.intelligibility.extended = true;
        self
    }

    with_nan!(intelligibility.nan);
    with_fill!();
}

impl Measure for Stoi {
    const NAME: &str = "Stoi";
    type Statistic = Scores<Intelligibility>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let rate = self.intelligibility.rate;
        ensure!(
            (1000..=384_000).contains(&rate),
            Config,
            "the sample rate is {rate}; give it in hertz, from 1,000 to 384,000"
        );
        Ok(())
    }

    fn statistic(&self) -> Scores<Intelligibility> {
        Scores(self.intelligibility)
    }

    fn value(&self, scores: &Partial) -> Option<f64> {
        scores.mean(self.fill)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Intelligibility {
    #[serde(rename = "rate")]
    rate: usize,
    #[serde(rename = "extended")]
    extended: bool,
    #[serde(rename = "nan")]
    nan: NanPolicy,
}

impl Scorer for Intelligibility {
    fn axes(&self) -> Vec<&'static str> {
        vec!["time"]
    }

    fn nan(&self) -> NanPolicy {
        self.nan
    }

    fn score(&self, prediction: &[f64], target: &[f64], _: &[usize]) -> Option<f64> {
        if !(dot(prediction, prediction) + dot(target, target)).is_finite() {
            return Some(f64::NAN);
        }
        let window = from_fn(|at| 0.5 - 0.5 * (TAU * (at + 1) as f64 / (FRAME + 1) as f64).cos());
        let signals = [prediction, target].map(|signal| resample(signal, self.rate, RATE));
        let [x, y] = without_silence(&signals, &window).map(|signal| envelopes(&signal, &window));
        let segments = x.windows(SEGMENT).zip(y.windows(SEGMENT)).map(|(x, y)| {
            let [x, y] = [x, y].map(|frames| from_fn(|band| from_fn(|frame| frames[frame][band])));
            Some(if self.extended { across_bands(x, y) } else { along_bands(x, y) })
        });
        mean(segments, None)
    }
}

/// Each band's envelope.
type Segment = [[f64; SEGMENT]; BANDS];

/// The windowed frames. As in the authors' code, one that ends with the signal is not among them.
fn frames(signal: &[f64], window: &[f64; FRAME]) -> impl Iterator<Item = [f64; FRAME]> {
    signal.windows(FRAME + 1).step_by(HOP).map(|frame| from_fn(|at| frame[at] * window[at]))
}

/// Both signals, joined again from the frames in which the target is not silent.
fn without_silence(signals: &[Vec<f64>; 2], window: &[f64; FRAME]) -> [Vec<f64>; 2] {
    let energies: Vec<_> = frames(&signals[1], window).map(|frame| dot(&frame, &frame)).collect();
    let least = energies.iter().copied().fold(0.0, f64::max) / 10_f64.powf(SILENT / 10.0);
    signals.each_ref().map(|signal| {
        let mut joined = vec![0.0; HOP];
        for (frame, _) in
            frames(signal, window).zip(&energies).filter(|(_, energy)| **energy > least)
        {
            let start = joined.len() - HOP;
            joined.resize(start + FRAME, 0.0);
            joined[start..].iter_mut().zip(frame).for_each(|(sum, sample)| *sum += sample);
        }
        joined
    })
}

/// Each frame's magnitude in each band.
fn envelopes(signal: &[f64], window: &[f64; FRAME]) -> Vec<[f64; BANDS]> {
    let edges: [usize; BANDS + 1] = from_fn(|band| {
        let hertz = LOWEST * ((2.0 * band as f64 - 1.0) / 6.0).exp2();
        (hertz * FFT as f64 / RATE as f64).round() as usize
    });
    let fft = RealFftPlanner::new().plan_fft_forward(FFT);
    let mut spectrum = fft.make_output_vec();
    let bands = |frame: [f64; FRAME]| {
        let mut padded = [0.0; FFT];
        padded[..FRAME].copy_from_slice(&frame);
        fft.process(&mut padded, &mut spectrum).expect("the buffers have the plan's sizes");
        let bins = |band: usize| &spectrum[edges[band]..edges[band + 1]];
        from_fn(|band| bins(band).iter().map(|bin| bin.norm_sqr()).sum::<f64>().sqrt())
    };
    frames(signal, window).map(bands).collect()
}

/// The mean correlation of the bands' envelopes, with the prediction's scaled and clipped.
fn along_bands(predicted: Segment, clean: Segment) -> f64 {
    let ceiling = 1.0 + 10_f64.powf(WORST / 20.0);
    let correlation = |(x, y): ([f64; SEGMENT], [f64; SEGMENT])| {
        let gain = length(&y) / (length(&x) + f64::EPSILON);
        dot(
            &standardised::<SEGMENT>(from_fn(|at| (x[at] * gain).min(y[at] * ceiling))),
            &standardised(y),
        )
    };
    predicted.into_iter().zip(clean).map(correlation).sum::<f64>() / BANDS as f64
}

/// The mean correlation of the frames' spectra, once each band's envelope is standardised.
fn across_bands(predicted: Segment, clean: Segment) -> f64 {
    let [x, y] = [predicted, clean].map(|bands| bands.map(standardised));
    let spectrum =
        |bands: &Segment, frame: usize| standardised::<BANDS>(from_fn(|band| bands[band][frame]));
    (0..SEGMENT).map(|frame| dot(&spectrum(&x, frame), &spectrum(&y, frame))).sum::<f64>()
        / SEGMENT as f64
}

/// The values less their mean, at unit length unless they are constant.
fn standardised<const N: usize>(values: [f64; N]) -> [f64; N] {
    let mean = values.iter().sum::<f64>() / N as f64;
    let values = values.map(|value| value - mean);
    let length = length(&values) + f64::EPSILON;
    values.map(|value| value / length)
}

fn length(values: &[f64]) -> f64 {
    dot(values, values).sqrt()
}
