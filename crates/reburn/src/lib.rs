//! Derivatives of any order, streaming metrics and meta-learning for [burn](https://burn.dev).
//!
//! | Module | For |
//! |---|---|
//! | [`diff`] | `grad`, `jvp`, `hessian`, `vmap` and the other transforms, on ordinary burn code; linear algebra |
//! | [`metrics`] | metrics that never hold an autodiff graph |
//! | [`meta`] | inner learners, meta-learning algorithms and implicit gradients |
//! | [`leak`] | testing that a loop's memory stays flat |
//!
//! No backend is enabled by default. The features `flex`, `ndarray`, `wgpu` and the others have
//! burn's names.
//!
//! ```
//! use burn::prelude::*;
//! use reburn::diff::hessian;
//!
//! let x = Tensor::<1>::from_floats([2.0], &Device::flex());
//! assert_eq!(hessian(|x| x.powi_scalar(3), &x).into_scalar::<f32>(), 12.0);
//! ```

pub use {reburn_leak as leak, reburn_meta as meta, reburn_metrics as metrics};

/// Derivatives of any order for ordinary burn code: all of [`reburn_diff`], whose page is the guide,
/// and the linear solvers.
///
/// ```
/// use burn::prelude::*;
/// use reburn::diff::{LinearSolver, grad};
///
/// // x = 8 / a
/// let f = |a: Tensor<1>| LinearSolver::minres().apply_inverse(|x| x * a.clone(), &a.full_like(8.0));
/// assert_eq!(grad(f, &Tensor::from_floats([-2.0], &Device::flex())).into_scalar::<f32>(), -2.0);
/// ```
pub mod diff {
    pub use reburn_diff::*;
    pub use reburn_meta::{LinearSolver, Solution, SolveStatus};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
