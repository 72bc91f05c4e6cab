//! Metrics for partitions of samples into clusters.
//!
//! All take [`Labelled`](crate::input::Labelled) input without weights. Ids may be any integers below
//! 2⁵³ in size, and only their equality matters.
//!
//! Most compare two partitions, given as `(clusters, classes)` of one shape, and keep a count for each
//! distinct pair of ids. [`CalinskiHarabasz`], [`DaviesBouldin`] and [`Dunn`] judge one partition by
//! its geometry: they take `(points, clusters)`, of shapes `[samples, features]` and `[samples]`.

mod accuracy;
mod calinski_harabasz;
pub(crate) mod contingency;
mod information;
mod pairs;
mod points;
mod separation;
mod v_measure;

pub use accuracy::ClusterAccuracy;
pub use calinski_harabasz::CalinskiHarabasz;
pub use information::{AdjustedMutualInfo, EntropyMean, MutualInfo, NormalizedMutualInfo};
pub use pairs::{AdjustedRand, FowlkesMallows, RandIndex};
pub use separation::{DaviesBouldin, Dunn};
pub use v_measure::{Completeness, Homogeneity, VMeasure};
