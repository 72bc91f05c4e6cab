//! The moments from which the metrics of fit are read.

use burn::prelude::*;

use super::outputs::Tables;
use super::summary::Summary;
use crate::state::{CoMoments, Moments};

/// One output's predictions and targets, and the errors between them. The errors' variance follows
/// from the others, but only by a subtraction that loses it when the fit is good.
pub(super) type Fit = (CoMoments, Moments);

/// The [`Fit`] of an output.
#[derive(Clone, Copy, PartialEq)]
pub struct Fits;

impl Summary for Fits {
    type State = Fit;

    #[inline]
    fn add(&self, (pair, errors): &mut Fit, prediction: f64, target: f64, weight: f64) {
        pair.add(prediction, target, weight);
        errors.add(prediction - target, weight);
    }
}

/// The mean squared error, or unless the bias counts, the errors' variance.
pub(super) fn unexplained((_, errors): &Fit, biased: bool) -> Option<f64> {
    let bias = if biased { errors.mean()? } else { 0.0 };
    // An infinite error has no variance, but its square is infinite.
    let spread = if bias.is_infinite() { 0.0 } else { errors.variance(0.0)? };
    Some(spread + bias * bias)
}

/// Each output's [`unexplained`] part, and the variance of its targets.
pub(super) fn unexplained_on_graph(tables: &Tables, biased: bool) -> [Tensor<2>; 2] {
    let Tables { predictions, targets, weights } = tables;
    let errors = predictions.clone() - targets.clone();
    let errors = if biased { errors } else { weights.centre(errors) };
    [errors, weights.centre(targets.clone())].map(|deviations| weights.mean(deviations.square()))
}
