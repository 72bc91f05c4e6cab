//! Second derivatives without the matrix.

use burn::prelude::*;
use burn::tensor::Distribution;

use super::call::transform;
use super::derivative::gradient;
use super::linear::{Linearized, variables};
use super::vmap::map_rows;
use super::{operands, record, refill, scalar, tensors};
use crate::error::or_panic;
use crate::trace::marker::Kind;
use crate::trace::region::Purpose;
use crate::{Error, Tree, constant, tree};

/// How many Hessian-vector products are held at once, where there are many.
const CHUNK: usize = 32;

/// The Hessian of a scalar function times `v`, at a few times the cost of a gradient.
///
/// ```
/// # use burn::prelude::*;
/// let x = Tensor::<1>::from_floats([1.0, 2.0], &Device::flex());
/// let product = reburn_diff::hvp(|x| x.powi_scalar(3).sum(), &x, &x.ones_like());
/// assert_eq!(product.into_data(), TensorData::from([6.0_f32, 12.0]));
/// ```
///
/// # Panics
///
/// Where [`try_hvp`] returns an error.
#[track_caller]
pub fn hvp<X: Tree<K>, K>(f: impl FnOnce(X) -> Tensor<1>, x: &X, v: &X) -> X {
    or_panic(try_hvp(f, x, v))
}

/// [`hvp`], with a refusal as an error.
pub fn try_hvp<X: Tree<K>, K>(f: impl FnOnce(X) -> Tensor<1>, x: &X, v: &X) -> Result<X, Error> {
    transform("hvp", || tensors(x), || hessian_times("hvp", f, x, v))
}

/// The Hessian's exact diagonal, as a tree like `x`. It takes one product for each element, a few
/// at a time, so memory stays linear.
///
/// ```
/// # use burn::prelude::*;
/// let x = Tensor::<1>::from_floats([1.0, 2.0], &Device::flex());
/// let diagonal = reburn_diff::hessian_diagonal(|x| x.powi_scalar(3).sum(), &x);
/// assert_eq!(diagonal.into_data(), TensorData::from([6.0_f32, 12.0]));
/// ```
///
/// # Panics
///
/// Where [`try_hessian_diagonal`] returns an error.
#[track_caller]
pub fn hessian_diagonal<X: Tree<K>, K>(f: impl FnOnce(X) -> Tensor<1>, x: &X) -> X {
    or_panic(try_hessian_diagonal(f, x))
}

/// [`hessian_diagonal`], with a refusal as an error.
pub fn try_hessian_diagonal<X: Tree<K>, K>(
    f: impl FnOnce(X) -> Tensor<1>,
    x: &X,
) -> Result<X, Error> {
    const NAME: &str = "hessian_diagonal";
    transform(
        NAME,
        || tensors(x),
        || {
            let x = variables(NAME, x);
            tree::unflatten(&x, diagonal(NAME, f, &x))
        },
    )
}

/// The sum of [`hessian_diagonal`], in one forward pass.
///
/// Each value goes forward with its Jacobian and its Laplacian, so the cost is about that of `f`
/// for each element of `x`. If a Jacobian would be large, the elements take turns, and memory stays
/// linear.
///
/// ```
/// # use burn::prelude::*;
/// let x = Tensor::<1>::zeros([3], &Device::flex());
/// assert_eq!(reburn_diff::laplacian(|x| x.square().sum(), &x).into_scalar::<f32>(), 6.0);
/// ```
///
/// # Panics
///
/// Where [`try_laplacian`] returns an error.
#[track_caller]
pub fn laplacian<X: Tree<K>, K>(f: impl FnOnce(X) -> Tensor<1>, x: &X) -> Tensor<1> {
    or_panic(try_laplacian(f, x))
}

/// [`laplacian`], with a refusal as an error.
pub fn try_laplacian<X: Tree<K>, K>(
    f: impl FnOnce(X) -> Tensor<1>,
    x: &X,
) -> Result<Tensor<1>, Error> {
    const NAME: &str = "laplacian";
    transform(
        NAME,
        || tensors(x),
        || {
            let x = variables(NAME, x);
            let point = tree::flatten(&x);
            let body = record(Purpose::Derivative, &point, |point| {
                scalar(NAME, constant(&f(tree::unflatten(&x, point))))
            });
            let (kind, specs) = (Kind::Laplacian(body.id), body.specs.clone());
            let mut outputs = body.apply(kind, operands(&point), specs, Vec::new());
            refill(&body.result, &mut outputs).cast(point.dtype())
        },
    )
}

/// Hutchinson's estimate of the Hessian's trace: the mean of vᵀHv over `probes` vectors of random
/// signs, drawn from the device's seed. It is unbiased, with a variance of twice the sum of the
/// squared off-diagonal entries, over `probes`.
///
/// ```
/// # use burn::prelude::*;
/// let x = Tensor::<1>::zeros([3], &Device::flex());
/// assert_eq!(reburn_diff::hessian_trace(|x| x.square().sum(), &x, 4).into_scalar::<f32>(), 6.0);
/// ```
///
/// # Panics
///
/// Where [`try_hessian_trace`] returns an error.
#[track_caller]
pub fn hessian_trace<X: Tree<K>, K>(
    f: impl FnOnce(X) -> Tensor<1>,
    x: &X,
    probes: usize,
) -> Tensor<1> {
    or_panic(try_hessian_trace(f, x, probes))
}

/// [`hessian_trace`], with a refusal as an error.
pub fn try_hessian_trace<X: Tree<K>, K>(
    f: impl FnOnce(X) -> Tensor<1>,
    x: &X,
    probes: usize,
) -> Result<Tensor<1>, Error> {
    const NAME: &str = "hessian_trace";
    if probes == 0 {
        return Err(Error::Mismatch(format!("{NAME}: there are 0 probes; give at least 1")));
    }
    transform(
        NAME,
        || tensors(x),
        || {
            let x = variables(NAME, x);
            // Recorded outside the map, so that every probe sees the same dropout.
            let (slope, like) =
                (Linearized::new(NAME, |x| gradient(NAME, f, &x).1, &x), tree::flatten(&x));
            let probe = |_| {
                curvature_along(
                    &slope,
                    &x,
                    like.random_like(Distribution::Bernoulli(0.5)) * 2.0 - 1.0,
                )
            };
            map_rows(NAME, probe, &Tensor::<1>::zeros([probes], &like.device()), CHUNK).mean()
        },
    )
}

/// The Gauss-Newton matrix JᵀHJ times `v`, where J is the Jacobian of `model` at `x`, and H the
/// Hessian of `loss` at `model(x)`. It is positive semidefinite if `loss` is convex.
///
/// ```
/// # use burn::prelude::*;
/// let x = Tensor::<1>::from_floats([3.0], &Device::flex());
/// let product = reburn_diff::gauss_newton_vp(|x| x.square(), |y| y.square() / 2.0, &x, &x.ones_like());
/// assert_eq!(product.into_scalar::<f32>(), 36.0);
/// ```
///
/// # Panics
///
/// Where [`try_gauss_newton_vp`] returns an error.
#[track_caller]
pub fn gauss_newton_vp<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    model: impl FnOnce(X) -> Y,
    loss: impl FnOnce(Y) -> Tensor<1>,
    x: &X,
    v: &X,
) -> X {
    or_panic(try_gauss_newton_vp(model, loss, x, v))
}

/// [`gauss_newton_vp`], with a refusal as an error.
pub fn try_gauss_newton_vp<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    model: impl FnOnce(X) -> Y,
    loss: impl FnOnce(Y) -> Tensor<1>,
    x: &X,
    v: &X,
) -> Result<X, Error> {
    const NAME: &str = "gauss_newton_vp";
    transform(
        NAME,
        || tensors(x),
        || {
            let model = Linearized::new(NAME, model, x);
            let (y, pushed) = model.jvp(v);
            model.vjp(&hessian_times(NAME, loss, &y, &pushed)).1
        },
    )
}

pub(super) fn hessian_times<X: Tree<K>, K>(
    name: &str,
    f: impl FnOnce(X) -> Tensor<1>,
    x: &X,
    v: &X,
) -> X {
    Linearized::new(name, |x| gradient(name, f, &x).1, x).jvp(v).1
}

/// vᵀHv, given the recorded gradient.
fn curvature_along<X: Tree<K>, K>(slope: &Linearized<'_, X, X>, x: &X, v: Tensor<1>) -> Tensor<1> {
    let v = tree::unflatten(x, v);
    tree::dot(&v, &slope.jvp(&v).1)
}

fn diagonal<X: Tree<K>, K>(name: &str, f: impl FnOnce(X) -> Tensor<1>, x: &X) -> Tensor<1> {
    let (slope, like) = (Linearized::new(name, |x| gradient(name, f, &x).1, x), tree::flatten(x));
    let positions = Tensor::<1, Int>::arange(0..like.dims()[0] as i64, &like.device());
    let entry = |i: Tensor<1, Int>| {
        let unit = like.zeros_like().mask_fill(positions.clone().equal(i.expand(like.dims())), 1.0);
        curvature_along(&slope, x, unit)
    };
    map_rows(name, entry, &positions, CHUNK).squeeze_dim(1)
}
