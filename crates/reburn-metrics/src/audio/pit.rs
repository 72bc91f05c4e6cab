//! Permutation-invariant scores, for sources that are separated in no particular order.

use burn::prelude::*;
use serde::Serialize;

use super::decibels::{Decibels, Unit, centred, dot};
use super::losses::Loss;
use super::sdr::Distortion;
use super::stoi::Intelligibility;
use crate::custom::Measure;
use crate::error::ensure;
use crate::graph::{Operands, Weights};
use crate::input::{Paired, same_shape};
use crate::math::{best_assignment, mean};
use crate::regression::outputs::Tables;
use crate::scores::{Scorer, Scores};
use crate::state::Partial;
use crate::{Differentiable, Error, NanPolicy, Result};

/// On the graph every order of the sources is tried, and so many have 40,320.
const MAX_SOURCES_ON_GRAPH: usize = 8;

/// Another metric of this module, with each mixture's predicted sources in the order that scores best.
/// Its negative is the loss of permutation-invariant training.
///
/// A mixture's score is the mean of its sources' that are defined. `on_graph` is there if the other
/// metric has it, for up to 8 sources.
///
/// # Shapes
///
/// Predictions and targets have the shape `[..., sources, time]`, or for spectrograms
/// `[..., sources, frequencies, frames, 2]`.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let swapped = ([[1.0, 10.0], [10.0, 1.0]], [[10.0, 0.0], [0.0, 10.0]]);
/// let pit = Pit::new(Snr::new());
/// assert_eq!(pit.evaluate(swapped), Ok(Some(20.0)));
/// assert_eq!(pit.best_orders(swapped), Ok(vec![vec![1, 0]]));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Pit<M> {
    #[serde(rename = "of")]
    name: &'static str,
    #[serde(rename = "pit")]
    measure: M,
}

impl<S: Separable, M: Measure<Statistic = Scores<S>>> Pit<M> {
    /// Wraps a metric, whose settings hold.
    pub fn new(measure: M) -> Self {
        Self { name: M::NAME, measure }
    }

    /// For each mixture of a batch, which predicted source goes with each target. It waits for the device.
    pub fn best_orders(&self, input: impl Into<Paired>) -> Result<Vec<Vec<usize>>> {
        let orders = |Paired { predictions, targets, .. }| {
            self.measure.check()?;
            same_shape(predictions.shape(), targets.shape())?;
            let reordered = Reordered(self.measure.statistic().0);
            let shape = reordered.split(targets.shape())?.1.to_vec();
            let (x, y, len) = (predictions.read()?, targets.read()?, shape.iter().product());
            let mixtures = x.chunks(len).zip(y.chunks(len));
            Ok(mixtures.map(|(x, y)| reordered.0.arrange(x, y, &shape).0).collect())
        };
        orders(input.into()).map_err(|error: Error| error.within("Pit::best_orders"))
    }
}

impl<S: Separable, M: Measure<Statistic = Scores<S>>> Measure for Pit<M> {
    const NAME: &str = "Pit";
    type Statistic = Scores<Reordered<S>>;
    type Value = M::Value;

    fn check(&self) -> Result<()> {
        self.measure.check()
    }

    fn statistic(&self) -> Self::Statistic {
        Scores(Reordered(self.measure.statistic().0))
    }

    fn value(&self, scores: &Partial) -> M::Value {
        self.measure.value(scores)
    }
}

impl<S: Separable + Loss, M: Measure<Statistic = Scores<S>>> Differentiable for Pit<M> {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        let (ratio, shape) = (self.measure.statistic().0, operands.predictions.shape.clone());
        ratio.check_graph()?;
        let (leading, sample) = Reordered(ratio.clone()).split(&shape)?;
        let (sources, len) = (sample[0], sample[1..].iter().product::<usize>());
        ensure!(
            sources <= MAX_SOURCES_ON_GRAPH,
            Shape,
            "there are {sources} sources; give up to {MAX_SOURCES_ON_GRAPH}, or put them in their `best_orders`"
        );
        let Tables { predictions, targets, mut weights } =
            Tables::new(operands, leading, ratio.nan())?;
        let mixtures = predictions.dims()[0];
        let [x, y] = [predictions, targets]
            .map(|it| ratio.centre(it, len).reshape([mixtures, sources, len]));
        let order = best_order(&ratio, x.clone(), y.clone());
        let x = x.gather(1, order.reshape([mixtures, sources, 1]).expand([mixtures, sources, len]));

        let units = if ratio.joint().is_some() { 1 } else { sources };
        let [x, y] = [x, y].map(|it| it.reshape([mixtures * units, sources / units * len]));
        let repeated =
            |weights: Tensor<2>| weights.expand([mixtures, units]).reshape([mixtures * units, 1]);
        let (scores, undefined) = ratio.of_rows(x, y, &Weights(weights.0.clone().map(repeated)));
        let scores = scores.reshape([mixtures, units]);
        let counts =
            scores.ones_like().mask_fill(undefined.reshape([mixtures, units]), 0).sum_dim(1);
        weights.leave_out(counts.clone().equal_scalar(0), &scores);
        Ok(weights.mean(scores.sum_dim(1) / counts.clamp_min(1)).reshape([1]))
    }
}

/// For `[mixtures, sources, values]`, the prediction of each target, as `[mixtures, sources]`.
fn best_order(ratio: &impl Loss, x: Tensor<3>, y: Tensor<3>) -> Tensor<2, Int> {
    let ([mixtures, sources, len], joint) = (x.dims(), ratio.joint().is_some());
    let gains = |target: usize| {
        let y = y.clone().narrow(1, target, 1).expand([mixtures, sources, len]);
        let [x, y] = [x.clone(), y].map(|it| it.reshape([mixtures * sources, len]));
        let gains = if joint { (x * y).sum_dim(1) } else { ratio.of_rows(x, y, &Weights(None)).0 };
        gains.reshape([mixtures, sources])
    };
    let mut gains = Tensor::cat((0..sources).map(gains).collect(), 1);
    if !joint {
        // Beyond any finite score, so that the others still decide among orders with an infinite one.
        gains = gains.clamp(-1e4, 1e4);
    }
    let orders = permutations(sources);
    let table = |entries: Vec<i64>| Tensor::<1, Int>::from_ints(entries.as_slice(), &x.device());
    let places =
        orders.iter().enumerate().map(|(at, source)| (at % sources * sources) as i64 + source);
    let count = orders.len() / sources;
    let totals =
        gains.select(1, table(places.collect())).reshape([mixtures, count, sources]).sum_dim(2);
    let mirrored = ratio.joint().is_some_and(|joint| joint.scale_invariant);
    let totals = if mirrored { totals.abs() } else { totals };
    let best = totals.clone().mask_fill(totals.is_nan(), 0).argmax(1).reshape([mixtures]);
    table(orders).reshape([count, sources]).select(0, best)
}

/// All orders of so many things, end to end.
fn permutations(count: usize) -> Vec<i64> {
    let extend = |orders: Vec<Vec<i64>>, new: usize| {
        let inserted =
            |order: &[i64], at: usize| [&order[..at], &[new as i64], &order[at..]].concat();
        orders.iter().flat_map(|order| (0..=new).rev().map(move |at| inserted(order, at))).collect()
    };
    (0..count).fold(vec![Vec::new()], extend).concat()
}

/// A score whose sources can be put in their best order.
pub trait Separable: Scorer {
    /// The names of a mixture's axes.
    fn mixture_axes(&self) -> Vec<&'static str> {
        [vec!["sources"], self.axes()].concat()
    }

    /// The prediction of each target in a mixture, and the mixture's score in that order.
    fn arrange(
        &self,
        predictions: &[f64],
        targets: &[f64],
        shape: &[usize],
    ) -> (Vec<usize>, Option<f64>) {
        arrange_apart(self, predictions, targets, shape)
    }
}

impl Separable for Distortion {}
impl Separable for Intelligibility {}

impl Separable for Decibels {
    fn mixture_axes(&self) -> Vec<&'static str> {
        let sources = (self.unit != Unit::Sources).then_some("sources");
        sources.into_iter().chain(self.axes()).collect()
    }

    fn arrange(
        &self,
        predictions: &[f64],
        targets: &[f64],
        shape: &[usize],
    ) -> (Vec<usize>, Option<f64>) {
        if self.unit != Unit::Sources {
            return arrange_apart(self, predictions, targets, shape);
        }
        // The order bears on the ratio only through the sum of the pairs' dot products. A scale may be
        // negative, so the least sum may be the best too.
        let [x, y] =
            [predictions, targets].map(|it| centred(it, self.zero_mean.then_some(shape[1])));
        let dots = pairwise(&x, &y, shape[0], dot);
        let arranged = |sign: f64| {
            let order = assign(shape[0], |at| sign * dots[at]);
            let sources =
                order.iter().flat_map(|&source| &predictions[source * shape[1]..][..shape[1]]);
            let score = self.score(&sources.copied().collect::<Vec<_>>(), targets, shape);
            (order, score)
        };
        let (greatest, least) = (arranged(1.0), arranged(-1.0));
        if least.1 > greatest.1 { least } else { greatest }
    }
}

fn arrange_apart(
    scorer: &impl Scorer,
    x: &[f64],
    y: &[f64],
    shape: &[usize],
) -> (Vec<usize>, Option<f64>) {
    let scores = pairwise(x, y, shape[0], |x, y| scorer.score(x, y, &shape[1..]));
    let order = assign(shape[0], |at| scores[at].unwrap_or(0.0));
    let chosen =
        order.iter().enumerate().map(|(target, source)| scores[target * shape[0] + source]);
    let score = mean(chosen, None);
    (order, score)
}

/// For each target in turn, `compare` of each prediction with it.
fn pairwise<T>(
    x: &[f64],
    y: &[f64],
    sources: usize,
    compare: impl Fn(&[f64], &[f64]) -> T,
) -> Vec<T> {
    let len = x.len() / sources;
    y.chunks(len)
        .flat_map(|y| x.chunks(len).map(move |x| (x, y)))
        .map(|(x, y)| compare(x, y))
        .collect()
}

/// The best prediction for each target, from gains in the order of [`pairwise`].
fn assign(sources: usize, gain: impl Fn(usize) -> f64) -> Vec<usize> {
    let pairs = best_assignment(sources, sources, |target, source| gain(target * sources + source));
    pairs.into_iter().map(|(_, source)| source).collect()
}

/// Scores a mixture in its best order.
#[derive(Clone, PartialEq)]
pub struct Reordered<S>(S);

impl<S: Separable> Scorer for Reordered<S> {
    fn axes(&self) -> Vec<&'static str> {
        self.0.mixture_axes()
    }

    fn nan(&self) -> NanPolicy {
        self.0.nan()
    }

    fn check_sample(&self, shape: &[usize]) -> Result<()> {
        self.0.split(shape).map(drop)
    }

    fn score(&self, predictions: &[f64], targets: &[f64], shape: &[usize]) -> Option<f64> {
        self.0.arrange(predictions, targets, shape).1
    }
}
