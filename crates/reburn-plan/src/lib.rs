//! The planner behind [reburn](https://docs.rs/reburn)'s compiled engine.
//!
//! An engine describes its [`Hardware`], and [`Plan::new`] takes a [`Graph`](reburn_graph::Graph)
//! through six stages, each linear in its size:
//!
//! 1. `banded` does the work on a Jacobian's seed along its diagonals, while they are few,
//!    `chains` multiplies by a low-rank matrix one factor at a time, and `pairwise` sets apart each
//!    use of a matrix of all pairs, such as attention's scores.
//! 2. `tile` finds axes whose rows are independent, such as the tasks of a `vmap`, so that one
//!    tile of them can go through a whole region while it is in cache, one tile for each thread.
//! 3. `lower` turns reshapes, transposes, slices, broadcasts and sliding windows into the strides
//!    of a [`view`], chooses an axis order for each value that is computed, and writes the [`ir`].
//! 4. `recompute` writes a cheap value again, in place of keeping it for long.
//! 5. `fuse` gathers elementwise operations and reductions into loops.
//! 6. `place` lays the values out in one arena, each from its first write to its last read.
//!
//! [`Plan::within`] repeats stages 2 to 6 more and more thriftily, until a plan fits a budget.
//! The search of stage 2 is the dearest, and [`Tilings`] keep what it found for nearby shapes.
//! The order and the lifetimes are those of [`schedule`], which the burn engine shares.
//! The choices rest on the estimates in `cost`, and [`Plan::verify`] checks the outcome. Nothing
//! here touches an element or a device.
//!
//! This crate is an implementation detail of `reburn-diff`, which pins its exact version.
//!
//! ```
//! use reburn_graph::{DType, Graph, Type};
//! use reburn_plan::{Hardware, Plan, Threads};
//!
//! let mut graph = Graph::new();
//! let x = graph.input(Type::new(DType::F32, [1000]));
//! let square = graph.mul(x, x);
//! let total = graph.sum(square, &[0]);
//!
//! let threads = Threads::Exactly(1);
//! let (grain, cache_bytes) = (150_000, 300_000);
//! let hardware = Hardware { vector_bytes: 32, loop_len: 40, grain, cache_bytes, threads };
//! let plan = Plan::new(&graph.finish([total]), &hardware)?;
//! // The squares are summed as they are computed, so a call allocates only its result.
//! assert_eq!(plan.footprint().total, 4);
//! # Ok::<(), reburn_plan::Unsupported>(())
//! ```

mod banded;
mod budget;
mod chains;
mod cost;
mod fuse;
mod hardware;
pub mod ir;
mod lower;
mod pairwise;
mod place;
mod plan;
mod print;
mod recompute;
mod residuals;
pub mod schedule;
mod size;
mod tile;
mod verify;
pub mod view;
pub mod winograd;

pub use chains::regroup;
pub use hardware::{Hardware, Threads, part};
pub use pairwise::enclose;
pub use place::{LINE, Place};
pub use plan::{Plan, Unsupported};
pub use residuals::{Fusion, residuals};
pub use size::{Footprint, uncountable};
pub use tile::{Region, Role, Size, Stage, Tilings, regions};
