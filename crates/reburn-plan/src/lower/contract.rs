//! Products. The kernel runs vectors along axes that only one factor has, so the choice here is of
//! those axes, and of whether that factor is rearranged first. They become the result's innermost.

use reburn_graph::{Axes, Binary, Contraction, Reduction, Scalar, Shape};

use super::Lowering;
use super::movement::SQUARE;
use super::taps::{MIN_CHANNELS, Part, Taps, cut};
use crate::cost;
use crate::ir::{Func, Other, Write};
use crate::view::{Dim, Nest, View, collapse, row_major};

/// Two views of one shape, to be multiplied and summed over the axes from `rank` on.
#[derive(Clone)]
pub struct Factors {
    pub views: [View; 2],
    pub rank: usize,
}

/// A way to run a product.
struct Method {
    /// The factor that vectors are loaded from.
    side: usize,
    /// The axes that they run along, outermost first. Without any, they run along the sum.
    run: Axes,
    /// Estimated cycles.
    cost: f64,
}

impl Factors {
    /// The factor that alone varies along an axis.
    pub fn holder(&self, axis: usize) -> Option<usize> {
        match self.views.each_ref().map(|view| view.dims[axis].stride != 0) {
            [true, false] => Some(0),
            [false, true] => Some(1),
            _ => None,
        }
    }

    /// A view with the result's axes, repeated along those that are summed over.
    pub fn along_sums(&self, view: &View) -> View {
        let summed = self.views[0].dims[self.rank..].iter().map(|dim| Dim::new(dim.len, 0));
        view.with_dims(view.dims.iter().copied().chain(summed))
    }

    /// The result's axes that only this factor has, in its order.
    fn free(&self, side: usize) -> Axes {
        let order = self.views[side].order().into_iter();
        order.filter(|&axis| axis < self.rank && self.holder(axis) == Some(side)).collect()
    }

    fn count(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.views[0].dims[axis].len).product()
    }

    /// The result's axis order under a method.
    fn order(&self, method: &Method) -> Axes {
        let rows = self.views[1 - method.side].order().into_iter().filter(|&axis| axis < self.rank);
        let mut order: Axes = rows.filter(|&axis| self.holder(axis) != Some(method.side)).collect();
        order.sort_by_key(|&axis| self.holder(axis).is_some());
        order.extend(self.free(method.side).into_iter().filter(|axis| !method.run.contains(axis)));
        order.extend(method.run.iter().copied());
        order
    }
}

impl Lowering<'_> {
    pub(super) fn contract(
        &mut self,
        labels: &Contraction,
        a: &View,
        b: &View,
        shape: &[usize],
    ) -> View {
        let elem = self.elem(a);
        if a.count() == 0 || b.count() == 0 {
            return self.splat(Scalar::Int(0), elem, shape);
        }
        let summed =
            labels.lhs.iter().zip(&a.dims).filter(|(label, _)| !labels.out.contains(label));
        let kept = labels.out.iter().zip(shape.iter().copied());
        let axes: Vec<_> = kept.chain(summed.map(|(label, dim)| (label, dim.len))).collect();
        let spread = |view: &View, own: &Axes| {
            view.with_dims(axes.iter().map(|&(label, len)| {
                own.iter()
                    .position(|other| other == label)
                    .map_or(Dim::new(len, 0), |i| view.dims[i])
            }))
        };
        let views = [spread(a, &labels.lhs), spread(b, &labels.rhs)];
        // Axes of the result along which both factors repeat are computed once.
        let mut lens = views[0].shape();
        for (axis, len) in lens.iter_mut().enumerate().take(shape.len()) {
            *len = if views.iter().all(|view| view.dims[axis].stride == 0) { 1 } else { *len };
        }
        let factors = Factors { views: views.map(|view| view.resized(&lens)), rank: shape.len() };
        let stored = Shape::from_slice(&lens[..shape.len()]);

        let first = self.scopes[self.depth()].block.len();
        let unpadded = [(a, &labels.lhs), (b, &labels.rhs)].into_iter().enumerate().find_map(
            |(side, (view, own))| {
                let taps = self.unfolded.get(view)?;
                let place = |axis: usize| axes.iter().position(|(label, _)| **label == own[axis]);
                let place = |axis| place(axis).expect("each label is kept or summed");
                Some((side, taps.moved(spread(&taps.view, own).resized(&lens), place)))
            },
        );
        if let Some(out) =
            unpadded.as_ref().and_then(|(side, taps)| self.winograd(&factors, *side, taps))
        {
            self.note_writers(first, &out);
            return out.resized(shape);
        }
        let Some(method) = self.method(&factors, &stored) else {
            lens[shape.len()..].fill(1);
            let multiply = Func::Binary(Binary::Mul);
            let mut out =
                self.reduce(Reduction::Sum, Scalar::Int(0), multiply, factors.views.into(), &lens);
            out.dims.truncate(shape.len());
            return out.resized(shape);
        };
        let order = factors.order(&method);
        let out = self.alloc(elem, &stored, &order);
        self.habits.insert(stored, order);
        if !unpadded.is_some_and(|(side, taps)| self.convolve(&factors, &method, &out, side, &taps))
        {
            let views = self.operands(&factors, &method, &out);
            self.push_product(&views, &method, Write::Set);
        }
        self.note_writers(first, &out);
        self.note_product(factors, &out);
        out.resized(shape)
    }

    /// Runs a product whose factor `side` is padded windows without the padding, if that pays.
    fn convolve(
        &mut self,
        factors: &Factors,
        method: &Method,
        out: &View,
        side: usize,
        taps: &Taps,
    ) -> bool {
        let dims = taps.view.dims.iter().enumerate();
        let others = dims.filter(|(axis, dim)| !taps.slides_along(*axis) && dim.stride.abs() == 1);
        let channels = others.map(|(_, dim)| dim.len).max().unwrap_or(0);
        let in_place = side != method.side || taps.view.permuted(&method.run).is_contiguous();
        let uncut = method.run.iter().skip(1).all(|&axis| !taps.slides_along(axis));
        let Some(parts) = taps.parts().filter(|_| channels >= MIN_CHANNELS && in_place && uncut)
        else {
            return false;
        };
        let mut factors = factors.clone();
        factors.views[side] = taps.view.clone();
        let views = self.operands(&factors, method, out);
        let written = |part: &Part| cut(&views[2], part).stored_count();
        // Two parts write apart if their ranges do along an axis that isn't summed over.
        let differ = |first: &Part, second: &Part| {
            first.iter().zip(second).any(|((axis, a), (_, b))| {
                *axis < factors.rank && (a.end <= b.start || b.end <= a.start)
            })
        };
        let apart = parts.iter().enumerate().all(|(i, a)| parts[..i].iter().all(|b| differ(a, b)))
            && parts.iter().map(written).sum::<usize>() == out.count();
        let covered = apart || written(&parts[0]) == out.count();
        if !covered {
            self.fill(out, Scalar::Int(0));
        }
        for (index, part) in parts.iter().enumerate() {
            let write = if apart || (covered && index == 0) {
                Write::Set
            } else {
                Write::Reduce(Reduction::Sum)
            };
            self.push_product(&views.each_ref().map(|view| cut(view, part)), method, write);
        }
        true
    }

    /// Adds these parts of a product into windows that are contiguous along `axis`.
    pub(super) fn product_into(
        &mut self,
        factors: &Factors,
        target: &View,
        axis: usize,
        parts: &[Part],
    ) {
        let side = factors.holder(axis).expect("the caller checked that one factor has the axis");
        let method = Method { side, run: Axes::from_slice(&[axis]), cost: 0.0 };
        let views = self.operands(factors, &method, target);
        for part in parts {
            self.push_product(
                &views.each_ref().map(|view| cut(view, part)),
                &method,
                Write::Overlap,
            );
        }
    }

    /// The cheapest use of the matrix kernel, unless an elementwise loop is cheaper still.
    fn method(&self, factors: &Factors, shape: &Shape) -> Option<Method> {
        let elem = self.elem(&factors.views[0]);
        let (total, results) = (factors.views[0].count(), shape.iter().product::<usize>());
        if !elem.is_float() || total == results {
            return None;
        }
        let lanes = self.hardware.vector_bytes / elem.size();
        if let Some(side) = (0..2).find(|&side| self.is_dotted(factors, side, lanes)) {
            return Some(Method { side, run: Axes::new(), cost: 0.0 });
        }
        let (size, results) = (cost::Product { terms: total, results, lanes }, results as f64);
        let innermost = |order: &Axes| order.iter().rev().copied().find(|&axis| shape[axis] > 1);
        let wanted = match self.habits.get(shape) {
            Some(habit) => (innermost(habit), cost::CLASH),
            None => (innermost(&row_major(shape.len())), cost::UNUSUAL),
        };
        let mut methods = Vec::new();
        for (side, view) in factors.views.iter().enumerate() {
            let (free, rows) = (factors.free(side), factors.count(&factors.free(1 - side)));
            let in_place = (0..free.len()).find(|&i| view.permuted(&free[i..]).is_contiguous());
            let copying = if self.is_packed_across(factors, side, &free) {
                cost::pack_across(view.stored_count(), rows)
            } else {
                self.copy_cost(view)
            };
            let runs = [in_place.map(|i| (&free[i..], 0.0)), Some((&free[..], copying))];
            for (run, copying) in runs.into_iter().flatten().filter(|(run, _)| !run.is_empty()) {
                let cycles = size.by_kernel(rows, factors.count(run));
                let clash = if run.last().copied() == wanted.0 { 0.0 } else { wanted.1 * results };
                let cost = cycles + copying + clash;
                methods.push(Method { side, run: run.into(), cost });
            }
        }
        let leader = factors.views.iter().max_by_key(|view| view.stored_count())?;
        let inner = leader.order().last().map_or(1, |&axis| leader.dims[axis].len);
        let as_loop = size.by_loop(inner);
        methods
            .into_iter()
            .min_by(|a, b| a.cost.total_cmp(&b.cost))
            .filter(|method| method.cost < as_loop)
    }

    /// Whether factor `side` is one vector, and the other a matrix too large for the cache whose
    /// rows it is multiplied along. A loop would wait for those rows one at a time.
    fn is_dotted(&self, factors: &Factors, side: usize, lanes: usize) -> bool {
        let [vector, matrix] = [side, 1 - side].map(|side| &factors.views[side]);
        let (rows, terms) = (factors.count(&factors.free(1 - side)), &vector.dims[factors.rank..]);
        let along = |dim: &Dim| dim.stride == 1 && dim.len >= lanes;
        let bytes = |dim: &Dim| (rows * dim.len).saturating_mul(self.elem(matrix).size());
        matches!(terms, [dim] if along(dim) && self.hardware.fetch(bytes(dim)) > 0)
            && matrix.dims[factors.rank..] == *terms
            && rows >= lanes
            && factors.free(side).is_empty()
    }

    /// Whether the kernel should transpose factor `side` a panel at a time, to run along these axes.
    /// A copy of one that is too large for the cache would take as much memory, and two more passes.
    fn is_packed_across(&self, factors: &Factors, side: usize, run: &[usize]) -> bool {
        let [b, a] = [side, 1 - side].map(|side| &factors.views[side]);
        let inner = a.order().into_iter().rfind(|&axis| axis >= factors.rank);
        inner.is_some_and(|axis| b.dims[axis].stride == 1 && b.dims[axis].len >= SQUARE)
            && collapse(b.permuted(run).dims).len() == 1
            && self.hardware.fetch(b.stored_count().saturating_mul(self.elem(b).size())) > 0
    }

    /// Estimated cycles to rearrange a view.
    fn copy_cost(&self, view: &View) -> f64 {
        let windows = view.stored_count() > self.buffers[view.buffer].count;
        let fetch = self.hardware.fetch(view.stored_count().saturating_mul(self.elem(view).size()));
        cost::copy(view.stored_count(), fetch, windows, self.is_invariant(view))
    }

    /// The kernel's `a`, `b` and `c`, in one shape.
    fn operands(&mut self, factors: &Factors, method: &Method, out: &View) -> [View; 3] {
        let (a, mut b) =
            (factors.views[1 - method.side].clone(), factors.views[method.side].clone());
        if !b.permuted(&method.run).is_contiguous()
            && !self.is_packed_across(factors, method.side, &method.run)
        {
            let mut order = b.order();
            order.retain(|axis| !method.run.contains(axis));
            order.extend(method.run.iter().copied());
            b = self.rearranged(&b, &order);
        }
        [a, b, factors.along_sums(out)]
    }

    fn push_product(&mut self, views: &[View; 3], method: &Method, write: Write) {
        // Rows follow the result's order, and the sum follows that of the factor read singly.
        let [a, _, c] = views;
        let mut order = c.order();
        order.retain(|axis| c.dims[*axis].stride != 0 && !method.run.contains(axis));
        order.extend(a.order().into_iter().filter(|&axis| c.dims[axis].stride == 0));
        let nest = Nest::of(views.each_ref(), order);
        let [a, b, c] = [0, 1, 2].map(|index| {
            let outer = nest.0.iter().map(|(len, strides)| Dim::new(*len, strides[index]));
            let run = collapse(views[index].permuted(&method.run).dims).pop().unwrap_or(Dim::UNIT);
            views[index].with_dims(outer.chain([run]))
        });
        self.push(Other::Product { a, b, c, write });
    }
}
