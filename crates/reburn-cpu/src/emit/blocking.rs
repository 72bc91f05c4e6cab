//! How a loop is cut into blocks.

use reburn_plan::view::{Dim, Dims, View, collapse};
use smallvec::SmallVec;

/// A nest of loops, in which a block is a chunk of one axis with all the axes inside it.
pub struct Blocking {
    pub lens: SmallVec<[usize; 6]>,
    /// The axis that is cut into chunks.
    pub axis: usize,
    pub chunk: usize,
    /// The elements in the axes inside it.
    pub inner: usize,
}

impl Blocking {
    pub fn new(breaks: &[usize], limit: usize) -> Self {
        let inside = |index: usize| if index == 0 { 1 } else { breaks[index - 1] };
        let lens = (0..breaks.len()).rev().map(|index| breaks[index] / inside(index)).collect();
        let index = breaks.iter().position(|&count| count > limit).unwrap_or(breaks.len() - 1);
        let (inner, len) = (inside(index), breaks[index] / inside(index));
        // Chunks are even, and whole cache lines if they can be.
        let most = limit / inner;
        let even = len.div_ceil(len.div_ceil(most));
        let lines = 16 >> inner.trailing_zeros().min(4);
        let rounded = [even.next_multiple_of(lines), most / lines * lines];
        let chunk = rounded.into_iter().find(|&chunk| (1..=most).contains(&chunk)).unwrap_or(even);
        Self {
            lens,
            axis: breaks.len() - 1 - index,
            chunk: if len <= most { len } else { chunk },
            inner,
        }
    }

    pub fn block(&self) -> usize {
        self.chunk * self.inner
    }

    pub fn dims(&self, view: &View) -> Dims {
        view.reshaped(&self.lens).expect("the nest has a break wherever a view does").dims
    }

    /// One block of a view, with each axis of the nest.
    pub fn part(&self, view: &View) -> View {
        let mut dims = self.dims(view);
        dims[self.axis].len = self.chunk;
        View { dims: dims[self.axis..].into(), ..*view }
    }

    /// A block's walk through a view.
    pub fn walk(&self, view: &View) -> Dims {
        collapse(self.part(view).dims)
    }

    /// Whether a block has several elements, and the view one for all of them.
    pub fn is_uniform(&self, view: &View) -> bool {
        view.dims.last().is_some_and(|dim| dim.stride == 0)
            && matches!(self.walk(view)[..], [Dim { stride: 0, .. }])
    }

    pub fn is_contiguous(&self, view: &View) -> bool {
        matches!(self.walk(view)[..], [] | [Dim { stride: 1, .. }])
    }
}
