//! The mean intersection over union.

use burn::prelude::*;
use serde::Serialize;

use super::areas::{Areas, partial_quotients};
use super::overlap::{Overlaps, Settings};
use crate::classification::Task;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::graph::{Operands, quotient};
use crate::options::per_class;
use crate::state::Partial;
use crate::state::sealed::Stored;
use crate::{Differentiable, Result};

/// The mean intersection over union of a segmentation, with the shapes of [`Dice`](super::Dice).
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let iou = MeanIou::new(Task::multiclass(3, Predictions::Labels).with_ignore_index(255));
/// assert_eq!(iou.evaluate(([[0, 1, 1, 2]], [[0, 0, 1, 255]])), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MeanIou {
    #[serde(flatten)]
    settings: Settings,
}

impl MeanIou {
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

    /// Counts a pixel towards each class by its probability. `on_graph` needs this, and one less its
    /// value is the Jaccard loss.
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

impl Measure for MeanIou {
    const NAME: &str = "MeanIou";
    type Statistic = Overlaps;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.settings.overlaps.regions.check(self.settings.background)
    }

    fn statistic(&self) -> Overlaps {
        self.settings.overlaps
    }

    fn value(&self, state: &StateOf<Self>) -> Option<f64> {
        let settings = &self.settings;
        if !settings.task().convention.is_torchmetrics() {
            return settings.mean(state, self.values(state));
        }
        // One mean over every class in every image.
        let mut all = Partial::default();
        state.1[usize::from(!settings.background)..self.parts()]
            .iter()
            .for_each(|(_, iou)| all.merge(iou));
        all.mean(None).or(settings.fill)
    }
}

impl Breakdown for MeanIou {
    fn parts(&self) -> usize {
        self.settings.task().classes
    }

    fn values(&self, state: &StateOf<Self>) -> Vec<Option<f64>> {
        self.settings.classes(state, Areas::iou, |(_, iou)| iou)
    }
}

impl Differentiable for MeanIou {
    type Targets = Int;

    fn build(&self, operands: Operands<Int>) -> Result<Tensor<1>> {
        self.check()?;
        let (Areas { shared, both, .. }, weights) = self.settings.areas_on_graph(operands)?;
        let (each, defined) = partial_quotients(shared.clone(), both - shared);
        let (mut each, mut defined) = (weights.sum(each), weights.sum(defined));
        if !self.settings.task().convention.is_torchmetrics() {
            (each, defined) = partial_quotients(each, defined);
        }
        Ok(quotient(each.sum(), defined.sum()))
    }
}
