//! The statistic that [`Dice`](super::Dice) and [`MeanIou`](super::MeanIou) share.

use burn::prelude::*;
use serde::Serialize;

use super::areas::{Areas, Regions};
use crate::Result;
use crate::classification::{Average, Task};
use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::engine::memory::Footprint;
use crate::graph::{Operands, Weights};
use crate::input::Labelled;
use crate::math::{mean, weighted_mean};
use crate::state::{Partial, Tally};

/// The settings of both metrics.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Settings {
    #[serde(flatten)]
    pub(super) overlaps: Overlaps,
    #[serde(rename = "imagewise")]
    pub(super) imagewise: bool,
    #[serde(rename = "background")]
    pub(super) background: bool,
    #[serde(rename = "fill")]
    pub(super) fill: Option<f64>,
}

type State = <Overlaps as Statistic>::State;

impl Settings {
    pub(super) fn new(task: Task) -> Self {
        let overlaps = Overlaps { regions: Regions::new(task), average: Average::Macro };
        Self { overlaps, imagewise: false, background: true, fill: None }
    }

    pub(super) fn task(&self) -> &Task {
        &self.overlaps.regions.task
    }

    /// Each class's score: `pooled` of its areas, or the mean of the totals that `imagewise` picks.
    pub(super) fn classes(
        &self,
        state: &State,
        pooled: fn(Areas) -> Option<f64>,
        imagewise: fn(&(Partial, Partial)) -> &Partial,
    ) -> Vec<Option<f64>> {
        let each = self.imagewise || self.task().convention.is_torchmetrics();
        let score = |(areas, images)| {
            if each { imagewise(images).mean(self.fill) } else { pooled(areas).or(self.fill) }
        };
        self.overlaps.pooled(state).zip(&state.1).map(score).collect()
    }

    /// The soft areas of the classes that count, in each image or pooled, and the weights of those rows.
    pub(super) fn areas_on_graph(
        &self,
        operands: Operands<Int>,
    ) -> Result<(Areas<Tensor<2>>, Weights)> {
        let (mut regions, theirs) =
            (self.overlaps.regions, self.task().convention.is_torchmetrics());
        let (Areas { shared, both, actual }, mut weights) = regions.on_graph(operands)?;
        // TorchMetrics scores an ignored index that is a class.
        regions.task.ignore_index = regions.task.ignore_index.filter(|_| !theirs);
        let counted = regions.counted(self.background, &both);
        let mut areas = [shared, both, actual].map(|areas| areas * counted.clone());
        if !(self.imagewise || theirs) {
            areas = areas.map(|areas| weights.sum(areas));
            weights.0 = None;
        }
        let [shared, both, actual] = areas;
        Ok((Areas { shared, both, actual }, weights))
    }

    /// The mean of the classes' scores, without the classes that don't count or never occur.
    pub(super) fn mean(&self, state: &State, scores: Vec<Option<f64>>) -> Option<f64> {
        let occurs = |areas: Areas| !self.task().is_multiclass() || areas.both != 0.0;
        let classes = self.overlaps.pooled(state).zip(scores).enumerate();
        let counted = classes.filter(|&(class, (areas, _))| {
            occurs(areas) && self.overlaps.regions.counts(class, self.background)
        });
        mean(counted.map(|(_, (_, score))| score), self.fill)
    }
}

/// For each class: its pooled intersection and union, and the totals of the images' two scores.
///
/// TorchMetrics' convention, or an average other than the macro one, adds a last pair of totals: the
/// images' Dice scores over classes, with class 0 and without. Such an average also adds each class's
/// true area to the end of the counters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Overlaps {
    #[serde(flatten)]
    pub(super) regions: Regions,
    #[serde(rename = "average", skip_serializing_if = "is_macro")]
    pub(super) average: Average,
}

fn is_macro(average: &Average) -> bool {
    *average == Average::Macro
}

impl Overlaps {
    /// Each class's areas in all images. The true one is 0 where it isn't kept.
    pub(super) fn pooled(&self, (counters, _): &State) -> impl Iterator<Item = Areas> {
        let classes = self.regions.task.classes;
        (0..classes).map(move |class| Areas {
            shared: counters[2 * class],
            both: counters[2 * class] + counters[2 * class + 1],
            actual: counters.get(2 * classes + class).copied().unwrap_or(0.0),
        })
    }

    /// The Dice score over the classes of one image, or of all images pooled.
    pub(super) fn dice(&self, areas: &[Areas], background: bool) -> Option<f64> {
        let theirs = self.regions.task.convention.is_torchmetrics();
        let counts =
            |class| self.regions.counts(class, background) || (theirs && (background || class > 0));
        let areas =
            areas.iter().enumerate().filter(|(class, _)| counts(*class)).map(|(_, areas)| *areas);
        let micro = Areas::sum(areas.clone().map(|areas| (areas, 1.0))).dice();
        match self.average {
            Average::Micro => micro,
            Average::Macro => mean(areas.map(Areas::dice), None),
            // Where nothing is there to find and something is predicted, the micro average is 0.
            Average::Weighted => {
                weighted_mean(areas.map(|areas| (areas.dice(), areas.actual)), None).or(micro)
            }
        }
    }
}

impl Statistic for Overlaps {
    type Input = Labelled;
    type State = (Tally, Vec<(Partial, Partial)>);

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<([f64; 3], Partial, Partial), Option<f64>>(
            self.regions.task.classes,
            "classes",
        )
    }

    fn empty(&self) -> Self::State {
        let (task, averaged) = (&self.regions.task, !is_macro(&self.average));
        let pairs = task.classes + usize::from(averaged || task.convention.is_torchmetrics());
        (Tally::new((2 + usize::from(averaged)) * task.classes), vec![Default::default(); pairs])
    }

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        self.regions.stage(input)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.regions.screen(screen)
    }

    fn fold(&self, (counters, images): &mut Self::State, rows: &Rows) {
        let classes = self.regions.task.classes;
        for row in rows.iter() {
            let (areas, weight) = (self.regions.areas(row), row.weight());
            if let Some((all, foreground)) = images.get_mut(classes) {
                all.add(self.dice(&areas, true), weight);
                foreground.add(self.dice(&areas, false), weight);
            }
            for (class, (areas, (dice, iou))) in areas.into_iter().zip(&mut *images).enumerate() {
                counters.add(2 * class, areas.shared * weight);
                counters.add(2 * class + 1, (areas.both - areas.shared) * weight);
                if !is_macro(&self.average) {
                    counters.add(2 * classes + class, areas.actual * weight);
                }
                dice.add(areas.dice(), weight);
                iou.add(areas.iou(), weight);
            }
        }
    }
}
