//! The objects of images, and how they are laid out as a batch.

use super::masks;
use crate::Result;
use crate::custom::{Batch, Screen};
use crate::error::ensure;
use crate::input::{Column, Input};

/// The objects of one image: either those that were predicted, or the true ones.
///
/// Each part is a tensor or numbers on the host, with one entry for each object along its first axis.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let predicted = Objects::from_boxes([[0.0, 0.0, 4.0, 4.0]], [2]).with_scores([0.9]);
/// let actual = Objects::from_boxes([[0.0, 0.0, 4.0, 4.0]], [2]);
/// let images = ([predicted, Objects::none()], [actual.clone(), actual]);
/// assert_eq!(MeanAveragePrecision::new(3).evaluate(images)?.mar[0], (1, Some(0.5)));
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Objects {
    labels: Option<Column>,
    boxes: Option<Column>,
    masks: Option<Column>,
    scores: Option<Column>,
    crowds: Option<Column>,
    areas: Option<Column>,
    image_id: Option<i64>,
}

impl Objects {
    /// An image without objects.
    pub fn none() -> Self {
        Self::default()
    }

    /// Boxes of shape `[objects, 4]`, with their classes.
    pub fn from_boxes(boxes: impl Into<Column>, labels: impl Into<Column>) -> Self {
        Self { boxes: Some(boxes.into()), labels: Some(labels.into()), ..Self::none() }
    }

    /// Masks of shape `[objects, height, width]` that hold 0 and 1, with their classes.
    pub fn from_masks(masks: impl Into<Column>, labels: impl Into<Column>) -> Self {
        Self { labels: Some(labels.into()), ..Self::none() }.with_masks(masks)
    }

    /// Gives boxes their masks, so that one input serves a metric of either.
    #[must_use]
    pub fn with_masks(self, masks: impl Into<Column>) -> Self {
        Self { masks: Some(masks.into()), ..self }
    }

    /// Gives predictions their confidences. Higher comes first.
    #[must_use]
    pub fn with_scores(self, scores: impl Into<Column>) -> Self {
        Self { scores: Some(scores.into()), ..self }
    }

    /// Marks with 1 the targets that are crowds. A crowd needn't be found, and any number of
    /// predictions may lie in it without counting.
    #[must_use]
    pub fn with_crowds(self, crowds: impl Into<Column>) -> Self {
        Self { crowds: Some(crowds.into()), ..self }
    }

    /// Gives targets the areas that make them small, medium or large, in place of their boxes' or
    /// masks'. COCO's files have the mask's area there, also where boxes are scored.
    #[must_use]
    pub fn with_areas(self, areas: impl Into<Column>) -> Self {
        Self { areas: Some(areas.into()), ..self }
    }

    /// Gives the image an id, on either side. Among equal scores the image with the lower id comes
    /// first, as in `pycocotools`. Without ids, it is the one that arrived first.
    #[must_use]
    pub fn with_image_id(self, id: i64) -> Self {
        Self { image_id: Some(id), ..self }
    }

    fn len(&self) -> usize {
        self.labels.as_ref().map_or(0, Column::len)
    }

    /// Checks that each part has one entry for each label.
    fn check(&self) -> Result<()> {
        let count = self.len();
        let parts = [
            ("labels", &self.labels, 1),
            ("boxes", &self.boxes, 2),
            ("scores", &self.scores, 1),
            ("crowds", &self.crowds, 1),
            ("areas", &self.areas, 1),
        ];
        for (name, part, rank) in parts {
            let expected = &[count, 4][..rank];
            let Some(part) = part.as_ref().filter(|part| count + part.len() > 0) else { continue };
            ensure!(
                part.shape() == expected,
                Shape,
                "{name} have shape {:?}; for {count} labels give them the shape {expected:?}",
                part.shape()
            );
        }
        if let Some(masks) = self.masks.as_ref().filter(|masks| count + masks.len() > 0) {
            ensure!(
                masks.shape().len() >= 2 && masks.shape()[0] == count && masks.len() > 0,
                Shape,
                "masks have shape {:?}; for {count} labels give them the shape [{count}, height, width]",
                masks.shape()
            );
        }
        Ok(())
    }
}

/// The predicted and the true [`Objects`] of some images.
///
/// It is made from `(predictions, targets)`: two `Objects` for one image, or two lists of them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Detections {
    /// What the model found in each image.
    pub predictions: Vec<Objects>,
    /// What is in each image.
    pub targets: Vec<Objects>,
}

impl From<(Objects, Objects)> for Detections {
    fn from((predictions, targets): (Objects, Objects)) -> Self {
        Self { predictions: vec![predictions], targets: vec![targets] }
    }
}

impl<P: AsRef<[Objects]>, T: AsRef<[Objects]>> From<(P, T)> for Detections {
    fn from((predictions, targets): (P, T)) -> Self {
        Self { predictions: predictions.as_ref().to_vec(), targets: targets.as_ref().to_vec() }
    }
}

/// The numbers of a staged batch's lists. Where there are two, the predictions' comes first.
pub(super) mod list {
    pub(crate) const LABELS: [usize; 2] = [0, 1];
    pub(crate) const SCORES: usize = 2;
    pub(crate) const CROWDS: usize = 3;
    pub(crate) const AREAS: usize = 4;
    /// Boxes, or the areas of masks.
    pub(crate) const REGIONS: [usize; 2] = [5, 6];
    /// For masks: the pixels that each prediction shares with each target.
    pub(crate) const INTERSECTIONS: usize = 7;
}

type Part = fn(&Objects) -> &Option<Column>;

impl Input for Detections {
    /// One row for each image, with its id or 0. Its lists are the predicted labels, the true labels,
    /// the scores, the crowds, the areas, the predicted boxes and the true boxes.
    fn elementwise(&self) -> Result<Batch> {
        let batch = self.without_regions()?;
        self.require_both("boxes", |objects| &objects.boxes)?;
        let batch = join(batch, "predicted boxes", &self.predictions, |objects| &objects.boxes)?;
        join(batch, "true boxes", &self.targets, |objects| &objects.boxes)
    }
}

impl Detections {
    /// [`elementwise`](Input::elementwise), with what is measured of the masks in place of boxes.
    pub(super) fn with_masks(&self) -> Result<Batch> {
        let mut batch = self.without_regions()?;
        self.require_both("masks", |objects| &objects.masks)?;
        let measure = |(image, (predicted, actual)): (usize, (&Objects, &Objects))| {
            let sides =
                [predicted, actual].map(|side| side.masks.as_ref().filter(|_| side.len() > 0));
            masks::measure(sides).map_err(|error| error.within(format_args!("image {image}")))
        };
        let images = self.predictions.iter().zip(&self.targets).enumerate();
        let images = images.map(measure).collect::<Result<Vec<_>>>()?;
        for (at, name) in ["predicted masks", "true masks", "masks"].into_iter().enumerate() {
            let parts = images.iter().map(|image| &image[at]);
            batch = batch.with_lists(name, Column::join(parts.clone())?, parts.map(Column::len))?;
        }
        Ok(batch)
    }

    pub(super) fn require_scores(&self) -> Result<()> {
        require("predictions", &self.predictions, "scores", |objects| &objects.scores)
    }

    fn require_both(&self, name: &str, part: Part) -> Result<()> {
        require("predictions", &self.predictions, name, part)?;
        require("targets", &self.targets, name, part)
    }

    fn without_regions(&self) -> Result<Batch> {
        let Self { predictions, targets } = self;
        ensure!(
            predictions.len() == targets.len(),
            Shape,
            "there are predictions for {} images and targets for {}; give each image both, with \
             `Objects::none()` where it has no objects",
            predictions.len(),
            targets.len()
        );
        let mut ids = Vec::with_capacity(targets.len());
        for (image, (predicted, actual)) in predictions.iter().zip(targets).enumerate() {
            for (side, objects) in [("predictions", predicted), ("targets", actual)] {
                objects
                    .check()
                    .map_err(|error| error.within(format_args!("{side} of image {image}")))?;
            }
            let id = actual.image_id.or(predicted.image_id).unwrap_or(0);
            let other = predicted.image_id.unwrap_or(id);
            ensure!(
                id == other,
                Value,
                "image {image} has the id {other} in the predictions and {id} in the targets; give \
                 both in the same order"
            );
            ids.push(id);
        }
        let batch = Batch::new(&[ids.len()], [("image ids", ids.into())], None)?;
        let batch = join(batch, "predicted labels", predictions, |objects| &objects.labels)?;
        let batch = join(batch, "true labels", targets, |objects| &objects.labels)?;
        let batch = join(batch, "scores", predictions, |objects| &objects.scores)?;
        let batch = join(batch, "crowds", targets, |objects| &objects.crowds)?;
        join(batch, "areas", targets, |objects| &objects.areas)
    }
}

/// Gives each row a part of its image's objects as a list, which is empty if the part is missing.
fn join(batch: Batch, name: &'static str, images: &[Objects], part: Part) -> Result<Batch> {
    let counts = images.iter().map(|objects| part(objects).as_ref().map_or(0, Column::len));
    batch.with_lists(name, Column::join(images.iter().flat_map(part))?, counts)
}

fn require(side: &str, images: &[Objects], name: &str, part: Part) -> Result<()> {
    let bare = images.iter().position(|objects| objects.len() > 0 && part(objects).is_none());
    ensure!(
        bare.is_none(),
        Shape,
        "the {side} of image {} have no {name}, which this metric needs; give them in `Objects`",
        bare.unwrap_or(0)
    );
    Ok(())
}

/// Refuses labels that are not among so many classes.
pub(super) fn screen_labels(screen: &Screen, classes: usize) -> Result<()> {
    let known = |&label: &f64| label >= 0.0 && label < classes as f64 && label.fract() == 0.0;
    list::LABELS.into_iter().try_for_each(|list| {
        screen.require_list(
            list,
            |labels| labels.iter().all(known),
            format_args!(
                "labels run from 0 to {} in whole numbers, so mend them or give more classes",
                classes - 1
            ),
        )
    })
}

pub(super) fn check_classes(classes: usize) -> Result<()> {
    ensure!(classes > 0, Config, "there are 0 classes; give one more than the greatest label");
    Ok(())
}
