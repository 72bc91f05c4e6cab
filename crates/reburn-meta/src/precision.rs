//! Arithmetic on behalf of a half-precision model is done in f32.
//!
//! bf16 rounds Adam's 0.999 to 1, f16 rounds its 1e-8 to 0, and neither can count past 2,048. So
//! hyperparameters, moments, sums and counts are *wide*: f32, or f64 beside f64 tensors. Only what
//! goes back into a model is narrowed, and only once.

use burn::prelude::*;
use burn::tensor::DType;
use reburn_diff::{Tree, tree};

use crate::leaves::{self, Leaves, cast_like};

pub(crate) fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

/// The tensor, in f32 if it was in half precision.
pub(crate) fn wide<const D: usize>(tensor: Tensor<D>) -> Tensor<D> {
    if is_half(tensor.dtype()) { tensor.cast(DType::F32) } else { tensor }
}

pub(crate) fn widened(leaves: &[Tensor<1>]) -> Leaves {
    leaves.iter().cloned().map(wide).collect()
}

/// Each leaf in the type of its counterpart.
pub(crate) fn narrowed(leaves: &[Tensor<1>], like: &[Tensor<1>]) -> Leaves {
    leaves::zip(leaves, like, |leaf, like| cast_like(leaf, &like))
}

pub(crate) fn wide_leaves<X: Tree<K>, K>(x: &X) -> Leaves {
    widened(&tree::leaves(x))
}

/// `x` with other leaves, each rounded to the type of the one that it replaces.
pub(crate) fn with_narrowed<X: Tree<K>, K>(x: &X, leaves: &[Tensor<1>]) -> X {
    tree::with_leaves(x, narrowed(leaves, &tree::leaves(x)))
}

/// `tree::flatten` in a wide type that holds every leaf exactly.
pub(crate) fn flatten_wide<X: Tree<K>, K>(x: &X) -> Tensor<1> {
    let leaves = wide_leaves(x);
    let widest = leaves.iter().find(|leaf| leaf.dtype() == DType::F64);
    let alike = |leaf: &Tensor<1>| cast_like(leaf.clone(), widest.unwrap_or(leaf));
    tree::flatten(&leaves.iter().map(alike).collect::<Leaves>())
}

/// The least precise of a tree's types, which bounds how exactly a function of it is computed.
pub(crate) fn coarsest<X: Tree<K>, K>(x: &X) -> DType {
    let types = tree::leaves(x).into_iter().map(|leaf| leaf.dtype());
    types.max_by(|a, b| epsilon(*a).total_cmp(&epsilon(*b))).unwrap_or(DType::F32)
}

/// The gap between 1 and the next number of a type.
pub(crate) fn epsilon(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => f64::EPSILON,
        DType::F16 => 2f64.powi(-10),
        DType::BF16 => 2f64.powi(-7),
        _ => f32::EPSILON.into(),
    }
}
