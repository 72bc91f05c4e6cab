//! Operations that move elements: strides where they can be, copies where they must.

use std::cmp::Reverse;

use reburn_graph::{Axes, Scalar, Shape, Span, Window};

use super::Lowering;

use super::taps::{MIN_CHANNELS, Taps};
use crate::ir::{Func, Other, Write};
use crate::view::{Dim, Nest, View, row_major};

/// Kernels transpose in squares of this side.
pub const SQUARE: usize = 8;

pub fn slice(view: View, spans: &[Span], shape: &[usize]) -> View {
    let cut = |view: View, (axis, span): (usize, &Span)| {
        view.sliced(axis, span.start, span.step as isize, shape[axis])
    };
    spans.iter().enumerate().fold(view, cut)
}

/// The windows of `shape` over a view that includes its padding.
pub fn windows_of(padded: &View, windows: &[Window], shape: &[usize]) -> View {
    let mut view = padded.clone();
    for window in windows {
        let step = |by: usize| padded.dims[window.axis].stride.wrapping_mul(by as isize);
        view.dims[window.axis] = Dim::new(shape[window.axis], step(window.stride));
        view.dims.push(Dim::new(window.size, step(window.dilation)));
    }
    view
}

/// Where an array of `shape` starts within its padding, and the shape with the padding.
fn padding(windows: &[Window], shape: &[usize], unfolded: &[usize]) -> (Vec<Span>, Shape) {
    let (mut spans, mut padded) = (vec![Span::ALL; shape.len()], Shape::from_slice(shape));
    for &Window { axis, size, stride, dilation, padding } in windows {
        let reach = (unfolded[axis] - 1) * stride + (size - 1) * dilation + 1;
        spans[axis].start = padding;
        padded[axis] = reach.max(padding + shape[axis]);
    }
    (spans, padded)
}

/// The axes of a copy in `order` as a transposition, if both sides are long enough to gain by one.
fn transposition(from: &View, to: &View, order: &[usize]) -> Option<Nest<2>> {
    let mut nest = Nest::of([from, to], order.iter().copied());
    let written = nest.pop();
    let read = nest.0.remove(nest.0.iter().position(|(_, strides)| strides[0] == 1)?);
    nest.0.extend([written, read]);
    (written.1[1] == 1 && written.1[0].abs() > 1 && written.0.min(read.0) >= SQUARE).then_some(nest)
}

impl Lowering<'_> {
    pub(super) fn fill(&mut self, out: &View, scalar: Scalar) {
        let value = self.splat(scalar, self.elem(out), &out.shape());
        self.copy_into(out, &value);
    }

    pub(super) fn copy_into(&mut self, out: &View, x: &View) {
        let (x, order) = (&self.cast(x.clone(), self.elem(out)), out.order());
        match transposition(x, out, &order).filter(|_| self.elem(x).is_float() && x.count() > 0) {
            Some(nest) => {
                let side = |view: &View, side: usize| {
                    view.with_dims(
                        nest.0.iter().map(|(len, strides)| Dim::new(*len, strides[side])),
                    )
                };
                self.push(Other::Transpose { from: side(x, 0), to: side(out, 1) });
            }
            None => self.push_map(Func::Copy, vec![x.clone()], out, Write::Set, &order),
        }
    }

    /// Whether a copy of the view into `order` would be a transposition.
    pub(super) fn is_transposed(&self, x: &View, order: &[usize]) -> bool {
        let to = View::dense(x.buffer, &x.shape(), order);
        self.elem(x).is_float() && transposition(x, &to, order).is_some()
    }

    fn copy(&mut self, x: &View, order: &[usize]) -> View {
        let out = self.alloc(self.elem(x), &x.shape(), order);
        self.copy_into(&out, x);
        out
    }

    /// A row-major copy in a buffer of its own.
    pub(super) fn copy_rows(&mut self, x: &View) -> View {
        self.copy(x, &row_major(x.dims.len()))
    }

    /// The view with its axes in `order`. It is copied once, outside every loop that it can be.
    pub(super) fn rearranged(&mut self, x: &View, order: &[usize]) -> View {
        let mut order = Axes::from_slice(order);
        order.retain(|axis| x.dims[*axis].stride != 0);
        let key = (x.resized(&x.stored_shape()).permuted(&order), row_major(order.len()));
        let depth = self.buffers[x.buffer].depth;
        let copy = self.scopes[depth].copies.get(&key).cloned().unwrap_or_else(|| {
            let copy = self.at_depth(depth, |outer| outer.copy(&key.0, &key.1));
            self.scopes[depth].copies.insert(key, copy.clone());
            copy
        });
        let mut view = View::dense(copy.buffer, &x.shape(), &[]);
        order.iter().zip(copy.dims).for_each(|(&axis, dim)| view.dims[axis] = dim);
        view
    }

    pub(super) fn reshape(&mut self, x: &View, shape: &[usize]) -> View {
        if let Some(view) = x.reshaped(shape) {
            return view;
        }
        // Only axes that merge must become neighbours. Such groups keep their order in memory.
        let ends: Shape = (0..=shape.len()).map(|axes| shape[..axes].iter().product()).collect();
        let (mut groups, mut count) = (Vec::<Axes>::new(), 1);
        for (axis, dim) in x.dims.iter().enumerate() {
            match groups.last_mut() {
                Some(group) if !ends.contains(&count) => group.push(axis),
                _ => groups.push(Axes::from_slice(&[axis])),
            }
            count *= dim.len;
        }
        let stride = |&axis: &usize| x.dims[axis].stride.unsigned_abs().wrapping_sub(1);
        groups.sort_by_key(|group| Reverse(group.iter().map(stride).min()));
        let order: Axes = groups.into_iter().flatten().collect();
        self.copy(x, &order).reshaped(shape).expect("the axes that merge are neighbours")
    }

    /// Zeros of `shape` around `x`. Axes that neither has room in keep repeating.
    pub(super) fn pad(
        &mut self,
        x: &View,
        spans: &[Span],
        shape: &[usize],
        mut order: Axes,
    ) -> View {
        let (elem, zero) = (self.elem(x), Scalar::Int(0));
        if x.count() == 0 {
            return self.splat(zero, elem, shape);
        }
        let repeats = |axis: usize| x.dims[axis].stride == 0 && x.dims[axis].len == shape[axis];
        if (0..shape.len()).any(|axis| x.dims[axis].stride == 0 && !repeats(axis)) {
            order = row_major(shape.len());
        }
        let once = |shape: &[usize]| -> Shape {
            shape
                .iter()
                .enumerate()
                .map(|(axis, &len)| if repeats(axis) { 1 } else { len })
                .collect()
        };
        let x = x.resized(&once(&x.shape()));
        let out = self.alloc(elem, &once(shape), &order);
        let spaced = spans.iter().zip(&x.dims).any(|(span, dim)| span.step > 1 && dim.len > 1);
        if spaced || out.count() < 1024 {
            self.fill(&out, zero);
        } else {
            let mut inside = out.clone();
            for &axis in &order {
                let (start, len) = (spans[axis].start, x.dims[axis].len);
                for (from, to) in [(0, start), (start + len, out.dims[axis].len)] {
                    self.fill(&inside.clone().sliced(axis, from, 1, to - from), zero);
                }
                inside = inside.sliced(axis, start, 1, len);
            }
        }
        self.copy_into(&slice(out.clone(), spans, &x.shape()), &x);
        out.resized(shape)
    }

    pub(super) fn concat(&mut self, parts: &[View], axis: usize, shape: &[usize]) -> View {
        let leader = parts
            .iter()
            .find(|part| part.dims[axis].len > 1 && part.stored_shape() == part.shape());
        let order = leader.map_or_else(|| row_major(shape.len()), View::order);
        let out = self.alloc(self.elem(&parts[0]), shape, &order);
        let mut start = 0;
        for part in parts {
            self.copy_into(&out.clone().sliced(axis, start, 1, part.dims[axis].len), part);
            start += part.dims[axis].len;
        }
        out
    }

    /// Windows are overlapping strides, so only their padding is ever written.
    pub(super) fn unfold(&mut self, x: &View, windows: &[Window], shape: &[usize]) -> View {
        let (spans, padded) = padding(windows, &x.shape(), shape);
        let is_padded = padded != x.shape();
        let source = if is_padded { &self.pad(x, &spans, &padded, x.order()) } else { x };
        let (view, taps) = (windows_of(source, windows, shape), Taps::new(x, windows, shape));
        if x.stored_count() == x.count() && (is_padded || taps.plane().is_some()) {
            self.unfolded.insert(view.clone(), taps);
        }
        view
    }

    pub(super) fn fold(&mut self, x: &View, windows: &[Window], shape: &[usize]) -> View {
        let (elem, zero) = (self.elem(x), Scalar::Int(0));
        if x.count() == 0 {
            return self.splat(zero, elem, shape);
        }
        let (spans, padded) = padding(windows, shape, &x.shape());
        let terms = self.terms(x);
        let channel = terms.iter().find_map(|term| term.channel(windows, shape.len()));
        let mut order = row_major(shape.len());
        match channel {
            Some(channel) => order.sort_by_key(|&axis| axis == channel),
            None if x.stored_shape()[..shape.len()] == x.shape()[..shape.len()] => {
                order = x.order().into_iter().filter(|&axis| axis < shape.len()).collect();
            }
            None => {}
        }
        let products = |axis: usize| {
            let each =
                terms.iter().map(|term| term.products_along(axis)).collect::<Option<Vec<_>>>()?;
            (shape[axis] >= MIN_CHANNELS).then(|| (axis, each.concat()))
        };
        if let Some((axis, products)) = channel.and_then(products) {
            let out = self.alloc(elem, shape, &order);
            let taps = Taps::new(&out, windows, &x.shape());
            if self.winograd_into(&products, &taps).is_some() {
                return out;
            } else if let Some(parts) = taps.parts() {
                self.fill(&out, zero);
                products
                    .iter()
                    .for_each(|factors| self.product_into(factors, &taps.view, axis, &parts));
                return out;
            }
        }
        let out = self.alloc(elem, &padded, &order);
        self.fill(&out, zero);
        let target = windows_of(&out, windows, &x.shape());
        terms.into_iter().for_each(|term| self.add_term(term, &target, channel));
        slice(out, &spans, shape)
    }
}
