//! Metrics for sets of points.

mod procrustes;

pub use procrustes::ProcrustesDisparity;
