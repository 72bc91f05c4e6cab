//! Operations that follow indices, or that work on whole lines.

use reburn_graph::{Axes, Binary, Compare, Extreme, Reduction, Scalar, Type, scalar};

use super::Lowering;
use crate::ir::{Elem, Func, LineOp, Other};
use crate::view::{Dim, View, row_major};

/// The longest line that is searched by elementwise instructions. Any integer type can count it.
const SHORT_LINE: usize = 9;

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
        if let LineOp::ArgExtreme(extreme) = op
            && self.elem(x).is_float()
            && (2..=SHORT_LINE).contains(&x.dims[axis].len)
        {
            return self.first_extreme(extreme, x, axis);
        }
        let mut order = order_of(x);
        let out = self.alloc(elem, shape, &order);
        order.sort_by_key(|&other| other == axis);
        self.push(Other::Lines { op, x: x.permuted(&order), out: out.permuted(&order) });
        out
    }

    /// Short lines, such as a pool's windows, go faster side by side in vectors.
    fn first_extreme(&mut self, extreme: Extreme, x: &View, axis: usize) -> View {
        let (elem, element) = (self.elem(x), |k: usize| x.clone().sliced(axis, k, 1, 1));
        let mut best = element(0);
        let mut found = self.splat(Scalar::Int(0), elem, &best.shape());
        for k in 1..x.dims[axis].len {
            let (next, here) = (element(k), self.splat(Scalar::Int(k as i64), elem, &best.shape()));
            let (op, [low, high]) = match extreme {
                Extreme::Max => (Binary::Max, [next.clone(), best.clone()]),
                Extreme::Min => (Binary::Min, [best.clone(), next.clone()]),
            };
            // A NaN fails both comparisons: it wins if it is next, and keeps the lead once it has it.
            let moved =
                self.map(Func::Choose(Compare::Le), vec![low, high, found.clone(), here], elem);
            found = self.map(
                Func::Choose(Compare::Eq),
                vec![best.clone(), best.clone(), moved, found],
                elem,
            );
            best = self.map(Func::Binary(op), vec![best, next], elem);
        }
        let out = self.cast(found.clone(), Elem::Int);
        self.note_positions(found, &out);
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
