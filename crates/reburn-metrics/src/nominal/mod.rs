//! Metrics of association between categories that have no order.
//!
//! [`FleissKappa`] takes [`Ratings`](crate::input::Ratings). The others take
//! [`Labelled`](crate::input::Labelled) input without weights: two variables of one shape, whose
//! categories are any integers below 2⁵³ in size. They keep a count for each distinct pair, so a
//! category that never occurs plays no part.

mod categories;
mod chi_squared;
mod fleiss;
mod theil;

pub use chi_squared::{CramersV, PearsonsContingency, TschuprowsT};
pub use fleiss::FleissKappa;
pub use theil::TheilsU;
