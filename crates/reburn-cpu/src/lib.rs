//! The compiled CPU engine behind [reburn](https://docs.rs/reburn).
//!
//! [`Routine::compile`] has [`reburn_plan`] plan a [`Graph`](reburn_graph::Graph) for this
//! processor. Then `emit` picks `kernels` for each instruction, and makes a `command` of it. A call
//! borrows an arena from the [`pool`], and runs the commands, with `threads` for the large ones.
//!
//! This crate is an implementation detail of `reburn-diff`, which pins its exact version.
//!
//! ```
//! use reburn_cpu::{Input, Routine};
//! use reburn_graph::{DType, Graph, NoHost, Type};
//!
//! let mut graph = Graph::new();
//! let x = graph.input(Type::new(DType::F32, [3]));
//! let square = graph.mul(x, x);
//! let total = graph.sum(square, &[0]);
//!
//! let program = Routine::compile(&graph.finish([total]))?;
//! let outputs = program.run(&[Input::F32(&[1.0, 2.0, 3.0])], &mut NoHost)?;
//! assert_eq!(outputs[0].to_floats(), [14.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[allow(unsafe_code)]
mod command;
mod emit;
#[allow(unsafe_code)]
mod kernels;
mod options;
#[allow(unsafe_code)]
pub mod pool;
#[allow(unsafe_code)]
mod routine;
#[allow(unsafe_code)]
mod threads;

pub use options::{Level, Options};
pub use routine::{Input, Routine};
