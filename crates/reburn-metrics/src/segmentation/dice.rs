//! The Dice score.

use burn::prelude::*;
use serde::Serialize;

use super::areas::{Areas, partial_quotients};
use super::overlap::{Overlaps, Settings};
use crate::classification::{Average, Task};
use crate::custom::{Breakdown, Measure, StateOf};
use crate::graph::{Operands, quotient};
use crate::options::per_class;
use crate::{Differentiable, Result};

/// The Dice score of a segmentation: twice the intersection, over the sum of both areas.
///
/// The [`Task`] gives the shapes, such as `[images, classes, height, width]` for logits.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let dice = Dice::new(Task::binary(Predictions::Labels));
/// let images = ([[1, 1, 1, 0], [0, 0, 0, 1]], [[1, 1, 1, 0], [1, 0, 0, 0]]);
/// assert_eq!(dice.evaluate(images), Ok(Some(0.75)));
/// assert_eq!(dice.imagewise().evaluate(images), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Dice {
    #[serde(flatten)]
    settings: Settings,
}

impl Dice {
    /// The mean over classes of a score that pools the pixels of all images. A class that is in
    /// neither the targets nor the predictions is left out.
    pub fn new(task: Task) -> Self {
        Self { settings: Settings::new(task) }
    }

    /// Scores each class in each image, and averages first over the images in which it is present or
    /// predicted, and then over classes.
    #[must_use]
    pub fn imagewise(mut self) -> Self {
        self.settings.imagewise = true;
        self
    }

    /// Leaves class 0 out of the mean. Its pixels still count against the other classes.
    #[must_use]
    pub fn without_background(mut self) -> Self {
        self.settings.background = false;
        self
    }

    /// Sets how the classes are averaged. With [`imagewise`](Self::imagewise), the micro and the
    /// weighted average are taken in each image, and then their mean.
    #[must_use]
    pub fn with_average(mut self, average: Average) -> Self {
        self.settings.overlaps.average = average;
        self
    }

    /// Counts a pixel towards each class by its probability. `on_graph` needs this, and one less its
    /// value is the Dice loss.
    #[must_use]
    pub fn soft(mut self) -> Self {
        self.settings.overlaps.regions.soft = true;
        self
    }

    /// Puts `value` wherever this metric would be undefined, also inside an average.
    #[must_use]
    pub fn with_fill(mut self, value: f64) -> Self {
        self.settings.fill = Some(value);
        self
    }

    per_class!();
}

impl Measure for Dice {
    const NAME: &str = "Dice";
    type Statistic = Overlaps;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.settings.overlaps.regions.check(self.settings.background)
    }

    fn statistic(&self) -> Overlaps {
        self.settings.overlaps
    }

    fn value(&self, state: &StateOf<Self>) -> Option<f64> {
        let Settings { overlaps, imagewise, background, fill } = self.settings;
        let theirs = self.settings.task().convention.is_torchmetrics();
        match state.1.get(self.parts()) {
            None => self.settings.mean(state, self.values(state)),
            Some((all, foreground)) if imagewise || theirs => {
                if background { all } else { foreground }.mean(fill.filter(|_| !theirs)).or(fill)
            }
            Some(_) => {
                overlaps.dice(&overlaps.pooled(state).collect::<Vec<_>>(), background).or(fill)
            }
        }
    }
}

impl Breakdown for Dice {
    fn parts(&self) -> usize {
        self.settings.task().classes
    }

    fn values(&self, state: &StateOf<Self>) -> Vec<Option<f64>> {
        self.settings.classes(state, Areas::dice, |(dice, _)| dice)
    }
}

impl Differentiable for Dice {
    type Targets = Int;

    fn build(&self, operands: Operands<Int>) -> Result<Tensor<1>> {
        self.check()?;
        let average = self.settings.overlaps.average;
        let theirs = self.settings.task().convention.is_torchmetrics();
        let (Areas { shared, both, actual }, weights) = self.settings.areas_on_graph(operands)?;
        let twice = shared * 2.0;
        let micro = partial_quotients(twice.clone().sum_dim(1), both.clone().sum_dim(1));
        let (each, defined) = partial_quotients(twice, both);
        let (scores, defined) = match average {
            Average::Micro => micro,
            Average::Macro if theirs => partial_quotients(each.sum_dim(1), defined.sum_dim(1)),
            Average::Macro => {
                let (each, defined) = partial_quotients(weights.sum(each), weights.sum(defined));
                return Ok(quotient(each.sum(), defined.sum()));
            }
            Average::Weighted => (
                partial_quotients((each * actual.clone()).sum_dim(1), actual.sum_dim(1)).0,
                micro.1,
            ),
        };
        Ok(quotient(weights.sum(scores), weights.sum(defined)).reshape([1]))
    }
}
