//! Metrics for images with many spectral bands, and for their pan-sharpening.

mod angle;
mod bands;
mod distortion;
mod ergas;
mod rase;

pub use angle::SpectralAngle;
pub use bands::Pansharpened;
pub use distortion::{Qnr, SpatialDistortion, SpectralDistortion};
pub use ergas::Ergas;
pub use rase::Rase;
