//! The statistic behind curves and the areas under them.

use std::sync::Arc;

use super::task::{Predictions, Task, Unit};
use crate::Result;
use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::engine::memory::Footprint;
use crate::input::Labelled;
use crate::math::log_sum_exp;
use crate::state::{List, Tally};

/// From this many scores on, sorting the negatives on a second thread repays starting it.
const PARALLEL_SCORES: usize = 1 << 15;

/// The scores of each class's negatives and positives: every one, or a histogram.
#[derive(Clone, PartialEq)]
pub struct Ranking {
    pub(super) task: Task,
    pub(super) thresholds: Thresholds,
}

#[derive(Clone, PartialEq)]
pub(super) enum Thresholds {
    /// Every score is one.
    Exact,
    /// So many probabilities from 0 to 1.
    Even(usize),
    /// Probabilities in ascending order. A bin before theirs takes the scores below them all.
    Listed(Arc<[f64]>),
}

/// For each side, which is 2 × class + target: scores of weight 1, other scores each followed by its
/// weight, and, in place of both, one counter for each threshold.
pub(super) type Sides = (Vec<List>, Vec<List>, Tally);

/// The scores of some negatives and positives, each in descending order.
pub struct Sorted {
    /// The lowest threshold that a sweep visits.
    floor: f64,
    negatives: Side,
    positives: Side,
}

/// All at or above a threshold.
#[derive(Clone, Copy, Default)]
pub(super) struct Cutoff {
    pub(super) threshold: f64,
    pub(super) tp: f64,
    pub(super) fp: f64,
}

impl Cutoff {
    pub(super) fn precision(self) -> f64 {
        self.tp / (self.tp + self.fp)
    }
}

struct Side {
    keys: Vec<u64>,
    /// Running totals from 0, one more than there are keys; `None` if every weight is 1.
    totals: Option<Vec<f64>>,
}

impl Ranking {
    /// The scores of the given classes, pooled.
    pub(super) fn sorted(&self, state: &Sides, classes: std::ops::Range<usize>) -> Sorted {
        let side =
            |target: usize| self.side(state, classes.clone().map(|class| 2 * class + target));
        let scores: usize = state
            .0
            .iter()
            .skip(2 * classes.start)
            .take(2 * classes.len())
            .map(|list| list.len())
            .sum();
        let floor = match self.thresholds {
            // TorchMetrics' curve ends at the lowest threshold that it was given.
            Thresholds::Listed(_) if self.task.convention.is_torchmetrics() => self.threshold(1),
            _ => f64::NEG_INFINITY,
        };
        if scores < PARALLEL_SCORES {
            return Sorted { floor, negatives: side(0), positives: side(1) };
        }
        std::thread::scope(|scope| {
            let helper = std::thread::Builder::new().spawn_scoped(scope, || side(0));
            let positives = side(1);
            let negatives =
                helper.ok().and_then(|helper| helper.join().ok()).unwrap_or_else(|| side(0));
            Sorted { floor, negatives, positives }
        })
    }

    /// How many bins each side has, unless every score is kept.
    pub(super) fn bins(&self) -> Option<usize> {
        match &self.thresholds {
            Thresholds::Exact => None,
            Thresholds::Even(count) => Some(*count),
            Thresholds::Listed(edges) => Some(edges.len() + 1),
        }
    }

    /// The threshold at which the ROC curve starts, if that isn't the origin. TorchMetrics' binned
    /// curve starts at its highest one, and so lacks the area before it.
    pub(super) fn start(&self) -> Option<f64> {
        let bins = self.bins().filter(|_| self.task.convention.is_torchmetrics())?;
        Some(self.threshold(bins - 1))
    }

    fn side(&self, (plain, weighted, bins): &Sides, sides: impl Iterator<Item = usize>) -> Side {
        let (mut keys, mut pairs) = (Vec::new(), Vec::new());
        for side in sides {
            if let Some(count) = self.bins() {
                let bins =
                    bins[side * count..][..count].iter().enumerate().filter(|bin| *bin.1 > 0.0);
                pairs.extend(bins.map(|(bin, &weight)| (key(self.threshold(bin)), weight)));
            } else {
                keys.extend(plain[side].iter().map(|&score| key(score)));
                pairs.extend(weighted[side].chunks_exact(2).map(|pair| (key(pair[0]), pair[1])));
            }
        }
        if pairs.is_empty() {
            keys.sort_unstable();
            return Side { keys, totals: None };
        }
        pairs.extend(keys.into_iter().map(|key| (key, 1.0)));
        // Ordering ties by weight makes the rounding of the totals independent of arrival.
        pairs.sort_unstable_by_key(|&(key, weight)| (key, weight.to_bits()));
        let mut totals = vec![0.0];
        pairs.iter().for_each(|(_, weight)| totals.push(totals[totals.len() - 1] + weight));
        Side { keys: pairs.into_iter().map(|(key, _)| key).collect(), totals: Some(totals) }
    }

    /// A bin's lower edge, in the units of the scores that are kept.
    fn threshold(&self, bin: usize) -> f64 {
        let edge = match &self.thresholds {
            Thresholds::Even(count) => self.task.edge(bin, count - 1),
            Thresholds::Listed(edges) if bin > 0 => edges[bin - 1],
            Thresholds::Listed(_) | Thresholds::Exact => 0.0,
        };
        self.in_units(edge)
    }

    fn in_units(&self, probability: f64) -> f64 {
        let single = self.task.convention.is_torchmetrics();
        let edge = if single { f64::from(probability as f32) } else { probability };
        if self.task.squashes() { edge } else { self.task.prediction(edge) }
    }

    #[inline(always)]
    fn add(&self, (plain, weighted, bins): &mut Sides, side: usize, score: f64, weight: f64) {
        match self.bins() {
            Some(count) => bins.add(side * count + self.bin(score, count), weight),
            None if weight == 1.0 => plain[side].push(score),
            None => weighted[side].extend(&[score, weight]),
        }
    }

    /// The last threshold that the score reaches.
    fn bin(&self, score: f64, count: usize) -> usize {
        if let Thresholds::Listed(edges) = &self.thresholds {
            return edges.partition_point(|&edge| self.in_units(edge) <= score);
        }
        // Rounding can put the product on either side of an edge, so the nearest edge decides.
        let probability = if self.task.squashes() { score } else { self.task.probability(score) };
        let nearest = (probability * (count - 1) as f64).round() as usize;
        nearest - usize::from(score < self.threshold(nearest))
    }
}

impl Statistic for Ranking {
    type Input = Labelled;
    type State = Sides;

    fn state_footprint(&self) -> Footprint {
        let classes = self.task.classes;
        match self.bins() {
            Some(count) => {
                Footprint::each::<[f64; 2], ()>(classes, "classes").times(count, "thresholds")
            }
            None => Footprint::each::<[List; 4], ()>(classes, "classes"),
        }
    }

    fn empty(&self) -> Sides {
        let sides = 2 * self.task.classes;
        let lists = vec![List::default(); if self.grows() { sides } else { 0 }];
        (lists.clone(), lists, Tally::new(sides * self.bins().unwrap_or(0)))
    }

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        self.task.stage(input, None, Unit::Position)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.task.screen(screen, None)?;
        if self.task.is_multiclass() {
            let remedy = "a softmax needs some finite logit in each row, and none that is +∞";
            screen.require(0, |logit| logit < f64::INFINITY, remedy)?;
            screen.require_any(0, f64::is_finite, remedy)?;
        }
        Ok(())
    }

    fn fold(&self, state: &mut Sides, rows: &Rows) {
        let side = |label: usize, target: f64| 2 * label + usize::from(target == 1.0);
        if !self.task.is_multiclass() && self.task.squashes() {
            return self.task.for_each_entry(rows, |label, logit, target, weight| {
                self.add(state, side(label, target), squash(logit), weight);
            });
        } else if !self.task.is_multiclass() {
            return self.task.for_each_entry(rows, |label, score, target, weight| {
                self.add(state, side(label, target), score, weight);
            });
        }
        let mut odds = Vec::new();
        for row in rows.iter() {
            let (mut scores, target) = (row.values(0), row.value(1) as usize);
            if self.task.predictions == Predictions::Logits {
                log_odds(scores, &mut odds);
                if self.task.squashes() {
                    odds.iter_mut().for_each(|logit| *logit = squash(*logit));
                }
                scores = &odds;
            }
            for (class, &score) in scores.iter().enumerate() {
                self.add(state, 2 * class + usize::from(class == target), score, row.weight());
            }
        }
    }

    fn grows(&self) -> bool {
        self.thresholds == Thresholds::Exact
    }
}

impl Sorted {
    /// The totals at the lowest threshold.
    pub(super) fn totals(&self) -> Cutoff {
        let all = |side: &Side| side.total(side.keys.len());
        Cutoff { threshold: f64::NEG_INFINITY, tp: all(&self.positives), fp: all(&self.negatives) }
    }

    /// Calls `visit` with each distinct score from the highest down, and the step before it.
    #[inline]
    pub(super) fn sweep(&self, mut visit: impl FnMut(Cutoff, Cutoff)) {
        let Self { floor, negatives, positives } = self;
        // No score has the last key.
        let next = |side: &Side, at: usize| side.keys.get(at).copied().unwrap_or(u64::MAX);
        let (mut n, mut p, mut before) = (0, 0, Cutoff::default());
        let (mut negative, mut positive) = (next(negatives, 0), next(positives, 0));
        // Which side comes next is a coin toss, so the loop advances without branching on it.
        for _ in 0..negatives.keys.len() + positives.keys.len() {
            let key = negative.min(positive);
            let is_negative = usize::from(negative == key);
            (n, p) = (n + is_negative, p + 1 - is_negative);
            (negative, positive) = (next(negatives, n), next(positives, p));
            if negative.min(positive) != key {
                let step = Cutoff {
                    threshold: score(key),
                    tp: positives.total(p),
                    fp: negatives.total(n),
                };
                if step.threshold < *floor {
                    return;
                }
                visit(before, step);
                before = step;
            }
        }
    }
}

impl Side {
    /// The weight of the first `count` scores.
    #[inline]
    fn total(&self, count: usize) -> f64 {
        self.totals.as_ref().map_or(count as i64 as f64, |totals| totals[count])
    }
}

const ZERO: u64 = 1 << 63;

/// An integer that ascends as the score descends. Both zeros have the same one.
#[inline]
fn key(score: f64) -> u64 {
    let magnitude = score.abs().to_bits();
    if score > 0.0 { ZERO - magnitude } else { ZERO + magnitude }
}

#[inline]
fn score(key: u64) -> f64 {
    let magnitude = f64::from_bits(key.abs_diff(ZERO));
    if key > ZERO { -magnitude } else { magnitude }
}

/// The sigmoid, in f32.
pub(super) fn squash(logit: f64) -> f64 {
    (1.0 + (-logit as f32).exp()).recip().into()
}

/// The logit of each class's softmax probability. It ranks as the probability does, but doesn't
/// round to 1 and make ties.
fn log_odds(logits: &[f64], odds: &mut Vec<f64>) {
    let top = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = logits.iter().map(|logit| (logit - top).exp()).sum();
    odds.clear();
    odds.extend(logits.iter().map(|logit| (logit - top) - (total - (logit - top).exp()).ln()));
    // Only a sole best class has its odds lost in that subtraction.
    if logits.iter().filter(|&&logit| logit == top).count() == 1 {
        let rest =
            log_sum_exp(logits.iter().filter(|&&logit| logit < top).map(|logit| logit - top));
        let best = logits.iter().position(|&logit| logit == top).unwrap_or(0);
        odds[best] = -rest;
    }
}
