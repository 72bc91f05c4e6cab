//! Meta-learning for burn on reusable inner learners.

mod batch;
mod error;
pub mod tasks;

pub use batch::{Examples, Task, Tasks};
pub use error::Error;
