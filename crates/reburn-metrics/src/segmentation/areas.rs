//! How much of an image each class covers, in the predictions and in the targets.

use burn::prelude::*;
use burn::tensor::FloatDType;
use serde::Serialize;

use crate::classification::summary::Summary;
use crate::classification::task::Unit;
use crate::classification::{Predictions, Task};
use crate::custom::{Batch, Row, Screen};
use crate::error::ensure;
use crate::graph::{MISSING_LABEL, Operands, Weights, log_softmax, softplus, spoil};
use crate::input::Labelled;
use crate::math::{log_sum_exp, ratio};
use crate::{NanPolicy, Result};

/// The areas of one class, or their sums over classes or images.
#[derive(Clone, Copy, Default)]
pub(super) struct Areas<T = f64> {
    pub(super) shared: T,
    /// The predicted area plus the true one.
    pub(super) both: T,
    pub(super) actual: T,
}

impl Areas {
    pub(super) fn dice(self) -> Option<f64> {
        ratio(2.0 * self.shared, self.both)
    }

    pub(super) fn iou(self) -> Option<f64> {
        ratio(self.shared, self.both - self.shared)
    }

    pub(super) fn sum(parts: impl Iterator<Item = (Self, f64)>) -> Self {
        parts.fold(Self::default(), |sum, (part, weight)| Self {
            shared: sum.shared + part.shared * weight,
            both: sum.both + part.both * weight,
            actual: sum.actual + part.actual * weight,
        })
    }
}

/// How predictions become regions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Regions {
    #[serde(rename = "task")]
    pub(super) task: Task,
    /// Whether a pixel belongs to each class by its probability, and not by a decision.
    #[serde(rename = "soft", skip_serializing_if = "std::ops::Not::not")]
    pub(super) soft: bool,
}

impl Regions {
    pub(super) fn new(task: Task) -> Self {
        Self { task, soft: false }
    }

    pub(super) fn check(&self, background: bool) -> Result<()> {
        let left = background || self.task.classes > 1;
        ensure!(left, Config, "the task scores one class, so none can be left out as background");
        if self.soft { self.task.check_scores() } else { self.task.check() }
    }

    /// Whether a mean takes in a class that occurs.
    pub(super) fn counts(&self, class: usize, background: bool) -> bool {
        (background || class > 0) && !(self.task.is_multiclass() && self.task.ignores(class as f64))
    }

    fn summary(&self) -> Option<Summary> {
        (!self.soft).then_some(Summary::Decision(1))
    }

    pub(super) fn stage(&self, input: &Labelled) -> Result<Batch> {
        self.task.stage(input, self.summary(), Unit::Sample)
    }

    pub(super) fn screen(&self, screen: &mut Screen) -> Result<()> {
        if let Some(index) = self.task.ignore_index.filter(|_| self.soft) {
            screen.blank_scores(0, 1, index as f64);
        }
        self.task.screen(screen, self.summary())
    }

    /// Each class's areas in an image.
    pub(super) fn areas(&self, image: Row) -> Vec<Areas> {
        let (task, cut) = (&self.task, self.task.cut());
        let mut areas = vec![Areas::<f64>::default(); task.classes];
        let mut add = |class: usize, predicted: f64, actual: f64| {
            areas[class].shared += predicted * actual;
            areas[class].both += predicted + actual;
            areas[class].actual += actual;
        };
        if self.soft && task.is_multiclass() {
            let pixels = image.values(0).chunks(task.classes).zip(image.values(1));
            for (scores, &target) in pixels.filter(|pixel| !task.ignores(*pixel.1)) {
                let total = (task.predictions == Predictions::Logits)
                    .then(|| log_sum_exp(scores.iter().copied()));
                for (class, &score) in scores.iter().enumerate() {
                    let probability = total.map_or(score, |total| (score - total).exp());
                    add(class, probability, f64::from(class == target as usize));
                }
            }
            return areas;
        }
        for (at, prediction, target) in task.entries(image) {
            if task.is_multiclass() {
                add(target as usize, f64::from(prediction == target), 1.0);
                add(prediction as usize, f64::from(prediction != target), 0.0);
            } else if self.soft {
                add(at % task.classes, task.probability(prediction), target);
            } else {
                add(at % task.classes, f64::from(prediction > cut), target);
            }
        }
        areas
    }

    /// The soft areas as `[images, classes]`, and the images' weights.
    pub(super) fn on_graph(&self, operands: Operands<Int>) -> Result<(Areas<Tensor<2>>, Weights)> {
        ensure!(
            self.soft,
            Config,
            "decisions have no gradient; call `soft()` to score probabilities"
        );
        let (task, classes) = (&self.task, self.task.classes);
        let layout = task.layout(&operands.predictions.shape, &operands.targets.shape)?;
        let (images, pixels) = (layout.leading[0], layout.leading.iter().product::<usize>());
        let mut weights = operands.weights(&[images])?;
        let (scores, dims) =
            (operands.predictions.flat, [pixels / layout.inner, classes, layout.inner]);
        if task.nan == NanPolicy::Skip {
            let missing = operands.targets.flat.clone().equal_scalar(MISSING_LABEL);
            let len = missing.dims()[0] / images;
            let table = scores.clone().reshape([pixels, classes]);
            weights.leave_out(missing.reshape([images, len]).any_dim(1), &table);
        }
        let labels = operands.targets.flat.cast(FloatDType::from(scores.dtype()));
        let width = if task.is_multiclass() { 1 } else { classes };
        let labels =
            labels.reshape([dims[0], width, dims[2]]).swap_dims(1, 2).reshape([pixels, width]);
        let labels = labels.expand([pixels, classes]);
        let ignored =
            labels.clone().equal_scalar(task.ignore_index.map_or(f64::INFINITY, |it| it as f64));
        let scores = scores.reshape(dims).swap_dims(1, 2).reshape([pixels, classes]);

        let by_image = [images, pixels / images * classes];
        let [scores] =
            weights.screen([scores.mask_fill(ignored.clone(), 0.5).reshape(by_image)], task.nan);
        let labels = weights.blank(labels.mask_fill(ignored.clone(), 0).reshape(by_image), 0.0);
        let [scores, labels] = [scores, labels].map(|it| it.reshape([pixels, classes]));
        let beyond = |values: &Tensor<2>, last: usize| {
            values.clone().lower_scalar(0) | values.clone().greater_scalar(last as f64)
        };
        let stray = beyond(&labels, if task.is_multiclass() { classes - 1 } else { 1 });
        let predicted = match task.predictions {
            Predictions::Logits if task.is_multiclass() => log_softmax(scores).exp(),
            Predictions::Logits => softplus(scores.neg()).neg().exp(),
            _ => spoil(scores.clone(), beyond(&scores, 1)),
        };
        let actual = if task.is_multiclass() {
            let own = Tensor::<1, Int>::arange(0..classes as i64, &labels.device());
            let own = own.cast(FloatDType::from(labels.dtype())).reshape([1, classes]);
            labels.zeros_like().mask_fill((labels - own).equal_scalar(0), 1)
        } else {
            labels
        };
        let [predicted, actual] =
            [spoil(predicted, stray), actual].map(|it| it.mask_fill(ignored.clone(), 0));
        let area = |it: Tensor<2>| {
            it.reshape([images, pixels / images, classes]).sum_dim(1).reshape([images, classes])
        };
        let (shared, actual) = (area(predicted.clone() * actual.clone()), area(actual));
        Ok((Areas { shared, both: area(predicted) + actual.clone(), actual }, weights))
    }

    /// 1 for the classes that [`counts`](Self::counts) takes in and else 0, as `[1, classes]`.
    pub(super) fn counted(&self, background: bool, like: &Tensor<2>) -> Tensor<2> {
        let flags: Vec<f64> =
            (0..self.task.classes).map(|class| self.counts(class, background).into()).collect();
        Tensor::from_data(
            TensorData::new(flags, [1, self.task.classes]),
            (&like.device(), like.dtype()),
        )
    }
}

/// Quotients with 0 for 0/0, and 1 where they are defined and else 0.
pub(super) fn partial_quotients(above: Tensor<2>, below: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
    let undefined = below.clone().equal_scalar(0);
    (
        above / below.clone().mask_fill(undefined.clone(), 1),
        below.ones_like().mask_fill(undefined, 0),
    )
}
