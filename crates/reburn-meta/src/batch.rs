//! Tasks, alone and stacked into meta-batches.

use std::ops::Range;

use burn::prelude::*;
use reburn_diff::{Model, Rows};

use crate::Error;
use crate::error::{ensure, or_panic};

/// One task's inputs or targets: a float or integer tensor of rank 1 to 5, with one example in
/// each row.
pub trait Examples: Axes + Model {
    /// The same for several tasks: a tensor with one more axis, in front.
    type Stacked: Axes + Model + Rows<Row = Self>;

    /// Drops the task axis of a stack of one.
    #[doc(hidden)]
    fn unstack(stack: Self::Stacked) -> Self;

    /// Makes a stack of one.
    #[doc(hidden)]
    fn stack(self) -> Self::Stacked;
}

/// One task: examples to adapt on, and examples to be judged on.
#[derive(Clone, Debug)]
pub struct Task<X, Y> {
    /// The inputs and targets that the inner loop sees.
    pub support: (X, Y),
    /// The inputs and targets that the adapted model is scored on.
    pub query: (X, Y),
}

/// A meta-batch. `X` and `Y` are the types of one task's inputs and targets.
///
/// Tasks of one size are stacked, and computed together under `vmap`. [`chain`](Self::chain) adds
/// a stack of any other size; nothing is padded, and each task weighs the same.
///
/// ```
/// use burn::prelude::*;
/// use reburn_meta::Tasks;
///
/// let device = Device::flex();
/// let points = |tasks, shots| Tensor::<3>::ones([tasks, shots, 1], &device);
/// let stack = |tasks, shots| -> Tasks<Tensor<2>, Tensor<2>> {
///     Tasks::new((points(tasks, shots), points(tasks, shots)), (points(tasks, 9), points(tasks, 9)))
/// };
/// let tasks = stack(4, 5).chain(stack(2, 10));
/// assert_eq!(tasks.len(), 6);
/// assert_eq!(tasks.get(5).support.0.dims(), [10, 1]);
/// ```
#[derive(Clone, Debug)]
pub struct Tasks<X: Examples, Y: Examples> {
    stacks: Vec<Stack<X, Y>>,
}

/// Tasks of one size: support inputs and targets, then query inputs and targets.
pub(crate) type Stack<X, Y> = (Pair<X, Y>, Pair<X, Y>);
type Pair<X, Y> = (<X as Examples>::Stacked, <Y as Examples>::Stacked);

impl<X: Examples, Y: Examples> Tasks<X, Y> {
    /// Tasks of one size, from `(inputs, targets)` of their support sets and of their query sets.
    ///
    /// # Shapes
    ///
    /// Every tensor is `[tasks, examples, ...]`.
    ///
    /// # Panics
    ///
    /// Where [`try_new`](Self::try_new) fails.
    #[track_caller]
    pub fn new(support: (X::Stacked, Y::Stacked), query: (X::Stacked, Y::Stacked)) -> Self {
        or_panic(Self::try_new(support, query))
    }

    /// Like [`new`](Self::new).
    ///
    /// # Errors
    ///
    /// If the tensors disagree about the number of tasks or examples, or there are none.
    pub fn try_new(
        support: (X::Stacked, Y::Stacked),
        query: (X::Stacked, Y::Stacked),
    ) -> Result<Self, Error> {
        for (set, (inputs, targets)) in [("support", &support), ("query", &query)] {
            let (inputs, targets) = (inputs.axes(), targets.axes());
            ensure!(
                inputs[..2] == targets[..2] && inputs[0] > 0 && inputs[1] > 0,
                Tasks,
                "Tasks::new: the {set} inputs have shape {inputs:?} and their targets {targets:?}; \
                 both must start with the same [tasks, examples], neither of them zero"
            );
        }
        let (supports, queries) = (support.0.axes()[0], query.0.axes()[0]);
        ensure!(
            supports == queries,
            Tasks,
            "Tasks::new: there are {supports} support sets and {queries} query sets; \
             give each task one of both"
        );
        // Data needs no gradient, and slicing it must leave nothing on burn's tape.
        let plain = |(x, y): Pair<X, Y>| (x.plain(), y.plain());
        Ok(Self { stacks: vec![(plain(support), plain(query))] })
    }

    /// These tasks followed by others, of any size.
    ///
    /// Stacks run one after another, so chaining also bounds the memory of a large set.
    #[must_use]
    pub fn chain(mut self, other: Self) -> Self {
        self.stacks.extend(other.stacks);
        self
    }

    /// The number of tasks, which is never zero.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.stacks().map(|(count, _)| count).sum()
    }

    /// One task.
    ///
    /// # Panics
    ///
    /// If `index` is not below [`len`](Self::len).
    #[track_caller]
    pub fn get(&self, index: usize) -> Task<X, Y> {
        let len = self.len();
        assert!(index < len, "Tasks::get: there is no task {index} among {len} tasks");
        let (support, query) = self.range(index..index + 1).stacks.remove(0);
        let unstack = |(inputs, targets)| (X::unstack(inputs), Y::unstack(targets));
        Task { support: unstack(support), query: unstack(query) }
    }

    /// Each stack, after its number of tasks.
    pub(crate) fn stacks(&self) -> impl Iterator<Item = (usize, &Stack<X, Y>)> {
        self.stacks.iter().map(|stack| (stack.0.0.axes()[0], stack))
    }

    pub(crate) fn moved_to(&self, device: &Device) -> Self {
        let moved = |(x, y): &Pair<X, Y>| (x.moved_to(device), y.moved_to(device));
        let stacks = self.stacks.iter().map(|(support, query)| (moved(support), moved(query)));
        Self { stacks: stacks.collect() }
    }

    /// The tasks in a range that isn't empty.
    pub(crate) fn range(&self, range: Range<usize>) -> Self {
        let mut stacks = Vec::new();
        let mut first = 0;
        for (count, (support, query)) in self.stacks() {
            let (start, end) = (range.start.max(first), range.end.min(first + count));
            if start < end {
                let rows = start - first..end - first;
                let cut = |(x, y): &Pair<X, Y>| (x.rows(rows.clone()), y.rows(rows.clone()));
                stacks.push((cut(support), cut(query)));
            }
            first += count;
        }
        Self { stacks }
    }
}

/// A stack with its inputs [`lifted`](Axes::lifted).
pub(crate) fn lifted_stack<X: Examples, Y: Examples>(
    (support, query): &Stack<X, Y>,
) -> Stack<X, Y> {
    ((support.0.lifted(), support.1.clone()), (query.0.lifted(), query.1.clone()))
}

impl<X: Examples, Y: Examples> From<Task<X, Y>> for Tasks<X, Y> {
    #[track_caller]
    fn from(Task { support, query }: Task<X, Y>) -> Self {
        Self::new((support.0.stack(), support.1.stack()), (query.0.stack(), query.1.stack()))
    }
}

pub(crate) use sealed::Axes;

mod sealed {
    use burn::tensor::Slice;

    use super::*;

    /// The tensor operations that don't depend on the rank.
    pub trait Axes: Clone + std::fmt::Debug + Send + Sync + 'static {
        fn axes(&self) -> Vec<usize>;
        fn rows(&self, rows: Range<usize>) -> Self;
        /// Every `step`th row, starting at `first`.
        fn every(&self, step: usize, first: usize) -> Self;
        fn followed_by(self, other: Self) -> Self;
        fn moved_to(&self, device: &Device) -> Self;
        fn plain(self) -> Self;
        /// On an autodiff device, where the layers that it passes through train.
        fn lifted(&self) -> Self;
    }

    impl<const D: usize, K> Axes for Tensor<D, K>
    where
        K: burn::tensor::kind::Autodiff + 'static,
        Self: Send + Sync,
    {
        fn axes(&self) -> Vec<usize> {
            self.dims().to_vec()
        }

        fn rows(&self, rows: Range<usize>) -> Self {
            self.clone().narrow(0, rows.start, rows.len())
        }

        fn every(&self, step: usize, first: usize) -> Self {
            self.clone().slice_dim(0, Slice::new(first as isize, None, step as isize))
        }

        fn followed_by(self, other: Self) -> Self {
            Tensor::cat(vec![self, other], 0)
        }

        fn moved_to(&self, device: &Device) -> Self {
            self.clone().to_device(device)
        }

        fn plain(self) -> Self {
            self.without_autodiff()
        }

        fn lifted(&self) -> Self {
            self.clone().without_autodiff().autodiff()
        }
    }
}

macro_rules! examples {
    ($($rank:literal => $stacked:literal),*) => {$(
        examples!(@one $rank, $stacked, Float);
        examples!(@one $rank, $stacked, Int);
    )*};
    (@one $rank:literal, $stacked:literal, $kind:ty) => {
        impl Examples for Tensor<$rank, $kind> {
            type Stacked = Tensor<$stacked, $kind>;

            fn unstack(stack: Self::Stacked) -> Self {
                stack.squeeze_dim(0)
            }

            fn stack(self) -> Self::Stacked {
                self.unsqueeze_dim(0)
            }
        }
    };
}
examples!(1 => 2, 2 => 3, 3 => 4, 4 => 5, 5 => 6);
