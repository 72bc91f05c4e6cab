//! Tasks, alone and stacked into meta-batches.

use std::ops::Range;
use std::sync::OnceLock;

use burn::prelude::*;
use reburn_diff::tree;

use crate::error::{ensure, or_panic};
use crate::examples::{device_of, leading_axes, plain_data};
use crate::limit::excess;
use crate::objective::Census;
use crate::{Error, ExampleTree};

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
/// Tasks of one size are stacked, and computed together under `vmap`. [`padded`](Self::padded)
/// brings tasks to one size, and [`chain`](Self::chain) adds a stack of any other. Each task weighs
/// the same.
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
pub struct Tasks<X: ExampleTree, Y: ExampleTree> {
    stacks: Vec<Stack<X, Y>>,
}

/// Tasks of one size, or padded to one.
#[derive(Clone, Debug)]
pub(crate) struct Stack<X: ExampleTree, Y: ExampleTree> {
    pub count: usize,
    /// The support sets, then the query sets.
    pub sets: [Pair<X, Y>; 2],
    /// The rows of one support set and of one query set, padding included.
    pub rows: [usize; 2],
    /// How many of those are real in each task, if it is padded. Copies of the last follow them.
    pub sizes: Option<Vec<[usize; 2]>>,
    /// Each task's labels, once they are known. Reading them waits for the device.
    pub census: OnceLock<Vec<Census>>,
    /// The top of the range, if each task's number of ways was drawn from one.
    pub most_ways: Option<usize>,
}

type Pair<X, Y> = (<X as ExampleTree>::Batched, <Y as ExampleTree>::Batched);

const SETS: [&str; 2] = ["support", "query"];

impl<X: ExampleTree, Y: ExampleTree> Tasks<X, Y> {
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
    pub fn new(support: (X::Batched, Y::Batched), query: (X::Batched, Y::Batched)) -> Self {
        or_panic(Self::try_new(support, query))
    }

    /// Like [`new`](Self::new).
    ///
    /// # Errors
    ///
    /// If the tensors disagree about the number of tasks or examples, or there are none.
    pub fn try_new(
        support: (X::Batched, Y::Batched),
        query: (X::Batched, Y::Batched),
    ) -> Result<Self, Error> {
        Stack::new([support, query]).map(Self::of)
    }

    /// Stacks tasks of one size. [`ExampleTree`] has an example.
    ///
    /// # Panics
    ///
    /// Where [`try_stack`](Self::try_stack) fails.
    #[track_caller]
    pub fn stack(tasks: impl IntoIterator<Item = Task<X, Y>>) -> Self {
        or_panic(Self::try_stack(tasks))
    }

    /// Like [`stack`](Self::stack).
    ///
    /// # Errors
    ///
    /// If there are no tasks, their shapes differ, or one's tensors disagree about the number of
    /// examples.
    pub fn try_stack(tasks: impl IntoIterator<Item = Task<X, Y>>) -> Result<Self, Error> {
        let joined = Joined::new("Tasks::stack", tasks)?;
        let (sizes, first) = (&joined.sizes, joined.sizes[0]);
        if let Some(index) = sizes.iter().position(|size| *size != first) {
            return Err(Error::Tasks(format!(
                "Tasks::stack: task {index} has {:?} support and query examples, but the first has \
                 {first:?}; use `Tasks::padded`, or `chain`",
                sizes[index]
            )));
        }
        Stack::split(joined.sets, sizes.len()).map(Self::of)
    }

    /// Stacks tasks of up to `support_rows` and `query_rows` examples, so that they share one program.
    ///
    /// Padding changes no loss, gradient or score, also with burn's batch norm. A model must not mix
    /// its examples in any other way, such as by attention between them. A loss that can't see a
    /// [`Mask`](crate::Mask), or an [`Algorithm`](crate::Algorithm) of your own, gets each task
    /// without its padding, and so has a program for each size.
    ///
    /// ```
    /// use burn::prelude::*;
    /// use reburn_meta::{Task, Tasks};
    ///
    /// let points = |count| Tensor::<2>::ones([count, 1], &Device::flex());
    /// let set = |count| (points(count), points(count));
    /// let tasks = Tasks::padded([3, 10].map(|shots| Task { support: set(shots), query: set(5) }), 10, 5);
    /// assert_eq!(tasks.get(0).support.0.dims(), [3, 1]);
    /// ```
    ///
    /// # Panics
    ///
    /// Where [`try_padded`](Self::try_padded) fails.
    #[track_caller]
    pub fn padded(
        tasks: impl IntoIterator<Item = Task<X, Y>>,
        support_rows: usize,
        query_rows: usize,
    ) -> Self {
        or_panic(Self::try_padded(tasks, support_rows, query_rows))
    }

    /// Like [`padded`](Self::padded).
    ///
    /// # Errors
    ///
    /// If there are no tasks, one has too many examples, their examples differ in shape, or they
    /// would be past the memory limit.
    pub fn try_padded(
        tasks: impl IntoIterator<Item = Task<X, Y>>,
        support_rows: usize,
        query_rows: usize,
    ) -> Result<Self, Error> {
        let (Joined { sets, sizes }, rows) =
            (Joined::new("Tasks::padded", tasks)?, [support_rows, query_rows]);
        let pad = |set: usize| {
            let (name, rows, tensors) = (SETS[set], rows[set], tree::inspect(&sets[set]));
            let bytes =
                |it: &tree::TensorInfo| it.dtype.size() * it.shape[1..].iter().product::<usize>();
            let row = tensors.iter().map(bytes).sum::<usize>() + size_of::<i64>();
            if let Some(excess) = excess(&[sizes.len(), rows, row]) {
                return Err(Error::Tasks(format!(
                    "Tasks::padded: {name} sets of {rows} rows {excess}; pad to fewer"
                )));
            }
            let (mut indices, mut first) = (Vec::new(), 0);
            for (index, size) in sizes.iter().map(|size| size[set]).enumerate() {
                ensure!(
                    size <= rows,
                    Tasks,
                    "Tasks::padded: task {index} has {size} {name} examples, but there are {rows} \
                     rows; pad to at least {size}"
                );
                indices.extend((0..rows).map(|row| (first + row.min(size - 1)) as i64));
                first += size;
            }
            Ok(tree::select(&sets[set], Tensor::from_data(&indices[..], &tensors[0].device)))
        };
        let stack = Stack::split([pad(0)?, pad(1)?], sizes.len())?;
        Ok(Self::of(Stack { sizes: Some(sizes), ..stack }))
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
        self.stacks.iter().map(|stack| stack.count).sum()
    }

    /// One task, without any padding.
    ///
    /// # Panics
    ///
    /// If `index` is not below [`len`](Self::len).
    #[track_caller]
    pub fn get(&self, index: usize) -> Task<X, Y> {
        let len = self.len();
        assert!(index < len, "Tasks::get: there is no task {index} among {len} tasks");
        let [support, query] = self.range(index..index + 1).stacks[0].first();
        Task { support, query }
    }

    pub(crate) fn of(stack: Stack<X, Y>) -> Self {
        Self { stacks: vec![stack] }
    }

    pub(crate) fn stacks(&self) -> &[Stack<X, Y>] {
        &self.stacks
    }

    pub(crate) fn moved_to(&self, device: &Device) -> Self {
        let moved =
            |it: &Stack<X, Y>| Stack { sets: tree::to_device(&it.sets, device), ..it.clone() };
        Self { stacks: self.stacks.iter().map(moved).collect() }
    }

    /// The tasks in a range that isn't empty.
    pub(crate) fn range(&self, range: Range<usize>) -> Self {
        let mut stacks = Vec::new();
        let mut first = 0;
        for stack in &self.stacks {
            let (start, end) = (range.start.max(first), range.end.min(first + stack.count));
            stacks.extend((start < end).then(|| stack.range(start - first..end - first)));
            first += stack.count;
        }
        Self { stacks }
    }
}

impl<X: ExampleTree, Y: ExampleTree> From<Task<X, Y>> for Tasks<X, Y> {
    #[track_caller]
    fn from(task: Task<X, Y>) -> Self {
        Self::stack([task])
    }
}

impl<X: ExampleTree, Y: ExampleTree> Stack<X, Y> {
    pub fn new(sets: [Pair<X, Y>; 2]) -> Result<Self, Error> {
        let axes =
            |set: usize| leading_axes(|| format!("Tasks::new: the {} set", SETS[set]), &sets[set]);
        let ([count, shots], [others, queries]) = (axes(0)?, axes(1)?);
        ensure!(
            count == others,
            Tasks,
            "Tasks::new: there are {count} support sets and {others} query sets; give each task one \
             of both"
        );
        let (sets, rows) = (plain_data(&sets), [shots, queries]);
        Ok(Self { count, sets, rows, sizes: None, census: OnceLock::new(), most_ways: None })
    }

    /// From the rows of `count` support sets, and those of as many query sets.
    pub fn split(sets: [(X, Y); 2], count: usize) -> Result<Self, Error> {
        Self::new(sets.map(|(inputs, targets)| (inputs.in_tasks(count), targets.in_tasks(count))))
    }

    /// One task as a stack of its own size.
    pub fn unpadded(&self, index: usize) -> Self {
        let one = self.range(index..index + 1);
        let exact = Self::split(one.first(), 1).expect("a task of a stack makes a stack");
        Self { census: one.census, ..exact }
    }

    /// The fewest real rows that a support set has.
    pub fn fewest_shots(&self) -> usize {
        self.sizes.iter().flatten().map(|size| size[0]).min().unwrap_or(self.rows[0])
    }

    /// `[tasks, rows]`: which rows of the support sets or query sets are real, if not all need be.
    pub fn real_rows(&self, set: usize) -> Option<Tensor<2, Bool>> {
        let (rows, sizes) = (self.rows[set], self.sizes.as_ref()?);
        let real = sizes.iter().flat_map(|size| (0..rows).map(move |row| row < size[set]));
        let real = TensorData::new(real.collect(), [self.count, rows]);
        Some(Tensor::from_data(real, &device_of(&self.sets[set])?))
    }

    fn range(&self, range: Range<usize>) -> Self {
        let census = self.census.get().map(|census| census[range.clone()].to_vec());
        Self {
            count: range.len(),
            sets: tree::slice(&self.sets, range.clone()),
            sizes: self.sizes.as_ref().map(|sizes| sizes[range].to_vec()),
            census: census.map_or_else(OnceLock::new, OnceLock::from),
            ..*self
        }
    }

    /// The first task's sets, without their padding.
    fn first(&self) -> [(X, Y); 2] {
        [0, 1].map(|set| {
            let padded = tree::unstack(&self.sets[set]).swap_remove(0);
            match &self.sizes {
                Some(sizes) => tree::slice(&padded, ..sizes[0][set]),
                None => padded,
            }
        })
    }
}

/// The examples of some tasks, one task after another.
struct Joined<X, Y> {
    /// Those of the support sets, and those of the query sets.
    sets: [(X, Y); 2],
    sizes: Vec<[usize; 2]>,
}

impl<X: ExampleTree, Y: ExampleTree> Joined<X, Y> {
    fn new(name: &str, tasks: impl IntoIterator<Item = Task<X, Y>>) -> Result<Self, Error> {
        let (mut sets, mut sizes) = ([Vec::new(), Vec::new()], Vec::new());
        for (index, Task { support, query }) in tasks.into_iter().enumerate() {
            let mut size = [0; 2];
            for (set, pair) in [support, query].into_iter().enumerate() {
                [size[set]] =
                    leading_axes(|| format!("{name}: task {index}'s {} set", SETS[set]), &pair)?;
                sets[set].push(pair);
            }
            sizes.push(size);
        }
        ensure!(!sizes.is_empty(), Tasks, "{name}: there are no tasks; give at least one");
        let join = |set: usize| {
            tree::try_cat(&plain_data(&sets[set])).map_err(|error| {
                Error::Tasks(format!("{name}: the {} sets can't be joined: {error}", SETS[set]))
            })
        };
        Ok(Self { sets: [join(0)?, join(1)?], sizes })
    }
}
