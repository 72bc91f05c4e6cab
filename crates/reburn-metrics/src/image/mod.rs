//! Metrics for reconstructed and for segmented images.
//!
//! The first axis holds the images, and weights are one for each image. An image with a NaN is
//! refused, or skipped, whole.

mod overlap;
mod psnr;
mod quality;
mod ssim;

pub use overlap::{Dice, MeanIou};
pub use psnr::Psnr;
pub use ssim::Ssim;
