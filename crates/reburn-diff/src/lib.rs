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
//! | differentiate | [`grad`], [`value_and_grad`], [`value_and_grad_with_aux`], [`jvp`], [`vjp`], [`linearize`], [`jacobian`] |
//! | study curvature | [`hvp`], [`hessian`], [`hessian_diagonal`], [`laplacian`], [`gauss_newton_vp`], [`hessian_trace`], [`hessian_eigenvalues`] |
//! | get sparse matrices | [`sparse_jacobian`], [`sparse_hessian`] |
//! | map over rows | [`vmap`], [`vmap_chunked`], [`per_sample_grads`], [`ignoring_padding`] |
//! | branch and loop | [`cond`], [`scan`], [`while_loop`], [`while_loop_bounded`], [`checkpoint`] |
//! | factor matrices and solve with them | [`linalg`] |
//! | give your own rules | [`stop_gradient`], [`custom_jvp`], [`custom_vjp`], [`linear_solve`], [`callback`], [`linear_callback`], [`check_grads`] |
//! | run fast, and train | [`compile`], [`optimizer_step`], [`Settings`] |
//!
//! # Inside a closure
//!
//! - Tensors have shapes but no values. Nothing can read them until the transform returns.
//! - A tensor or module from outside must be an argument, or come in through [`constant`].
//! - `detach` means [`stop_gradient`], which is also the cure where it cannot be placed.
//!
//! Breaking one of these rules is an [`Error`] that says so. Each transform panics with it, and has
//! a `try_` twin that returns it. Either way the caller's model is untouched.
//!
//! # burn's tape
//!
//! If an argument or a constant is tracked, so is the result, and `.backward()` through it is
//! right. A derivative with respect to a module is meant for an optimizer, so it and its value are
//! off the tape. [`Tape`] overrides both.

mod build;
mod compat;
mod error;
mod run;
mod settings;
mod trace;
mod transforms;
pub mod tree;

pub use error::Error;
/// Makes a struct of tensors, modules and other trees a [`Tree`](trait@Tree).
///
/// A field marked `#[tree(skip)]` is cloned instead, and needs `Clone` and `Debug`. A type that
/// derives `Module` is a tree already, and must not derive this too.
///
/// The struct is also [`Rows`] and [`Stack`], so [`vmap`] maps over it and returns it.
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
pub use run::cache;
pub use run::program::Program;
pub use settings::{Engine, Settings, Statistics, Tape};
pub use transforms::adjoint::{custom_vjp, linear_callback, try_custom_vjp, try_linear_callback};
pub use transforms::basic::{constant, one_hot, stop_gradient};
pub use transforms::bounded::{try_while_loop_bounded, while_loop_bounded};
pub use transforms::check::check_grads;
pub use transforms::compile::{Compiled, compile};
pub use transforms::control::{
    checkpoint, cond, scan, try_checkpoint, try_cond, try_scan, try_while_loop, while_loop,
};
pub use transforms::curvature::{
    gauss_newton_vp, hessian_diagonal, hessian_trace, hvp, laplacian, try_gauss_newton_vp,
    try_hessian_diagonal, try_hessian_trace, try_hvp, try_laplacian,
};
pub use transforms::custom::{
    callback, callback_checked, custom_jvp, linear_solve, try_callback, try_callback_checked,
    try_custom_jvp, try_linear_solve,
};
pub use transforms::derivative::{
    grad, jvp, try_grad, try_jvp, try_value_and_grad, try_value_and_grad_with_aux, try_vjp,
    value_and_grad, value_and_grad_with_aux, vjp,
};
pub use transforms::jacobian::{
    Mode, hessian, jacobian, jacobian_with, try_hessian, try_jacobian, try_jacobian_with,
};
pub use transforms::lanczos::{
    Eigenpair, LanczosConfig, hessian_eigenvalues, try_hessian_eigenvalues,
};
pub use transforms::linalg;
pub use transforms::linearize::{Linearization, linearize, try_linearize};
pub use transforms::optim::{gradients_params, optimizer_step};
pub use transforms::padding::{ignoring_padding, try_ignoring_padding};
pub use transforms::sparse::{
    Pattern, Sparse, sparse_hessian, sparse_jacobian, try_sparse_hessian, try_sparse_jacobian,
};
pub use transforms::vmap::{
    per_sample_grads, try_per_sample_grads, try_vmap, try_vmap_chunked, vmap, vmap_chunked,
};
pub use tree::rows::{Row, Rows, Shared, Stack, Stacked, row, shared};
pub use tree::{Model, Tree};

/// What reburn's other crates ask of a device. Not part of the interface.
#[doc(hidden)]
pub mod __devices {
    pub use crate::compat::backends::is_host;
}

/// What `#[derive(Tree)]` expands to. Not part of the interface.
#[doc(hidden)]
pub mod __derive {
    pub use crate::tree::flat::{Builder, Visitor};
    pub use crate::tree::rows::{
        Stacks, Tensors, Wrapper, struct_row, struct_stacked, struct_stacks,
    };
}
