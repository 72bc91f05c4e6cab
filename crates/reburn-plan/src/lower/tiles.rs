//! A region as a loop over tiles. Each thread sums its own tiles in order, and the threads' sums
//! are then added in order, so a result depends on the number of threads and on nothing else.

use reburn_graph::{Reduction, Results, Scalar, Shape, Value};
use rustc_hash::FxHashMap;

use super::{Lowering, Values};
use crate::ir::{Cursor, Func, Other, Scratch, Write};
use crate::tile::Region;
use crate::view::View;

/// A value that leaves the region.
struct Export {
    /// All its rows, or each thread's sum along a new first axis.
    whole: View,
    /// The part that one tile writes.
    part: View,
}

#[derive(Default)]
struct Boundary {
    cursors: Vec<Cursor>,
    exports: FxHashMap<Value, Export>,
}

impl Lowering<'_> {
    pub(super) fn region(&mut self, values: &mut Values, region: &Region) {
        let mut boundary = Boundary::default();
        let mut imports = Vec::new();
        for &(value, axis) in &region.imports {
            let whole = values.get(value);
            let step = whole.dims[axis].stride * region.tile as isize;
            let part = self.moving(&whole, step, 0, &mut boundary.cursors);
            imports.push((whole, part));
        }
        let [body, rest] = [region.tile, region.len % region.tile].map(|len| {
            for (&(value, axis), (_, part)) in region.imports.iter().zip(&imports) {
                values.set(value, part.clone().sliced(axis, 0, 1, len));
            }
            self.nested(|inner| inner.tile(values, region, len, &mut boundary))
        });
        let (count, lanes) = (region.len / region.tile, region.lanes);
        let scratch = Scratch::default();
        self.push(Other::Tiles { count, lanes, scratch, cursors: boundary.cursors, body, rest });

        for (&(value, _), (whole, _)) in region.imports.iter().zip(imports) {
            values.set(value, whole);
        }
        let exported =
            region.members.iter().flat_map(|m| m.exported.iter().map(move |&value| (m, value)));
        for (member, value) in exported {
            let mut whole = boundary.exports[&value].whole.clone();
            if member.axis.is_none() {
                let shape = values.graph.ty(value).stacked(1).shape;
                whole =
                    self.reduce(Reduction::Sum, Scalar::Int(0), Func::Copy, vec![whole], &shape);
                whole.dims.remove(0);
            }
            values.set(value, whole);
        }
    }

    fn tile(&mut self, values: &mut Values, region: &Region, len: usize, boundary: &mut Boundary) {
        for member in region.members.iter().filter(|_| len > 0) {
            let node = member.node;
            let part = |value| {
                let full = values.graph.ty(value);
                member.axis.map_or_else(|| full.clone(), |axis| full.with_len(axis, len))
            };
            let types: Results<_> = node.results().map(part).collect();
            let types: Results<_> = types.iter().collect();
            let views =
                self.primitive(&node.op, values.all(&node.args), &types, &values.are_read(node));
            for ((value, view), ty) in node.results().zip(views).zip(types) {
                if member.exported.contains(&value) {
                    let Boundary { cursors, exports } = boundary;
                    let export = exports.entry(value).or_insert_with(|| {
                        let outside = self.depth() - 1;
                        self.at_depth(outside, |outer| {
                            outer.export(&view, member.axis, region, cursors)
                        })
                    });
                    let part = export.part.resized(&ty.shape);
                    if member.axis.is_some() {
                        self.copy_into(&part, &view);
                    } else if !self.accumulate_products(&view, &part) {
                        let write = Write::Reduce(Reduction::Sum);
                        self.push_map(Func::Copy, vec![view.clone()], &part, write, &part.order());
                    }
                }
                self.define(values, value, view);
            }
        }
    }

    /// Room for a value that tiles compute like `view`: by rows along `axis`, or as a sum.
    fn export(
        &mut self,
        view: &View,
        axis: Option<usize>,
        region: &Region,
        cursors: &mut Vec<Cursor>,
    ) -> Export {
        let (elem, mut shape, mut order) = (self.elem(view), view.shape(), view.order());
        if let Some(axis) = axis {
            shape[axis] = region.len;
            let whole = self.alloc(elem, &shape, &order);
            let step = whole.dims[axis].stride * region.tile as isize;
            return Export { part: self.moving(&whole, step, 0, cursors), whole };
        }
        // Sums of different threads keep off each other's cache lines.
        let stride = view.count().next_multiple_of(16);
        let sums = self.alloc_rows(elem, &Shape::from_slice(&[region.lanes, stride]));
        self.fill(&sums, Scalar::Int(0));
        order.retain(|axis| shape[*axis] > 1);
        let mut whole = View::dense(sums.buffer, &shape, &order);
        let part = self.moving(&whole, 0, stride as isize, cursors);
        whole.dims.insert(0, sums.dims[0]);
        Export { whole, part }
    }
}
