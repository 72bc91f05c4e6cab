//! Structural similarity, at one scale and at several.

mod host;
mod ms_ssim;
mod ssim;
mod terms;

pub use ms_ssim::MsSsim;
pub use ssim::Ssim;
