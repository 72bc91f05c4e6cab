//! Metrics for real-valued predictions.
//!
//! All take [`Paired`](crate::input::Paired) input: `(predictions, targets)` of one shape, with
//! weights as an optional third. Nothing is broadcast, but [`Crps`] has an ensemble for each target.
//!
//! The errors, such as [`Mse`], [`Wmape`] and [`TweedieDeviance`], pool the elements of any shape. The
//! metrics of fit, such as [`R2`] and the correlations, take `[samples]` or `[samples, 1]`. After
//! `with_outputs(n)` both kinds take `[..., n]`, and average the outputs whose value is defined.

mod correlation;
mod cosine;
mod crps;
mod csi;
mod divergences;
mod explained;
mod fit;
mod jensen_shannon;
mod kendall;
mod kl;
mod log_cosh;
mod mae;
mod minkowski;
mod mse;
mod msle;
mod nrmse;
pub(crate) mod outputs;
mod pair_counts;
mod percentage;
mod ranks;
mod relative_squared;
mod spearman;
mod summary;
mod tweedie;
mod vectors;
mod wmape;

pub use correlation::{Concordance, Pearson};
pub use cosine::CosineSimilarity;
pub use crps::Crps;
pub use csi::CriticalSuccessIndex;
pub use explained::{ExplainedVariance, R2};
pub use jensen_shannon::JensenShannon;
pub use kendall::{Alternative, Kendall, KendallPValues, Tau};
pub use kl::KlDivergence;
pub use log_cosh::LogCosh;
pub use mae::Mae;
pub use minkowski::Minkowski;
pub use mse::{Mse, Rmse};
pub use msle::Msle;
pub use nrmse::{Nrmse, TargetScale};
pub use percentage::{Mape, Smape};
pub use relative_squared::RelativeSquaredError;
pub use spearman::Spearman;
pub use tweedie::TweedieDeviance;
pub use wmape::Wmape;
