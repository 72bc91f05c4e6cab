//! From a graph to calls on a device.

mod body;
mod capture;
mod native;
mod routine;
mod steps;
mod stretch;
mod transfer;
mod view;

pub use self::body::Host;
pub use self::capture::{captured_bytes, clear_captures, limit_captures};
pub use self::routine::Routine;
use self::stretch::{Lent, Stretch};
use self::view::View;
