//! COCO's mean average precision and recall.

use rayon::prelude::*;
use serde::Serialize;

use super::boxes::BoxFormat;
use super::matches::{MAX_THRESHOLDS, Matches, Record, SIZES};
use super::objects::check_classes;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::math::mean;
use crate::options::{per_class, with_convention, with_nan};
use crate::state::List;
use crate::{Report, Reportable, Result, Scalar};

/// The mean average precision and recall of COCO, for boxes or for masks, as `pycocotools` has them.
///
/// It takes the [`Objects`](super::Objects) of each image, and keeps 56 bytes of each detection. An
/// image with a NaN is refused, or skipped, whole.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let predicted = Objects::from_boxes([[0.0, 0.0, 10.0, 6.25]], [1]).with_scores([0.9]);
/// let actual = Objects::from_boxes([[0.0, 0.0, 10.0, 10.0]], [1]);
/// let summary = MeanAveragePrecision::new(80).evaluate((predicted, actual))?;
/// assert_eq!((summary.map_50, summary.map_75), (Some(1.0), Some(0.0)));
/// assert_eq!(summary.map, Some(0.3)); // an IoU of 0.625 passes three thresholds of ten
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct MeanAveragePrecision {
    #[serde(flatten)]
    matches: Matches,
    #[serde(rename = "recall_thresholds")]
    recall_thresholds: Option<Vec<f64>>,
}

impl MeanAveragePrecision {
    /// COCO's settings, for boxes with labels below `classes`. A class without targets is left out.
    pub fn new(classes: usize) -> Self {
        let (format, nan, convention) = Default::default();
        let matches = Matches {
            classes,
            class_agnostic: false,
            masks: false,
            format,
            iou_thresholds: None,
            max_detections: vec![1, 10, 100],
            nan,
            convention,
        };
        Self { matches, recall_thresholds: None }
    }

    /// Compares the objects' masks, and not their boxes.
    #[must_use]
    pub fn on_masks(mut self) -> Self {
        self.matches.masks = true;
        self
    }

    /// Says what a box's numbers are. By default they are its corners.
    #[must_use]
    pub fn with_format(mut self, format: BoxFormat) -> Self {
        self.matches.format = format;
        self
    }

    /// Takes all objects to be of one class.
    #[must_use]
    pub fn class_agnostic(mut self) -> Self {
        self.matches.class_agnostic = true;
        self
    }

    /// Sets the IoUs from which a detection matches: up to 26, in place of 0.5, 0.55 … 0.95.
    #[must_use]
    pub fn with_iou_thresholds(mut self, thresholds: impl IntoIterator<Item = f64>) -> Self {
        self.matches.iou_thresholds = Some(thresholds.into_iter().collect());
        self
    }

    /// Sets the recalls at which precision is read, in place of 0, 0.01 … 1.
    #[must_use]
    pub fn with_recall_thresholds(self, thresholds: impl IntoIterator<Item = f64>) -> Self {
        Self { recall_thresholds: Some(thresholds.into_iter().collect()), ..self }
    }

    /// Sets how many of a class's best detections in an image count, in place of 1, 10 and 100.
    /// Recall is reported for each limit, and all else for the greatest.
    #[must_use]
    pub fn with_max_detections(mut self, limits: impl IntoIterator<Item = usize>) -> Self {
        self.matches.max_detections = limits.into_iter().collect();
        self.matches.max_detections.sort_unstable();
        self.matches.max_detections.dedup();
        self
    }

    with_nan!(matches.nan);
    with_convention!(matches.convention);
    per_class!();

    fn recall_thresholds(&self) -> Vec<f64> {
        self.recall_thresholds.clone().unwrap_or_else(|| self.matches.spaced(0.0, 1.0, 100))
    }

    fn curves(&self, (counts, records): &StateOf<Self>) -> Vec<Class> {
        let (ious, recalls) = (self.matches.iou_thresholds().len(), self.recall_thresholds());
        let class = |(records, counts): (&List, &[f64])| {
            let records = Record::ranked(records);
            std::array::from_fn(|size| {
                let (targets, limits) = (counts[size], &self.matches.max_detections);
                let recall = |&limit: &usize| {
                    let within = records.iter().filter(|record| record.rank < limit);
                    let hits =
                        within.map(|record| f64::from(record.outcomes[size].hits.count_ones()));
                    hits.fold(0.0, |sum, hits| sum + hits) / targets / ious as f64
                };
                (targets > 0.0).then(|| Curves {
                    precisions: precisions(&records, size, targets, ious, &recalls),
                    recalls: limits.iter().map(recall).collect(),
                })
            })
        };
        records.par_iter().zip(counts.par_chunks(SIZES.len())).map(class).collect()
    }

    fn summarise(&self, classes: &[Class]) -> CocoSummary {
        let (ious, limits) = (self.matches.iou_thresholds(), &self.matches.max_detections);
        let present = |size: usize| classes.iter().filter_map(move |class| class[size].as_ref());
        let map = |size| {
            let curves = present(size).flat_map(|curves| &curves.precisions);
            mean(curves.flatten().copied().map(Some), None)
        };
        let map_at = |iou: f64| {
            let at = ious.iter().position(|&threshold| threshold == iou)?;
            mean(present(0).flat_map(|curves| &curves.precisions[at]).copied().map(Some), None)
        };
        let mar = |size, limit: usize| mean(present(size).map(|it| Some(it.recalls[limit])), None);
        let recalls = self.recall_thresholds().len();
        let curve = |iou: usize| {
            let point = |at| mean(present(0).map(|it| Some(it.precisions[iou][at])), None);
            (0..recalls).filter_map(point).collect()
        };
        let last = limits.len() - 1;
        CocoSummary {
            map: map(0),
            map_50: map_at(0.5),
            map_75: map_at(0.75),
            map_small: map(1),
            map_medium: map(2),
            map_large: map(3),
            mar: limits.iter().enumerate().map(|(at, &limit)| (limit, mar(0, at))).collect(),
            mar_small: mar(1, last),
            mar_medium: mar(2, last),
            mar_large: mar(3, last),
            precisions: (0..ious.len()).map(curve).collect(),
        }
    }
}

/// A class in each range of sizes in which it has targets.
type Class = [Option<Curves>; SIZES.len()];

struct Curves {
    /// For each IoU threshold, the precision at each recall threshold.
    precisions: Vec<Vec<f64>>,
    /// For each limit on detections, the mean recall over the IoU thresholds.
    recalls: Vec<f64>,
}

/// For each of `ious` thresholds, the best precision that is had at each of `recalls` or beyond it.
fn precisions(
    records: &[Record],
    size: usize,
    targets: f64,
    ious: usize,
    recalls: &[f64],
) -> Vec<Vec<f64>> {
    // Precision peaks only at a hit, so these are all the points that a curve needs.
    let (mut peaks, mut misses) = (vec![Vec::new(); ious], [0_u64; MAX_THRESHOLDS]);
    for outcome in records.iter().map(|record| record.outcomes[size]) {
        for (at, misses) in misses[..ious].iter_mut().enumerate() {
            *misses += u64::from(outcome.misses >> at & 1);
        }
        for at in (0..ious).take_while(|at| outcome.hits >> at > 0) {
            if outcome.hits >> at & 1 == 1 {
                let hits = (peaks[at].len() + 1) as f64;
                peaks[at].push((hits / targets, hits / (hits + misses[at] as f64)));
            }
        }
    }
    let curve = |mut peaks: Vec<(f64, f64)>| {
        (1..peaks.len()).rev().for_each(|at| peaks[at - 1].1 = peaks[at - 1].1.max(peaks[at].1));
        let first = |&recall: &f64| peaks.get(peaks.partition_point(|peak| peak.0 < recall));
        recalls.iter().map(|recall| first(recall).map_or(0.0, |peak| peak.1)).collect()
    };
    peaks.into_iter().map(curve).collect()
}

impl Measure for MeanAveragePrecision {
    const NAME: &str = "MeanAveragePrecision";
    type Statistic = Matches;
    type Value = CocoSummary;

    fn check(&self) -> Result<()> {
        let (ious, limits) = (self.matches.iou_thresholds(), &self.matches.max_detections);
        ensure!(
            ious.len() <= MAX_THRESHOLDS,
            Config,
            "there are {} IoU thresholds; give up to {MAX_THRESHOLDS}, and the rest to a second metric",
            ious.len()
        );
        for (name, thresholds) in [("IoU", ious), ("recall", self.recall_thresholds())] {
            ensure!(
                !thresholds.is_empty() && thresholds.iter().all(|it| (0.0..=1.0).contains(it)),
                Config,
                "the {name} thresholds are {thresholds:?}; give some numbers from 0 to 1"
            );
        }
        ensure!(
            limits.first() > Some(&0),
            Config,
            "the limits on detections are {limits:?}; give some, each of at least 1"
        );
        check_classes(self.matches.classes)
    }

    fn statistic(&self) -> Matches {
        self.matches.clone()
    }

    fn value(&self, state: &StateOf<Self>) -> CocoSummary {
        self.summarise(&self.curves(state))
    }

    fn value_footprint(&self) -> Footprint {
        Footprint::each::<(), Class>(self.parts(), "classes")
    }
}

impl Breakdown for MeanAveragePrecision {
    fn parts(&self) -> usize {
        self.matches.parts()
    }

    fn values(&self, state: &StateOf<Self>) -> Vec<CocoSummary> {
        self.curves(state).chunks(1).map(|class| self.summarise(class)).collect()
    }
}

/// The numbers that COCO reports. Each is a mean over the classes that have a target of its size,
/// and is `None` if none has. As a [`Scalar`] it is `map`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CocoSummary {
    /// The average precision, over all IoU thresholds.
    pub map: Option<f64>,
    /// That at an IoU of 0.5, if it is one of the thresholds.
    pub map_50: Option<f64>,
    /// That at an IoU of 0.75, if it is one of the thresholds.
    pub map_75: Option<f64>,
    /// `map` for areas up to 32².
    pub map_small: Option<f64>,
    /// `map` for areas from 32² to 96².
    pub map_medium: Option<f64>,
    /// `map` for areas from 96².
    pub map_large: Option<f64>,
    /// Each limit on detections in ascending order, with its recall over all IoU thresholds.
    pub mar: Vec<(usize, Option<f64>)>,
    /// The recall at the greatest limit, for areas up to 32².
    pub mar_small: Option<f64>,
    /// That for areas from 32² to 96².
    pub mar_medium: Option<f64>,
    /// That for areas from 96².
    pub mar_large: Option<f64>,
    /// For each IoU threshold, the precision at each recall threshold: the curves that `map` is the
    /// mean of. They are empty without targets, and a [`Report`] leaves them out.
    pub precisions: Vec<Vec<f64>>,
}

impl Reportable for CocoSummary {
    fn report(&self, name: &str, report: &mut Report) {
        let mut add =
            |own: &str, value: Option<f64>| value.report(&format!("{name}/{own}"), report);
        add("map", self.map);
        add("map_50", self.map_50);
        add("map_75", self.map_75);
        add("map_small", self.map_small);
        add("map_medium", self.map_medium);
        add("map_large", self.map_large);
        self.mar.iter().for_each(|&(limit, recall)| add(&format!("mar_{limit}"), recall));
        add("mar_small", self.mar_small);
        add("mar_medium", self.mar_medium);
        add("mar_large", self.mar_large);
    }
}

impl Scalar for CocoSummary {
    fn scalar(&self) -> Option<f64> {
        self.map
    }
}
