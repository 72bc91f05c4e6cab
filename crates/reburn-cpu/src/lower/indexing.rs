//! Operations that follow indices, or that work on whole lines.

use reburn_graph::{Axes, Reduction, Scalar, Type, scalar};

use super::Lowering;
use crate::ir::{Elem, LineOp, Other};
use crate::view::{Dim, View, row_major};

/// The order of a view that has every axis, and otherwise row-major order.
fn order_of(view: &View) -> Axes {
    if view.stored_count() == view.count() { view.order() } else { row_major(view.dims.len()) }
}

impl Lowering<'_> {
    pub(super) fn lines(&mut self, op: LineOp, x: &View, axis: usize, shape: &[usize]) -> View {
        let elem = if matches!(op, LineOp::CumSum) { self.elem(x) } else { Elem::Int };
        if x.count() == 0 {
            return self.splat(Scalar::Int(0), elem, shape);
        }
        let mut order = order_of(x);
        let out = self.alloc(elem, shape, &order);
        order.sort_by_key(|&other| other == axis);
        self.push(Other::Lines { op, x: x.permuted(&order), out: out.permuted(&order) });
        out
    }

    pub(super) fn gather(&mut self, x: &View, indices: &View, axis: usize) -> View {
        let out = self.alloc(self.elem(x), &indices.shape(), &order_of(indices));
        self.push_index(x, axis, indices, &out, None);
        out
    }

    pub(super) fn scatter(
        &mut self,
        reduction: Reduction,
        updates: &View,
        indices: &View,
        axis: usize,
        ty: &Type,
    ) -> View {
        let leader =
            if updates.dims[axis].len > 1 { order_of(updates) } else { row_major(ty.rank()) };
        let order = self.habits.get(&ty.shape).cloned().unwrap_or(leader);
        let out = self.alloc(self.elem(updates), &ty.shape, &order);
        self.fill(&out, scalar::identity(reduction, ty.dtype));
        if updates.count() > 0 {
            self.push_index(&out, axis, indices, updates, Some(reduction));
        }
        out
    }

    fn push_index(
        &mut self,
        table: &View,
        axis: usize,
        indices: &View,
        values: &View,
        scatter: Option<Reduction>,
    ) {
        let mut table = table.clone();
        let axis = std::mem::replace(&mut table.dims[axis], Dim::UNIT);
        let order = order_of(values);
        let [table, indices, values] =
            [&table.resized(&values.shape()), indices, values].map(|view| view.permuted(&order));
        self.push(Other::Index { table, axis, indices, values, scatter });
    }
}
