//! What some buffers were computed from, so that a reader can do that work in a better way. The
//! first instruction then has no reader, and is dropped.

use reburn_graph::{Compare, Window};

use super::Lowering;
use super::contract::Factors;
use crate::ir::{BufferId, Elem, Func, Write};
use crate::view::{Dim, View};

pub struct Origin {
    kind: Kind,
    /// The operands. Their leading axes are those of `out`, and a product sums over the others.
    args: Vec<View>,
    out: View,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Comparison(Compare),
    /// A sum with a product among its terms.
    Sum,
    /// Pairs of factors, whose products are added.
    Product,
    /// Small whole numbers, which the one operand holds as floats.
    Positions,
    /// A multiple of one operand.
    Scaling(f64),
}

/// One term of a sum.
pub enum Term {
    Value(View),
    /// Pairs of factors, and the sum of their products as it was first computed.
    Products(Vec<Factors>, View),
}

impl Origin {
    /// The operands with the axes of `view`, if that only permutes or repeats the result's.
    fn seen_as(&self, view: &View) -> Option<Vec<View>> {
        let find = |dim: &Dim| self.out.dims.iter().position(|known| known == dim);
        let varying = view.dims.iter().filter(|dim| dim.stride != 0);
        let matches = view.offset == 0
            && view.stored_count() == self.out.stored_count()
            && varying.clone().all(|dim| find(dim).is_some())
            && varying
                .clone()
                .all(|dim| varying.clone().filter(|other| *other == dim).count() == 1);
        let seen = |arg: &View| {
            let kept = view.dims.iter().map(|dim| match find(dim) {
                Some(axis) if dim.stride != 0 => arg.dims[axis],
                _ => *dim,
            });
            arg.with_dims(kept.chain(arg.dims[self.out.dims.len()..].iter().copied()))
        };
        matches.then(|| self.args.iter().map(seen).collect())
    }
}

impl Term {
    /// The factors, if each product can run along this axis.
    pub fn products_along(&self, axis: usize) -> Option<&[Factors]> {
        let Self::Products(products, _) = self else { return None };
        products.iter().all(|factors| factors.holder(axis).is_some()).then_some(products)
    }

    /// The axis that a product can run along as it adds itself into the windows of a fold: one
    /// that only the filter has.
    pub fn channel(&self, windows: &[Window], rank: usize) -> Option<usize> {
        let Self::Products(products, _) = self else { return None };
        let views = &products[0].views;
        let slides = |view: &View| windows.iter().any(|window| view.dims[window.axis].stride != 0);
        let [filter, image] = if slides(&views[0]) { [1, 0] } else { [0, 1] }.map(|i| &views[i]);
        let axes = (0..rank).filter(|&axis| {
            windows.iter().all(|window| window.axis != axis)
                && filter.dims[axis].stride != 0
                && image.dims[axis].stride == 0
        });
        axes.max_by_key(|&axis| filter.dims[axis].len).filter(|&axis| filter.dims[axis].len >= 4)
    }
}

impl Lowering<'_> {
    pub(super) fn note_comparison(&mut self, op: Compare, args: Vec<View>, out: &View) {
        self.origins
            .insert(out.buffer, Origin { kind: Kind::Comparison(op), args, out: out.clone() });
    }

    pub(super) fn note_sum(&mut self, args: Vec<View>, out: &View) {
        let kinds =
            args.iter().filter_map(|arg| self.origins.get(&arg.buffer)).map(|origin| origin.kind);
        if kinds.into_iter().any(|kind| matches!(kind, Kind::Sum | Kind::Product)) {
            self.origins.insert(out.buffer, Origin { kind: Kind::Sum, args, out: out.clone() });
        }
    }

    pub(super) fn note_product(&mut self, factors: Factors, out: &View) {
        let args = factors.views.into();
        self.origins.insert(out.buffer, Origin { kind: Kind::Product, args, out: out.clone() });
    }

    /// Notes that the products of `term` now add into `sum`. A long sum is no fold's, and is forgotten.
    pub(super) fn merge_products(&mut self, sum: &View, term: &View) {
        let [first, second] =
            [sum, term].map(|view| self.origins.remove(&view.buffer)?.seen_as(view));
        if let Some(args) =
            first.zip(second).map(|(a, b)| [a, b].concat()).filter(|args| args.len() <= 32)
        {
            self.origins.insert(sum.buffer, Origin { kind: Kind::Product, args, out: sum.clone() });
        }
    }

    pub(super) fn note_positions(&mut self, floats: View, out: &View) {
        self.origins.insert(
            out.buffer,
            Origin { kind: Kind::Positions, args: vec![floats], out: out.clone() },
        );
    }

    /// These integers as floats, if they were computed so.
    pub(super) fn positions(&self, x: &View) -> Option<View> {
        self.origins
            .get(&x.buffer)
            .filter(|origin| origin.kind == Kind::Positions)?
            .seen_as(x)?
            .pop()
    }

    pub(super) fn note_scaling(&mut self, x: View, factor: f64, out: &View) {
        self.origins.insert(
            out.buffer,
            Origin { kind: Kind::Scaling(factor), args: vec![x], out: out.clone() },
        );
    }

    /// What a view is a multiple of, and by how much.
    pub(super) fn scaling(&self, x: &View) -> Option<(View, f64)> {
        let origin = self.origins.get(&x.buffer)?;
        let Kind::Scaling(factor) = origin.kind else { return None };
        Some((origin.seen_as(x)?.swap_remove(0), factor))
    }

    /// Arithmetic with several readers must not be done again for one of them.
    pub(super) fn mark_shared(&mut self, buffer: BufferId) {
        self.unrounded.remove(&buffer);
        if self.buffers[buffer].elem.is_float() {
            self.origins.remove(&buffer);
            self.writers.remove(&buffer);
        }
    }

    /// The comparison of `elem` values that a mask holds.
    pub(super) fn comparison(&self, mask: &View, elem: Elem) -> Option<(Compare, Vec<View>)> {
        let origin =
            self.origins.get(&mask.buffer).filter(|origin| self.elem(&origin.args[0]) == elem)?;
        let Kind::Comparison(op) = origin.kind else { return None };
        Some((op, origin.seen_as(mask)?))
    }

    /// The terms that add up to `x`.
    pub(super) fn terms(&self, x: &View) -> Vec<Term> {
        let (mut pending, mut terms) = (vec![x.clone()], Vec::new());
        while let Some(view) = pending.pop() {
            let local = !self.is_invariant(&view) && view.stored_count() == view.count();
            let origin = self.origins.get(&view.buffer).filter(|_| local);
            match origin.and_then(|origin| Some((origin.kind, origin.seen_as(&view)?))) {
                Some((Kind::Sum, args)) => pending.extend(args),
                Some((Kind::Product, args)) => {
                    let pair =
                        |views: &[View; 2]| Factors { views: views.clone(), rank: view.dims.len() };
                    terms.push(Term::Products(args.as_chunks().0.iter().map(pair).collect(), view));
                }
                _ => terms.push(Term::Value(view)),
            }
        }
        terms
    }

    /// Adds a term into overlapping windows, which are contiguous along `channel`.
    pub(super) fn add_term(&mut self, term: Term, target: &View, channel: Option<usize>) {
        if let Some((axis, products)) =
            channel.and_then(|axis| Some((axis, term.products_along(axis)?)))
        {
            return products
                .iter()
                .for_each(|factors| self.product_into(factors, target, axis, &[Vec::new()]));
        }
        let (Term::Products(_, value) | Term::Value(value)) = term;
        let mut order = target.order();
        // Offsets within a window are few, so a row of windows makes the better inner loop.
        if let [.., outer, inner] = order[..]
            && target.dims[inner].len < 8.min(target.dims[outer].len)
        {
            let last = order.len() - 1;
            order.swap(last - 1, last);
        }
        self.push_map(Func::Copy, vec![value], target, Write::Overlap, &order);
    }
}
