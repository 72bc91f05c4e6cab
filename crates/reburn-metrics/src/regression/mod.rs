//! Metrics for real-valued predictions.
//!
//! All take [`Paired`](crate::input::Paired) input: `(predictions, targets)` of one shape, with
//! weights as an optional third. Nothing is broadcast.
//!
//! The errors, from [`Mse`] to [`LogCosh`], pool the elements of any shape. The others take
//! `[samples]` or `[samples, 1]`. After `with_outputs(n)` both kinds take `[..., n]`, and average
//! the outputs whose value is defined.

mod errors;
mod fit;
pub(crate) mod outputs;
mod ranks;
mod vectors;

pub use errors::{LogCosh, Mae, Mape, Mse, Msle, Rmse, Smape};
pub use fit::{Concordance, ExplainedVariance, Pearson, R2};
pub use ranks::{Kendall, Spearman};
pub use vectors::{CosineSimilarity, KlDivergence};
