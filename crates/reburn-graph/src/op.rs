//! The primitives.
//!
//! Nothing broadcasts implicitly, and no primitive merges the axis that `vmap` adds with another,
//! so an engine can always see which rows are independent.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::{Array, Axes, Composite, Control, Numeric, Scalar};

/// What a node computes. Sizes that an operation doesn't state are those of its results' types.
///
/// An operation has one result, unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// An argument of the graph.
    Input,
    /// The same element everywhere.
    Fill(Scalar),
    /// Each element's position along an axis.
    Iota {
        /// The axis that is counted.
        axis: usize,
    },
    /// A table of values.
    Constant(Arc<Array>),

    /// An elementwise function of one operand.
    Unary(Unary),
    /// An elementwise function of two operands of one type.
    Binary(Binary),
    /// An elementwise comparison of two operands of one type.
    Compare(Compare),
    /// `(mask, a, b)`: `a` where the mask holds and `b` elsewhere, all of one shape.
    Select,
    /// Conversion to the output's element type, as by [`scalar::cast`](crate::scalar::cast).
    Cast,
    /// The identity, with a derivative of zero.
    StopGradient,

    /// The same elements in row-major order.
    Reshape,
    /// Output axis `i` is the operand's axis `axes[i]`.
    Permute(Axes),
    /// Repeats axes of length one. The rank stays.
    Broadcast,
    /// Reverses these axes.
    Flip(Axes),
    /// `out[i] = x[start + i * step]` along each axis.
    Slice(SmallVec<[Span; 4]>),
    /// The transpose of `Slice`: `out[start + i * step] = x[i]`, and zero elsewhere.
    Pad(SmallVec<[Span; 4]>),
    /// Joins one or more operands.
    Concat {
        /// The axis along which they are joined.
        axis: usize,
    },
    /// Sliding windows, from which convolution and pooling are built. Each windowed axis becomes
    /// the window's position, and gains an axis at the end for the offset within the window.
    /// Elements outside the operand are zero.
    Unfold(SmallVec<[Window; 2]>),
    /// The transpose of `Unfold`: adds each window back where it came from.
    Fold(SmallVec<[Window; 2]>),

    /// Reduces these axes, in increasing order, to length one.
    Reduce(Reduction, Axes),
    /// The position of the first extreme along an axis, which keeps length one. NaN is extreme.
    ArgExtreme(Extreme, usize),
    /// `x -> (values, positions)`: an axis sorted stably, with NaN as the largest value, and where
    /// along it each value was.
    Sort {
        /// The axis that is sorted.
        axis: usize,
        /// Whether the largest value comes first.
        descending: bool,
    },
    /// Inclusive running sums.
    CumSum {
        /// The axis that is summed.
        axis: usize,
    },
    /// A product of two operands: every matrix product, in any layout. In place, its labels would
    /// double the size of every node.
    Contract(Arc<Contraction>),
    /// A factorisation, solve or Fourier transform on the last two axes. It may have several results.
    Numeric(Numeric),

    /// `(x, indices)`: `out[.., i, ..] = x[.., indices[.., i, ..], ..]`. The output has the shape
    /// of `indices`. On each other axis `x` has their length, or length one and is then shared.
    /// An index out of range is an error at run time.
    Gather {
        /// The axis that is indexed.
        axis: usize,
    },
    /// `(updates, indices)`, of one shape: combines each update into the element that `Gather`
    /// would read. Elements with no update hold the reduction's identity.
    Scatter {
        /// The axis that is indexed.
        axis: usize,
        /// How updates of one element are combined.
        reduction: Reduction,
    },

    /// `(operands.., defined..) -> defined..`: says that the values which a decomposition defined are
    /// this function of the operands. Engines never meet it.
    Composite(Arc<Composite>),
    /// `operands.. -> results..`: a composite that an engine has chosen to compute itself. Transforms
    /// never meet it.
    Kernel(Arc<Composite>),

    /// An operation with graphs of its own, and any number of outputs.
    Control(Control),
}

impl Op {
    /// Whether each output element depends on the operands' elements at its own position only.
    pub fn is_elementwise(&self) -> bool {
        use Op::{Binary, Cast, Compare, Select, StopGradient, Unary};
        matches!(self, Unary(_) | Binary(_) | Compare(_) | Select | Cast | StopGradient)
    }
}

/// Elementwise functions of one operand. [`scalar::unary`](crate::scalar::unary) defines them.
///
/// `Neg`, `Abs` and `Sign` take integers too, `Not` takes integers and booleans only, and the
/// others take floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Unary {
    Neg,
    Abs,
    /// Zero for NaN, as in burn.
    Sign,
    Not,
    Recip,
    Sqrt,
    Exp,
    Log,
    Log1p,
    Tanh,
    Sigmoid,
    /// `ln(1 + eˣ)`, accurate in both tails.
    Softplus,
    Erf,
    Sin,
    Cos,
    Tan,
    Sinh,
    Cosh,
    Asin,
    Acos,
    Atan,
    Asinh,
    Acosh,
    Atanh,
    Floor,
    Ceil,
    /// Halves round to even.
    Round,
    Trunc,
}

/// Elementwise functions of two operands. [`scalar::binary`](crate::scalar::binary) defines them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers truncate, and give zero for a zero divisor.
    Div,
    /// The remainder with the divisor's sign.
    Rem,
    /// A negative base is fine with a whole exponent.
    Pow,
    Atan2,
    /// Keeps NaN. At a tie the derivative is the first operand's.
    Max,
    /// Keeps NaN. At a tie the derivative is the first operand's.
    Min,
    And,
    Or,
    Xor,
    /// Engines need agree only on amounts from zero to below the type's width.
    Shl,
    /// Arithmetic for signed types, with amounts as for `Shl`.
    Shr,
    /// `(key, counter)`, both `U32`: the counter-based generator [`scalar::mix`](crate::scalar::mix).
    Mix,
}

/// Comparisons. Swap the operands for the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
}

/// Ways to combine numbers. `Max` and `Min` keep NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    Max,
    Min,
}

impl Reduction {
    /// The function that combines two elements.
    pub fn binary(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Max => Binary::Max,
            Self::Min => Binary::Min,
        }
    }
}

/// An end of the number line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Extreme {
    Max,
    Min,
}

/// Evenly spaced positions along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    /// The first position.
    pub start: usize,
    /// The distance between positions, at least one.
    pub step: usize,
}

impl Span {
    /// Every position.
    pub const ALL: Self = Self { start: 0, step: 1 };
}

/// Windows along one axis: offset `k` of window `i` is at `i * stride + k * dilation - padding`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The axis that the window slides along.
    pub axis: usize,
    /// The elements in a window.
    pub size: usize,
    /// The distance between windows.
    pub stride: usize,
    /// The distance between a window's elements.
    pub dilation: usize,
    /// How far the first window starts before the axis.
    pub padding: usize,
}

/// A label for each axis of a product, as in einsum.
///
/// Each label stands in two or three of the lists, at most once in each, and always for the same
/// length. A label that `out` lacks is summed over.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Contraction {
    /// The labels of the first operand.
    pub lhs: Axes,
    /// The labels of the second operand.
    pub rhs: Axes,
    /// The labels of the result.
    pub out: Axes,
}

impl Contraction {
    /// A contraction from its three lists.
    pub fn new(lhs: &[usize], rhs: &[usize], out: &[usize]) -> Self {
        Self { lhs: lhs.into(), rhs: rhs.into(), out: out.into() }
    }

    /// The lengths of the axes that are summed over, given the first operand's shape.
    pub fn summed(&self, lhs: &[usize]) -> impl Iterator<Item = usize> {
        let axes = self.lhs.iter().zip(lhs);
        axes.filter(|(label, _)| !self.out.contains(label)).map(|(_, &len)| len)
    }

    /// A label that no list holds.
    pub fn fresh_label(&self) -> usize {
        self.lhs.iter().chain(&self.rhs).max().map_or(0, |label| label + 1)
    }
}
