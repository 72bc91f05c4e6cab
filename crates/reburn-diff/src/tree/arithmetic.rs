//! A tree as a list of vectors, or as one.

use burn::backend::TensorMetadata;
use burn::module::ParamId;
use burn::prelude::*;

use super::Tree;
use super::flat::{Flat, Role, check_alike};
use crate::Error;
use crate::compat::raw::{self, Raw, Spec};
use crate::error::or_panic;

/// Where a variable stands in its tree.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeafInfo {
    /// Field names and positions, joined by dots, as burn's `ParamGroup` matches them.
    pub path: String,
    /// The parameter's id, if it belongs to a module.
    pub id: Option<ParamId>,
    /// The shape before flattening.
    pub shape: Vec<usize>,
}

/// The variables, each flattened.
pub fn leaves<X: Tree<K>, K>(x: &X) -> Vec<Tensor<1>> {
    vectors(&Flat::of(x))
}

/// The path, id and shape of each of [`leaves`].
pub fn describe<X: Tree<K>, K>(x: &X) -> Vec<LeafInfo> {
    let (flat, paths) = Flat::with_paths(x);
    let variables = flat.0.into_iter().zip(paths).filter(|(leaf, _)| leaf.role == Role::Variable);
    variables
        .map(|(leaf, path)| LeafInfo { path, id: leaf.id, shape: leaf.tensor.shape().to_vec() })
        .collect()
}

/// `x` with other variables: the inverse of [`leaves`].
///
/// # Panics
///
/// If their number or a length differs.
#[track_caller]
pub fn with_leaves<X: Tree<K>, K>(x: &X, leaves: Vec<Tensor<1>>) -> X {
    or_panic(with_vectors(Flat::of(x), leaves)).into_tree(x)
}

/// Applies a function to each of [`leaves`].
///
/// # Panics
///
/// If it changes a length.
#[track_caller]
pub fn map<X: Tree<K>, K>(x: &X, f: impl FnMut(Tensor<1>) -> Tensor<1>) -> X {
    with_leaves(x, leaves(x).into_iter().map(f).collect())
}

/// Applies a function to each pair of [`leaves`]. All else is as in `a`.
///
/// # Panics
///
/// If the trees differ in shape, or the function changes a length.
#[track_caller]
pub fn zip<X: Tree<K>, K>(a: &X, b: &X, mut f: impl FnMut(Tensor<1>, Tensor<1>) -> Tensor<1>) -> X {
    let [first, second] = or_panic(paired("tree::zip", Flat::of(a), Flat::of(b)));
    let leaves = vectors(&first).into_iter().zip(vectors(&second)).map(|(a, b)| f(a, b)).collect();
    or_panic(with_vectors(first, leaves)).into_tree(a)
}

/// `x` with zeros for its variables.
pub fn zeros_like<X: Tree<K>, K>(x: &X) -> X {
    Flat::of(x)
        .map_variables(|tensor| raw::float(&tensor).zeros_like().into_dispatch())
        .into_tree(x)
}

/// The inner product of two trees.
///
/// # Panics
///
/// If they differ in shape, or have no variables.
#[track_caller]
pub fn dot<X: Tree<K>, K>(a: &X, b: &X) -> Tensor<1> {
    let [a, b] = or_panic(paired("tree::dot", Flat::of(a), Flat::of(b)));
    let terms = vectors(&a).into_iter().zip(vectors(&b)).map(|(a, b)| (a * b).sum());
    let sum = terms.reduce(|sum, term| like(term, &sum) + sum);
    or_panic(sum.ok_or_else(|| no_variables("tree::dot")))
}

/// All of [`leaves`] in one vector, with the element type of the first.
///
/// # Panics
///
/// If there are none.
#[track_caller]
pub fn flatten<X: Tree<K>, K>(x: &X) -> Tensor<1> {
    match &leaves(x)[..] {
        [] => or_panic(Err(no_variables("tree::flatten"))),
        [only] => only.clone(),
        all @ [first, ..] => {
            Tensor::cat(all.iter().map(|leaf| like(leaf.clone(), first)).collect(), 0)
        }
    }
}

/// `x` with its variables cut from one vector: the inverse of [`flatten`].
///
/// # Panics
///
/// If the vector's length differs.
#[track_caller]
pub fn unflatten<X: Tree<K>, K>(x: &X, vector: Tensor<1>) -> X {
    or_panic(cut(Flat::of(x), vector)).into_tree(x)
}

pub(crate) fn no_variables(name: &str) -> Error {
    Error::Mismatch(format!(
        "{name}: the tree holds no float tensor or trainable parameter; unfreeze one, or make it a `Param`"
    ))
}

fn vector(tensor: &Raw) -> Tensor<1> {
    Tensor::from_dispatch(raw::reshape(tensor.clone(), &[tensor.shape().num_elements()]))
}

fn vectors(flat: &Flat) -> Vec<Tensor<1>> {
    flat.variables().map(|leaf| vector(&leaf.tensor)).collect()
}

fn like(x: Tensor<1>, other: &Tensor<1>) -> Tensor<1> {
    if x.dtype() == other.dtype() { x } else { x.cast(other.dtype()) }
}

/// Two trees whose variables go in pairs. Parameters stay tied where both trees tie them.
fn paired(name: &str, a: Flat, b: Flat) -> Result<[Flat; 2], Error> {
    let agree: Vec<_> = a.0.iter().zip(&b.0).map(|(a, b)| a.role == b.role).collect();
    let [a, b] = [a, b].map(|flat| flat.untied(|i| agree.get(i) != Some(&false)));
    let specs =
        |flat: &Flat| flat.variables().map(|leaf| Spec::of(&leaf.tensor)).collect::<Vec<_>>();
    check_alike(name, ["the second tree", "the first"], &specs(&b), &specs(&a))?;
    Ok([a, b])
}

fn with_vectors(flat: Flat, vectors: Vec<Tensor<1>>) -> Result<Flat, Error> {
    let given: Vec<_> = vectors.iter().map(|vector| vector.dims()[0]).collect();
    let wanted: Vec<_> = flat.variables().map(|leaf| leaf.tensor.shape().num_elements()).collect();
    if given != wanted {
        return Err(Error::Mismatch(format!(
            "tree::with_leaves: the leaves have lengths {given:?}, but the tree's have {wanted:?}; \
             give one vector for each of `tree::leaves`"
        )));
    }
    let mut vectors = vectors.into_iter().map(Tensor::into_dispatch);
    Ok(flat.map_variables(|old| raw::reshape(vectors.next().expect("lengths agree"), &old.shape())))
}

fn cut(flat: Flat, vector: Tensor<1>) -> Result<Flat, Error> {
    let [given] = vector.dims();
    let wanted: usize = flat.variables().map(|leaf| leaf.tensor.shape().num_elements()).sum();
    if given != wanted {
        return Err(Error::Mismatch(format!(
            "tree::unflatten: the vector has {given} elements, but the tree has {wanted}; give one \
             as long as `tree::flatten` returns"
        )));
    }
    let mut end = 0;
    Ok(flat.map_variables(|old| {
        let start = end;
        end += old.shape().num_elements();
        let part =
            if end - start == given { vector.clone() } else { vector.clone().slice(start..end) };
        raw::reshape(like(part, &raw::float(&old)).into_dispatch(), &old.shape())
    }))
}
