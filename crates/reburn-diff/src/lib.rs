//! Derivatives of any order for ordinary [burn](https://burn.dev) code and stock modules.
//!
//! A transform runs its closure once on stand-in tensors, differentiates the recorded graph, and
//! runs the result on the device of its arguments. Transforms nest freely.
//!
//! ```
//! use burn::prelude::*;
//! use reburn_diff::{grad, hessian};
//!
//! let x = Tensor::<1>::from_floats([1.0, 2.0], &Device::flex());
//! let cubes = |x: Tensor<1>| x.powi_scalar(3).sum();
//! assert_eq!(grad(cubes, &x).into_data(), TensorData::from([3.0_f32, 12.0]));
//! assert_eq!(hessian(cubes, &x).into_data(), TensorData::from([[6.0_f32, 0.0], [0.0, 12.0]]));
//! ```
//!
//! | To | Use |
//! |---|---|
//! | differentiate | [`grad`], [`value_and_grad`], [`value_and_grad_with_aux`], [`jvp`], [`vjp`], [`jacobian`] |
//! | study curvature | [`hvp`], [`hessian`], [`hessian_diagonal`], [`laplacian`], [`gauss_newton_vp`], [`hessian_trace`], [`hessian_eigenvalues`] |
//! | map over rows | [`vmap`], [`vmap_chunked`], [`per_sample_grads`] |
//! | branch and loop | [`cond`], [`scan`], [`while_loop`], [`checkpoint`] |
//! | give your own rules | [`stop_gradient`], [`custom_jvp`], [`linear_solve`], [`callback`], [`check_grads`] |
//! | run fast, and train | [`compile`], [`optimizer_step`], [`Settings`] |
//!
//! # Inside a closure
//!
//! - Tensors have shapes but no values. Nothing can read them until the transform returns.
//! - A tensor or module from outside must be an argument, or come in through [`constant`].
//! - [`stop_gradient`] takes the place of `detach`.
//!
//! Breaking one of these rules is an [`Error`] that says so. Each transform panics with it, and has
//! a `try_` twin that returns it. Either way the caller's model is untouched.
//!
//! # burn's tape
//!
//! If an argument or a constant is tracked, so is the result, and `.backward()` through it is
//! right. A derivative with respect to a module is meant for an optimizer, so it and its value are
//! off the tape. [`Tape`] overrides both.

mod adapter;
pub mod cache;
mod call;
mod compile;
mod convert;
mod error;
mod import;
mod link;
mod optim;
mod program;
mod raw;
mod replay;
mod settings;
mod trace;
mod transforms;
pub mod tree;

pub use compile::{Compiled, compile};
pub use error::Error;
pub use optim::{gradients_params, optimizer_step};
pub use program::Program;
/// Makes a struct of tensors, modules and other trees a [`Tree`](trait@Tree).
///
/// A field marked `#[tree(skip)]` is cloned instead, and needs `Clone` and `Debug`. A type that
/// derives `Module` is a tree already, and must not derive this too.
///
/// ```
/// use burn::prelude::*;
/// use reburn_diff::{Tree, grad};
///
/// #[derive(Tree)]
/// struct Line {
///     slope: Tensor<1>,
///     offset: Tensor<1>,
/// }
///
/// let one = Tensor::<1>::ones([1], &Device::flex());
/// let line = Line { slope: one.clone(), offset: one };
/// let gradient = grad(|line| line.slope * 3.0 + line.offset, &line);
/// assert_eq!(gradient.slope.into_scalar::<f32>(), 3.0);
/// ```
pub use reburn_derive::Tree;
pub use settings::{Engine, Settings, Statistics, Tape};
pub use transforms::basic::*;
pub use transforms::check::*;
pub use transforms::control::*;
pub use transforms::curvature::*;
pub use transforms::custom::*;
pub use transforms::derivative::*;
pub use transforms::jacobian::*;
pub use transforms::lanczos::*;
pub use transforms::vmap::*;
pub use tree::rows::{Row, Rows, Shared, Stack, Stacked, row, shared};
pub use tree::{Model, Tree};

/// What `#[derive(Tree)]` expands to. Not part of the interface.
#[doc(hidden)]
pub mod __derive {
    pub use crate::tree::flat::{Builder, Visitor};
}
