//! The IoU of all pairs of boxes in an image.

use serde::Serialize;

use super::iou::{BoxIou, Ious};
use super::objects::{Detections, check_classes, list, screen_labels};
use crate::Result;
use crate::custom::{Breakdown, Measure, Rows, Screen, StateOf, Statistic};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::options::per_class;
use crate::state::Partial;

/// The mean IoU of every predicted box with every true box of its class in its image.
///
/// [`BoxIou::over_images`] makes it. It takes [`Objects`](super::Objects), which need no scores.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let predicted = Objects::from_boxes([[0.0, 0.0, 2.0, 1.0], [5.0, 5.0, 6.0, 6.0]], [0, 1]);
/// let actual = Objects::from_boxes([[0.0, 0.0, 2.0, 2.0]], [0]);
/// assert_eq!(BoxIou::new().over_images(2).evaluate((predicted, actual)), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct DetectionIou {
    #[serde(flatten)]
    pairs: AllPairs,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl DetectionIou {
    pub(super) fn new(BoxIou { ious, fill }: BoxIou, classes: usize) -> Self {
        Self { pairs: AllPairs { ious, classes, threshold: None, class_agnostic: false }, fill }
    }

    /// Leaves out the pairs whose value is below `threshold`.
    #[must_use]
    pub fn with_threshold(mut self, threshold: f64) -> Self {
        self.pairs.threshold = Some(threshold);
        self
    }

    /// Pairs boxes whatever their labels. A pair belongs to the class of its target.
    #[must_use]
    pub fn class_agnostic(mut self) -> Self {
        self.pairs.class_agnostic = true;
        self
    }

    per_class!();
}

impl Measure for DetectionIou {
    const NAME: &str = "DetectionIou";
    type Statistic = AllPairs;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let threshold = self.pairs.threshold.unwrap_or(0.0);
        ensure!(threshold <= 1.0, Config, "the threshold is {threshold}; give an IoU, of up to 1");
        check_classes(self.pairs.classes)
    }

    fn statistic(&self) -> AllPairs {
        self.pairs
    }

    fn value(&self, (all, _): &StateOf<Self>) -> Option<f64> {
        all.mean(self.fill).or(self.pairs.ious.convention.fill(None, 0.0))
    }
}

impl Breakdown for DetectionIou {
    fn parts(&self) -> usize {
        self.pairs.classes
    }

    fn values(&self, (_, classes): &StateOf<Self>) -> Vec<Option<f64>> {
        let unpaired = self.pairs.ious.convention.fill(None, 0.0);
        classes.iter().map(|class| class.mean(self.fill).or(unpaired)).collect()
    }
}

/// The total of the pairs' IoUs, over all classes and for each.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct AllPairs {
    #[serde(flatten)]
    ious: Ious,
    #[serde(rename = "classes")]
    classes: usize,
    #[serde(rename = "threshold")]
    threshold: Option<f64>,
    #[serde(rename = "class_agnostic")]
    class_agnostic: bool,
}

impl Statistic for AllPairs {
    type Input = Detections;
    type State = (Partial, Vec<Partial>);

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<Partial, Option<f64>>(self.classes, "classes")
    }

    fn empty(&self) -> Self::State {
        (Partial::default(), vec![Partial::default(); self.classes])
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.ious.nan)?;
        screen_labels(screen, self.classes)?;
        list::REGIONS.into_iter().try_for_each(|list| self.ious.format.screen(screen, list))
    }

    fn fold(&self, (all, classes): &mut Self::State, rows: &Rows) {
        for image in rows.iter() {
            let labels = list::LABELS.map(|list| image.list(list));
            let [predicted, actual] = [0, 1].map(|side| {
                self.ious.format.rectangles(image.list(list::REGIONS[side])).zip(labels[side])
            });
            for (y, &class) in actual {
                let partners = predicted.clone().filter(|it| self.class_agnostic || *it.1 == class);
                for iou in partners.map(|(x, _)| self.ious.of(&x, &y)) {
                    if !iou.zip(self.threshold).is_some_and(|(iou, threshold)| iou < threshold) {
                        all.add(iou, 1.0);
                        classes[class as usize].add(iou, 1.0);
                    }
                }
            }
            // Where one side has no boxes, TorchMetrics pairs the other with itself, at an IoU of 0.
            if self.ious.convention.is_torchmetrics() && labels.iter().any(|side| side.is_empty()) {
                let boxes = (labels[0].len() + labels[1].len()) as f64;
                let partners = if self.class_agnostic { boxes } else { 1.0 };
                all.add(Some(0.0), boxes * partners);
                labels[1]
                    .iter()
                    .for_each(|&class| classes[class as usize].add(Some(0.0), partners));
            }
        }
    }
}
