//! Metrics that are made from other metrics.

mod best;
mod bootstrap;
pub(crate) mod per_class;
mod window;

pub use best::Best;
pub use bootstrap::Bootstrap;
pub use per_class::{Named, PerClass};
pub use window::Window;
