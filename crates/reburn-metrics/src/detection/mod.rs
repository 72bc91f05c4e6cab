//! Metrics for detected objects: boxes, instance masks and panoptic maps.
//!
//! [`MeanAveragePrecision`] and [`DetectionIou`] take the [`Objects`] of each image, of which there
//! may be none. [`BoxIou`] takes boxes that are already paired, and can serve as a loss.

mod average_precision;
mod boxes;
mod detection_iou;
mod iou;
mod masks;
mod matches;
mod objects;
mod panoptic;

pub use average_precision::{CocoSummary, MeanAveragePrecision};
pub use boxes::BoxFormat;
pub use detection_iou::DetectionIou;
pub use iou::BoxIou;
pub use objects::{Detections, Objects};
pub use panoptic::{PanopticQuality, PanopticSummary};
