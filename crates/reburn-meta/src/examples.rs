//! What a task's inputs and targets may be.

use std::fmt::Debug;

use burn::prelude::*;
use reburn_diff::{Model, Rows, Stack, Tree, tree};

use crate::Error;

/// One task's inputs or targets: any tree of tensors that each have one example in every row.
///
/// That is a float, integer or boolean tensor of rank 1 to 7, a tuple, `Vec` or `Option` of such
/// trees, or a struct of them that derives `Tree`, `Clone` and `Debug`. Targets may be `()`.
///
/// ```
/// use burn::prelude::*;
/// use reburn_diff::Tree;
/// use reburn_meta::{Task, Tasks};
///
/// #[derive(Tree, Clone, Debug)]
/// struct Sentences {
///     ids: Tensor<2, Int>,
///     is_token: Tensor<2, Bool>,
/// }
///
/// let device = Device::flex();
/// let ids = Tensor::<2, Int>::from_ints([[7, 3, 0], [5, 0, 0]], &device);
/// let sentences = Sentences { is_token: ids.clone().greater_elem(0), ids };
/// let set = (sentences, Tensor::<1, Int>::from_ints([0, 1], &device));
/// let tasks = Tasks::stack(vec![Task { support: set.clone(), query: set }; 4]);
/// assert_eq!(tasks.get(3).query.0.is_token.dims(), [2, 3]);
/// ```
#[diagnostic::on_unimplemented(
    note = "examples are tensors, tuples of them, or a struct with `#[derive(Tree, Clone, Debug)]`"
)]
pub trait ExampleTree: Tree<Self::TreeMarker> + Clone + Debug + Send + Sync + 'static {
    /// The same for several tasks. A tensor has one more axis in front, a tuple is a tuple of
    /// those, and a struct is a [`Stacked`](reburn_diff::Stacked).
    type Batched: Rows<Row = Self> + Clone + Debug + Send + Sync + 'static;
    #[doc(hidden)]
    type TreeMarker: 'static;

    /// Gives each of `count` tasks an equal share of the rows.
    #[doc(hidden)]
    fn in_tasks(&self, count: usize) -> Self::Batched;
}

impl<T> ExampleTree for T
where
    T: Stack<Marker: 'static> + Clone + Debug + Send + Sync + 'static,
    T::Stacked: Rows<Row = T> + Clone + Debug + Send + Sync + 'static,
{
    type Batched = T::Stacked;
    type TreeMarker = T::Marker;

    fn in_tasks(&self, count: usize) -> T::Stacked {
        tree::split(self, count)
    }
}

/// An [`ExampleTree`] that is one float or integer tensor, of rank 1 to 5.
pub trait Examples:
    sealed::Axes + Model + ExampleTree<Batched = <Self as Examples>::Stacked>
{
    /// The same for several tasks: a tensor with one more axis, in front.
    type Stacked: sealed::Axes + Model + Rows<Row = Self>;
}

mod sealed {
    use super::*;

    pub trait Axes: Clone + Debug + Send + Sync + 'static {}

    impl<const D: usize> Axes for Tensor<D> {}
    impl<const D: usize> Axes for Tensor<D, Int> {}
}

macro_rules! examples {
    ($($rank:literal => $stacked:literal),*) => {$(
        impl Examples for Tensor<$rank> {
            type Stacked = Tensor<$stacked>;
        }

        impl Examples for Tensor<$rank, Int> {
            type Stacked = Tensor<$stacked, Int>;
        }
    )*};
}
examples!(1 => 2, 2 => 3, 3 => 4, 4 => 5, 5 => 6);

/// The lengths of the first `N` axes, which every tensor of a set must share. `set` starts the
/// message if they don't.
pub(crate) fn leading_axes<const N: usize, KX, KY>(
    set: impl FnOnce() -> String,
    (inputs, targets): &(impl Tree<KX>, impl Tree<KY>),
) -> Result<[usize; N], Error> {
    let sides = [tree::inspect(inputs), tree::inspect(targets)];
    let mut axes = sides.iter().flatten().map(|tensor| tensor.shape.first_chunk::<N>());
    let first = axes.next().flatten();
    if let Some(first) = first.filter(|it| !it.contains(&0) && axes.all(|other| other == first)) {
        return Ok(*first);
    }
    let [inputs, targets] = sides.map(|tensors| {
        let shape = |it: &tree::TensorInfo| format!("{} {:?}", it.path, it.shape).trim().to_owned();
        tensors.iter().map(shape).collect::<Vec<_>>().join(", ")
    });
    Err(Error::Tasks(format!(
        "{} has inputs of shape ({inputs}) and targets of shape ({targets}); every tensor must start \
         with the same {}, and not with zero",
        set(),
        if N == 1 { "number of examples" } else { "[tasks, examples]" }
    )))
}

/// Where a tree's first tensor is, without autodiff.
pub(crate) fn device_of<T: Tree<K>, K>(data: &T) -> Option<Device> {
    tree::inspect(data).into_iter().next().map(|tensor| tensor.device.without_autodiff())
}

/// Data needs no gradient, and slicing it must leave nothing on burn's tape.
pub(crate) fn plain_data<T: Tree<K> + Clone, K>(data: &T) -> T {
    device_of(data).map_or_else(|| data.clone(), |device| tree::to_device(data, &device))
}

/// On an autodiff device, where the layers that it passes through train.
pub(crate) fn lifted_data<T: Tree<K> + Clone, K>(data: &T) -> T {
    device_of(data).map_or_else(|| data.clone(), |device| tree::to_device(data, &device.autodiff()))
}
