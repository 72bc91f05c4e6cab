//! The panoptic quality of Kirillov et al., and Porzi et al.'s modification of it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::custom::{Batch, Breakdown, Measure, Row, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::input::{Labelled, same_shape};
use crate::math::{mean, ratio};
use crate::options::{per_class, with_fill, with_nan};
use crate::state::Tally;
use crate::{NanPolicy, Report, Reportable, Result, Scalar};

/// Panoptic quality: the IoUs of the segments that match, over their number plus half of those that
/// don't. Segments of one category match if their IoU is above ½.
///
/// A target pixel of any other category is void. It is left out of IoUs, and a segment that lies
/// mostly in the void is not counted as false.
///
/// # Shapes
///
/// Predictions and targets have the shape `[images, ..., 2]`: each pixel's category and its instance.
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let pixels = |pixels| Tensor::<3, Int>::from_ints([pixels], &Device::flex());
/// let predicted = pixels([[1, 0], [1, 0], [1, 0], [1, 0]]);
/// let actual = pixels([[1, 5], [1, 5], [1, 5], [7, 0]]);
/// let summary = PanopticQuality::new([1], [7]).evaluate((predicted, actual))?;
/// assert_eq!(summary.quality, Some(0.375)); // the mean of ¾ for the thing and 0 for the stuff
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct PanopticQuality {
    #[serde(flatten)]
    segments: Segments,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl PanopticQuality {
    /// The metric for categories of things, whose instances are told apart, and of stuff, whose
    /// instances are not. Values for each class come in the order that is given here.
    pub fn new(
        things: impl IntoIterator<Item = i64>,
        stuff: impl IntoIterator<Item = i64>,
    ) -> Self {
        let segments = Segments {
            things: things.into_iter().collect(),
            stuff: stuff.into_iter().collect(),
            modified: false,
            void_predictions: false,
            nan: NanPolicy::Reject,
        };
        Self { segments, fill: None }
    }

    /// Scores stuff by its mean IoU in the images that have it, however low that is.
    #[must_use]
    pub fn modified(mut self) -> Self {
        self.segments.modified = true;
        self
    }

    /// Takes a predicted pixel of an unknown category to be void. By default it is an error.
    #[must_use]
    pub fn with_void_predictions(mut self) -> Self {
        self.segments.void_predictions = true;
        self
    }

    with_nan!(segments.nan);
    with_fill!();
    per_class!();
}

impl Measure for PanopticQuality {
    const NAME: &str = "PanopticQuality";
    type Statistic = Segments;
    type Value = PanopticSummary;

    fn check(&self) -> Result<()> {
        let Segments { things, stuff, .. } = &self.segments;
        ensure!(
            self.parts() > 0 && self.segments.classes().len() == self.parts(),
            Config,
            "the things are {things:?} and the stuff is {stuff:?}; give some categories, each once"
        );
        Ok(())
    }

    fn statistic(&self) -> Segments {
        self.segments.clone()
    }

    fn value(&self, counts: &Tally) -> PanopticSummary {
        let classes = self.values(counts);
        let mean = |part: fn(&PanopticSummary) -> _| mean(classes.iter().map(part), self.fill);
        PanopticSummary {
            quality: mean(|class| class.quality),
            segmentation: mean(|class| class.segmentation),
            recognition: mean(|class| class.recognition),
        }
    }
}

impl Breakdown for PanopticQuality {
    fn parts(&self) -> usize {
        self.segments.things.len() + self.segments.stuff.len()
    }

    fn values(&self, counts: &Tally) -> Vec<PanopticSummary> {
        let class = |&[ious, matches, strays]: &[f64; COUNTERS]| {
            let segments = matches + strays / 2.0;
            let unmatched = (segments > 0.0).then_some(0.0);
            PanopticSummary {
                quality: ratio(ious, segments).or(self.fill),
                segmentation: ratio(ious, matches).or(unmatched).or(self.fill),
                recognition: ratio(matches, segments).or(self.fill),
            }
        };
        counts.as_chunks().0.iter().map(class).collect()
    }
}

/// Panoptic quality and its two factors, of one class or as means over the classes that occur. As a
/// [`Scalar`] it is `quality`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PanopticSummary {
    /// PQ, which for one class is the product of the other two.
    pub quality: Option<f64>,
    /// SQ: the mean IoU of the matches, or 0 if a class occurs and has none.
    pub segmentation: Option<f64>,
    /// RQ: the F1 score of the segments.
    pub recognition: Option<f64>,
}

impl Reportable for PanopticSummary {
    fn report(&self, name: &str, report: &mut Report) {
        self.quality.report(&format!("{name}/pq"), report);
        self.segmentation.report(&format!("{name}/sq"), report);
        self.recognition.report(&format!("{name}/rq"), report);
    }
}

impl Scalar for PanopticSummary {
    fn scalar(&self) -> Option<f64> {
        self.quality
    }
}

/// A class's counters: the sum of its matches' IoUs, their number, and its other segments.
const COUNTERS: usize = 3;

/// A class and an instance, or `None` for the void.
type Segment = Option<(usize, i64)>;

/// The [`COUNTERS`] of each class.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Segments {
    #[serde(rename = "things")]
    things: Vec<i64>,
    #[serde(rename = "stuff")]
    stuff: Vec<i64>,
    #[serde(rename = "modified")]
    modified: bool,
    #[serde(rename = "void_predictions")]
    void_predictions: bool,
    #[serde(rename = "nan")]
    nan: NanPolicy,
}

impl Segments {
    /// The class of each category.
    fn classes(&self) -> BTreeMap<i64, usize> {
        self.things.iter().chain(&self.stuff).copied().zip(0..).collect()
    }

    /// How many pixels each predicted segment shares with each true one.
    fn overlaps(&self, image: Row, classes: &BTreeMap<i64, usize>) -> BTreeMap<[Segment; 2], f64> {
        let segment = |&[category, instance]: &[f64; 2]| {
            let class = *classes.get(&(category as i64))?;
            Some((class, if class < self.things.len() { instance as i64 } else { 0 }))
        };
        let [predicted, actual] = [0, 1].map(|list| image.list(list).as_chunks().0);
        let mut pixels = predicted.iter().zip(actual).peekable();
        let mut overlaps = BTreeMap::new();
        // Neighbours are mostly alike, so each run of them is looked up once.
        while let Some(pixel) = pixels.next() {
            let run = 1 + std::iter::from_fn(|| pixels.next_if_eq(&pixel)).count();
            *overlaps.entry([segment(pixel.0), segment(pixel.1)]).or_default() += run as f64;
        }
        overlaps
    }
}

impl Statistic for Segments {
    type Input = Labelled;
    type State = Tally;

    fn empty(&self) -> Tally {
        Tally::new(COUNTERS * (self.things.len() + self.stuff.len()))
    }

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        let shape = input.targets.shape();
        same_shape(input.predictions.shape(), shape)?;
        ensure!(
            shape.len() >= 3 && shape.last() == Some(&2),
            Shape,
            "the input has shape {shape:?}; give [images, ..., 2], with a category and an instance \
             for each pixel"
        );
        let counts = std::iter::repeat_n(1, shape[0]);
        Batch::new(&shape[..1], [], input.weights.clone())?
            .with_lists("predictions", input.predictions.clone(), counts.clone())?
            .with_lists("targets", input.targets.clone(), counts)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.nan)?;
        let exact = |id: &f64| id.abs() < (1_u64 << 53) as f64 && *id as i64 as f64 == *id;
        for list in 0..2 {
            let remedy = "categories and instances are whole numbers below 2^53 in size";
            screen.require_list(list, |pixels| pixels.iter().all(exact), remedy)?;
        }
        let classes = self.classes();
        let known = |pixels: &[f64]| {
            let mut runs = pixels.as_chunks::<2>().0.chunk_by(|a, b| a[0] == b[0]);
            self.void_predictions || runs.all(|run| classes.contains_key(&(run[0][0] as i64)))
        };
        let remedy = "a category is neither a thing nor stuff, so declare it or call `with_void_predictions`";
        screen.require_list(0, known, remedy)
    }

    fn fold(&self, counts: &mut Tally, rows: &Rows) {
        let (classes, lenient) =
            (self.classes(), |class| self.modified && class >= self.things.len());
        for image in rows.iter() {
            let mut add = |class: usize, counter: usize, value: f64| {
                counts.add(COUNTERS * class + counter, value * image.weight());
            };
            let overlaps = self.overlaps(image, &classes);
            // Each side's segments, with their areas and how much of those is void on the other side.
            let sides = [0, 1].map(|side| {
                let mut segments = BTreeMap::<_, (f64, f64)>::new();
                for (pair, &pixels) in &overlaps {
                    let Some(segment) = pair[side] else { continue };
                    let (area, void) = segments.entry(segment).or_default();
                    *area += pixels;
                    *void += if pair[1 - side].is_none() { pixels } else { 0.0 };
                }
                segments
            });
            let mut matched = BTreeSet::new();
            for (pair, &shared) in &overlaps {
                let [Some(predicted), Some(actual)] = *pair else { continue };
                let [x, y] =
                    [sides[0][&predicted], sides[1][&actual]].map(|(area, void)| area - void);
                let (class, iou) = (actual.0, shared / (x + y - shared));
                if predicted.0 == class && (lenient(class) || iou > 0.5) {
                    add(class, 0, iou);
                    matched.extend([(0, predicted), (1, actual)]);
                }
            }
            for (side, segments) in sides.iter().enumerate() {
                for (&segment, &(area, void)) in segments {
                    if lenient(segment.0) || matched.contains(&(side, segment)) {
                        add(segment.0, 1, side as f64);
                    } else if 2.0 * void <= area {
                        add(segment.0, 2, 1.0);
                    }
                }
            }
        }
    }
}
