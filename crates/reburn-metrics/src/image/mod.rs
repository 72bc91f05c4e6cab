//! Metrics for reconstructed, multispectral and generated images.
//!
//! The first axis holds the images, and weights are one for each image. An image with a NaN is
//! refused, or skipped, whole. Images are tensors, and are reduced on their device.

mod blocking;
mod fidelity;
mod generative;
mod psnr;
mod quality;
mod rmse_window;
mod scc;
mod similarity;
mod spectral;
mod uqi;
mod variation;
mod window;

pub use crate::segmentation::{Dice, MeanIou};
pub use blocking::PsnrB;
pub use fidelity::Vif;
pub use generative::{Features, Fid, InceptionScore, Kid, MiFid, Spread};
pub use psnr::Psnr;
pub use rmse_window::WindowedRmse;
pub use scc::Scc;
pub use similarity::{MsSsim, Ssim};
pub use spectral::{
    Ergas, Pansharpened, Qnr, Rase, SpatialDistortion, SpectralAngle, SpectralDistortion,
};
pub use uqi::Uqi;
pub use variation::TotalVariation;
