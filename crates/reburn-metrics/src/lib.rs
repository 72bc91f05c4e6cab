//! Streaming metrics for burn that never hold a graph.
//!
//! A [`Definition`] such as [`Accuracy`](classification::Accuracy) says what to measure. Its `init`
//! starts a [`Metric`], which accumulates batches, merges with other shards, and saves its state.
//!
//! ```
//! use burn::prelude::*;
//! use reburn_metrics::prelude::*;
//!
//! let task = Task::multiclass(3, Predictions::Logits);
//! let mut metrics = (Accuracy::new(task), Recall::new(task).per_class()).init()?;
//!
//! let device = Device::flex();
//! let logits = Tensor::<2>::from_floats([[2.0, 1.0, 0.0], [3.0, 1.0, 0.0]], &device);
//! let targets = Tensor::<1, Int>::from_ints([0, 1], &device);
//! metrics.update((logits, targets))?;
//!
//! let (accuracy, recall) = metrics.compute()?;
//! assert_eq!(accuracy, Some(0.5));
//! assert_eq!(recall, [Some(1.0), Some(0.0), None]); // class 2 never occurred
//! # Ok::<(), reburn_metrics::Error>(())
//! ```
//!
//! - [`Definition::evaluate`] gives one batch's value, and [`Differentiable::on_graph`] gives it as
//!   a tensor that can serve as a loss.
//! - A value that would be 0/0 is `None`, unless the definition has `with_fill`. One that has
//!   diverged, as ∞ − ∞ has, is `Some` infinity or NaN, and no average leaves it out.
//! - Results don't depend on batching, order or sharding, beyond f64 rounding.
//! - [`custom`] shows how to write a metric of your own.
//!
//! The feature `plot` draws results as SVG, and `train` plugs metrics into burn's `Learner`. The
//! crate enables no backend: it works on whichever device its inputs are on.

pub mod aggregation;
pub mod audio;
pub mod classification;
pub mod clustering;
pub mod custom;
pub mod detection;
pub mod image;
pub mod input;
pub mod multimodal;
pub mod nominal;
#[cfg(feature = "plot")]
pub mod plot;
pub mod regression;
pub mod retrieval;
pub mod segmentation;
pub mod shape;
pub mod state;
pub mod text;
#[cfg(feature = "train")]
pub mod train;
pub mod wrappers;

mod collection;
mod definition;
mod engine;
mod error;
mod graph;
mod interval;
mod math;
mod matrices;
mod metric;
mod options;
mod report;
mod saved;
mod scores;

pub use collection::Collection;
pub use definition::Definition;
pub use error::{Error, ErrorKind, Result};
pub use graph::Differentiable;
pub use interval::Interval;
pub use metric::Metric;
pub use options::{Convention, Goal, NanPolicy};
pub use report::{Estimate, Report, Reportable, Scalar};
pub use saved::Saved;

/// Every metric, its settings, and the traits that start it.
pub mod prelude {
    #[doc(no_inline)]
    pub use crate::{
        Collection, Convention, Definition, Differentiable, Goal, Interval, Metric, NanPolicy,
        Report, aggregation::*, audio::*, classification::*, clustering::*, detection::*, image::*,
        multimodal::*, nominal::*, regression::*, retrieval::*, segmentation::*, shape::*, text::*,
        wrappers::*,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
