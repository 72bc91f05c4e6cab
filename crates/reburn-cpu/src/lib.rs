//! The compiled CPU engine behind [reburn](https://docs.rs/reburn).
//!
//! [`Program::compile`] takes a [`Graph`](reburn_graph::Graph) through six stages, each linear in
//! its size:
//!
//! 1. `banded` does the work on a Jacobian's seed along its diagonals, while they are few.
//! 2. `tile` finds axes whose rows are independent, such as the tasks of a `vmap`, so that one
//!    tile of them can go through a whole region while it is in cache, one tile for each thread.
//! 3. `lower` turns reshapes, transposes, slices, broadcasts and sliding windows into strides, and
//!    chooses an axis order for each value that is computed.
//! 4. `fuse` gathers elementwise operations and reductions into loops.
//! 5. `place` lays the values out in one arena, which each call borrows from the [`pool`].
//! 6. `emit` picks `kernels` for this processor.
//!
//! This crate is an implementation detail of `reburn-diff`, which pins its exact version.
//!
//! ```
//! use reburn_cpu::{Input, Program};
//! use reburn_graph::{DType, Graph, NoHost, Type};
//!
//! let mut graph = Graph::new();
//! let x = graph.input(Type::new(DType::F32, [3]));
//! let square = graph.mul(x, x);
//! let total = graph.sum(square, &[0]);
//!
//! let program = Program::compile(&graph.finish([total]))?;
//! let outputs = program.run(&[Input::F32(&[1.0, 2.0, 3.0])], &mut NoHost)?;
//! assert_eq!(outputs[0].to_floats(), [14.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod banded;
mod emit;
mod fuse;
mod ir;
#[allow(unsafe_code)]
mod kernels;
mod lower;
mod options;
mod place;
mod plan;
#[allow(unsafe_code)]
pub mod pool;
#[allow(unsafe_code)]
mod program;
#[allow(unsafe_code)]
mod step;
#[allow(unsafe_code)]
mod threads;
mod tile;
mod verify;
mod view;

pub use options::{Level, Options};
pub use plan::{Footprint, Plan, Unsupported, uncountable};
pub use program::{Input, Program};
