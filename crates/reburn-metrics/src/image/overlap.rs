//! How well predicted regions overlap the true ones.

use serde::Serialize;

use crate::Result;
use crate::classification::Task;
use crate::classification::summary::Summary;
use crate::classification::task::Unit;
use crate::custom::{Batch, Breakdown, Measure, Rows, Screen, StateOf, Statistic};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::input::Labelled;
use crate::math::{mean, ratio};
use crate::options::{per_class, with_fill};
use crate::state::sealed::Stored;
use crate::state::{Partial, Tally};

macro_rules! overlaps {
    ($($(#[$doc:meta])* $name:ident as $stored:literal: $score:ident;)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Serialize)]
        pub struct $name {
            #[serde(rename = "task")]
            task: Task,
            #[serde(rename = "imagewise")]
            imagewise: bool,
            #[serde(rename = "background")]
            background: bool,
            #[serde(rename = "fill")]
            fill: Option<f64>,
        }

        impl $name {
            /// The mean over classes of a score that pools the pixels of all images. A class that
            /// is in neither the targets nor the predictions is left out.
            pub fn new(task: Task) -> Self {
                Self { task, imagewise: false, background: true, fill: None }
            }

            /// Scores each class in each image, and averages first over the images in which it is
            /// present or predicted, and then over classes.
            #[must_use]
            pub fn imagewise(self) -> Self {
                Self { imagewise: true, ..self }
            }

            /// Leaves class 0 out of the mean. Its pixels still count against the other classes.
            #[must_use]
            pub fn without_background(self) -> Self {
                Self { background: false, ..self }
            }

            with_fill!();
            per_class!();
        }

        impl Measure for $name {
            const NAME: &str = $stored;
            type Statistic = Overlaps;
            type Value = Option<f64>;

            fn check(&self) -> Result<()> {
                let left = self.background || self.task.classes > 1;
                ensure!(left, Config, "the task scores one class, so none can be left out as background");
                self.task.check()
            }

            fn statistic(&self) -> Overlaps {
                Overlaps(self.task)
            }

            fn value(&self, state: &StateOf<Self>) -> Option<f64> {
                if self.task.convention.is_torchmetrics() {
                    return Score::$score.by_torchmetrics(&state.1, self.background).or(self.fill);
                }
                let classes = self.values(state).into_iter().enumerate();
                let counts = |class| self.statistic().occurs(state, class) && (self.background || class > 0);
                mean(classes.filter(|&(class, _)| counts(class)).map(|(_, value)| value), self.fill)
            }
        }

        impl Breakdown for $name {
            fn parts(&self) -> usize {
                self.task.classes
            }

            fn values(&self, (pooled, images): &StateOf<Self>) -> Vec<Option<f64>> {
                let classes = pooled.as_chunks().0.iter().zip(images);
                let value = |(&counts, images): (&[f64; 2], &(Partial, Partial))| {
                    if self.imagewise || self.task.convention.is_torchmetrics() {
                        Score::$score.among(images).mean(self.fill)
                    } else {
                        Score::$score.of(counts).or(self.fill)
                    }
                };
                classes.map(value).collect()
            }
        }
    )+};
}

overlaps! {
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
    Dice as "Dice": Dice;

    /// The mean intersection over union of a segmentation, with the shapes of [`Dice`].
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let iou = MeanIou::new(Task::multiclass(3, Predictions::Labels).with_ignore_index(255));
    /// assert_eq!(iou.evaluate(([[0, 1, 1, 2]], [[0, 0, 1, 255]])), Ok(Some(0.5)));
    /// ```
    MeanIou as "MeanIou": Iou;
}

#[derive(Clone, Copy)]
enum Score {
    Dice,
    Iou,
}

impl Score {
    fn of(self, [intersection, union]: [f64; 2]) -> Option<f64> {
        match self {
            Self::Dice => ratio(2.0 * intersection, intersection + union),
            Self::Iou => ratio(intersection, union),
        }
    }

    fn among(self, (dice, iou): &(Partial, Partial)) -> &Partial {
        match self {
            Self::Dice => dice,
            Self::Iou => iou,
        }
    }

    /// TorchMetrics' Dice score is a mean over images of their means over classes. Its IoU is one
    /// mean over every class in every image.
    fn by_torchmetrics(self, images: &[(Partial, Partial)], background: bool) -> Option<f64> {
        let ((all, foreground), classes) = images.split_last()?;
        match self {
            Self::Dice => if background { all } else { foreground }.mean(None),
            Self::Iou => {
                let mut pooled = Partial::default();
                classes
                    .iter()
                    .skip(usize::from(!background))
                    .for_each(|class| pooled.merge(&class.1));
                pooled.mean(None)
            }
        }
    }
}

/// For each class: its pooled intersection and union, and the totals of the images' two scores.
///
/// TorchMetrics' convention adds a last pair: the images' mean Dice scores with class 0 and without.
#[derive(Clone, PartialEq)]
pub struct Overlaps(Task);

impl Overlaps {
    fn occurs(&self, (pooled, _): &<Self as Statistic>::State, class: usize) -> bool {
        !self.0.is_multiclass() || (pooled[2 * class + 1] > 0.0 && !self.0.ignores(class as f64))
    }
}

impl Statistic for Overlaps {
    type Input = Labelled;
    type State = (Tally, Vec<(Partial, Partial)>);

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<([f64; 2], Partial, Partial), Option<f64>>(self.0.classes, "classes")
    }

    fn empty(&self) -> Self::State {
        let pairs = self.0.classes + usize::from(self.0.convention.is_torchmetrics());
        (Tally::new(2 * self.0.classes), vec![Default::default(); pairs])
    }

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        self.0.stage(input, Some(Summary::Decision(1)), Unit::Sample)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.0.screen(screen, Some(Summary::Decision(1)))
    }

    fn fold(&self, (pooled, images): &mut Self::State, rows: &Rows) {
        let (task, cut) = (&self.0, self.0.cut());
        for row in rows.iter() {
            let mut areas = vec![[0.0; 2]; task.classes];
            let mut count = |class: usize, predicted: bool, actual: bool| {
                areas[class][0] += f64::from(predicted && actual);
                areas[class][1] += f64::from(predicted || actual);
            };
            for (at, prediction, target) in task.entries(row) {
                if task.is_multiclass() {
                    count(target as usize, prediction == target, true);
                    count(prediction as usize, prediction != target, false);
                } else {
                    count(at % task.classes, prediction > cut, target == 1.0);
                }
            }
            if let Some((all, foreground)) = images.get_mut(task.classes) {
                let dice =
                    |first| mean(areas[first..].iter().map(|&areas| Score::Dice.of(areas)), None);
                all.add(dice(0), row.weight());
                foreground.add(dice(1), row.weight());
            }
            for (class, (areas, (dice, iou))) in areas.into_iter().zip(&mut *images).enumerate() {
                (0..2).for_each(|area| pooled.add(2 * class + area, areas[area] * row.weight()));
                dice.add(Score::Dice.of(areas), row.weight());
                iou.add(Score::Iou.of(areas), row.weight());
            }
        }
    }
}
