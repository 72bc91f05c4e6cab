//! The cases, by family.

pub mod activations;
pub mod elementwise;
pub mod images;
pub mod indexing;
pub mod integers;
pub mod layers;
pub mod layout;
pub mod losses;
pub mod reductions;
