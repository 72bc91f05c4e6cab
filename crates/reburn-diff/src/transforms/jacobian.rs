//! Whole Jacobians and Hessians.

use burn::prelude::*;

use super::call::transform;
use super::derivative::gradient;
use super::linear::variables;
use super::{operands, record, tensors};
use crate::compat::raw::Spec;
use crate::error::or_panic;
use crate::trace::marker::Kind;
use crate::trace::region::{Purpose, Recorded};
use crate::{Error, Tree, constant, tree};

/// How [`jacobian_with`] differentiates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Whichever of the two takes fewer passes.
    #[default]
    Auto,
    /// One pass for each element of the argument.
    Forward,
    /// One pass for each element of the result.
    Reverse,
}

/// The Jacobian matrix, by whichever of forward and reverse mode takes fewer passes.
///
/// If its operations show the matrix to be mostly zeros, it takes as few passes as
/// [`sparse_jacobian`](crate::sparse_jacobian) would in that mode.
///
/// # Shapes
///
/// `[results, arguments]`. For trees, both count in the order of [`tree::flatten`].
///
/// ```
/// # use burn::prelude::*;
/// let x = Tensor::<1>::from_floats([1.0, 3.0], &Device::flex());
/// let matrix = reburn_diff::jacobian(|x| x.cumsum(0), &x);
/// assert_eq!(matrix.into_data(), TensorData::from([[1.0_f32, 0.0], [1.0, 1.0]]));
/// ```
///
/// # Panics
///
/// Where [`try_jacobian`] returns an error.
#[track_caller]
pub fn jacobian<X: Tree<KX>, Y: Tree<KY>, KX, KY>(f: impl FnOnce(X) -> Y, x: &X) -> Tensor<2> {
    or_panic(try_jacobian(f, x))
}

/// [`jacobian`], with a refusal as an error.
pub fn try_jacobian<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl FnOnce(X) -> Y,
    x: &X,
) -> Result<Tensor<2>, Error> {
    try_jacobian_with(f, x, Mode::Auto)
}

/// [`jacobian`] in a mode of your choice.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{Mode, jacobian_with};
///
/// let x = Tensor::<1>::from_floats([1.0, 3.0], &Device::flex());
/// let row = jacobian_with(|x| x.square().sum(), &x, Mode::Forward);
/// assert_eq!(row.into_data(), TensorData::from([[2.0_f32, 6.0]]));
/// ```
///
/// # Panics
///
/// Where [`try_jacobian_with`] returns an error.
#[track_caller]
pub fn jacobian_with<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl FnOnce(X) -> Y,
    x: &X,
    mode: Mode,
) -> Tensor<2> {
    or_panic(try_jacobian_with(f, x, mode))
}

/// [`jacobian_with`], with a refusal as an error.
pub fn try_jacobian_with<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl FnOnce(X) -> Y,
    x: &X,
    mode: Mode,
) -> Result<Tensor<2>, Error> {
    transform("jacobian", || tensors(x), || matrix("jacobian", f, x, mode))
}

/// The Hessian matrix of a scalar function, by forward mode over reverse mode.
///
/// One that exceeds the [size limit](crate::Settings::with_size_limit) is refused before anything
/// runs. [`hvp`](crate::hvp) needs no matrix.
///
/// # Shapes
///
/// `[arguments, arguments]`. For a tree, they count in the order of [`tree::flatten`].
///
/// ```
/// # use burn::prelude::*;
/// let x = Tensor::<1>::from_floats([2.0, 5.0], &Device::flex());
/// let matrix = reburn_diff::hessian(|x| x.prod(), &x);
/// assert_eq!(matrix.into_data(), TensorData::from([[0.0_f32, 1.0], [1.0, 0.0]]));
/// ```
///
/// # Panics
///
/// Where [`try_hessian`] returns an error.
#[track_caller]
pub fn hessian<X: Tree<K>, K>(f: impl FnOnce(X) -> Tensor<1>, x: &X) -> Tensor<2> {
    or_panic(try_hessian(f, x))
}

/// [`hessian`], with a refusal as an error.
pub fn try_hessian<X: Tree<K>, K>(
    f: impl FnOnce(X) -> Tensor<1>,
    x: &X,
) -> Result<Tensor<2>, Error> {
    const NAME: &str = "hessian";
    transform(NAME, || tensors(x), || matrix(NAME, |x| gradient(NAME, f, &x).1, x, Mode::Forward))
}

/// `x` as a vector, and `f` recorded as a function from such a vector to another.
pub(super) fn on_vectors<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    name: &str,
    f: impl FnOnce(X) -> Y,
    x: &X,
) -> (Tensor<1>, Recorded<Tensor<1>>) {
    let x = variables(name, x);
    let point = tree::flatten(&x);
    let body = record(Purpose::Derivative, &point, |point| {
        tree::flatten(&constant(&f(tree::unflatten(&x, point))))
    });
    (point, body)
}

fn matrix<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    name: &str,
    f: impl FnOnce(X) -> Y,
    x: &X,
    mode: Mode,
) -> Tensor<2> {
    let (point, body) = on_vectors(name, f, x);
    let (mode, like) = match mode {
        Mode::Auto if point.dims() <= body.result.dims() => {
            (reburn_graph::Mode::Forward, &body.result)
        }
        Mode::Forward => (reburn_graph::Mode::Forward, &body.result),
        Mode::Auto | Mode::Reverse => (reburn_graph::Mode::Reverse, &point),
    };
    let spec = Spec { shape: [body.result.dims()[0], point.dims()[0]].into(), dtype: like.dtype() };
    let mut outputs = body.apply(
        Kind::Jacobian { body: body.id, mode },
        operands(&point),
        vec![spec],
        Vec::new(),
    );
    Tensor::from_dispatch(outputs.next().expect("a Jacobian is one tensor"))
}
