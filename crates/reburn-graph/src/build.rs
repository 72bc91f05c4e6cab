//! Builder methods: each appends a primitive, or a short composition, and works out its type.
//!
//! Elementwise methods broadcast operands of one rank against each other.

use std::ops::Range;
use std::sync::Arc;

use smallvec::smallvec;

use crate::constant::Folding;
use crate::rely::Element;
use crate::{
    Array, Axes, Binary, Compare, Contraction, DType, Extreme, Graph, Op, Reduction, Scalar, Shape,
    Span, Type, Unary, Value, Window,
};

/// Constants.
impl Graph {
    /// `scalar` everywhere, converted to the type's elements.
    pub fn fill(&mut self, scalar: impl Element, ty: Type) -> Value {
        self.push(Op::Fill(Folding::Convert(ty.dtype).fold(&[scalar.into_fill()])), &[], ty)
    }

    /// `scalar` everywhere, in the type of `like`.
    pub fn fill_like(&mut self, scalar: impl Element, like: Value) -> Value {
        self.fill(scalar, self.ty(like).clone())
    }

    /// Each element's position along `axis`.
    pub fn iota(&mut self, axis: usize, ty: Type) -> Value {
        let mut line = Type { dtype: ty.dtype, shape: smallvec![1; ty.rank()] };
        line.shape[axis] = ty.shape[axis];
        let line = self.push(Op::Iota { axis }, &[], line);
        self.broadcast(line, &ty.shape)
    }

    /// A table of values.
    pub fn constant(&mut self, array: Array) -> Value {
        let ty = array.ty.clone();
        self.push(Op::Constant(Arc::new(array)), &[], ty)
    }
}

/// Elementwise operations.
impl Graph {
    /// A function of each element.
    pub fn unary(&mut self, op: Unary, x: Value) -> Value {
        self.push(Op::Unary(op), &[x], self.ty(x).clone())
    }

    /// A function of each pair of elements.
    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let [a, b] = self.align([a, b]);
        self.push(Op::Binary(op), &[a, b], self.ty(a).clone())
    }

    /// A function of each element and a number.
    pub fn binary_scalar(&mut self, op: Binary, a: Value, b: impl Element) -> Value {
        let b = self.fill_like(b, a);
        self.binary(op, a, b)
    }

    /// `a + b`.
    pub fn add(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Add, a, b)
    }

    /// `a - b`.
    pub fn sub(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Sub, a, b)
    }

    /// `a * b`.
    pub fn mul(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Mul, a, b)
    }

    /// `a / b`.
    pub fn div(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Div, a, b)
    }

    /// `-x`.
    pub fn neg(&mut self, x: Value) -> Value {
        self.unary(Unary::Neg, x)
    }

    /// `x * factor`.
    pub fn scale(&mut self, x: Value, factor: f64) -> Value {
        self.binary_scalar(Binary::Mul, x, factor)
    }

    /// `x + term`.
    pub fn offset(&mut self, x: Value, term: f64) -> Value {
        self.binary_scalar(Binary::Add, x, term)
    }

    /// A comparison of each pair of elements.
    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        let [a, b] = self.align([a, b]);
        self.push(Op::Compare(op), &[a, b], self.ty(a).with_dtype(DType::Bool))
    }

    /// `a` where `mask` holds and `b` elsewhere.
    pub fn select(&mut self, mask: Value, a: Value, b: Value) -> Value {
        let [mask, a, b] = self.align([mask, a, b]);
        self.push(Op::Select, &[mask, a, b], self.ty(a).clone())
    }

    /// `x` where `mask` holds and zero elsewhere, even where `x` is not finite.
    pub fn keep(&mut self, mask: Value, x: Value) -> Value {
        let zero = self.fill_like(0.0, x);
        self.select(mask, x, zero)
    }

    /// `scalar` where `mask` holds and `x` elsewhere.
    pub fn mask_fill(&mut self, x: Value, mask: Value, scalar: impl Element) -> Value {
        let scalar = self.fill_like(scalar, x);
        self.select(mask, scalar, x)
    }

    /// `x` with another element type.
    pub fn cast(&mut self, x: Value, dtype: DType) -> Value {
        self.unless_same(Op::Cast, x, self.ty(x).with_dtype(dtype))
    }

    /// `x`, with a derivative of zero.
    pub fn stop_gradient(&mut self, x: Value) -> Value {
        if !self.dtype(x).is_float() {
            return x;
        }
        self.push(Op::StopGradient, &[x], self.ty(x).clone())
    }

    /// Broadcasts values of one rank to their common shape.
    pub fn align<const N: usize>(&mut self, values: [Value; N]) -> [Value; N] {
        let mut shape = self.ty(values[0]).shape.clone();
        for &value in &values[1..] {
            let lens = shape.iter_mut().zip(self.shape(value));
            lens.filter(|(len, _)| **len == 1).for_each(|(len, &other)| *len = other);
        }
        values.map(|value| self.broadcast(value, &shape))
    }
}

/// Operations that move elements.
impl Graph {
    /// The same elements in another shape.
    pub fn reshape(&mut self, x: Value, shape: &[usize]) -> Value {
        self.unless_same(Op::Reshape, x, Type::new(self.dtype(x), shape))
    }

    /// Repeats axes of length one.
    pub fn broadcast(&mut self, x: Value, shape: &[usize]) -> Value {
        self.unless_same(Op::Broadcast, x, Type::new(self.dtype(x), shape))
    }

    /// Adds an axis of length one.
    pub fn insert_axis(&mut self, x: Value, axis: usize) -> Value {
        let mut shape = self.ty(x).shape.clone();
        shape.insert(axis, 1);
        self.reshape(x, &shape)
    }

    /// Removes an axis of length one.
    pub fn remove_axis(&mut self, x: Value, axis: usize) -> Value {
        let mut shape = self.ty(x).shape.clone();
        shape.remove(axis);
        self.reshape(x, &shape)
    }

    /// `len` copies of `x` along a new first axis.
    pub fn repeat(&mut self, x: Value, len: usize) -> Value {
        let shape = self.ty(x).stacked(len).shape;
        let row = self.insert_axis(x, 0);
        self.broadcast(row, &shape)
    }

    /// Output axis `i` is the operand's axis `axes[i]`.
    pub fn permute(&mut self, x: Value, axes: &[usize]) -> Value {
        if axes.iter().copied().eq(0..axes.len()) {
            return x;
        }
        let shape = axes.iter().map(|&axis| self.shape(x)[axis]).collect();
        self.push(Op::Permute(axes.into()), &[x], Type { dtype: self.dtype(x), shape })
    }

    /// Moves one axis, keeping the order of the others.
    pub fn move_axis(&mut self, x: Value, from: usize, to: usize) -> Value {
        let mut axes: Axes = (0..self.ty(x).rank()).filter(|&axis| axis != from).collect();
        axes.insert(to, from);
        self.permute(x, &axes)
    }

    /// Reverses these axes.
    pub fn flip(&mut self, x: Value, axes: &[usize]) -> Value {
        if axes.is_empty() {
            return x;
        }
        self.push(Op::Flip(sorted(axes)), &[x], self.ty(x).clone())
    }

    /// The elements at a span of each axis, as many as `shape` says.
    pub fn slice(&mut self, x: Value, spans: &[Span], shape: &[usize]) -> Value {
        self.unless_same(Op::Slice(spans.into()), x, Type::new(self.dtype(x), shape))
    }

    /// A range of one axis.
    pub fn narrow(&mut self, x: Value, axis: usize, range: Range<usize>) -> Value {
        let ty = self.ty(x).with_len(axis, range.len());
        self.slice(x, &spans_from(ty.rank(), axis, range.start), &ty.shape)
    }

    /// Zeros of `shape`, with `x` at a span of each axis.
    pub fn pad(&mut self, x: Value, spans: &[Span], shape: &[usize]) -> Value {
        self.unless_same(Op::Pad(spans.into()), x, Type::new(self.dtype(x), shape))
    }

    /// Zeros before and after one axis.
    pub fn pad_axis(&mut self, x: Value, axis: usize, before: usize, after: usize) -> Value {
        let ty = self.ty(x).with_len(axis, before + self.shape(x)[axis] + after);
        self.pad(x, &spans_from(ty.rank(), axis, before), &ty.shape)
    }

    /// Joins one or more values along an axis.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Value {
        if let [only] = parts {
            return *only;
        }
        let len = parts.iter().map(|&part| self.shape(part)[axis]).sum();
        self.push(Op::Concat { axis }, parts, self.ty(parts[0]).with_len(axis, len))
    }

    /// `counts[i]` windows of `windows[i]`. See [`Op::Unfold`].
    pub fn unfold(&mut self, x: Value, windows: &[Window], counts: &[usize]) -> Value {
        let mut ty = self.ty(x).clone();
        for (window, &count) in windows.iter().zip(counts) {
            ty.shape[window.axis] = count;
            ty.shape.push(window.size);
        }
        self.push(Op::Unfold(windows.into()), &[x], ty)
    }

    /// Adds windows back into zeros of `shape`. See [`Op::Fold`].
    pub fn fold(&mut self, x: Value, windows: &[Window], shape: &[usize]) -> Value {
        self.push(Op::Fold(windows.into()), &[x], Type::new(self.dtype(x), shape))
    }

    /// The elements of `x` at `indices` along an axis. See [`Op::Gather`].
    pub fn gather(&mut self, x: Value, indices: Value, axis: usize) -> Value {
        self.push(Op::Gather { axis }, &[x, indices], self.ty(indices).with_dtype(self.dtype(x)))
    }

    /// Combines `updates` into an array of `shape`. See [`Op::Scatter`].
    pub fn scatter(
        &mut self,
        reduction: Reduction,
        updates: Value,
        indices: Value,
        axis: usize,
        shape: &[usize],
    ) -> Value {
        let ty = Type::new(self.dtype(updates), shape);
        self.push(Op::Scatter { axis, reduction }, &[updates, indices], ty)
    }

    fn unless_same(&mut self, op: Op, x: Value, ty: Type) -> Value {
        if *self.ty(x) == ty { x } else { self.push(op, &[x], ty) }
    }
}

/// Reductions and products.
impl Graph {
    /// Reduces these axes to length one.
    pub fn reduce(&mut self, reduction: Reduction, x: Value, axes: &[usize]) -> Value {
        let mut ty = self.ty(x).clone();
        let mut axes = sorted(axes);
        axes.retain(|axis| ty.shape[*axis] != 1);
        axes.iter().for_each(|&axis| ty.shape[axis] = 1);
        self.unless_same(Op::Reduce(reduction, axes), x, ty)
    }

    /// Sums these axes to length one.
    pub fn sum(&mut self, x: Value, axes: &[usize]) -> Value {
        self.reduce(Reduction::Sum, x, axes)
    }

    /// Averages these axes to length one.
    pub fn mean(&mut self, x: Value, axes: &[usize]) -> Value {
        let count: usize = axes.iter().map(|&axis| self.shape(x)[axis]).product();
        let sum = self.sum(x, axes);
        self.binary_scalar(Binary::Div, sum, Scalar::Float(count as f64))
    }

    /// Whether any element holds, as a vector of one.
    pub(crate) fn any(&mut self, mask: Value) -> Value {
        let axes: Axes = (0..self.ty(mask).rank()).collect();
        let any = self.reduce(Reduction::Max, mask, &axes);
        self.reshape(any, &[1])
    }

    /// The position of the first extreme along an axis, as integers of `dtype`.
    pub fn arg_extreme(&mut self, extreme: Extreme, x: Value, axis: usize, dtype: DType) -> Value {
        let ty = self.ty(x).with_len(axis, 1).with_dtype(dtype);
        self.push(Op::ArgExtreme(extreme, axis), &[x], ty)
    }

    /// An axis in order, and where each value was, as integers of `dtype`.
    pub fn sort(&mut self, x: Value, axis: usize, descending: bool, dtype: DType) -> [Value; 2] {
        let types = [self.ty(x).clone(), self.ty(x).with_dtype(dtype)];
        self.push_several(Op::Sort { axis, descending }, &[x], types)
    }

    /// Inclusive running sums along an axis.
    pub fn cum_sum(&mut self, x: Value, axis: usize) -> Value {
        self.push(Op::CumSum { axis }, &[x], self.ty(x).clone())
    }

    /// A product of two values. See [`Contraction`].
    pub fn contract(&mut self, a: Value, b: Value, labels: impl Into<Arc<Contraction>>) -> Value {
        let labels = labels.into();
        let known =
            labels.lhs.iter().zip(self.shape(a)).chain(labels.rhs.iter().zip(self.shape(b)));
        let len = |label| known.clone().find(|(other, _)| *other == label).map(|(_, &len)| len);
        let shape: Option<Shape> = labels.out.iter().map(len).collect();
        let shape = shape.expect("each label of a product's result is an operand's");
        self.push(Op::Contract(labels), &[a, b], Type { dtype: self.dtype(a), shape })
    }

    /// The matrix products of the last two axes of values of one rank. An earlier axis that has
    /// length one in one operand only is left out of it, and never repeated.
    pub fn matmul(&mut self, a: Value, b: Value) -> Value {
        let rank = self.ty(a).rank();
        let (rows, columns, inner) = (rank - 2, rank - 1, rank);
        let mut labelled = |x: Value, other: Value, matrix: [usize; 2]| {
            let (own, other) = (self.shape(x), self.shape(other));
            let kept = |&axis: &usize| axis >= rows || own[axis] != 1 || other[axis] == 1;
            let axes: Axes = (0..rank).filter(kept).collect();
            let shape: Shape = axes.iter().map(|&axis| own[axis]).collect();
            let labels: Axes = axes.into_iter().filter(|&axis| axis < rows).chain(matrix).collect();
            (self.reshape(x, &shape), labels)
        };
        let (x, lhs) = labelled(a, b, [rows, inner]);
        let (y, rhs) = labelled(b, a, [inner, columns]);
        self.contract(x, y, Contraction { lhs, rhs, out: (0..rank).collect() })
    }
}

fn sorted(axes: &[usize]) -> Axes {
    let mut axes = Axes::from_slice(axes);
    axes.sort_unstable();
    axes
}

fn spans_from(rank: usize, axis: usize, start: usize) -> Vec<Span> {
    let mut spans = vec![Span::ALL; rank];
    spans[axis].start = start;
    spans
}
