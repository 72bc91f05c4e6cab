//! The one formula of the ratios of signal to noise.

use std::borrow::Cow;
use std::f64::consts::LN_10;

use burn::prelude::*;
use serde::Serialize;

use super::losses::Loss;
use crate::error::ensure;
use crate::graph::Weights;
use crate::math::ratio;
use crate::scores::Scorer;
use crate::{NanPolicy, Result};

/// What is scored as one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unit {
    Signal,
    /// Frequencies by frames, each with a real and an imaginary part.
    Spectrogram,
    /// The signals of all sources.
    Sources,
}

/// 10 log₁₀ of the target's energy over the error's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Decibels {
    #[serde(skip)]
    pub(super) unit: Unit,
    /// Whether the target is first scaled to fit the prediction best.
    #[serde(rename = "scale_invariant")]
    pub(super) scale_invariant: bool,
    #[serde(rename = "zero_mean")]
    pub(super) zero_mean: bool,
    #[serde(rename = "epsilon")]
    pub(super) epsilon: f64,
    #[serde(rename = "nan")]
    pub(super) nan: NanPolicy,
}

impl Decibels {
    pub(super) fn new(unit: Unit, scale_invariant: bool) -> Self {
        Self { unit, scale_invariant, zero_mean: false, epsilon: 0.0, nan: NanPolicy::Reject }
    }

    pub(super) fn check(&self) -> Result<()> {
        let epsilon = self.epsilon;
        ensure!(
            (0.0..f64::INFINITY).contains(&epsilon),
            Config,
            "epsilon is {epsilon}; give 0, or a small positive number"
        );
        Ok(())
    }
}

impl Loss for Decibels {
    fn zero_mean(&self) -> bool {
        self.zero_mean
    }

    fn joint(&self) -> Option<&Decibels> {
        (self.unit == Unit::Sources).then_some(self)
    }

    fn of_rows(
        &self,
        x: Tensor<2>,
        y: Tensor<2>,
        weights: &Weights,
    ) -> (Tensor<2>, Tensor<2, Bool>) {
        let energy = |signals: Tensor<2>| signals.square().sum_dim(1) + self.epsilon;
        let (mut y, mut silent) = (y, None);
        if self.scale_invariant {
            let (fit, own) = ((x.clone() * y.clone()).sum_dim(1) + self.epsilon, energy(y.clone()));
            let zero = own.clone().equal_scalar(0);
            y = y * (fit / own.mask_fill(zero.clone(), 1));
            silent = Some(zero);
        }
        let (signal, noise) = (energy(y.clone()), energy(x - y));
        let empty = (signal.clone() + noise.clone()).equal_scalar(0);
        let undefined = silent
            .into_iter()
            .fold(empty, |empty, silent| empty | (silent & noise.clone().is_finite()));
        let [signal, noise] =
            [signal, noise].map(|it| weights.blank(it.mask_fill(undefined.clone(), 1), 1.0));
        ((signal.log() - noise.log()) * (10.0 / LN_10), undefined)
    }
}

impl Scorer for Decibels {
    fn axes(&self) -> Vec<&'static str> {
        match self.unit {
            Unit::Signal => vec!["time"],
            Unit::Spectrogram => vec!["frequencies", "frames", "2"],
            Unit::Sources => vec!["sources", "time"],
        }
    }

    fn nan(&self) -> NanPolicy {
        self.nan
    }

    fn check_sample(&self, shape: &[usize]) -> Result<()> {
        ensure!(
            self.unit != Unit::Spectrogram || shape[2] == 2,
            Shape,
            "a spectrogram has shape {shape:?}; give [frequencies, frames, 2], with real and imaginary parts"
        );
        Ok(())
    }

    fn score(&self, prediction: &[f64], target: &[f64], shape: &[usize]) -> Option<f64> {
        let [x, y] =
            [prediction, target].map(|it| centred(it, self.zero_mean.then(|| self.span(shape))));
        let (own, mut gain) = (dot(&y, &y), 1.0);
        if self.scale_invariant {
            gain = ratio(dot(&x, &y) + self.epsilon, own + self.epsilon)?;
        }
        let signal = gain * gain * own + self.epsilon;
        let noise =
            x.iter().zip(&*y).map(|(x, y)| (x - gain * y).powi(2)).sum::<f64>() + self.epsilon;
        (signal + noise != 0.0).then(|| 10.0 * (signal.log10() - noise.log10()))
    }
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The values less the mean of each run of `span`, if one is given.
pub(super) fn centred(values: &[f64], span: Option<usize>) -> Cow<'_, [f64]> {
    let Some(span) = span else { return values.into() };
    let mut values = values.to_vec();
    for run in values.chunks_mut(span) {
        // From the first value, so that a constant cancels exactly.
        let first = run[0];
        let mean = run.iter().map(|value| value - first).sum::<f64>() / span as f64;
        run.iter_mut().for_each(|value| *value = (*value - first) - mean);
    }
    values.into()
}
