//! Jacobians and Hessians as the entries that can be other than zero.

use std::fmt;
use std::sync::Arc;

use burn::prelude::*;
use burn::tensor::{DType, IndexingUpdateOp};
use reburn_graph::{Colouring, NotSparse};

use super::call::transform;
use super::derivative::gradient;
use super::jacobian::on_vectors;
use super::{operands, tensors};
use crate::compat::raw::Spec;
use crate::error::or_panic;
use crate::trace::marker::{BodyId, Kind};
use crate::trace::preview::Preview;
use crate::tree::flat::{Builder, Visitor};
use crate::tree::rows::{Stacks, Tensors, Wrapper};
use crate::{Error, Model, Rows, Stack, Tree, build};

/// The entries of the [`jacobian`](crate::jacobian) that can be other than zero.
///
/// The pattern is read off the closure's operations, so it holds for every `x`. Columns that share
/// no row take one pass together, or else rows that share no column. Each recording finds the pattern
/// anew, so [`compile`](crate::compile) a call that is repeated.
///
/// ```
/// # use burn::prelude::*;
/// let x = Tensor::<1>::from_floats([1.0, 2.0, 3.0], &Device::flex());
/// let products = |x: Tensor<1>| x.clone().slice(0..2) * x.slice(1..3);
/// let matrix = reburn_diff::sparse_jacobian(products, &x);
/// assert!(matrix.pattern().entries().eq([[0, 0], [0, 1], [1, 1], [1, 2]]));
/// assert_eq!(matrix.values().into_data(), TensorData::from([2.0_f32, 1.0, 3.0, 2.0]));
/// ```
///
/// # Panics
///
/// Where [`try_sparse_jacobian`] returns an error.
#[track_caller]
pub fn sparse_jacobian<X: Tree<KX>, Y: Tree<KY>, KX, KY>(f: impl FnOnce(X) -> Y, x: &X) -> Sparse {
    or_panic(try_sparse_jacobian(f, x))
}

/// [`sparse_jacobian`], with a refusal as an error.
pub fn try_sparse_jacobian<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    f: impl FnOnce(X) -> Y,
    x: &X,
) -> Result<Sparse, Error> {
    const NAME: &str = "sparse_jacobian";
    transform(NAME, || tensors(x), || entries(NAME, f, x, false))
}

/// The entries of the [`hessian`](crate::hessian) that can be other than zero, in both triangles.
///
/// As [`sparse_jacobian`], but symmetry saves more passes: a dense row costs just one.
///
/// ```
/// # use burn::prelude::*;
/// let x = Tensor::<1>::from_floats([1.0, 2.0, 3.0], &Device::flex());
/// let chain = |x: Tensor<1>| x.clone().slice(0..2).dot(x.slice(1..3));
/// let matrix = reburn_diff::sparse_hessian(chain, &x);
/// assert_eq!(matrix.pattern().column_starts(), [0, 1, 3, 4]);
/// assert_eq!(matrix.pattern().row_indices(), [1, 0, 2, 1]);
/// assert_eq!(matrix.values().into_data(), TensorData::from([1.0_f32; 4]));
/// ```
///
/// # Panics
///
/// Where [`try_sparse_hessian`] returns an error.
#[track_caller]
pub fn sparse_hessian<X: Tree<K>, K>(f: impl FnOnce(X) -> Tensor<1>, x: &X) -> Sparse {
    or_panic(try_sparse_hessian(f, x))
}

/// [`sparse_hessian`], with a refusal as an error.
pub fn try_sparse_hessian<X: Tree<K>, K>(
    f: impl FnOnce(X) -> Tensor<1>,
    x: &X,
) -> Result<Sparse, Error> {
    const NAME: &str = "sparse_hessian";
    transform(NAME, || tensors(x), || entries(NAME, |x| gradient(NAME, f, &x).1, x, true))
}

/// A sparse matrix: a fixed [`Pattern`], and a tensor with a value for each of its entries.
///
/// It is a [`Tree`](trait@Tree) of that tensor. [`vmap`](crate::vmap) and [`scan`](crate::scan) stack
/// it as they stack a tensor, so a `Sparse<2>` has a row of values for each of many matrices.
#[derive(Clone, Debug)]
pub struct Sparse<const D: usize = 1> {
    pattern: Pattern,
    values: Tensor<D>,
}

/// Where the entries of a [`Sparse`] matrix are, as compressed sparse columns. Clones share it.
///
/// Entries go by column, and within a column by increasing row. That is the order of faer's
/// `SparseColMat` and SciPy's `csc_matrix`.
#[derive(Clone, PartialEq, Eq)]
pub struct Pattern(Arc<reburn_graph::Pattern>);

impl<const D: usize> Sparse<D> {
    /// Where the entries are. An entry may still be zero at some points.
    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    /// The entries, along the last axis.
    pub fn values(&self) -> Tensor<D> {
        self.values.clone()
    }
}

impl Sparse {
    /// The whole matrix.
    ///
    /// ```
    /// # use burn::prelude::*;
    /// let x = Tensor::<1>::from_floats([1.0, 3.0], &Device::flex());
    /// let matrix = reburn_diff::sparse_jacobian(|x| x.square(), &x).to_dense();
    /// assert_eq!(matrix.into_data(), TensorData::from([[2.0_f32, 0.0], [0.0, 6.0]]));
    /// ```
    ///
    /// # Panics
    ///
    /// If it has more than 2³¹ elements.
    #[track_caller]
    pub fn to_dense(&self) -> Tensor<2> {
        let ([rows, columns], device) = (self.pattern.shape(), self.values.device());
        if i32::try_from(rows.saturating_mul(columns)).is_err() {
            return or_panic(Err(Error::TooLarge(format!(
                "Sparse::to_dense: a matrix of {rows} by {columns} has more than 2³¹ elements; work \
                 with its `pattern` and `values`"
            ))));
        }
        let zeros = Tensor::zeros([rows, columns], (&device, self.values.dtype()));
        let places: Vec<_> =
            self.pattern.entries().map(|[i, j]| (i * columns + j) as i32).collect();
        if places.is_empty() {
            return zeros;
        }
        let places = Tensor::from_data(&places[..], (&device, DType::I32));
        let flat: Tensor<1> = zeros.reshape([rows * columns]);
        flat.select_assign(0, places, self.values(), IndexingUpdateOp::Add).reshape([rows, columns])
    }
}

impl Pattern {
    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.0.shape()
    }

    /// Where each column starts among the entries, and last the number of entries.
    pub fn column_starts(&self) -> &[usize] {
        self.0.starts()
    }

    /// The row of each entry.
    pub fn row_indices(&self) -> &[usize] {
        self.0.rows()
    }

    /// The row and the column of each entry.
    pub fn entries(&self) -> impl Iterator<Item = [usize; 2]> + '_ {
        self.0.entries()
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pattern")
            .field("shape", &self.shape())
            .field("column_starts", &self.column_starts())
            .field("row_indices", &self.row_indices())
            .finish()
    }
}

impl<const D: usize> Tree<Wrapper> for Sparse<D>
where
    Tensor<D>: Model,
{
    fn visit_tree(&self, visitor: &mut Visitor) {
        visitor.note(format_args!("{:?}", self.pattern));
        visitor.field("values", &self.values);
    }

    fn rebuild_tree(&self, builder: &mut Builder) -> Self {
        Self { pattern: self.pattern.clone(), values: self.values.rebuild_tree(builder) }
    }
}

macro_rules! ranks {
    ($($rank:literal $stacked:literal),*) => {$(
        impl Stack for Sparse<$rank> {
            type Stacked = Sparse<$stacked>;
            type Marker = Wrapper;
            type StackedMarker = Wrapper;

            fn stacked(&self, stacks: &mut Tensors<'_>) -> Self::Stacked {
                Sparse { pattern: self.pattern.clone(), values: self.values.stacked(stacks) }
            }
        }

        impl Rows for Sparse<$stacked> {
            type Row = Sparse<$rank>;
            type Marker = Wrapper;

            fn stacks(&self, stacks: &mut Stacks) {
                self.values.stacks(stacks);
            }

            fn row(&self, rows: &mut Tensors<'_>) -> Self::Row {
                Sparse { pattern: self.pattern.clone(), values: self.values.row(rows) }
            }
        }
    )*};
}
ranks!(1 2, 2 3, 3 4, 4 5);

fn entries<X: Tree<KX>, Y: Tree<KY>, KX, KY>(
    name: &'static str,
    f: impl FnOnce(X) -> Y,
    x: &X,
    is_gradient: bool,
) -> Sparse {
    let (point, body) = on_vectors(name, f, x);
    let shape = [body.result.dims()[0], point.dims()[0]];
    let colouring = colour(name, body.id, shape, is_gradient).unwrap_or_else(|error| error.raise());
    let pattern = Pattern(colouring.pattern().clone());
    let like = if colouring.mode() == reburn_graph::Mode::Forward { &body.result } else { &point };
    let spec = Spec { shape: [pattern.row_indices().len()].into(), dtype: like.dtype() };
    let kind = Kind::SparseJacobian { body: body.id, colouring: Arc::new(colouring) };
    let values = body.apply(kind, operands(&point), vec![spec], Vec::new()).next();
    Sparse { pattern, values: Tensor::from_dispatch(values.expect("the entries are one tensor")) }
}

fn colour(
    name: &'static str,
    body: BodyId,
    [rows, columns]: [usize; 2],
    is_gradient: bool,
) -> Result<Colouring, Error> {
    let preview = Preview::take(name)?;
    // A rule of the user's need not be the derivative of any function.
    let has_rule = preview.recording.markers.iter().any(|marker| marker.kind.is_rule());
    let body = build::body(name, preview, body)?;
    Colouring::of(&body, is_gradient && !has_rule).map_err(|reason| match reason {
        NotSparse::NotDifferentiable(why) => Error::NotDifferentiable(format!("{name}: {why}")),
        NotSparse::TooDense => Error::TooLarge(format!(
            "{name}: the matrix of {rows} by {columns} has too many entries, or needs too many \
             passes; take products with `hvp`, `jvp` or `vjp`, or split off its dense rows"
        )),
    })
}
