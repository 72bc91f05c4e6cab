//! Trees of tensors, and arithmetic on them.
//!
//! The functions here see a tree as its *variables*: the float tensors that derivatives are taken
//! with respect to, in a fixed order. Frozen parameters, running statistics, integers and booleans
//! are carried along untouched, and tied parameters count once. All of them work on real and on
//! traced trees, and can be differentiated.
//!
//! ```
//! # use burn::{nn::LinearConfig, prelude::*};
//! use reburn_diff::{grad, tree};
//!
//! let model = LinearConfig::new(3, 2).init(&Device::flex());
//! let gradient = grad(|model| tree::dot(&model, &model), &model);
//! let stepped = tree::zip(&model, &gradient, |weight, slope| weight - slope * 0.5);
//! assert_eq!(tree::flatten(&stepped).abs().max().into_scalar::<f32>(), 0.0);
//! ```
//!
//! Others are for trees of *data*, with one example in each row of every tensor, of whatever kind:
//! [`slice()`], [`select`], [`cat`], [`stack`], [`split`], [`unstack`], [`to_device`] and [`inspect`].

pub(crate) mod arithmetic;
mod containers;
mod data;
pub(crate) mod flat;
pub(crate) mod model;
pub(crate) mod rows;
pub(crate) mod structure;
pub(crate) mod ties;

pub use arithmetic::{
    LeafInfo, describe, dot, flatten, leaves, map, unflatten, with_leaves, zeros_like, zip,
};
pub use data::{
    TensorInfo, cat, inspect, select, slice, split, stack, to_device, try_cat, unstack,
};

pub use crate::transforms::calibrate;
use flat::{Builder, Visitor};

/// What transforms take and return: a tensor, a module, or tuples, arrays, `Vec`s and `Option`s
/// of trees, or a struct that derives `Tree`.
///
/// `K` is always inferred. It is there because burn makes tuples and `Vec`s modules too, so that
/// one plain trait could not cover both. Generic code says `X: Tree<K>` and takes `K` as a
/// parameter, or says [`M: Model`](Model) and needs none.
///
/// Derive it, and don't implement it by hand: its hidden methods may change in any release. So may
/// those of [`Rows`](crate::Rows) and [`Stack`](crate::Stack).
#[diagnostic::on_unimplemented(
    note = "derive `Tree` or `Module` for `{Self}`, or mark the field that holds it `#[tree(skip)]`"
)]
pub trait Tree<K>: Sized {
    #[doc(hidden)]
    fn visit_tree(&self, visitor: &mut Visitor);

    #[doc(hidden)]
    fn rebuild_tree(&self, builder: &mut Builder) -> Self;
}

/// A tensor, a parameter, or a type that derives burn's `Module`. Each is a [`Tree`].
pub trait Model: burn::module::Module + std::fmt::Display + 'static {}

impl<M: burn::module::Module + std::fmt::Display + 'static> Model for M {}
