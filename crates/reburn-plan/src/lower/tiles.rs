//! A region as a loop over tiles. Each thread sums its own tiles in order, and the threads' sums
//! are then added in order, so a result depends on the number of threads and on nothing else.

use reburn_graph::{Graph, Op, Reduction, Scalar, Shape, Value, Window};
use rustc_hash::FxHashMap;

use super::{Lowering, Values};
use crate::ir::{Cursor, Elem, Func, Other, Scratch, Write};
use crate::tile::{Region, Role};
use crate::view::View;

/// A value that enters the region: a view, or these windows over it if there are any.
struct Import<'g> {
    view: View,
    windows: &'g [Window],
}

/// A value that leaves the region.
struct Export {
    /// All its rows, or each thread's own along a new first axis.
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
        let import = |&(value, role): &(Value, Role)| {
            let whole = values.get(value);
            let Role::Rows(axis) = role else { return Import { view: whole, windows: &[] } };
            let Import { view, windows } = self.image_under(values, value, axis);
            let view = self.moving(&view, step(&view, axis, region), 0, &mut boundary.cursors);
            Import { view, windows }
        };
        let imports: Vec<_> = region.imports.iter().map(import).collect();
        let (count, lanes) = (region.len / region.size.tile, region.size.lanes);
        let in_lane = self.in_lane;
        self.in_lane |= lanes > 1;
        let [body, rest] = region.graphs.each_ref().map(|graph| {
            self.nested(|inner| {
                if let Some(graph) = graph {
                    inner.tile(graph, &imports, values.graph, region, &mut boundary);
                }
            })
        });
        self.in_lane = in_lane;
        let scratch = Scratch::default();
        self.push(Other::Tiles { count, lanes, scratch, cursors: boundary.cursors, body, rest });

        for &(value, role) in &region.exports {
            let mut whole = boundary.exports[&value].whole.clone();
            if role == Role::Share {
                let shape = values.graph.ty(value).stacked(1).shape;
                whole =
                    self.reduce(Reduction::Sum, Scalar::Int(0), Func::Copy, vec![whole], &shape);
                whole = self.cast(whole, Elem::of(values.graph.dtype(value)));
            }
            if !matches!(role, Role::Rows(_)) {
                whole.dims.remove(0);
            }
            values.set(value, whole);
        }
    }

    /// A value as it enters tiles along `axis`. The windows of a Winograd convolution are found
    /// again in each tile, so they need no padded copy, unless they are over a widened one.
    fn image_under<'g>(&self, values: &Values<'g>, value: Value, axis: usize) -> Import<'g> {
        let (view, node) = (values.get(value), values.graph.producer(value));
        if let Op::Unfold(windows) = &node.op
            && let Some(image) = &values.views[node.args[0].index()]
            && self.elem(image) == self.elem(&view)
            && self
                .unfolded
                .get(&view)
                .is_some_and(|taps| taps.plane().is_some() && !taps.slides_along(axis))
        {
            return Import { view: image.clone(), windows };
        }
        Import { view, windows: &[] }
    }

    fn tile(
        &mut self,
        graph: &Graph,
        imports: &[Import],
        outer: &Graph,
        region: &Region,
        boundary: &mut Boundary,
    ) {
        let parts = imports.iter().zip(&region.imports).zip(graph.inputs());
        let parts = parts.map(|((Import { view, windows }, &(_, role)), &input)| {
            let Role::Rows(axis) = role else { return view.clone() };
            let rows = view.clone().sliced(axis, 0, 1, graph.shape(input)[axis]);
            if windows.is_empty() { rows } else { self.unfold(&rows, windows, graph.shape(input)) }
        });
        let parts = parts.collect();
        let leaving: FxHashMap<_, _> = graph.outputs().iter().zip(&region.exports).collect();
        let (outside, Boundary { cursors, exports }) = (self.depth() - 1, boundary);
        self.staged(graph, parts, region.size.nested, &mut |this, values, own| {
            let Some(&&(value, role)) = leaving.get(&own) else { return };
            let view = values.get(own);
            let view = if role == Role::Share { this.term(&view) } else { view };
            let export = exports.entry(value).or_insert_with(|| {
                let shape = outer.shape(value);
                this.at_depth(outside, |this| this.export(&view, shape, role, region, cursors))
            });
            let part = export.part.resized(graph.shape(own));
            if role != Role::Share {
                this.copy_into(&part, &view);
            } else if !this.accumulate_products(&view, &part) {
                let write = Write::Reduce(Reduction::Sum);
                this.push_map(Func::Copy, vec![view], &part, write, &part.order());
            }
        });
    }

    /// Room for a value of this shape, which tiles compute like `view`.
    fn export(
        &mut self,
        view: &View,
        shape: &[usize],
        role: Role,
        region: &Region,
        cursors: &mut Vec<Cursor>,
    ) -> Export {
        let (elem, mut order) = (self.elem(view), view.order());
        if let Role::Rows(axis) = role {
            let whole = self.alloc(elem, shape, &order);
            return Export {
                part: self.moving(&whole, step(&whole, axis, region), 0, cursors),
                whole,
            };
        }
        // Sums of different threads keep off each other's cache lines.
        let stride = view.count().next_multiple_of(16);
        let sums = self.alloc_rows(elem, &Shape::from_slice(&[region.size.lanes, stride]));
        self.fill(&sums, Scalar::Int(0));
        order.retain(|axis| shape[*axis] > 1);
        let mut whole = View::dense(sums.buffer, shape, &order);
        let part = self.moving(&whole, 0, stride as isize, cursors);
        whole.dims.insert(0, sums.dims[0]);
        Export { whole, part }
    }
}

/// The elements from one tile of a view to the next.
fn step(whole: &View, axis: usize, region: &Region) -> isize {
    let dim = whole.dims[axis];
    dim.stride * (dim.len / region.len * region.size.tile) as isize
}
