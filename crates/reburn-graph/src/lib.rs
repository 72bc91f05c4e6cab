//! The graph, derivative rules and passes behind [reburn](https://docs.rs/reburn).
//!
//! A [`Graph`] is an append-only arena in which a node refers to earlier values by index. Tangents
//! and cotangents live in side tables that die with their transform, so no order of derivative can
//! form a reference cycle.
//!
//! This crate is an implementation detail of `reburn-diff`, which pins its exact version.
//!
//! ```
//! use reburn_graph::{Array, DType, Graph, Type, interpret};
//!
//! let mut graph = Graph::new();
//! let x = graph.input(Type::new(DType::F64, [2]));
//! let square = graph.mul(x, x);
//! let graph = graph.finish([square]);
//!
//! let x = Array::from_floats(Type::new(DType::F64, [2]), [3.0, 4.0]);
//! assert_eq!(interpret(&graph, &[x])?[0].to_floats(), [9.0, 16.0]);
//! # Ok::<(), reburn_graph::RunError>(())
//! ```

mod array;
mod build;
mod composite;
mod constant;
mod control;
mod graph;
mod interpret;
mod numeric;
mod op;
mod passes;
mod positions;
mod print;
pub mod rely;
mod rules;
pub mod scalar;
mod sparse;
mod substitute;
mod template;
mod transform;
mod types;
mod verify;

pub use array::{Array, Data};
pub use composite::{Attention, Composite, Convolution, Gradient, Name};
pub use control::{Adjoint, Control, CustomRule, LinearSolve, Scan, While};
pub use graph::{Graph, Node, Results, Table, Value};
pub use interpret::{Host, NoHost, RunError, evaluate, interpret, interpret_with};
pub use numeric::{Linalg, Numeric, Pole};
pub use op::{Binary, Compare, Contraction, Extreme, Op, Reduction, Span, Unary, Window};
pub use passes::{
    Kernels, lower_for_tape, optimize, optimize_for, prune, rewrite, settle, tidy, tune, vectorize,
};
pub use rules::batch::Batch;
pub use sparse::{Colouring, NotSparse, Pattern};
pub use substitute::Substitution;
pub use template::{Example, Numbering, Numbers, Template};
pub use transform::{Group, Mode, NotDifferentiable, Pullback, Source, Split};
pub use types::{Axes, DType, Scalar, Shape, Type};
