//! Plans sliding windows and their transpose, each as one selection by a table of positions.
//!
//! The number of calls doesn't depend on the size of the windows or of the batch.

use reburn_graph::{Array, Axes, DType, Data, Reduction, Shape, Type, Window};

use super::plan::{Lazy, Planner};

impl Planner<'_> {
    pub(super) fn unfold(&mut self, x: &Lazy, windows: &[Window], ty: &Type) -> Lazy {
        if x.ty.count() == 0 {
            return Lazy::fill(0.0, ty.clone());
        }
        let (layout, sources) = (Layout::new(&x.ty, ty, windows), sources(windows, &x.ty, ty));
        let planes = self.as_rows(x, &layout.whole, layout.others);
        let patches = self.take(&planes, &sources);
        self.off_rows(&patches, &layout.unfolded, &ty.shape)
    }

    /// Each element sums the window entries that read it, so no two writes collide.
    pub(super) fn fold(&mut self, x: &Lazy, windows: &[Window], ty: &Type) -> Lazy {
        if x.ty.count() == 0 {
            return Lazy::fill(0.0, ty.clone());
        }
        let layout = Layout::new(ty, &x.ty, windows);
        let plane: usize = windows.iter().map(|window| ty.shape[window.axis]).product();
        let mut readers = vec![Vec::new(); plane];
        for (entry, source) in sources(windows, ty, &x.ty).into_iter().enumerate() {
            source.inspect(|&source| readers[source].push(entry));
        }
        let depth = readers.iter().map(Vec::len).max().unwrap_or(0).max(1);
        let layer = |k| readers.iter().map(move |entries: &Vec<usize>| entries.get(k).copied());
        let table: Vec<_> = (0..depth).flat_map(layer).collect();
        let patches = self.as_rows(x, &layout.unfolded, layout.others);
        let terms = self.take(&patches, &table);
        let terms = self.reshape(&terms, &[terms.ty.shape[0], depth, plane]);
        let planes = self.reduce(Reduction::Sum, &terms, &[1]);
        self.off_rows(&planes, &layout.whole, &ty.shape)
    }

    /// The columns of a matrix that `table` names, and zeros where it names none.
    fn take(&mut self, matrix: &Lazy, table: &[Option<usize>]) -> Lazy {
        let shape = [matrix.ty.shape[0], table.len()];
        let mut row = |dtype, data| {
            self.constant(Array { ty: Type::new(dtype, [1, table.len()]), data }).repeated(&shape)
        };
        let columns =
            row(DType::I32, Data::Int(table.iter().map(|at| at.unwrap_or(0) as i64).collect()));
        let holes = table
            .contains(&None)
            .then(|| row(DType::Bool, Data::Bool(table.iter().map(Option::is_none).collect())));
        let taken = self.gather(matrix, &columns, 1);
        match holes {
            Some(holes) => self.select(&holes, &taken.filled(0.0), &taken),
            None => taken,
        }
    }

    /// `x` with its axes in `order`, as a matrix whose rows are the first `others` of them.
    fn as_rows(&mut self, x: &Lazy, order: &[usize], others: usize) -> Lazy {
        let x = self.permute(x, order);
        let (rows, columns) = x.ty.shape.split_at(others);
        self.reshape(&x, &[rows.iter().product(), columns.iter().product()])
    }

    /// The inverse of [`Planner::as_rows`].
    fn off_rows(&mut self, matrix: &Lazy, order: &[usize], shape: &[usize]) -> Lazy {
        let x = self.reshape(matrix, &order.iter().map(|&axis| shape[axis]).collect::<Shape>());
        self.unpermute(&x, order)
    }
}

/// Orders of axes that put those without a window first.
struct Layout {
    others: usize,
    whole: Axes,
    unfolded: Axes,
}

impl Layout {
    fn new(whole: &Type, unfolded: &Type, windows: &[Window]) -> Self {
        let windowed: Axes = windows.iter().map(|window| window.axis).collect();
        let others = (0..whole.rank()).filter(|axis| !windowed.contains(axis));
        let order: Axes = others.chain(windowed.iter().copied()).collect();
        Self {
            others: order.len() - windows.len(),
            unfolded: order.iter().copied().chain(whole.rank()..unfolded.rank()).collect(),
            whole: order,
        }
    }
}

/// For each window and offset in row-major order, the element of the windowed axes that it reads.
fn sources(windows: &[Window], whole: &Type, unfolded: &Type) -> Vec<Option<usize>> {
    let entries: usize =
        windows.iter().map(|window| unfolded.shape[window.axis] * window.size).product();
    let size: usize = windows.iter().map(|window| window.size).product();
    let source = |entry: usize| {
        let (mut place, mut offset, mut source, mut stride) = (entry / size, entry % size, 0, 1);
        for window in windows.iter().rev() {
            let (count, len) = (unfolded.shape[window.axis], whole.shape[window.axis]);
            let padded = place % count * window.stride + offset % window.size * window.dilation;
            source += padded.checked_sub(window.padding).filter(|&at| at < len)? * stride;
            (place, offset, stride) = (place / count, offset / window.size, stride * len);
        }
        Some(source)
    };
    (0..entries).map(source).collect()
}
