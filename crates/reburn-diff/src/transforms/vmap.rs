//! Mapping a function over rows.

use burn::prelude::*;

use super::call::transform;
use super::derivative::gradient;
use super::{returned, tensors};
use crate::compat::raw::{Raw, Spec};
use crate::error::or_panic;
use crate::trace::marker::Kind;
use crate::trace::region::{Purpose, Recorded};
use crate::tree::rows::{Stacks, Tensors};
use crate::{Error, Rows, Stack, Stacked, Tree, constant, row};

/// Applies `f` to each row of `xs` along the first axis, all at once, and stacks the results.
///
/// See [`Rows`] and [`Stack`] for the types. What `f` captures, and an argument marked
/// [`shared`](crate::shared), is common to all rows. Each row draws its own random numbers, and
/// running statistics are averaged over the rows.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{grad, vmap};
///
/// let points = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, 4.0]], &Device::flex());
/// let gradients = vmap(|x| grad(|x| x.prod(), &x), &points);
/// assert_eq!(gradients.into_data(), TensorData::from([[2.0_f32, 1.0], [4.0, 3.0]]));
/// ```
///
/// # Panics
///
/// Where [`try_vmap`] returns an error.
#[track_caller]
pub fn vmap<XS: Rows, Y: Stack>(f: impl FnOnce(XS::Row) -> Y, xs: &XS) -> Y::Stacked {
    or_panic(try_vmap(f, xs))
}

/// [`vmap`], with a refusal as an error.
pub fn try_vmap<XS: Rows, Y: Stack>(
    f: impl FnOnce(XS::Row) -> Y,
    xs: &XS,
) -> Result<Y::Stacked, Error> {
    transform("vmap", || tensors(xs), || map_rows("vmap", f, xs, usize::MAX))
}

/// [`vmap`] for at most `chunk` rows at a time, which bounds the memory in use.
///
/// ```
/// # use burn::prelude::*;
/// let rows = Tensor::<2>::ones([5, 3], &Device::flex());
/// let sums = reburn_diff::vmap_chunked(|row| row.sum(), &rows, 2);
/// assert_eq!(sums.into_data(), TensorData::from([[3.0_f32]; 5]));
/// ```
///
/// # Panics
///
/// Where [`try_vmap_chunked`] returns an error.
#[track_caller]
pub fn vmap_chunked<XS: Rows, Y: Stack>(
    f: impl FnOnce(XS::Row) -> Y,
    xs: &XS,
    chunk: usize,
) -> Y::Stacked {
    or_panic(try_vmap_chunked(f, xs, chunk))
}

/// [`vmap_chunked`], with a refusal as an error.
pub fn try_vmap_chunked<XS: Rows, Y: Stack>(
    f: impl FnOnce(XS::Row) -> Y,
    xs: &XS,
    chunk: usize,
) -> Result<Y::Stacked, Error> {
    const NAME: &str = "vmap_chunked";
    if chunk == 0 {
        return Err(Error::Mismatch(format!("{NAME}: the chunk size is 0; give at least 1")));
    }
    transform(NAME, || tensors(xs), || map_rows(NAME, f, xs, chunk))
}

/// The gradient of `loss(x, sample)` with respect to `x`, for each row of `samples`.
///
/// ```
/// # use burn::{nn::LinearConfig, prelude::*};
/// let device = Device::flex();
/// let model = LinearConfig::new(2, 1).with_bias(false).init(&device);
/// let samples = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, 4.0]], &device);
/// let gradients = reburn_diff::per_sample_grads(|model, x| model.forward(x), &model, &samples);
/// assert_eq!(gradients.leaves()[0].to_data(), samples.into_data());
/// ```
///
/// # Panics
///
/// Where [`try_per_sample_grads`] returns an error.
#[track_caller]
pub fn per_sample_grads<X: Tree<K>, XS: Rows, K>(
    loss: impl FnOnce(X, XS::Row) -> Tensor<1>,
    x: &X,
    samples: &XS,
) -> Stacked<X> {
    or_panic(try_per_sample_grads(loss, x, samples))
}

/// [`per_sample_grads`], with a refusal as an error.
pub fn try_per_sample_grads<X: Tree<K>, XS: Rows, K>(
    loss: impl FnOnce(X, XS::Row) -> Tensor<1>,
    x: &X,
    samples: &XS,
) -> Result<Stacked<X>, Error> {
    const NAME: &str = "per_sample_grads";
    transform(
        NAME,
        || [tensors(x), tensors(samples)].concat(),
        || {
            let x = super::linear::variables(NAME, x);
            let one = |sample| row(gradient(NAME, |x| loss(x, sample), &x).1);
            map_rows(NAME, one, samples, usize::MAX)
        },
    )
}

pub(super) fn map_rows<XS: Rows, Y: Stack>(
    name: &str,
    f: impl FnOnce(XS::Row) -> Y,
    xs: &XS,
    chunk: usize,
) -> Y::Stacked {
    let xs = constant(xs);
    let (stacks, len) = stacks(name, &xs);
    let rows = stacks.iter().map(|stack| Spec::of(stack).row()).collect();
    let body = Recorded::record(Purpose::Call, rows, |rows| {
        returned(f(xs.row(&mut Tensors(&mut rows.into_iter()))))
    });
    let kind = Kind::Vmap { body: body.id, stacked: body.specs.len(), chunk };
    let stacked = body.specs.iter().map(|spec| spec.stacked(len)).collect();
    body.result.stacked(&mut Tensors(&mut body.apply(kind, stacks, stacked, Vec::new())))
}

/// The tensors that are split into rows, and the number of rows.
pub(super) fn stacks<XS: Rows>(name: &str, xs: &XS) -> (Vec<Raw>, usize) {
    let stacks = Stacks::of(xs);
    let len = stacks.rows(name).unwrap_or_else(|error| error.raise());
    (stacks.0, len)
}
