//! The metrics of `detection.json`.

use reburn_metrics::prelude::*;
use serde::Deserialize;

use crate::Table;
use crate::fixtures::{Array, Dataset};
use crate::subject::{Feed, Flatten, Numbers, On, column};

const CLASSES: usize = 5;

pub fn list(table: &mut Table) {
    let convention = table.convention;
    let format = match table.data.setting::<String>("format").as_deref() {
        Some("xywh") => BoxFormat::Xywh,
        Some("cxcywh") => BoxFormat::Cxcywh,
        _ => BoxFormat::Xyxy,
    };
    let map = MeanAveragePrecision::new(CLASSES).with_format(format).with_convention(convention);
    let set = map.clone().with_iou_thresholds([0.25, 0.75, 1.0]).with_max_detections([3, 2]);
    for (name, map) in [
        ("map", map.clone()),
        ("map agnostic", map.clone().class_agnostic()),
        ("map masks", map.clone().on_masks()),
        ("map set", set.with_recall_thresholds([0.0, 0.25, 0.5, 1.0])),
    ] {
        let listed = table.add(name, map);
        // TorchMetrics has no image ids, so their order breaks ties.
        if convention == Convention::TorchMetrics {
            listed.ordered();
        }
    }
    table.add("map each", map.per_class());

    for (name, iou) in [
        ("iou", BoxIou::new()),
        ("giou", BoxIou::generalized()),
        ("diou", BoxIou::distance()),
        ("ciou", BoxIou::complete()),
    ] {
        let iou = iou.with_format(format).with_convention(convention);
        let images = iou.over_images(CLASSES);
        table.loss(name, iou);
        table.add(&format!("images {name}"), images);
        table.add(&format!("images {name} each"), images.per_class());
        table.add(&format!("images {name} from 0.5"), images.with_threshold(0.5));
        table.add(&format!("images {name} agnostic"), images.class_agnostic());
    }

    let quality = PanopticQuality::new([1, 2], [6, 7, 8]).with_void_predictions();
    table.add("pq", quality.clone());
    table.add("pq each, filled", quality.clone().with_fill(0.0).per_class());
    table.add("pq modified", quality.modified());
}

#[derive(Deserialize)]
struct Image {
    id: Option<i64>,
    predicted: Side,
    actual: Side,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Side {
    labels: Vec<f64>,
    boxes: Vec<[f64; 4]>,
    /// The digits of each square mask.
    masks: Vec<String>,
    scores: Option<Vec<f64>>,
    crowds: Option<Vec<f64>>,
    areas: Option<Vec<f64>>,
}

impl Side {
    fn objects(self, on: On) -> Objects {
        let count = self.labels.len();
        if count == 0 {
            return Objects::none();
        }
        let tensor = |values, shape: &[usize], integer| {
            column(&Array { shape: [&[count], shape].concat(), integer, values }, on)
        };
        let labels = tensor(self.labels, &[], true);
        let mut objects = match self.masks.first() {
            None => Objects::from_boxes(tensor(self.boxes.concat(), &[4], false), labels),
            Some(mask) => {
                let pixels = self.masks.concat().bytes().map(|it| f64::from(it - b'0')).collect();
                Objects::from_masks(tensor(pixels, &[mask.len().isqrt(); 2], true), labels)
            }
        };
        if let Some(scores) = self.scores {
            objects = objects.with_scores(tensor(scores, &[], false));
        }
        if let Some(crowds) = self.crowds {
            objects = objects.with_crowds(tensor(crowds, &[], true));
        }
        if let Some(areas) = self.areas {
            objects = objects.with_areas(areas);
        }
        objects
    }
}

impl Feed for Detections {
    fn feed(data: &Dataset, on: On) -> Self {
        let sides = |record| {
            let Image { id, predicted, actual } = Image::deserialize(record).unwrap();
            let actual = id.into_iter().fold(actual.objects(on), Objects::with_image_id);
            (predicted.objects(on), actual)
        };
        let images: (Vec<_>, Vec<_>) = data.records.iter().map(sides).unzip();
        images.into()
    }
}

impl Flatten for CocoSummary {
    fn flatten(self) -> Numbers {
        let mut numbers = vec![self.map, self.map_50, self.map_75];
        numbers.extend([self.map_small, self.map_medium, self.map_large]);
        numbers.extend(self.mar.iter().map(|&(_, recall)| recall));
        numbers.extend([self.mar_small, self.mar_medium, self.mar_large]);
        numbers
    }
}

impl Flatten for PanopticSummary {
    fn flatten(self) -> Numbers {
        vec![self.quality, self.segmentation, self.recognition]
    }
}
