//! Trees of data, whose tensors each hold one example in every row of their first axis.

use burn::backend::TensorMetadata;
use burn::prelude::*;
use burn::tensor::{DType, Slice};

use super::Tree;
use super::flat::{Flat, Methods};
use super::rows::{Rows, Stack, Stacks, Tensors};
use crate::Error;
use crate::compat::raw::{self, Raw, Spec};
use crate::error::or_panic;

/// One tensor of a tree, of any kind.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Field names and positions, joined by dots.
    pub path: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// Its element type.
    pub dtype: DType,
    /// Its device.
    pub device: Device,
}

/// Every tensor of a tree. Unlike [`describe`](super::describe), this includes integers and booleans.
///
/// ```
/// # use burn::prelude::*;
/// let ids = Tensor::<2, Int>::zeros([4, 7], &Device::flex());
/// let tensors = reburn_diff::tree::inspect(&(ids.clone(), ids.bool()));
/// assert_eq!((tensors[1].path.as_str(), &tensors[1].shape[..]), ("1", &[4, 7][..]));
/// ```
pub fn inspect<X: Tree<K>, K>(x: &X) -> Vec<TensorInfo> {
    let (flat, paths) = Flat::with_paths(x);
    let info = |(tensor, path): (Raw, String)| TensorInfo {
        path,
        shape: tensor.shape().to_vec(),
        dtype: tensor.dtype(),
        device: raw::device(&tensor),
    };
    flat.tensors().into_iter().zip(paths).map(info).collect()
}

/// Real data on a device, and off burn's tape. Unlike burn's `to_device`, this also gives the
/// tensors the device's autodiff context, or takes theirs away.
///
/// ```
/// # use burn::prelude::*;
/// let ones = Tensor::<1>::ones([2], &Device::flex());
/// let (moved, _) = reburn_diff::tree::to_device(&(ones.clone(), ones), &Device::flex().autodiff());
/// assert!(moved.device().is_autodiff());
/// ```
///
/// # Panics
///
/// If the tree holds a module.
#[track_caller]
pub fn to_device<X: Tree<K>, K>(x: &X, device: &Device) -> X {
    or_panic(map_tensors("tree::to_device", x, |tensor| Ok(raw::moved(tensor, device))))
}

/// The same rows of each tensor.
///
/// ```
/// # use burn::prelude::*;
/// let x = Tensor::<1>::from_floats([1.0, 2.0, 3.0], &Device::flex());
/// let (_, tens) = reburn_diff::tree::slice(&(x.clone(), x * 10.0), 1..);
/// assert_eq!(tens.into_data(), TensorData::from([20.0_f32, 30.0]));
/// ```
///
/// # Panics
///
/// If that leaves no row, or the tree holds a module.
#[track_caller]
pub fn slice<X: Tree<K>, K>(x: &X, rows: impl Into<Slice>) -> X {
    let rows = rows.into();
    or_panic(map_tensors("tree::slice", x, |tensor| match rows.output_size(tensor.shape()[0]) {
        0 => Err(Error::Mismatch(format!(
            "tree::slice: {rows} names no row of {}; name at least one",
            Spec::of(&tensor)
        ))),
        _ => Ok(raw::slice_rows(tensor, rows)),
    }))
}

/// The rows of each tensor at these indices, which may be traced.
///
/// ```
/// # use burn::prelude::*;
/// let x = Tensor::<1>::from_floats([1.0, 2.0, 3.0], &Device::flex());
/// let indices = Tensor::from_ints([2, 0], &Device::flex());
/// let (_, tens) = reburn_diff::tree::select(&(x.clone(), x * 10.0), indices);
/// assert_eq!(tens.into_data(), TensorData::from([30.0_f32, 10.0]));
/// ```
///
/// # Panics
///
/// If the tree holds a module, or where burn's `select` does.
#[track_caller]
pub fn select<X: Tree<K>, K>(x: &X, indices: Tensor<1, Int>) -> X {
    let indices = indices.into_dispatch();
    or_panic(map_tensors("tree::select", x, |tensor| Ok(raw::select_rows(tensor, indices.clone()))))
}

/// The rows of several trees, one tree after another.
///
/// ```
/// # use burn::prelude::*;
/// let ones = |rows| Tensor::<2>::ones([rows, 3], &Device::flex());
/// let (x, _) = reburn_diff::tree::cat(&[(ones(2), ones(2)), (ones(5), ones(5))]);
/// assert_eq!(x.dims(), [7, 3]);
/// ```
///
/// # Panics
///
/// Where [`try_cat`] returns an error.
#[track_caller]
pub fn cat<X: Tree<K>, K>(xs: &[X]) -> X {
    or_panic(try_cat(xs))
}

/// [`cat`], with a refusal as an error.
///
/// # Errors
///
/// If there are no trees, they hold a module, or they differ in anything but their tensors' values
/// and first axes.
pub fn try_cat<X: Tree<K>, K>(xs: &[X]) -> Result<X, Error> {
    joined("tree::cat", xs, 1)
}

/// Trees of one shape along a new first axis, ready for [`vmap`](crate::vmap). See [`Stack`] for
/// the type.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{Tree, tree, vmap};
///
/// #[derive(Tree)]
/// struct Weighted {
///     values: Tensor<1>,
///     weights: Tensor<1>,
/// }
///
/// let vector = |a: f32, b: f32| Tensor::<1>::from_floats([a, b], &Device::flex());
/// let set = |weights| Weighted { values: vector(1.0, 10.0), weights };
/// let sets = tree::stack(&[set(vector(1.0, 0.0)), set(vector(2.0, 3.0))]);
/// let sums = vmap(|set| set.values.dot(set.weights), &sets);
/// assert_eq!(sums.into_data(), TensorData::from([[1.0_f32], [32.0]]));
/// ```
///
/// # Panics
///
/// If there are no trees, they hold a module, or they differ in anything but their tensors' values.
#[track_caller]
pub fn stack<X: Stack>(xs: &[X]) -> X::Stacked {
    split(&or_panic(joined("tree::stack", xs, 0)), xs.len())
}

/// A stack of `count` trees, each with the next equal share of the rows.
///
/// ```
/// # use burn::prelude::*;
/// let rows = Tensor::<2>::ones([6, 5], &Device::flex());
/// assert_eq!(reburn_diff::tree::split(&rows, 2).dims(), [2, 3, 5]);
/// ```
///
/// # Panics
///
/// If `count` doesn't divide the rows, or the tree holds a module.
#[track_caller]
pub fn split<X: Stack>(x: &X, count: usize) -> X::Stacked {
    let split = |tensor: Raw| {
        let shape = tensor.shape();
        if count == 0 || !shape[0].is_multiple_of(count) {
            return Err(Error::Mismatch(format!(
                "tree::split: the rows of {} don't make {count} equal shares; give a count that \
                 divides them",
                Spec::of(&tensor)
            )));
        }
        Ok(raw::reshape(tensor, &[&[count, shape[0] / count], &shape[1..]].concat()))
    };
    let tensors = or_panic(bare("tree::split", Flat::of(x))).tensors();
    let stacks: Vec<_> = or_panic(tensors.into_iter().map(split).collect());
    x.stacked(&mut Tensors(&mut stacks.into_iter()))
}

/// Each row as [`vmap`](crate::vmap) would hand it over: the inverse of [`stack`].
///
/// ```
/// # use burn::prelude::*;
/// let rows = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, 4.0]], &Device::flex());
/// assert_eq!(reburn_diff::tree::unstack(&rows)[1].to_data(), TensorData::from([3.0_f32, 4.0]));
/// ```
///
/// # Panics
///
/// If the tensors differ in their number of rows, or there is none.
#[track_caller]
pub fn unstack<XS: Rows>(xs: &XS) -> Vec<XS::Row> {
    let stacks = Stacks::of(xs);
    let row = |index| {
        xs.row(&mut Tensors(&mut stacks.0.iter().map(|stack| raw::row(stack.clone(), index))))
    };
    (0..or_panic(stacks.rows("tree::unstack"))).map(row).collect()
}

/// Refuses a module, whose parameters are not examples.
pub(super) fn bare(name: &str, flat: Flat) -> Result<Flat, Error> {
    if flat.has_module() {
        return Err(Error::Mismatch(format!(
            "{name}: the tree holds a module, whose parameters have no rows; keep the module apart \
             from the data"
        )));
    }
    Ok(flat)
}

fn map_tensors<X: Tree<K>, K>(
    name: &str,
    x: &X,
    change: impl FnMut(Raw) -> Result<Raw, Error>,
) -> Result<X, Error> {
    let flat = bare(name, Flat::of(x))?;
    let tensors: Vec<_> = flat.tensors().into_iter().map(change).collect::<Result<_, _>>()?;
    Ok(flat.with_operands(&mut tensors.into_iter()).into_tree(x))
}

/// Joins the rows of trees whose shapes agree from the axis `alike` on.
fn joined<X: Tree<K>, K>(name: &str, xs: &[X], alike: usize) -> Result<X, Error> {
    let refuse = |problem: String| Err(Error::Mismatch(format!("{name}: {problem}")));
    let trees: Vec<_> = xs.iter().map(|x| Flat::with_structure(x, Methods::new())).collect();
    let Some((first, structure)) = trees.first() else {
        return refuse("there are no trees; give at least one".into());
    };
    let mut columns = vec![Vec::new(); first.0.len()];
    for (index, (flat, own)) in trees.iter().enumerate() {
        if own.text() != structure.text() || flat.0.len() != first.0.len() {
            return refuse(format!(
                "tree {index} differs from the first in an `Option`, a length, a plain number or a \
                 skipped field; keep whatever changes in a tensor"
            ));
        }
        for (at, (given, wanted)) in flat.tensors().into_iter().zip(first.tensors()).enumerate() {
            let [this, that] = [&given, &wanted].map(Spec::of);
            if this.dtype != that.dtype || this.shape[alike..] != that.shape[alike..] {
                return refuse(format!(
                    "tensor {at} of tree {index} is {this}, but that of the first is {that}; pad or \
                     cast them alike"
                ));
            } else if raw::device(&given) != raw::device(&wanted) {
                return Err(Error::Device(format!(
                    "{name}: tensor {at} of tree {index} is on another device than that of the \
                     first; move them to one"
                )));
            }
            columns[at].push(given);
        }
    }
    let mut columns = columns.into_iter();
    map_tensors(name, &xs[0], |_| Ok(raw::cat_rows(columns.next().unwrap_or_default())))
}
