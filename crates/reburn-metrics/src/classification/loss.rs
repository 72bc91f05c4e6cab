//! The statistic behind the metrics that are the mean of a loss on scores.

use burn::prelude::*;
use burn::tensor::FloatDType;
use serde::Serialize;

use super::softmax::rest_of_softmax;
use super::summary::{Summary, against_classes, pick};
use super::task::{Layout, Predictions, Task, Unit};
use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::graph::{self, MISSING_LABEL, Operands, Weights, log_softmax, quotient, spoil};
use crate::input::Labelled;
use crate::math::{sigmoid, softplus};
use crate::state::Totals;
use crate::{NanPolicy, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) enum Loss {
    #[serde(rename = "Log")]
    Log,
    #[serde(rename = "Brier")]
    Brier,
    #[serde(rename = "Hinge")]
    Hinge,
    #[serde(rename = "SquaredHinge")]
    SquaredHinge,
}

impl Loss {
    /// Whether this is a hinge loss of logits that takes their probabilities, as TorchMetrics' does.
    pub(super) fn squashes(self, task: &Task) -> bool {
        matches!(self, Self::Hinge | Self::SquaredHinge)
            && task.convention.is_torchmetrics()
            && task.predictions == Predictions::Logits
    }

    fn binary(self, task: &Task, score: f64, positive: bool) -> f64 {
        let score = if self.squashes(task) { sigmoid(score) } else { score };
        let margin = if positive { score } else { -score };
        match (self, task.predictions) {
            (Self::Log, Predictions::Logits) => softplus(-margin),
            (Self::Log, _) if positive => -score.ln(),
            (Self::Log, _) => -(-score).ln_1p(),
            (Self::Brier, Predictions::Logits) => sigmoid(-margin).powi(2),
            (Self::Brier, _) => (score - f64::from(positive)).powi(2),
            (Self::Hinge | Self::SquaredHinge, _) => self.hinge(margin),
        }
    }

    /// `targets` holds 0 and 1.
    fn binary_on_graph(self, task: &Task, scores: Tensor<2>, targets: Tensor<2>) -> Tensor<2> {
        let scores = if self.squashes(task) { (-graph::softplus(-scores)).exp() } else { scores };
        let sign = targets.clone() * 2.0 - 1.0;
        let margin = scores.clone() * sign;
        match (self, task.predictions) {
            (Self::Log, Predictions::Logits) => graph::softplus(-margin),
            (Self::Log, _) => -(margin + (1.0_f64 - targets)).log(),
            (Self::Brier, Predictions::Logits) => (graph::softplus(margin) * -2.0).exp(),
            (Self::Brier, _) => (scores - targets).square(),
            (Self::Hinge | Self::SquaredHinge, _) => self.hinge_on_graph(margin),
        }
    }

    pub(super) fn multiclass<T: Copy + Into<f64>>(
        self,
        task: &Task,
        scores: &[T],
        best: usize,
        target: usize,
    ) -> f64 {
        let (own, top): (f64, f64) = (scores[target].into(), scores[best].into());
        let wrong =
            || scores[..target].iter().chain(&scores[target + 1..]).map(|&score| score.into());
        let rest = || rest_of_softmax(scores, best);
        let brier = |probability: &dyn Fn(f64) -> f64| {
            let wrong = wrong().map(|score| probability(score).powi(2)).sum::<f64>();
            wrong + (1.0 - probability(own)).powi(2)
        };
        match (self, task.predictions) {
            (Self::Log, Predictions::Logits) => (top - own) + rest().ln_1p(),
            // A negative probability is for the screen to report, and must not become NaN first.
            (Self::Log, _) => -own.abs().ln(),
            (Self::Brier, Predictions::Logits) => {
                let total = 1.0 + rest();
                brier(&|score| (score - top).exp() / total)
            }
            (Self::Brier, _) => brier(&|probability| probability),
            (Self::Hinge | Self::SquaredHinge, _) => {
                let rival = wrong().fold(f64::NEG_INFINITY, f64::max);
                let squashed = || ((own - top).exp() - (rival - top).exp()) / (1.0 + rest());
                self.hinge(if self.squashes(task) { squashed() } else { own - rival })
            }
        }
    }

    /// Each row's loss, as `[rows, 1]`.
    pub(super) fn multiclass_on_graph(
        self,
        task: &Task,
        scores: Tensor<2>,
        hot: Tensor<2, Bool>,
    ) -> Tensor<2> {
        match (self, task.predictions) {
            (Self::Log, Predictions::Logits) => -pick(log_softmax(scores), hot),
            (Self::Log, _) => -pick(scores, hot).abs().log(),
            (Self::Brier, _) => {
                let logits = task.predictions == Predictions::Logits;
                let p = if logits { log_softmax(scores).exp() } else { scores };
                p.clone().mask_where(hot, p - 1.0).square().sum_dim(1)
            }
            (Self::Hinge | Self::SquaredHinge, _) => {
                let scores = if self.squashes(task) { log_softmax(scores).exp() } else { scores };
                let rival = scores.clone().mask_fill(hot.clone(), f64::NEG_INFINITY).max_dim(1);
                self.hinge_on_graph(pick(scores, hot) - rival)
            }
        }
    }

    pub(super) fn hinge(self, margin: f64) -> f64 {
        let loss = if margin >= 1.0 { 0.0 } else { 1.0 - margin };
        if self == Self::SquaredHinge { loss * loss } else { loss }
    }

    pub(super) fn hinge_on_graph(self, margin: Tensor<2>) -> Tensor<2> {
        let loss = (1.0_f64 - margin.clone()).mask_fill(margin.greater_equal_scalar(1), 0);
        if self == Self::SquaredHinge { loss.square() } else { loss }
    }
}

/// The total of one loss.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Losses {
    #[serde(rename = "task")]
    pub(crate) task: Task,
    #[serde(rename = "loss")]
    pub(crate) loss: Loss,
    /// How near 0 or 1 a log loss takes a probability to be, at most.
    #[serde(rename = "clip", skip_serializing_if = "Option::is_none")]
    pub(crate) clip: Option<f64>,
}

impl Losses {
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(
            matches!(self.loss, Loss::Log | Loss::Brier)
                || self.task.predictions == Predictions::Logits
                || self.task.convention.is_torchmetrics(),
            Config,
            "a margin needs raw scores, and the task declares {:?}; pass logits",
            self.task.predictions
        );
        let clip = self.clip.unwrap_or(0.0);
        ensure!(
            (0.0..0.5).contains(&clip),
            Config,
            "the clip is {clip}; give one from 0 to below 0.5"
        );
        self.task.check_scores()
    }

    /// The least and the greatest loss that the clip allows.
    fn bounds(&self) -> Option<[f64; 2]> {
        self.clip.map(|epsilon| [-(-epsilon).ln_1p(), -epsilon.ln()])
    }

    pub(crate) fn on_graph(&self, operands: Operands<Int>) -> Result<Tensor<1>> {
        self.on_graph_by(operands, |scores, hot| {
            self.loss.multiclass_on_graph(&self.task, scores, hot)
        })
    }

    /// `multiclass` gives each row's loss from its scores and its target's mask.
    pub(super) fn on_graph_by(
        &self,
        operands: Operands<Int>,
        multiclass: impl Fn(Tensor<2>, Tensor<2, Bool>) -> Tensor<2>,
    ) -> Result<Tensor<1>> {
        self.check()?;
        let Self { task, loss, .. } = self;
        let Layout { leading, inner } =
            task.layout(&operands.predictions.shape, &operands.targets.shape)?;
        let (rows, classes) = (leading.iter().product::<usize>(), task.classes);
        let mut weights = operands.weights(&leading)?;
        let blocks = [rows / inner, classes, inner];
        let mut scores =
            operands.predictions.flat.reshape(blocks).swap_dims(1, 2).reshape([rows, classes]);
        let mut targets: Tensor<2, Int> = if task.is_multiclass() {
            operands.targets.flat.reshape([rows, 1])
        } else {
            operands.targets.flat.reshape(blocks).swap_dims(1, 2).reshape([rows, classes])
        };
        let ignored = task.ignore_index.map(|index| targets.clone().equal_scalar(index));
        if let Some(ignored) = &ignored {
            scores = scores.mask_fill(ignored.clone().expand([rows, classes]), 0.5);
            targets = targets.mask_fill(ignored.clone(), 0);
        }
        if task.nan == NanPolicy::Skip {
            weights.leave_out(targets.clone().equal_scalar(MISSING_LABEL).any_dim(1), &scores);
        }
        let [scores] = weights.screen([scores], task.nan);
        let targets = weights.blank(targets, 0.0);

        let last = if task.is_multiclass() { classes - 1 } else { 1 } as i64;
        let mut stray = targets.clone().lower_scalar(0) | targets.clone().greater_scalar(last);
        if task.predictions == Predictions::Probabilities {
            let beyond = scores.clone().lower_scalar(0) | scores.clone().greater_scalar(1);
            stray = stray | if task.is_multiclass() { beyond.any_dim(1) } else { beyond };
        }
        if task.is_multiclass() {
            // A loss may look at only some of a row's scores.
            stray = stray | scores.clone().is_nan().any_dim(1);
        }
        let losses_of = |scores: Tensor<2>| {
            if task.is_multiclass() {
                let (classes, targets) = against_classes(targets.clone().reshape([rows]), classes);
                multiclass(scores, classes.equal(targets))
            } else {
                let targets = targets.clone().cast(FloatDType::from(scores.dtype()));
                loss.binary_on_graph(task, scores, targets)
            }
        };
        let mut losses = losses_of(scores.clone());
        if let Some([least, most]) = self.bounds() {
            let (low, high) = (losses.clone().lower_scalar(least), losses.greater_scalar(most));
            // Taken again from harmless scores, so that no infinite slope meets the mask's zero.
            let scores = scores.mask_fill(high.clone().expand([rows, classes]), 0.5);
            losses = losses_of(scores).mask_fill(low, least).mask_fill(high, most);
        }
        Ok(mean_of_counted(spoil(losses, stray), ignored, &weights))
    }
}

fn mean_of_counted(
    losses: Tensor<2>,
    ignored: Option<Tensor<2, Bool>>,
    weights: &Weights,
) -> Tensor<1> {
    let Some(ignored) = ignored else { return weights.mean(losses).mean() };
    let counted = losses.ones_like().mask_fill(ignored.clone(), 0);
    quotient(weights.sum(losses.mask_fill(ignored, 0)).sum(), weights.sum(counted).sum())
}

impl Statistic for Losses {
    type Input = Labelled;
    type State = Totals;

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        self.task.stage(input, Some(Summary::Loss(self.loss)), Unit::Position)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.task.screen(screen, Some(Summary::Loss(self.loss)))
    }

    fn fold(&self, totals: &mut Totals, rows: &Rows) {
        let Self { task, loss, .. } = self;
        let [least, most] = self.bounds().unwrap_or([f64::NEG_INFINITY, f64::INFINITY]);
        task.for_each_entry(rows, |_, value, target, weight| {
            let binary = || loss.binary(task, value, target == 1.0);
            let loss = if task.is_multiclass() { value } else { binary() };
            totals.add(loss.clamp(least, most), weight);
        });
    }
}
