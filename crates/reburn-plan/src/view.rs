//! Strided views, which stand for every operation that only moves elements.

use std::cmp::Reverse;

use reburn_graph::{Axes, Shape};
use smallvec::SmallVec;

use crate::ir::BufferId;

/// One axis of a view. An axis of length one has stride zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dim {
    /// Its positions.
    pub len: usize,
    /// The elements from one position to the next.
    pub stride: isize,
}

/// Axes, outermost first.
pub type Dims = SmallVec<[Dim; 4]>;

impl Dim {
    /// An axis of length one.
    pub const UNIT: Self = Self { len: 1, stride: 0 };

    /// An axis, with its stride dropped if it has one position.
    #[inline]
    pub fn new(len: usize, stride: isize) -> Self {
        Self { len, stride: if len > 1 { stride } else { 0 } }
    }

    /// The stride of an axis that continues this one.
    #[inline]
    pub fn span(self) -> isize {
        self.stride * self.len as isize
    }
}

/// The same walk through memory in the fewest axes.
pub fn collapse(dims: impl IntoIterator<Item = Dim>) -> Dims {
    let mut merged = Dims::new();
    for dim in dims.into_iter().filter(|dim| dim.len != 1) {
        match merged.last_mut() {
            Some(outer) if outer.stride == dim.span() => {
                *outer = Dim { len: outer.len * dim.len, stride: dim.stride };
            }
            _ => merged.push(dim),
        }
    }
    merged
}

/// The offset of each element, in row-major order.
pub fn offsets(dims: &[Dim]) -> Vec<isize> {
    dims.iter().fold(vec![0], |outer, dim| {
        let mut inner = Vec::with_capacity(outer.len() * dim.len);
        for start in outer {
            inner.extend((0..dim.len as isize).map(|i| start + i * dim.stride));
        }
        inner
    })
}

/// Elements of a buffer. Offsets and strides count elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// The buffer.
    pub buffer: BufferId,
    /// Where the first element is.
    pub offset: isize,
    /// The axes.
    pub dims: Dims,
}

impl View {
    /// A whole buffer with its axes in `order`, outermost first.
    pub(crate) fn dense(buffer: BufferId, shape: &[usize], order: &[usize]) -> Self {
        let mut dims: Dims = shape.iter().map(|&len| Dim::new(len, 0)).collect();
        let mut stride = 1;
        for &axis in order.iter().rev() {
            dims[axis] = Dim::new(shape[axis], stride);
            stride = stride.saturating_mul(shape[axis] as isize);
        }
        Self { buffer, offset: 0, dims }
    }

    pub(crate) fn shape(&self) -> Shape {
        self.dims.iter().map(|dim| dim.len).collect()
    }

    /// The shape without the axes that only repeat.
    pub(crate) fn stored_shape(&self) -> Shape {
        self.dims.iter().map(|dim| if dim.stride == 0 { 1 } else { dim.len }).collect()
    }

    /// The number of elements, those that repeat included.
    pub fn count(&self) -> usize {
        self.dims.iter().map(|dim| dim.len).product()
    }

    /// The number of elements without those that only repeat.
    pub(crate) fn stored_count(&self) -> usize {
        self.dims.iter().filter(|dim| dim.stride != 0).map(|dim| dim.len).product()
    }

    /// The axes from the largest stride to the smallest. Those that only repeat come first.
    pub(crate) fn order(&self) -> Axes {
        let mut order = row_major(self.dims.len());
        order.sort_by_key(|&axis| Reverse(self.dims[axis].stride.unsigned_abs().wrapping_sub(1)));
        order
    }

    /// The same elements at other axes.
    pub(crate) fn with_dims(&self, dims: impl IntoIterator<Item = Dim>) -> Self {
        Self { buffer: self.buffer, offset: self.offset, dims: dims.into_iter().collect() }
    }

    pub(crate) fn permuted(&self, axes: &[usize]) -> Self {
        self.with_dims(axes.iter().map(|&axis| self.dims[axis]))
    }

    /// Cuts axes short, or stretches those of stride zero.
    pub(crate) fn resized(&self, shape: &[usize]) -> Self {
        self.with_dims(self.dims.iter().zip(shape).map(|(dim, &len)| Dim::new(len, dim.stride)))
    }

    /// `len` positions of one axis.
    pub(crate) fn sliced(mut self, axis: usize, start: usize, step: isize, len: usize) -> Self {
        let stride = self.dims[axis].stride;
        self.offset += start as isize * stride;
        self.dims[axis] = Dim::new(len, stride.wrapping_mul(step));
        self
    }

    /// The walk through the axes in `order`, in the fewest axes.
    pub(crate) fn walked(&self, order: &[usize]) -> Self {
        let dims = collapse(order.iter().map(|&axis| self.dims[axis]));
        Self { buffer: self.buffer, offset: self.offset, dims }
    }

    /// The same row-major sequence in another shape, if strides can express it.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let mut runs = collapse(self.dims.iter().copied());
        let mut dims: Dims = shape.iter().map(|_| Dim::UNIT).collect();
        for (dim, &len) in dims.iter_mut().zip(shape).rev().filter(|(_, len)| **len != 1) {
            let run = runs.pop().filter(|run| run.len % len == 0)?;
            *dim = Dim::new(len, run.stride);
            runs.extend((run.len > len).then(|| Dim::new(run.len / len, dim.span())));
        }
        Some(self.with_dims(dims))
    }

    /// Whether row-major order visits consecutive elements.
    pub(crate) fn is_contiguous(&self) -> bool {
        matches!(collapse(self.dims.iter().copied())[..], [] | [Dim { stride: 1, .. }])
    }
}

pub(crate) fn row_major(rank: usize) -> Axes {
    (0..rank).collect()
}

/// Axes that several views share: a length, and a stride in each view.
#[derive(Clone, Debug, Default)]
pub struct Nest<const N: usize>(pub SmallVec<[(usize, [isize; N]); 2]>);

impl<const N: usize> Nest<N> {
    /// These axes of the views, merged wherever all of them allow it.
    pub fn of(views: [&View; N], axes: impl IntoIterator<Item = usize>) -> Self {
        let mut nest = Self(SmallVec::new());
        for axis in axes {
            let dims = views.map(|view| view.dims[axis]);
            let (len, strides) = (dims[0].len, dims.map(|dim| dim.stride));
            match nest.0.last_mut() {
                _ if len == 1 => {}
                Some(outer) if outer.1 == dims.map(Dim::span) => *outer = (outer.0 * len, strides),
                _ => nest.0.push((len, strides)),
            }
        }
        nest
    }

    /// The number of positions.
    pub fn count(&self) -> usize {
        self.0.iter().map(|axis| axis.0).product()
    }

    /// Removes the innermost axis.
    pub fn pop(&mut self) -> (usize, [isize; N]) {
        self.0.pop().unwrap_or((1, [0; N]))
    }

    /// Each view's offset at a row-major position.
    #[inline]
    pub fn at(&self, mut position: usize) -> [isize; N] {
        let mut offsets = [0; N];
        for (axis, &(len, strides)) in self.0.iter().enumerate().rev() {
            let index = if axis == 0 { position } else { position % len };
            position = if axis == 0 { 0 } else { position / len };
            (0..N).for_each(|view| offsets[view] += index as isize * strides[view]);
        }
        offsets
    }

    /// The axes as one of the views sees them.
    pub fn dims(&self, view: usize) -> Dims {
        collapse(self.0.iter().map(|&(len, strides)| Dim::new(len, strides[view])))
    }
}
