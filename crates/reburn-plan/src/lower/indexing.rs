//! Operations that follow indices, or that work on whole lines.

use reburn_graph::{Axes, Binary, Compare, Extreme, Reduction, Scalar, Shape, Type, scalar};

use super::Lowering;
use crate::ir::{Elem, Func, LineOp, Other, Write};
use crate::view::{Dim, View, row_major};

/// The longest line that is searched by elementwise instructions. Any integer type can count it.
const SHORT_LINE: usize = 9;

/// The shortest row that is gathered or scattered inside a loop.
const SHORT_ROW: usize = 8;

/// The order of a view that has every axis, and otherwise row-major order.
fn order_of(view: &View) -> Axes {
    if view.stored_count() == view.count() { view.order() } else { row_major(view.dims.len()) }
}

impl Lowering<'_> {
    /// Positions are counted in floats too, while those are exact: more of them fit a vector, and
    /// a selection by them needs no mask.
    pub(super) fn iota(&mut self, axis: usize, shape: &[usize]) -> View {
        let lens: Shape = (0..shape.len()).map(|i| if i == axis { shape[i] } else { 1 }).collect();
        let [floats, out] = [Elem::F32, Elem::Int].map(|elem| {
            let line = self.alloc_rows(elem, &lens);
            self.push_map(Func::Iota, Vec::new(), &line, Write::Set, &[axis]);
            line
        });
        if shape[axis] <= 1 << f32::MANTISSA_DIGITS {
            self.note_positions(floats, &out);
        }
        out.resized(shape)
    }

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
            if reduction == Reduction::Sum && self.elem(&out).is_float() {
                let last = self.scopes[self.depth()].block.len() - 1;
                self.writers.insert(out.buffer, vec![last]);
            }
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
        let has_several = values.dims[axis].len > 1;
        let axis = std::mem::replace(&mut table.dims[axis], Dim::UNIT);
        let order = order_of(values);
        let [table, indices, values] =
            [&table.resized(&values.shape()), indices, values].map(|view| view.permuted(&order));
        let inner = values.dims.iter().rposition(|dim| dim.len > 1);
        let by_rows = inner.is_some_and(|inner| {
            let row = table.dims[inner];
            row.len >= SHORT_ROW && row.stride == 1 && indices.dims[inner].stride == 0
        });
        // A loop's threads each add into a copy of the table, so a large one would cost it those.
        let is_small = || self.hardware.fetch(self.buffers[table.buffer].bytes()) == 0;
        let joins = scatter.is_none_or(|by| by == Reduction::Sum && (self.in_lane || is_small()));
        if !(by_rows && has_several && joins && axis.len > 0 && self.elem(&values).is_float()) {
            return self.push(Other::Index { table, axis, indices, values, scatter });
        }
        self.check(&indices, axis.len);
        let order = row_major(order.len());
        match scatter {
            None => {
                self.push_map(Func::Gather(axis), vec![indices, table], &values, Write::Set, &order)
            }
            Some(by) => {
                let (args, write) = (vec![indices, values], Write::Reduce(by));
                self.push_map(Func::Scatter(axis), args, &table, write, &order)
            }
        }
    }

    /// A loop cannot fail, so its indices are looked at ahead of it.
    fn check(&mut self, indices: &View, len: usize) {
        let stored = indices.resized(&indices.stored_shape());
        let (indices, depth) = (stored.walked(&row_major(stored.dims.len())), self.depth());
        if self.scopes[depth].checked.insert((indices.clone(), len)) {
            self.push(Other::Check { indices, len });
        }
    }
}
