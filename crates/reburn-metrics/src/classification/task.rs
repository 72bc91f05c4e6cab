//! What a classifier's outputs mean, and how they are laid out.

use serde::Serialize;

use super::summary::Summary;
use crate::custom::{Batch, Row, Rows, Screen};
use crate::error::ensure;
use crate::input::{Labelled, same_shape};
use crate::math::{logit, sigmoid};
use crate::options::{with_convention, with_nan};
use crate::{Convention, NanPolicy, Result};

/// What the predictions are. It is declared once, and never guessed from their values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Predictions {
    /// Scores before a sigmoid or softmax. Any score where higher means likelier will do for
    /// metrics that only rank or compare them.
    Logits,
    /// Numbers from 0 to 1, taken as they are.
    Probabilities,
    /// Decisions: class indices, or 0 and 1.
    Labels,
}

/// A classification problem, and the form that its predictions take.
///
/// # Shapes
///
/// | Task | Predictions | Targets |
/// |---|---|---|
/// | binary | any shape, or the targets' with a last axis of 1 | 0 or 1 |
/// | multiclass scores | `[batch, classes, ...]` | `[batch, ...]`, class indices |
/// | multiclass labels | `[batch, ...]` | the same |
/// | multilabel | `[batch, labels, ...]` | the same, 0 or 1 |
///
/// Each position along further axes is a sample of its own.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let task = Task::multiclass(2, Predictions::Logits).with_ignore_index(-100);
/// let logits = [[2.0, -1.0], [0.5, 0.0], [0.0, 0.0]];
/// assert_eq!(Accuracy::new(task).evaluate((logits, [0, 1, -100])), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Task {
    #[serde(rename = "kind")]
    pub(crate) kind: Kind,
    /// Classes or labels; 1 for a binary task, whose positive class alone is scored.
    #[serde(rename = "classes")]
    pub(crate) classes: usize,
    #[serde(rename = "predictions")]
    pub(crate) predictions: Predictions,
    #[serde(rename = "threshold")]
    threshold: Option<f64>,
    #[serde(rename = "ignore_index")]
    pub(crate) ignore_index: Option<i64>,
    #[serde(rename = "classes_last")]
    classes_last: bool,
    #[serde(rename = "nan")]
    pub(crate) nan: NanPolicy,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    pub(crate) convention: Convention,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Kind {
    #[serde(rename = "Binary")]
    Binary,
    #[serde(rename = "Multiclass")]
    Multiclass,
    #[serde(rename = "Multilabel")]
    Multilabel,
}

/// What one row of a staged batch is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    /// One position along the batch axis and any further axes.
    Position,
    /// All that shares an index on the batch axis: a whole image, or a whole sequence.
    Sample,
}

/// How a pair of shapes is cut into rows.
pub(crate) struct Layout {
    /// The axes other than the class axis.
    pub(crate) leading: Vec<usize>,
    /// The number of positions after the class axis.
    pub(crate) inner: usize,
}

impl Task {
    /// Each sample is positive (1) or negative (0).
    pub fn binary(predictions: Predictions) -> Self {
        Self {
            kind: Kind::Binary,
            classes: 1,
            predictions,
            threshold: None,
            ignore_index: None,
            classes_last: false,
            nan: NanPolicy::Reject,
            convention: Convention::Standard,
        }
    }

    /// Each sample has one of `classes` classes. Among equal scores the lowest class wins.
    pub fn multiclass(classes: usize, predictions: Predictions) -> Self {
        Self { kind: Kind::Multiclass, classes, ..Self::binary(predictions) }
    }

    /// Each sample has any number of `labels` labels.
    pub fn multilabel(labels: usize, predictions: Predictions) -> Self {
        Self { kind: Kind::Multilabel, classes: labels, ..Self::binary(predictions) }
    }

    /// Sets the probability above which a binary or multilabel prediction is positive. It is 0.5
    /// by default, and a probability also when the predictions are logits.
    #[must_use]
    pub fn with_threshold(self, probability: f64) -> Self {
        Self { threshold: Some(probability).filter(|&p| p != 0.5), ..self }
    }

    /// Leaves out the targets that equal `index`, whatever is predicted for them. If it is one of
    /// the classes, averages over classes leave that class out too.
    #[must_use]
    pub fn with_ignore_index(self, index: i64) -> Self {
        Self { ignore_index: Some(index), ..self }
    }

    /// Takes the class axis to be the last, as in `[batch, time, classes]`, and not the second.
    #[must_use]
    pub fn with_classes_last(self) -> Self {
        Self { classes_last: true, ..self }
    }

    with_nan!(nan);
    with_convention!(convention);

    pub(crate) fn check(&self) -> Result<()> {
        let least = if self.is_multiclass() { 2 } else { 1 };
        let classes = self.classes;
        ensure!(classes >= least, Config, "the task has {classes} classes; give at least {least}");
        if let Some(threshold) = self.threshold {
            ensure!(
                (0.0..=1.0).contains(&threshold),
                Config,
                "the threshold is {threshold}; give a probability, also for logits"
            );
            ensure!(
                !self.is_multiclass() && self.predictions != Predictions::Labels,
                Config,
                "a threshold of {threshold} has no effect on labels or on a multiclass task; \
                 leave it out"
            );
        }
        Ok(())
    }

    /// [`check`](Self::check), for a metric that can't work from decisions.
    pub(crate) fn check_scores(&self) -> Result<()> {
        ensure!(
            self.predictions != Predictions::Labels,
            Config,
            "this metric needs scores, and the task declares labels; pass logits or probabilities"
        );
        self.check()
    }

    pub(crate) fn is_multiclass(&self) -> bool {
        self.kind == Kind::Multiclass
    }

    pub(crate) fn ignores(&self, target: f64) -> bool {
        self.ignore_index.is_some_and(|index| index as f64 == target)
    }

    /// The binary or multilabel prediction above which the decision is positive.
    pub(crate) fn cut(&self) -> f64 {
        let threshold = self.threshold.unwrap_or(0.5);
        // TorchMetrics compares in the scores' type, so neither spelling of 0.3 is above 0.3.
        let single = if self.convention.is_torchmetrics() { threshold as f32 } else { 0.0 };
        self.prediction(threshold.max(single.into()))
    }

    /// One of the `steps + 1` probabilities that are spaced evenly from 0 to 1.
    pub(crate) fn edge(&self, at: usize, steps: usize) -> f64 {
        if !self.convention.is_torchmetrics() {
            return at as f64 / steps as f64;
        }
        // TorchMetrics' edges are f32, and count from the nearer end.
        let step = (steps as f32).recip();
        let from_end = || (-step).mul_add((steps - at) as f32, 1.0);
        f64::from(if 2 * at < steps { step * at as f32 } else { from_end() })
    }

    /// A probability in the units of the predictions.
    pub(crate) fn prediction(&self, probability: f64) -> f64 {
        if self.predictions == Predictions::Logits { logit(probability) } else { probability }
    }

    /// The probability that a binary or multilabel prediction stands for.
    pub(crate) fn probability(&self, prediction: f64) -> f64 {
        if self.predictions == Predictions::Logits { sigmoid(prediction) } else { prediction }
    }

    /// Whether logits are ranked as f32 probabilities, among which large ones tie.
    pub(super) fn squashes(&self) -> bool {
        self.convention.is_torchmetrics() && self.predictions == Predictions::Logits
    }

    /// The entries of a row that aren't ignored, as (index, prediction, target).
    #[inline]
    pub(crate) fn entries(&self, row: Row) -> impl Iterator<Item = (usize, f64, f64)> {
        let entries = row.pairs().enumerate().map(|(index, (p, t))| (index, p, t));
        entries.filter(|&(_, _, target)| !self.ignores(target))
    }

    /// Calls `visit` with the [`entries`](Self::entries) of all rows, each with its row's weight.
    #[inline]
    pub(crate) fn for_each_entry(&self, rows: &Rows, mut visit: impl FnMut(usize, f64, f64, f64)) {
        // One flat loop: with a single entry in each row, a loop for each would cost more than it.
        let (width, ignored) = (rows.fields[1].width, self.ignore_index.map(|index| index as f64));
        let (weights, mut row, mut index) = (rows.weights.as_deref(), 0, 0);
        for (&prediction, &target) in rows.column(0).iter().zip(rows.column(1)) {
            if Some(target) != ignored {
                visit(index, prediction, target, weights.map_or(1.0, |weights| weights[row]));
            }
            (row, index) = if index + 1 == width { (row + 1, 0) } else { (row, index + 1) };
        }
    }

    pub(crate) fn layout(&self, predictions: &[usize], targets: &[usize]) -> Result<Layout> {
        let has_class_axis = match self.kind {
            Kind::Binary => false,
            Kind::Multiclass => self.predictions != Predictions::Labels,
            Kind::Multilabel => true,
        };
        if !has_class_axis {
            if predictions.strip_suffix(&[1]) != Some(targets) {
                same_shape(predictions, targets)?;
            }
            return Ok(Layout { leading: targets.to_vec(), inner: 1 });
        }
        let axis = if self.classes_last { predictions.len().max(2) - 1 } else { 1 };
        ensure!(
            predictions.get(axis) == Some(&self.classes),
            Shape,
            "predictions have shape {predictions:?}, but axis {axis} must hold the task's {} \
             classes; check the task, which can also declare `Predictions::Labels` or \
             `with_classes_last()`",
            self.classes
        );
        let leading = [&predictions[..axis], &predictions[axis + 1..]].concat();
        let expected = if self.is_multiclass() { &leading } else { predictions };
        ensure!(
            targets == expected,
            Shape,
            "predictions have shape {predictions:?} and targets {targets:?}; give the targets the \
             shape {expected:?}"
        );
        Ok(Layout { leading, inner: predictions[axis + 1..].iter().product() })
    }

    /// Lays an input out with the predictions in column 0 and the targets in column 1.
    ///
    /// Multiclass scores are replaced by their `summary`, if one is given, and its other columns
    /// follow the targets.
    pub(crate) fn stage(
        &self,
        input: &Labelled,
        summary: Option<Summary>,
        unit: Unit,
    ) -> Result<Batch> {
        let Layout { leading, inner } =
            self.layout(input.predictions.shape(), input.targets.shape())?;
        let predictions = input.predictions.swapped(self.classes, inner);
        let targets =
            input.targets.swapped(if self.is_multiclass() { 1 } else { self.classes }, inner);
        let columns = match summary.filter(|_| self.summarises()) {
            Some(summary) => summary.columns(self, &predictions, &targets)?,
            None => vec![predictions],
        };
        let mut columns: Vec<_> =
            columns.into_iter().map(|column| ("predictions", column)).collect();
        columns.insert(1, ("targets", targets));
        let axes = if unit == Unit::Sample { leading.len().min(1) } else { leading.len() };
        Batch::new(&leading[..axes], columns, input.weights.clone())
    }

    /// Checks a batch that was staged with the same `summary`.
    pub(crate) fn screen(&self, screen: &mut Screen, summary: Option<Summary>) -> Result<()> {
        if let Some(index) = self.ignore_index {
            screen.ignore(1, index as f64);
        }
        self.screen_values(screen, summary)
    }

    /// [`screen`](Self::screen) for a metric of whole samples. TorchMetrics keeps one that is
    /// ignored whole.
    pub(super) fn screen_samples(
        &self,
        screen: &mut Screen,
        summary: Option<Summary>,
    ) -> Result<()> {
        let Some(index) = self.ignore_index.filter(|_| self.convention.is_torchmetrics()) else {
            return self.screen(screen, summary);
        };
        screen.blank(1, index as f64);
        self.screen_values(screen, summary)
    }

    /// [`screen`](Self::screen), once the ignored entries have been dealt with.
    pub(crate) fn screen_values(
        &self,
        screen: &mut Screen,
        summary: Option<Summary>,
    ) -> Result<()> {
        screen.nan(self.nan)?;
        let last = if self.is_multiclass() { self.classes - 1 } else { 1 } as f64;
        // Adding 2⁵² rounds a fraction away. Unlike `fract`, that lets the screen's loop vectorise.
        let whole = |label: f64| (label + f64::EPSILON.recip()) - f64::EPSILON.recip() == label;
        let in_range = |label: f64| (0.0..=last).contains(&label) & whole(label);
        screen.require(
            1,
            |target| in_range(target) | self.ignores(target),
            format_args!(
                "labels run from 0 to {last} in whole numbers, so mend it or name it in `with_ignore_index`"
            ),
        )?;
        let summary = summary.filter(|_| self.summarises());
        match self.predictions {
            Predictions::Logits => summary.map_or(Ok(()), |_| screen.refuse_diverged()),
            Predictions::Probabilities => screen.require(
                summary.map_or(0, Summary::witness_column),
                |p| (0.0..=1.0).contains(&p),
                "probabilities run from 0 to 1, so declare `Predictions::Logits` if they are scores",
            ),
            Predictions::Labels => screen.require(
                0,
                in_range,
                format_args!("the task declares labels, which are whole numbers from 0 to {last}"),
            ),
        }
    }

    fn summarises(&self) -> bool {
        self.is_multiclass() && self.predictions != Predictions::Labels
    }
}
