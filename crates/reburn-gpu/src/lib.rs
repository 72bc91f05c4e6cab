//! The engine for GPUs behind [reburn](https://docs.rs/reburn). It writes kernels at run time, for
//! every device of CubeCL: wgpu, CUDA, Metal and ROCm.
//!
//! [`Routine::new`] takes a [`Graph`](reburn_graph::Graph) through these stages:
//!
//! 1. `run::steps` cuts it into straight-line *stretches*. Between them lie control flow, what the host
//!    computes, burn's own kernels, and loops over tiles if memory is short.
//! 2. `rewrite` leaves only elementwise operations, views, gathers and *sums*: reductions, products,
//!    folds and scatters.
//! 3. `plan` chooses the values that reach memory, gathers them into *tasks*, packs small tasks into
//!    shared launches, and places each value.
//! 4. At the first call, `kernel` writes each launch as a `shader`, for the strides that the arguments
//!    have. All that is not stored is worked out where it is read.
//!
//! This crate is an implementation detail of `reburn-diff`, which pins its exact version.

mod gpu;
mod kernel;
mod plan;
mod rewrite;
mod run;
mod shader;
mod tensors;

pub use burn_cubecl::tensor::CubeTensor;
pub use burn_cubecl::{Cube, CubeDevice};
use cubecl::server::ServerError;
use reburn_graph::{DType, RunError};
use reburn_plan::{Hardware, Threads};

pub use self::gpu::{Gpu, Limits};
pub use self::run::{Host, Routine, captured_bytes, clear_captures, limit_captures};
pub use self::tensors::Buffers;

/// A card as the shared passes see it. They ask only what stays in cache, which is 1 MiB or more.
const HARDWARE: Hardware = Hardware {
    vector_bytes: 16,
    loop_len: 1,
    grain: 1,
    cache_bytes: 1 << 20,
    threads: Threads::Exactly(1),
};

/// Why a graph gets no kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unsupported {
    /// It has elements of this type.
    #[error("its kernels have no {0:?} arithmetic on this device")]
    Type(DType),
    /// A value has so many elements, even in the smallest tiles.
    #[error("an operation reaches {0} elements, and its kernels count only to 2³¹")]
    Size(usize),
}

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// On its data, or in a callback.
    #[error(transparent)]
    Run(#[from] RunError),
    /// The device refused memory or a kernel, lacks a tensor's type, or was lost.
    #[error(transparent)]
    Device(#[from] ServerError),
}
