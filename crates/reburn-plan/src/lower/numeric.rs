//! Kernels on whole matrices, which read either layout in place.

use reburn_graph::{Numeric, Results, Type};
use reburn_numeric::Layout;

use super::Lowering;
use crate::ir::{Elem, Other};
use crate::view::{View, row_major};

impl Lowering<'_> {
    pub(super) fn numeric(&mut self, op: Numeric, args: &[View], types: &[&Type]) -> Results<View> {
        let Numeric::Kernel(kernel) = op else { unreachable!("passes expand `{op}`") };
        let args = args.iter().map(|arg| self.matrices(arg)).collect();
        let allocate = |ty: &&Type| self.alloc_rows(Elem::of(ty.dtype), &ty.shape);
        let results: Results<_> = types.iter().map(allocate).collect();
        self.push(Other::Numeric { kernel, args, results: results.to_vec() });
        results
    }

    /// The view as dense matrices, one after another.
    fn matrices(&mut self, x: &View) -> (View, Layout) {
        let (rank, mut order) = (x.dims.len(), row_major(x.dims.len()));
        order.swap(rank - 2, rank - 1);
        let shape = [x.dims[rank - 2].len, x.dims[rank - 1].len];
        let column_major = !x.is_contiguous() && x.permuted(&order).is_contiguous();
        let view = if column_major || x.is_contiguous() { x.clone() } else { self.copy_rows(x) };
        (view, Layout { shape, column_major })
    }
}
