//! Metrics for segmented images.
//!
//! A [`Task`](crate::classification::Task) gives the shapes, such as `[images, classes, height, width]`
//! for logits. Weights are one for each image, and an image with a NaN is refused, or skipped, whole.

mod areas;
mod dice;
mod generalized_dice;
mod hausdorff;
mod mean_iou;
mod nearest;
mod overlap;

pub use dice::Dice;
pub use generalized_dice::{AreaWeights, GeneralizedDice};
pub use hausdorff::{HausdorffDistance, PixelDistance};
pub use mean_iou::MeanIou;
