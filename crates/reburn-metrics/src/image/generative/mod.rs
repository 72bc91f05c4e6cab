//! Metrics for generated images, on the features or the logits that a network of your choice gives
//! for them. Published values come from Inception v3, and compare only with its features.

mod features;
mod fid;
mod inception;
mod kid;
mod mifid;
mod spread;

pub use features::Features;
pub use fid::Fid;
pub use inception::InceptionScore;
pub use kid::Kid;
pub use mifid::MiFid;
pub use spread::Spread;
