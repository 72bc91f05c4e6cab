//! Where the elements of a moved array come from, as row-major positions.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::{Array, DType, Data, Graph, Op, Span, Type, Value};

/// The distance between neighbours along each axis.
pub(crate) type Strides = SmallVec<[isize; 6]>;

/// Row-major strides. An axis of length one has none, so it can be repeated.
pub(crate) fn strides(shape: &[usize]) -> Strides {
    let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
    (0..shape.len()).map(|axis| if shape[axis] == 1 { 0 } else { stride(axis) }).collect()
}

/// The position of each index of `shape`, in row-major order.
pub(crate) fn walk(shape: &[usize], strides: &[isize], start: usize) -> Vec<usize> {
    let axes = shape.iter().zip(strides).filter(|(len, _)| **len != 1);
    axes.fold(vec![start], |outer, (&len, &stride)| {
        let line = |at: usize| (0..len as isize).map(move |i| at.wrapping_add_signed(i * stride));
        outer.into_iter().flat_map(line).collect()
    })
}

/// The position in `whole` of each element of a part at these spans.
pub(crate) fn spanned(spans: &[Span], part: &[usize], whole: &[usize]) -> Vec<usize> {
    let (mut strides, mut start) = (strides(whole), 0);
    for (stride, span) in strides.iter_mut().zip(spans) {
        start += span.start * *stride as usize;
        *stride = stride.wrapping_mul(span.step as isize);
    }
    walk(part, &strides, start)
}

/// Whether each element of the result is one of the only operand's.
pub(crate) fn is_view(op: &Op) -> bool {
    matches!(op, Op::Reshape | Op::Permute(_) | Op::Broadcast | Op::Flip(_) | Op::Slice(_))
}

/// For each element of a [view](is_view), which is not empty, its position in the operand.
pub(crate) fn sources(op: &Op, from: &[usize], to: &[usize]) -> Vec<usize> {
    let (mut strides, mut start) = (strides(from), 0);
    match op {
        Op::Reshape => return (0..to.iter().product()).collect(),
        Op::Slice(spans) => return spanned(spans, to, from),
        Op::Permute(axes) => strides = axes.iter().map(|&axis| strides[axis]).collect(),
        Op::Flip(axes) => {
            for &axis in axes {
                start += (from[axis] - 1) * strides[axis] as usize;
                strides[axis] = -strides[axis];
            }
        }
        _ => debug_assert!(*op == Op::Broadcast, "`{op}` is no view"),
    }
    walk(to, &strides, start)
}

impl Graph {
    /// A vector of positions, each of which an `I32` holds.
    pub(crate) fn indices(&mut self, positions: &[usize]) -> Value {
        let ty = Type::new(DType::I32, [positions.len()]);
        let data = Data::Int(positions.iter().map(|&at| at as i64).collect());
        self.push(Op::Constant(Arc::new(Array { ty: ty.clone(), data })), &[], ty)
    }

    /// The elements of `x` at these row-major positions, as a vector. Evenly spaced ones are a slice.
    pub(crate) fn take(&mut self, x: Value, positions: &[usize]) -> Value {
        let flat = self.reshape(x, &[self.ty(x).count()]);
        let (start, step) = match *positions {
            [] => return self.fill(0.0, Type::new(self.dtype(x), [0])),
            [only] => (only, 1),
            [first, second, ..] => (first, second.saturating_sub(first)),
        };
        if step > 0 && positions.windows(2).all(|pair| pair[1] == pair[0] + step) {
            return self.slice(flat, &[Span { start, step }], &[positions.len()]);
        }
        let indices = self.indices(positions);
        self.gather(flat, indices, 0)
    }
}
