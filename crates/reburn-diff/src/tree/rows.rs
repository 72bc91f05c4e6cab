//! Trees that gain or lose a first axis, for `vmap` and `scan`.

use std::fmt;

use burn::backend::TensorMetadata;
use burn::prelude::*;
use burn::tensor::kind::Autodiff as Kind;

use super::containers::for_each_tuple;
use super::data::bare;
use super::flat::{Builder, Flat, Methods, Visitor};
use super::model::Whole;
use super::{Model, Tree};
use crate::Error;
use crate::compat::raw::{self, Raw, Spec};
use crate::error::or_panic;

/// Tensors on their way into or out of a closure.
pub struct Tensors<'a>(pub(crate) &'a mut dyn Iterator<Item = Raw>);

/// The tensors that are split into rows.
#[derive(Default)]
pub struct Stacks(pub(crate) Vec<Raw>);

impl Stacks {
    pub(crate) fn of(xs: &impl Rows) -> Self {
        let mut stacks = Self::default();
        xs.stacks(&mut stacks);
        stacks
    }

    /// The number of rows, on which they must agree.
    pub(crate) fn rows(&self, name: &str) -> Result<usize, Error> {
        let lens: Vec<_> = self.0.iter().map(|stack| stack.shape()[0]).collect();
        match (lens.first(), lens.iter().position(|len| *len != lens[0])) {
            (Some(&len), None) => Ok(len),
            (Some(len), Some(i)) => Err(Error::Mismatch(format!(
                "{name}: mapped tensor 0 has {len} rows, but mapped tensor {i} has {}; if one is \
                 common to all rows, mark it with `shared`",
                lens[i]
            ))),
            (None, _) => Err(Error::Mismatch(format!(
                "{name}: no argument has rows, so their number is unknown; pass a tensor that is not \
                 `shared`"
            ))),
        }
    }
}

/// What [`vmap`](crate::vmap) and [`scan`](crate::scan) split along the first axis.
///
/// | Type | Its row |
/// |---|---|
/// | `Tensor<D>` | `Tensor<D - 1>` |
/// | `Tensor<1>` | a `Tensor<1>` of one element |
/// | [`Stacked<T>`] | `T` |
/// | [`shared(&t)`](shared) | all of `t` |
/// | a tuple, `Vec` or `Option` | the same, of rows |
/// | a struct of tensors that derives `Tree` | the same struct as a batch of one: each tensor keeps its first axis |
pub trait Rows: Tree<Self::Marker> {
    /// What the closure receives.
    type Row;
    #[doc(hidden)]
    type Marker;

    #[doc(hidden)]
    fn stacks(&self, stacks: &mut Stacks);

    #[doc(hidden)]
    fn row(&self, rows: &mut Tensors<'_>) -> Self::Row;
}

/// What [`vmap`](crate::vmap) and [`scan`](crate::scan) stack along a new first axis.
///
/// | Type | Stacked |
/// |---|---|
/// | `Tensor<D>` | `Tensor<D + 1>`, so `n` scalars have the shape `[n, 1]` |
/// | [`row(t)`](row), for any tree | [`Stacked<T>`] |
/// | a tuple, `Vec` or `Option` | the same, of stacks |
/// | a struct `T` that derives `Tree` | [`Stacked<T>`] |
pub trait Stack: Tree<Self::Marker> {
    /// What the transform returns.
    type Stacked: Tree<Self::StackedMarker>;
    #[doc(hidden)]
    type Marker;
    #[doc(hidden)]
    type StackedMarker;

    #[doc(hidden)]
    fn stacked(&self, stacks: &mut Tensors<'_>) -> Self::Stacked;
}

impl Tensors<'_> {
    fn next<const D: usize, K: Kind>(&mut self) -> Tensor<D, K> {
        Tensor::from_dispatch(self.0.next().expect("there is a tensor for each operand"))
    }
}

macro_rules! ranks {
    (Rows: $($rank:literal $row:literal),*) => {$(
        impl<K: Kind> Rows for Tensor<$rank, K> where Self: Model {
            type Row = Tensor<$row, K>;
            type Marker = Whole;

            fn stacks(&self, stacks: &mut Stacks) {
                stacks.0.push(self.clone().into_dispatch());
            }

            fn row(&self, rows: &mut Tensors<'_>) -> Self::Row {
                rows.next()
            }
        }
    )*};
    (Stack: $($rank:literal $stacked:literal),*) => {$(
        impl<K: Kind> Stack for Tensor<$rank, K> where Self: Model, Tensor<$stacked, K>: Model {
            type Stacked = Tensor<$stacked, K>;
            type Marker = Whole;
            type StackedMarker = Whole;

            fn stacked(&self, stacks: &mut Tensors<'_>) -> Self::Stacked {
                stacks.next()
            }
        }
    )*};
}
ranks!(Rows: 1 1, 2 1, 3 2, 4 3, 5 4, 6 5, 7 6, 8 7);
ranks!(Stack: 1 2, 2 3, 3 4, 4 5, 5 6, 6 7, 7 8);

macro_rules! collections {
    ($($collection:ident $map:expr),*) => {$(
        impl<T: Rows> Rows for $collection<T> {
            type Row = $collection<T::Row>;
            type Marker = $collection<T::Marker>;

            fn stacks(&self, stacks: &mut Stacks) {
                self.iter().for_each(|item| item.stacks(stacks));
            }

            fn row(&self, rows: &mut Tensors<'_>) -> Self::Row {
                $map(self.iter().map(|item| item.row(rows)))
            }
        }

        impl<T: Stack> Stack for $collection<T> {
            type Stacked = $collection<T::Stacked>;
            type Marker = $collection<T::Marker>;
            type StackedMarker = $collection<T::StackedMarker>;

            fn stacked(&self, stacks: &mut Tensors<'_>) -> Self::Stacked {
                $map(self.iter().map(|item| item.stacked(stacks)))
            }
        }
    )*};
}
collections!(Vec Iterator::collect, Option Iterator::last);

macro_rules! tuple {
    ($($T:ident $K:ident $i:tt),*) => {
        #[allow(unused_variables, clippy::unused_unit)]
        impl<$($T: Rows),*> Rows for ($($T,)*) {
            type Row = ($($T::Row,)*);
            type Marker = ($($T::Marker,)*);

            fn stacks(&self, stacks: &mut Stacks) {
                $(self.$i.stacks(stacks);)*
            }

            fn row(&self, rows: &mut Tensors<'_>) -> Self::Row {
                ($(self.$i.row(rows),)*)
            }
        }

        #[allow(unused_variables, clippy::unused_unit)]
        impl<$($T: Stack),*> Stack for ($($T,)*) {
            type Stacked = ($($T::Stacked,)*);
            type Marker = ($($T::Marker,)*);
            type StackedMarker = ($($T::StackedMarker,)*);

            fn stacked(&self, stacks: &mut Tensors<'_>) -> Self::Stacked {
                ($(self.$i.stacked(stacks),)*)
            }
        }
    };
}
for_each_tuple!(tuple);

/// [`Rows::stacks`] for a struct that derives `Tree`.
pub fn struct_stacks<T: Rows>(tree: &T, stacks: &mut Stacks) {
    stacks.0.extend(or_panic(bare("mapping over a struct", Flat::of(tree))).tensors());
}

/// [`Rows::row`] for such a struct. The types of its fields cannot lose an axis.
pub fn struct_row<T: Rows>(tree: &T, rows: &mut Tensors<'_>) -> T {
    let flat = Flat::of(tree);
    let one = |(whole, row): (Raw, Raw)| raw::reshape(row, &[&[1], &whole.shape()[1..]].concat());
    flat.with_operands(&mut flat.tensors().into_iter().zip(&mut *rows.0).map(one)).into_tree(tree)
}

/// [`Stack::stacked`] for such a struct.
pub fn struct_stacked<T: Stack>(tree: &T, stacks: &mut Tensors<'_>) -> Stacked<T> {
    Stacked(row(Flat::of(tree).with_operands(stacks.0).into_tree(tree)))
}

/// The marker of the trees that this module defines.
pub enum Wrapper {}

/// A tree that every row sees whole. See [`shared`].
pub struct Shared<'a, T>(Held<'a, T>, Methods<T>);

enum Held<'a, T> {
    Borrowed(&'a T),
    Owned(T),
}

/// Marks an argument of [`vmap`](crate::vmap) or [`scan`](crate::scan) as common to all rows.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{shared, vmap};
///
/// let device = Device::flex();
/// let rows = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, 4.0]], &device);
/// let weights = Tensor::<1>::from_floats([10.0, 1.0], &device);
/// let dots = vmap(|(row, weights)| row.dot(weights), &(rows, shared(&weights)));
/// assert_eq!(dots.into_data(), TensorData::from([[12.0_f32], [34.0]]));
/// ```
pub fn shared<T: Tree<K>, K>(tree: &T) -> Shared<'_, T> {
    Shared(Held::Borrowed(tree), Methods::new())
}

impl<T> Shared<'_, T> {
    fn tree(&self) -> &T {
        match &self.0 {
            Held::Borrowed(tree) => tree,
            Held::Owned(tree) => tree,
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Shared").field(self.tree()).finish()
    }
}

impl<T> Tree<Wrapper> for Shared<'_, T> {
    fn visit_tree(&self, visitor: &mut Visitor) {
        (self.1.visit)(self.tree(), visitor);
    }

    fn rebuild_tree(&self, builder: &mut Builder) -> Self {
        Self(Held::Owned((self.1.rebuild)(self.tree(), builder)), self.1)
    }
}

impl<T> Rows for Shared<'_, T> {
    type Row = T;
    type Marker = Wrapper;

    fn stacks(&self, _: &mut Stacks) {}

    fn row(&self, _: &mut Tensors<'_>) -> T {
        self.1.rebuild(self.tree(), self.1.flatten(self.tree()))
    }
}

/// One row of a [`Stacked`] tree. See [`row`].
pub struct Row<T>(T, Methods<T>);

/// Lets a closure given to [`vmap`](crate::vmap) or [`scan`](crate::scan) return any tree, such as
/// a module, whose type cannot gain an axis. The rows come back as a [`Stacked`].
///
/// ```
/// # use burn::{nn::LinearConfig, prelude::*};
/// use reburn_diff::{row, shared, tree, vmap};
///
/// let device = Device::flex();
/// let model = LinearConfig::new(2, 1).init(&device);
/// let scales = Tensor::<1>::from_floats([1.0, 2.0, 3.0], &device);
/// let models = vmap(
///     |(scale, model)| row(tree::map(&model, |leaf| leaf * scale.clone())),
///     &(scales, shared(&model)),
/// );
/// assert_eq!(models.len(), 3);
/// assert_eq!(models.get(1).weight.val().into_data(), (model.weight.val() * 2).into_data());
/// ```
pub fn row<T: Tree<K>, K>(tree: T) -> Row<T> {
    Row(tree, Methods::new())
}

impl<T: fmt::Debug> fmt::Debug for Row<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Row").field(&self.0).finish()
    }
}

impl<T> Tree<Wrapper> for Row<T> {
    fn visit_tree(&self, visitor: &mut Visitor) {
        (self.1.visit)(&self.0, visitor);
    }

    fn rebuild_tree(&self, builder: &mut Builder) -> Self {
        Self((self.1.rebuild)(&self.0, builder), self.1)
    }
}

impl<T> Stack for Row<T> {
    type Stacked = Stacked<T>;
    type Marker = Wrapper;
    type StackedMarker = Wrapper;

    fn stacked(&self, stacks: &mut Tensors<'_>) -> Stacked<T> {
        Stacked(Self(self.with(|flat| flat.with_operands(stacks.0)), self.1))
    }
}

impl<T> Row<T> {
    fn flat(&self) -> Flat {
        self.1.flatten(&self.0)
    }

    fn with(&self, change: impl FnOnce(Flat) -> Flat) -> T {
        self.1.rebuild(&self.0, change(self.flat()))
    }
}

/// Trees of one shape, stored with their tensors stacked. Running statistics are common to all.
///
/// [`vmap`](crate::vmap) returns one for a [`row`] or a struct, and splits one into its trees again.
/// [`tree::stack`](super::stack) makes one of structs.
// The tensors inside have one more axis than their types say, so the tree never gets out as it is.
pub struct Stacked<T>(Row<T>);

impl<T> Stacked<T> {
    /// The number of trees. It is zero if they hold no tensors.
    pub fn len(&self) -> usize {
        self.0.flat().operands().first().map_or(0, |stack| stack.shape()[0])
    }

    /// Whether there are no trees.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// One tree.
    ///
    /// # Panics
    ///
    /// If there is none at `index`.
    #[track_caller]
    pub fn get(&self, index: usize) -> T {
        assert!(
            index < self.len(),
            "Stacked::get: index {index} is not below the length {}",
            self.len()
        );
        self.0.with(|flat| {
            flat.with_operands(&mut flat.operands().into_iter().map(|x| raw::row(x, index)))
        })
    }

    /// The sum of the trees' variables. All else is the first tree's.
    ///
    /// # Panics
    ///
    /// If there are no trees.
    #[track_caller]
    pub fn sum(&self) -> T {
        self.reduce(|rows| rows.sum_dim(0))
    }

    /// The mean of the trees' variables. All else is the first tree's.
    ///
    /// # Panics
    ///
    /// If there are no trees.
    #[track_caller]
    pub fn mean(&self) -> T {
        self.reduce(|rows| rows.mean_dim(0))
    }

    /// For each of a tree's [`leaves`](super::leaves), a matrix with a row for each tree.
    pub fn leaves(&self) -> Vec<Tensor<2>> {
        let matrix = |stack: &Raw| {
            let Spec { shape, .. } = Spec::of(stack);
            Tensor::from_dispatch(raw::reshape(
                stack.clone(),
                &[shape[0], shape[1..].iter().product()],
            ))
        };
        self.0.flat().variables().map(|leaf| matrix(&leaf.tensor)).collect()
    }

    #[track_caller]
    fn reduce(&self, reduce: fn(Tensor<2>) -> Tensor<2>) -> T {
        let (first, mut totals) =
            (Row(self.get(0), self.0.1), self.leaves().into_iter().map(reduce));
        let mut next =
            || totals.next().expect("there is a matrix for each variable").into_dispatch();
        first.with(|flat| flat.map_variables(|old| raw::reshape(next(), &old.shape())))
    }
}

impl<T> Clone for Stacked<T> {
    fn clone(&self) -> Self {
        Self(Row(self.0.with(|flat| flat), self.0.1))
    }
}

impl<T> std::fmt::Debug for Stacked<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stacked").field("len", &self.len()).finish_non_exhaustive()
    }
}

impl<T> Tree<Wrapper> for Stacked<T> {
    fn visit_tree(&self, visitor: &mut Visitor) {
        let outer = std::mem::replace(&mut visitor.stacked, true);
        self.0.visit_tree(visitor);
        visitor.stacked = outer;
    }

    fn rebuild_tree(&self, builder: &mut Builder) -> Self {
        Self(self.0.rebuild_tree(builder))
    }
}

impl<T> Rows for Stacked<T> {
    type Row = T;
    type Marker = Wrapper;

    fn stacks(&self, stacks: &mut Stacks) {
        stacks.0.extend(self.0.flat().operands());
    }

    fn row(&self, rows: &mut Tensors<'_>) -> T {
        self.0.with(|flat| flat.with_operands(rows.0))
    }
}
