//! Instructions on views of buffers.
//!
//! Within a block, every write to a buffer comes before every read of it.

use std::sync::Arc;

use reburn_graph::{Array, Binary, Compare, DType, Extreme, Reduction, Scalar, Type, Unary};
use reburn_numeric::{Kernel, Layout};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::view::{Dim, View};
use crate::winograd::Winograd;

/// How elements are stored. Every integer type is widened, as in [`Array`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Elem {
    F16,
    BF16,
    F32,
    F64,
    Int,
    Bool,
}

impl Elem {
    /// How elements of this type are stored.
    #[inline]
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            DType::F64 => Self::F64,
            DType::F32 => Self::F32,
            DType::F16 => Self::F16,
            DType::BF16 => Self::BF16,
            _ => Self::Int,
        }
    }

    /// The bytes of one element.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::F64 | Self::Int => 8,
        }
    }

    /// Whether it is `F32` or `F64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether it is `F16` or `BF16`, which are only copied, and cast from and to `F32`.
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }
}

/// The name of a buffer of one plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(u32);

impl BufferId {
    /// Its place in a side table with an entry for each buffer.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A run of elements.
#[derive(Debug)]
pub struct Buffer {
    /// How they are stored.
    pub elem: Elem,
    /// How many there are, saturating.
    pub count: usize,
    /// Where they are.
    pub home: Home,
    /// How many blocks enclose the one that owns it.
    pub depth: usize,
}

impl Buffer {
    /// Its size, saturating.
    pub fn bytes(&self) -> usize {
        self.count.saturating_mul(self.elem.size())
    }
}

/// Where a buffer's elements are.
#[derive(Debug)]
pub enum Home {
    /// In working memory.
    Arena,
    /// In this argument.
    Input(usize),
    /// In this result.
    Output(usize),
    /// In this result, which is allocated as zeros. No instruction touches it.
    Zeros(usize),
    /// In a constant array.
    Table(Arc<Array>),
    /// Nowhere: it is this one element.
    Scalar(Scalar),
    /// Wherever the enclosing loop points it.
    Cursor,
}

/// The buffers of one plan.
#[derive(Debug, Default)]
pub struct Buffers(Vec<Buffer>);

impl Buffers {
    pub(crate) fn push(&mut self, buffer: Buffer) -> BufferId {
        self.0.push(buffer);
        BufferId(u32::try_from(self.0.len() - 1).expect("a program has fewer than 2³² buffers"))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Each buffer, in the order of [`BufferId::index`].
    pub fn iter(&self) -> impl Iterator<Item = &Buffer> {
        self.0.iter()
    }

    /// Whether row-major order visits the view's whole buffer from start to end.
    pub(crate) fn is_whole(&self, view: &View) -> bool {
        view.offset == 0 && view.count() == self[view.buffer].count && view.is_contiguous()
    }
}

impl std::ops::Index<BufferId> for Buffers {
    type Output = Buffer;

    #[inline]
    fn index(&self, id: BufferId) -> &Buffer {
        &self.0[id.index()]
    }
}

impl std::ops::IndexMut<BufferId> for Buffers {
    fn index_mut(&mut self, id: BufferId) -> &mut Buffer {
        &mut self.0[id.index()]
    }
}

/// A function of the elements at one position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Func {
    /// The one operand.
    Copy,
    /// A function of one operand.
    Unary(Unary),
    /// A function of two operands.
    Binary(Binary),
    /// A comparison of two operands.
    Compare(Compare),
    /// `(mask, x, y)`: `x` where the mask holds, and `y` elsewhere.
    Select,
    /// `(a, b, x, y)`: `x` where `a` and `b` compare so and `y` elsewhere, with no mask in memory.
    Choose(Compare),
    /// `(a, x)`: zero where `a <= 0` and `x` elsewhere, which is ReLU and each of its derivatives.
    Gate,
    /// Two or three operations at once. Only an engine writes this.
    Pair(Pair),
    /// To the result's kind of element.
    Cast,
    /// An integer cut down to the range of this type.
    Wrap(DType),
    /// The position itself, counted from zero. It has no operand.
    Iota,
    /// `(indices, table)`: the element that is so many steps along this axis from the table's.
    /// Both it and `Scatter` move whole contiguous rows, at indices that an [`Other::Check`] passed.
    Gather(Dim),
    /// `(indices, x)`: `x`, added so many steps along this axis from the result's element.
    Scatter(Dim),
}

/// Sums, differences and products in one pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pair {
    /// `(a ∘ b) • c`
    Left(Binary, Binary),
    /// `c - (a ∘ b)`
    From(Binary),
    /// `a b ∘ c d`
    Products(Binary),
}

/// What happens to the elements that an instruction's result already holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// They are replaced.
    Set,
    /// The result's view repeats elements along its axes of stride zero only. A long sum of `F32`
    /// terms has an `F64` result.
    Reduce(Reduction),
    /// Adds to a view whose windows may overlap anywhere.
    Overlap,
}

/// An elementwise instruction. Each view is a walk of the same number of elements.
#[derive(Clone, Debug)]
pub struct Map {
    /// What it computes.
    pub func: Func,
    /// Its operands.
    pub args: Vec<View>,
    /// Where its result goes.
    pub out: View,
    /// What happens to what is there.
    pub write: Write,
}

/// Elementwise instructions that run together, a block of elements at a time.
#[derive(Clone, Debug)]
pub struct Loop {
    /// In the order that they run.
    pub maps: Vec<Map>,
    /// The element counts at which some view jumps, rising to the total. Each divides the next.
    pub breaks: Breaks,
}

/// See [`Loop::breaks`].
pub type Breaks = SmallVec<[usize; 6]>;

/// An operation on each line along one axis.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum LineOp {
    ArgExtreme(Extreme),
    ArgSort { descending: bool },
    CumSum,
}

/// A buffer that a loop moves through another.
#[derive(Clone, Debug)]
pub struct Cursor {
    /// The buffer that stands for the current position.
    pub buffer: BufferId,
    /// Where it starts.
    pub base: View,
    /// The elements that it moves for each trip or tile.
    pub step: isize,
    /// The elements that it moves for each thread.
    pub lane_step: isize,
}

/// Two buffers that trade places after each trip. The first has the first and the last value.
#[derive(Clone, Debug)]
pub struct Carry {
    /// The two buffers.
    pub homes: [BufferId; 2],
    /// The cursors through which the body reads and writes them.
    pub cursors: [BufferId; 2],
}

/// The part of the arena in which each thread keeps the values of its tile.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scratch {
    /// The first thread's first byte. The others follow it.
    pub start: usize,
    /// The bytes that each thread has.
    pub bytes: usize,
}

/// Instructions, in the order that they run.
pub type Block = Vec<Instr>;

/// One instruction.
#[derive(Clone, Debug)]
pub enum Instr {
    /// Lowering writes these, and fusion turns them all into loops.
    Map(Map),
    /// Fused maps.
    Loop(Loop),
    /// Anything else.
    Other(Box<Other>),
}

/// The instructions that are never fused.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Other {
    /// A copy between views whose last two axes have strides `(_, 1)` and `(1, _)`.
    Transpose { from: View, to: View },
    /// `c = a · b` on views of one shape, summed where `c` has stride zero. Along the last axis
    /// `a` repeats and `c` is contiguous. So is `b`, unless the kernel is to transpose it as it goes.
    Product { a: View, b: View, c: View, write: Write },
    /// A step of a convolution by 3×3 filters.
    Winograd(Winograd),
    /// Fails unless each of the indices is below `len`, and not negative.
    Check { indices: View, len: usize },
    /// The line is the last axis. The others are shared.
    Lines { op: LineOp, x: View, out: View },
    /// Reads `table` at `indices`, or with a reduction combines `values` into it. The views have
    /// one shape, and an index moves along `axis` from the element that `table` shows.
    Index { table: View, axis: Dim, indices: View, values: View, scatter: Option<Reduction> },
    /// A kernel on dense matrices that lie one after another. Its results are row-major.
    Numeric { kernel: Kernel, args: Vec<(View, Layout)>, results: Vec<View> },
    /// Calls the host function in `slot`, on dense arrays of these types.
    Callback { slot: usize, args: Vec<(View, Type)>, results: Vec<(View, Type)> },
    /// The first branch if `predicate` holds, and otherwise the second.
    Cond { predicate: View, branches: [Block; 2] },
    /// `trips` runs of `body`, or with a condition as many as it allows.
    Repeat {
        trips: usize,
        condition: Option<(Block, View)>,
        cursors: Vec<Cursor>,
        carries: Vec<Carry>,
        body: Block,
    },
    /// `count` runs of `body` and then one of `rest`, spread over `lanes` threads. With one lane it
    /// has no scratch, and each instruction may use threads by itself.
    Tiles {
        count: usize,
        lanes: usize,
        /// Set when buffers are placed.
        scratch: Scratch,
        cursors: Vec<Cursor>,
        body: Block,
        rest: Block,
    },
}

impl Instr {
    /// The buffer that the instruction exists to write, if it has no other effect.
    pub(crate) fn result(&self) -> Option<BufferId> {
        match self {
            Self::Map(map) => Some(map.out.buffer),
            Self::Loop(_) => None,
            Self::Other(other) => match &**other {
                Other::Transpose { to: out, .. }
                | Other::Product { c: out, .. }
                | Other::Winograd(Winograd { out, .. })
                | Other::Lines { out, .. } => Some(out.buffer),
                _ => None,
            },
        }
    }

    /// Visits each other buffer that it touches, outside its blocks.
    pub(crate) fn operands(&self, visit: &mut impl FnMut(BufferId)) {
        let other = match self {
            Self::Map(map) => return map.args.iter().for_each(|arg| visit(arg.buffer)),
            Self::Loop(group) => {
                let views = group.maps.iter().flat_map(|map| map.args.iter().chain([&map.out]));
                return views.for_each(|view| visit(view.buffer));
            }
            Self::Other(other) => &**other,
        };
        let mut views = |views: &[&View]| views.iter().for_each(|view| visit(view.buffer));
        match other {
            Other::Check { indices: x, .. }
            | Other::Transpose { from: x, .. }
            | Other::Lines { x, .. }
            | Other::Cond { predicate: x, .. } => views(&[x]),
            Other::Product { a, b, .. } => views(&[a, b]),
            Other::Winograd(step) => step.args.iter().for_each(|view| views(&[view])),
            Other::Index { table, indices, values, .. } => views(&[table, indices, values]),
            Other::Numeric { args, results, .. } => {
                args.iter().map(|(view, _)| view).chain(results).for_each(|view| views(&[view]));
            }
            Other::Callback { args, results, .. } => {
                args.iter().chain(results).for_each(|(view, _)| views(&[view]));
            }
            Other::Tiles { cursors, .. } => cursors.iter().for_each(|at| views(&[&at.base])),
            Other::Repeat { condition, cursors, carries, .. } => {
                condition.iter().for_each(|(_, predicate)| views(&[predicate]));
                cursors.iter().for_each(|at| views(&[&at.base]));
                carries.iter().flat_map(|carry| carry.homes).for_each(visit);
            }
        }
    }

    /// Visits each buffer that it or its blocks write, through a cursor too.
    pub(crate) fn writes(&self, visit: &mut dyn FnMut(BufferId)) {
        self.result().into_iter().for_each(&mut *visit);
        let other = match self {
            Self::Map(_) => return,
            Self::Loop(group) => return group.maps.iter().for_each(|map| visit(map.out.buffer)),
            Self::Other(other) => &**other,
        };
        let mut moving: &[Cursor] = &[];
        match other {
            Other::Transpose { .. } | Other::Product { .. } | Other::Check { .. } => {}
            Other::Winograd(_) | Other::Lines { .. } | Other::Cond { .. } => {}
            Other::Index { values: out, scatter: None, .. } | Other::Index { table: out, .. } => {
                visit(out.buffer);
            }
            Other::Numeric { results, .. } => results.iter().for_each(|out| visit(out.buffer)),
            Other::Callback { results, .. } => {
                results.iter().for_each(|(out, _)| visit(out.buffer))
            }
            Other::Tiles { cursors, .. } => moving = cursors,
            Other::Repeat { cursors, carries, .. } => {
                carries.iter().flat_map(|carry| carry.homes).for_each(&mut *visit);
                moving = cursors;
            }
        }
        let bases: FxHashMap<_, _> = moving.iter().map(|at| (at.buffer, at.base.buffer)).collect();
        for instr in self.blocks().flatten() {
            instr.writes(&mut |buffer| visit(bases.get(&buffer).copied().unwrap_or(buffer)));
        }
    }

    /// Visits every view that it has, in its blocks too.
    pub(crate) fn views_mut(&mut self, visit: &mut dyn FnMut(&mut View)) {
        let mut of_map =
            |map: &mut Map| map.args.iter_mut().chain([&mut map.out]).for_each(&mut *visit);
        let other = match self {
            Self::Map(map) => return of_map(map),
            Self::Loop(group) => return group.maps.iter_mut().for_each(of_map),
            Self::Other(other) => &mut **other,
        };
        let views: SmallVec<[&mut View; 3]> = match other {
            Other::Check { indices: x, .. } | Other::Cond { predicate: x, .. } => smallvec![x],
            Other::Transpose { from: x, to: out } | Other::Lines { x, out, .. } => {
                smallvec![x, out]
            }
            Other::Product { a, b, c, .. } => smallvec![a, b, c],
            Other::Winograd(step) => step.args.iter_mut().chain([&mut step.out]).collect(),
            Other::Index { table, indices, values, .. } => smallvec![table, indices, values],
            Other::Numeric { args, results, .. } => {
                args.iter_mut().map(|(view, _)| view).chain(results).collect()
            }
            Other::Callback { args, results, .. } => {
                args.iter_mut().chain(results).map(|(view, _)| view).collect()
            }
            Other::Tiles { cursors, .. } => cursors.iter_mut().map(|at| &mut at.base).collect(),
            Other::Repeat { condition, cursors, .. } => {
                let predicate = condition.iter_mut().map(|(_, predicate)| predicate);
                cursors.iter_mut().map(|at| &mut at.base).chain(predicate).collect()
            }
        };
        views.into_iter().for_each(&mut *visit);
        self.blocks_mut().flatten().for_each(|instr| instr.views_mut(visit));
    }

    /// The blocks that it holds.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = &Block> {
        let other = if let Self::Other(other) = self { Some(&**other) } else { None };
        let blocks = match other {
            Some(Other::Cond { branches, .. }) => branches.each_ref().map(Some),
            Some(Other::Repeat { condition, body, .. }) => {
                [condition.as_ref().map(|(block, _)| block), Some(body)]
            }
            Some(Other::Tiles { body, rest, .. }) => [Some(body), Some(rest)],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    /// The same blocks, to be rewritten.
    pub(crate) fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        let other = if let Self::Other(other) = self { Some(&mut **other) } else { None };
        let blocks = match other {
            Some(Other::Cond { branches, .. }) => branches.each_mut().map(Some),
            Some(Other::Repeat { condition, body, .. }) => {
                [condition.as_mut().map(|(block, _)| block), Some(body)]
            }
            Some(Other::Tiles { body, rest, .. }) => [Some(body), Some(rest)],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    /// Visits every buffer that it touches, in its blocks too.
    pub(crate) fn accesses(&self, visit: &mut impl FnMut(BufferId)) {
        self.result().into_iter().for_each(&mut *visit);
        self.operands(visit);
        self.blocks().flatten().for_each(|instr| instr.accesses(visit));
    }
}
