//! Matches each image's detections to its targets, by the rules of COCO.
//!
//! An image is matched as it arrives, so only a few numbers are kept of each detection.

use std::cmp::Ordering;

use serde::Serialize;

use super::boxes::BoxFormat;
use super::objects::{Detections, list, screen_labels};
use crate::custom::{Batch, Row, Rows, Screen, Statistic};
use crate::engine::memory::Footprint;
use crate::input::Input;
use crate::state::{List, Tally};
use crate::{Convention, NanPolicy, Result};

/// COCO's ranges of area: all, small, medium and large. An area on a bound is in both ranges.
pub(super) const SIZES: [(f64, f64); 4] =
    [(0.0, 1e10), (0.0, 32.0 * 32.0), (32.0 * 32.0, 96.0 * 96.0), (96.0 * 96.0, 1e10)];

/// An [`Outcome`] has two bits for each threshold, and is kept as an f64, which holds 53.
pub(super) const MAX_THRESHOLDS: usize = 26;

/// COCO lowers a threshold of 1 to this, so that rounding can't part two equal boxes.
const HIGHEST_THRESHOLD: f64 = 1.0 - 1e-10;

/// What became of a detection in one range of sizes, with a bit for each IoU threshold. Where it is
/// neither a hit nor a miss, it doesn't count.
#[derive(Clone, Copy, Default)]
pub(super) struct Outcome {
    pub(super) hits: u32,
    pub(super) misses: u32,
}

/// All that is kept of a detection.
pub(super) struct Record {
    score: f64,
    image: f64,
    /// How many detections of its class come before it in its image.
    pub(super) rank: usize,
    pub(super) outcomes: [Outcome; SIZES.len()],
}

impl Record {
    const LEN: usize = 3 + SIZES.len();

    fn write(&self, records: &mut List) {
        let word = |Outcome { hits, misses }| u64::from(misses) << MAX_THRESHOLDS | u64::from(hits);
        records.extend(&[self.score, self.image, self.rank as f64]);
        records.extend(&self.outcomes.map(|outcome| word(outcome) as f64));
    }

    fn read(numbers: &[f64; Self::LEN]) -> Self {
        let [score, image, rank, words @ ..] = *numbers;
        let outcome = |word: u64| Outcome {
            hits: (word % (1 << MAX_THRESHOLDS)) as u32,
            misses: (word >> MAX_THRESHOLDS) as u32,
        };
        Self { score, image, rank: rank as usize, outcomes: words.map(|word| outcome(word as u64)) }
    }

    /// A class's detections, best first.
    pub(super) fn ranked(records: &[f64]) -> Vec<Self> {
        let mut records: Vec<_> = records.as_chunks().0.iter().map(Self::read).collect();
        records.sort_by(|a, b| descending(a.score, b.score).then(a.image.total_cmp(&b.image)));
        records
    }
}

/// The order of scores, in which the two zeros tie.
fn descending(a: f64, b: f64) -> Ordering {
    b.partial_cmp(&a).unwrap_or(Ordering::Equal)
}

/// For each class: its number of targets in each range of sizes, and a record of each detection.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Matches {
    #[serde(rename = "classes")]
    pub(super) classes: usize,
    #[serde(rename = "class_agnostic")]
    pub(super) class_agnostic: bool,
    #[serde(rename = "masks")]
    pub(super) masks: bool,
    #[serde(rename = "format")]
    pub(super) format: BoxFormat,
    #[serde(rename = "iou_thresholds")]
    pub(super) iou_thresholds: Option<Vec<f64>>,
    /// In ascending order.
    #[serde(rename = "max_detections")]
    pub(super) max_detections: Vec<usize>,
    #[serde(rename = "nan")]
    pub(super) nan: NanPolicy,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    pub(super) convention: Convention,
}

/// A detection or a target.
struct Object {
    /// Its place among its image's predictions or targets.
    index: usize,
    class: usize,
    /// The area that decides its size.
    area: f64,
    crowd: bool,
}

impl Object {
    fn counts(&self, (least, most): (f64, f64)) -> bool {
        !self.crowd && (least..=most).contains(&self.area)
    }
}

impl Matches {
    /// How many classes are scored apart.
    pub(super) fn parts(&self) -> usize {
        if self.class_agnostic { 1 } else { self.classes }
    }

    pub(super) fn iou_thresholds(&self) -> Vec<f64> {
        self.iou_thresholds.clone().unwrap_or_else(|| self.spaced(0.5, 0.95, 9))
    }

    /// Evenly spaced thresholds, rounded as the peer rounds them. Recalls and IoUs often lie on one.
    pub(super) fn spaced(&self, first: f64, last: f64, steps: usize) -> Vec<f64> {
        let numpy = |at| {
            if at == steps { last } else { at as f64 * ((last - first) / steps as f64) + first }
        };
        let torch = |at: usize| {
            let step = (last as f32 - first as f32) / steps as f32;
            let from_end = || (-step).mul_add((steps - at) as f32, last as f32);
            f64::from(if 2 * at < steps {
                step.mul_add(at as f32, first as f32)
            } else {
                from_end()
            })
        };
        let theirs = self.convention.is_torchmetrics();
        (0..=steps).map(|at| if theirs { torch(at) } else { numpy(at) }).collect()
    }

    /// The area of a prediction (side 0) or a target (side 1) itself.
    fn area(&self, image: Row, side: usize, index: usize) -> f64 {
        let regions = image.list(list::REGIONS[side]);
        if self.masks {
            regions[index]
        } else {
            self.format.rectangle(&regions[4 * index..]).area()
        }
    }

    /// Of a crowd, it is the share of the detection that lies in it.
    fn iou(&self, image: Row, detection: &Object, target: &Object) -> f64 {
        let [predicted, actual] = list::REGIONS.map(|list| image.list(list));
        let shared = if self.masks {
            image.list(list::INTERSECTIONS)[detection.index * actual.len() + target.index]
        } else {
            let rectangle =
                |boxes: &[f64], index: usize| self.format.rectangle(&boxes[4 * index..]);
            rectangle(predicted, detection.index).intersection(&rectangle(actual, target.index))
        };
        match (shared > 0.0, target.crowd) {
            (false, _) => 0.0,
            (true, true) => shared / detection.area,
            (true, false) => shared / (detection.area + self.area(image, 1, target.index) - shared),
        }
    }

    /// One side's objects by class, and otherwise as they were given.
    fn objects(&self, image: Row, side: usize) -> Vec<Object> {
        let given = |list, index| image.list(list).get(index).copied().filter(|_| side == 1);
        let object = |(index, &label): (usize, &f64)| Object {
            index,
            class: if self.class_agnostic { 0 } else { label as usize },
            area: given(list::AREAS, index).unwrap_or_else(|| self.area(image, side, index)),
            crowd: given(list::CROWDS, index) == Some(1.0),
        };
        let mut objects: Vec<_> =
            image.list(list::LABELS[side]).iter().enumerate().map(object).collect();
        objects.sort_by_key(|object| object.class);
        objects
    }

    /// Records the detections of one class in one image.
    fn record(
        &self,
        image: Row,
        (detections, targets): (&mut [Object], &[Object]),
        thresholds: &[f64],
        records: &mut List,
    ) {
        let scores = image.list(list::SCORES);
        detections.sort_by(|a, b| descending(scores[a.index], scores[b.index]));
        let most = self.max_detections.last().copied().unwrap_or(0);
        let lowest = thresholds.iter().copied().fold(1.0, f64::min);
        // For each target and range of sizes, the thresholds at which a better detection has it.
        let mut taken = vec![[0_u32; SIZES.len()]; targets.len()];
        let mut near = Vec::new();
        for (rank, detection) in detections.iter().take(most).enumerate() {
            let ious = targets.iter().map(|target| self.iou(image, detection, target));
            near.clear();
            near.extend(ious.enumerate().filter(|&(_, iou)| iou >= lowest));
            let outcomes = std::array::from_fn(|size| {
                // Best first: a target that counts, then the greatest IoU, then the later target.
                let counts = |at: usize| targets[at].counts(SIZES[size]);
                near.sort_unstable_by(|a, b| {
                    counts(b.0).cmp(&counts(a.0)).then(b.1.total_cmp(&a.1)).then(b.0.cmp(&a.0))
                });
                let (mut unmatched, mut hits) = ((1_u32 << thresholds.len()) - 1, 0);
                for &(at, iou) in &near {
                    let reached = thresholds.iter().enumerate().filter(|&(_, &least)| iou >= least);
                    let reached = reached.fold(0, |bits, (bit, _)| bits | 1 << bit);
                    let matched = reached & unmatched & !taken[at][size];
                    unmatched &= !matched;
                    taken[at][size] |= if targets[at].crowd { 0 } else { matched };
                    hits |= if counts(at) { matched } else { 0 };
                }
                Outcome { hits, misses: if detection.counts(SIZES[size]) { unmatched } else { 0 } }
            });
            let (score, image) = (scores[detection.index], image.value(0));
            Record { score, image, rank, outcomes }.write(records);
        }
    }
}

impl Statistic for Matches {
    type Input = Detections;
    type State = (Tally, Vec<List>);

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<([f64; SIZES.len()], List), ()>(self.parts(), "classes")
    }

    fn empty(&self) -> Self::State {
        (Tally::new(SIZES.len() * self.parts()), vec![List::default(); self.parts()])
    }

    fn stage(&self, input: &Detections) -> Result<Batch> {
        input.require_scores()?;
        if self.masks { input.with_masks() } else { input.elementwise() }
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.nan)?;
        screen.require_ids(0)?;
        screen_labels(screen, self.classes)?;
        let measurable =
            |areas: &[f64]| areas.iter().all(|area| (0.0..f64::INFINITY).contains(area));
        for list in list::REGIONS {
            if self.masks {
                screen.require_list(
                    list,
                    measurable,
                    "a mask holds only 0 and 1, so threshold it",
                )?;
            } else {
                self.format.screen(screen, list)?;
            }
        }
        let flags = |crowds: &[f64]| crowds.iter().all(|&crowd| crowd == 0.0 || crowd == 1.0);
        screen.require_list(list::CROWDS, flags, "give 1 for a crowd, and else 0")?;
        screen.require_list(list::AREAS, measurable, "an area must be finite and not negative")
    }

    fn fold(&self, (counts, records): &mut Self::State, rows: &Rows) {
        let mut thresholds = self.iou_thresholds();
        thresholds.iter_mut().for_each(|threshold| *threshold = threshold.min(HIGHEST_THRESHOLD));
        for image in rows.iter() {
            let [mut detections, targets] = [0, 1].map(|side| self.objects(image, side));
            for target in &targets {
                for (at, size) in SIZES.into_iter().enumerate() {
                    counts.add(target.class * SIZES.len() + at, target.counts(size).into());
                }
            }
            for detections in detections.chunk_by_mut(|a, b| a.class == b.class) {
                let class = detections[0].class;
                let [start, end] =
                    [class, class + 1].map(|class| targets.partition_point(|it| it.class < class));
                let objects = (detections, &targets[start..end]);
                self.record(image, objects, &thresholds, &mut records[class]);
            }
        }
    }
}
