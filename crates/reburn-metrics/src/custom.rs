//! Metrics of your own.
//!
//! A metric is two small parts. A [`Statistic`] folds batches into a [`State`], and a [`Measure`]
//! reads a value from that state. All else comes with them: updates that don't wait for a GPU,
//! merging, saving, collections and wrappers.
//!
//! Such a metric can't hold a graph. A [`Batch`] takes tensors off the tape, `fold` is given only
//! plain numbers, and no state has room for a tensor.
//!
//! The columns of a row are the arguments of `update`, in order: here 0 is the prediction and 1 the
//! target. The settings are saved with the state, so a measure derives serde's `Serialize`.
//!
//! ```
//! use reburn_metrics::custom::{Measure, Rows, Statistic};
//! use reburn_metrics::{input::Paired, prelude::*, state::Totals};
//!
//! /// The share of predictions that lie within a distance of their targets.
//! #[derive(Clone, PartialEq, serde::Serialize)]
//! struct Within(f64);
//!
//! impl Statistic for Within {
//!     type Input = Paired;
//!     type State = Totals;
//!     fn fold(&self, hits: &mut Totals, rows: &Rows) {
//!         for row in rows.iter() {
//!             hits.add(f64::from((row.value(0) - row.value(1)).abs() <= self.0), row.weight());
//!         }
//!     }
//! }
//!
//! impl Measure for Within {
//!     const NAME: &str = "Within";
//!     type Statistic = Self;
//!     type Value = Option<f64>;
//!     fn statistic(&self) -> Self { self.clone() }
//!     fn value(&self, hits: &Totals) -> Option<f64> { hits.mean() }
//! }
//!
//! let mut metric = Within(1.0).init()?;
//! metric.update(([1.0, 5.0], [2.0, 2.0], [3.0, 1.0]))?;
//! assert_eq!(metric.compute()?, Some(0.75));
//! # Ok::<(), reburn_metrics::Error>(())
//! ```
//!
//! # An input of your own
//!
//! Any type can be an [`Input`], by laying itself out as a [`Batch`]. Beside columns of one width, a
//! row can have lists and texts of any length. Here a row is an image, which may have no box.
//!
//! ```
//! use std::collections::BTreeMap;
//!
//! use reburn_metrics::custom::{Batch, Measure, Rows, StateOf, Statistic};
//! use reburn_metrics::{input::Input, prelude::*, state::Totals};
//!
//! #[derive(Clone)]
//! struct Image {
//!     camera: &'static str,
//!     boxes: Vec<[f32; 4]>,
//! }
//!
//! impl Input for Image {
//!     fn elementwise(&self) -> reburn_metrics::Result<Batch> {
//!         let corners = self.boxes.as_flattened();
//!         let batch = Batch::new(&[1], [], None)?.with_texts("cameras", [self.camera])?;
//!         batch.with_lists("corners", corners, [corners.len()])
//!     }
//! }
//!
//! /// The mean number of boxes in each camera's images.
//! #[derive(Clone, PartialEq, serde::Serialize)]
//! struct Boxes;
//!
//! impl Statistic for Boxes {
//!     type Input = Image;
//!     type State = BTreeMap<String, Totals>;
//!     fn fold(&self, cameras: &mut Self::State, rows: &Rows) {
//!         for row in rows.iter() {
//!             cameras.entry(row.text(0)).or_default().add(row.list(1).len() as f64 / 4.0, 1.0);
//!         }
//!     }
//! }
//!
//! impl Measure for Boxes {
//!     const NAME: &str = "Boxes";
//!     type Statistic = Self;
//!     type Value = Vec<(String, Option<f64>)>;
//!     fn statistic(&self) -> Self { Self }
//!     fn value(&self, cameras: &StateOf<Self>) -> Self::Value {
//!         cameras.iter().map(|(camera, boxes)| (camera.clone(), boxes.mean())).collect()
//!     }
//! }
//!
//! let mut metrics = Collection::new().with("boxes", Boxes).init()?;
//! metrics.update(Image { camera: "quay", boxes: vec![[0.0, 0.0, 2.0, 1.0]] })?;
//! metrics.update(Image { camera: "quay", boxes: vec![] })?;
//! assert_eq!(metrics.compute()?["boxes/quay"], Some(0.5));
//! # Ok::<(), reburn_metrics::Error>(())
//! ```
//!
//! # No graph
//!
//! A tensor is not a state:
//!
//! ```compile_fail,E0277
//! use burn::prelude::*;
//!
//! fn is_state<S: reburn_metrics::state::State>() {}
//! is_state::<Vec<Tensor<1>>>();
//! ```

use serde::Serialize;

pub use crate::engine::batch::{Batch, Row, Rows};
use crate::engine::memory::Footprint;
pub use crate::engine::screen::Screen;
use crate::input::Input;
use crate::state::State;
use crate::state::sealed::Stored;
use crate::{NanPolicy, Result};

/// How batches become a state. The value holds settings only.
///
/// Metrics in one collection whose statistics are equal share one state.
pub trait Statistic: Clone + PartialEq + Send + Sync + 'static {
    /// What `update` takes.
    type Input: Input;
    /// What is kept between updates.
    type State: State;

    /// Whether rows are independent samples, which a bootstrap may draw one by one.
    const INDEPENDENT_ROWS: bool = true;

    /// The column whose ids tie rows into independent groups, such as a query's documents. A
    /// bootstrap then draws whole groups, and gives each draw an id of its own.
    const GROUP_COLUMN: Option<usize> = None;

    /// The state that has seen nothing.
    fn empty(&self) -> Self::State {
        Default::default()
    }

    /// Checks the input's shapes and lays it out as rows, by default one for each element.
    ///
    /// This is the place to shrink a large input with tensor operations, before it travels to the
    /// host. It must not read a tensor's values, which would wait for the device.
    fn stage(&self, input: &Self::Input) -> Result<Batch> {
        input.elementwise()
    }

    /// Refuses bad values, and leaves out rows that don't count. By default it refuses NaN.
    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(NanPolicy::Reject)
    }

    /// Adds the rows that passed the screen, of which there may be none.
    fn fold(&self, state: &mut Self::State, rows: &Rows);

    /// Whether this statistic's state can stand in for that of `other`.
    #[doc(hidden)]
    fn covers(&self, other: &Self) -> bool {
        self == other
    }

    /// The memory of the empty state, and of what any measure makes of it on the way to a value.
    #[doc(hidden)]
    fn state_footprint(&self) -> Footprint {
        Footprint::default()
    }

    /// Whether the state grows with the data, which makes reading it after each batch costly.
    fn grows(&self) -> bool {
        Self::State::GROWS
    }
}

/// The state that a measure reads.
pub type StateOf<M> = <<M as Measure>::Statistic as Statistic>::State;

/// A value that is read from one statistic. Every measure is a [`Definition`](crate::Definition).
///
/// Two measures can be merged if their names and their serialised settings are equal, so serialise
/// every setting that bears on the statistic. Both are saved with the state, so a field that is
/// renamed needs serde's `rename` for older states to load.
pub trait Measure: Clone + Serialize + Send + Sync + 'static {
    /// The name in errors and saved states.
    const NAME: &str;
    /// What has to be accumulated. For this crate's own metrics the type is not part of the
    /// interface, and nor is its state.
    type Statistic: Statistic;
    /// What `compute` returns. Use `None` for an undefined value.
    type Value;

    /// Refuses settings that make no sense. It runs before any other method.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The statistic to accumulate.
    fn statistic(&self) -> Self::Statistic;

    /// Reads the value.
    fn value(&self, state: &StateOf<Self>) -> Self::Value;

    /// The memory that reading the value takes, beyond what the statistic declares.
    #[doc(hidden)]
    fn value_footprint(&self) -> Footprint {
        Footprint::default()
    }
}

/// A measure that has a value for each class, label or output.
pub trait Breakdown: Measure {
    /// How many values there are.
    fn parts(&self) -> usize;

    /// Reads them.
    fn values(&self, state: &StateOf<Self>) -> Vec<Self::Value>;
}
