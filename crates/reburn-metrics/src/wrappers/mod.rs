//! Metrics that are made from other metrics.

mod best;
mod bootstrap;
mod formula;
mod mapped;
mod multi_output;
mod multitask;
pub(crate) mod per_class;
pub(crate) mod per_sample;
mod window;

pub use best::Best;
pub use bootstrap::Bootstrap;
pub use formula::Formula;
pub use mapped::Mapped;
pub use multi_output::MultiOutput;
pub use multitask::Multitask;
pub use per_class::{Named, PerClass};
pub use per_sample::PerSample;
pub use window::Window;
