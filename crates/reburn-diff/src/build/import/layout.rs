//! Operations that move elements to places known from the shapes alone.

use burn::tensor::Slice;
use burn_ir::{PadModeIr, UnfoldOpIr};
use reburn_graph::{Axes, DType, Graph, Scalar, Shape, Span, Value, Window};

use super::pieces::Pieces;
use super::{scalar, with_rank};

pub(super) fn swap(g: &mut Graph, x: Value, first: usize, second: usize) -> Value {
    let mut axes: Axes = (0..g.ty(x).rank()).collect();
    axes.swap(first, second);
    g.permute(x, &axes)
}

pub(super) fn expand(g: &mut Graph, x: Value, shape: &[usize]) -> Value {
    let x = with_rank(g, x, shape.len());
    g.broadcast(x, shape)
}

pub(super) fn unfold(g: &mut Graph, x: Value, op: &UnfoldOpIr) -> Value {
    let window = Window { axis: op.dim, size: op.size, stride: op.step, dilation: 1, padding: 0 };
    g.unfold(x, &[window], &[op.out.shape[op.dim]])
}

/// `times` copies of `x`, end to end along an axis.
pub(super) fn tile(g: &mut Graph, x: Value, axis: usize, times: usize) -> Value {
    let x = if g.shape(x)[axis] == 1 { x } else { g.insert_axis(x, axis) };
    g.broadcast(x, &g.ty(x).with_len(axis, times).shape)
}

pub(super) fn slice(g: &mut Graph, x: Value, slices: &[Slice]) -> Value {
    Region::new(g.shape(x), slices).of(g, x)
}

pub(super) fn slice_assign(g: &mut Graph, x: Value, slices: &[Slice], value: Value) -> Value {
    let region = Region::new(g.shape(x), slices);
    let value = g.broadcast(value, &region.shape);
    let value = g.flip(value, &region.reversed);
    overwrite(g, x, &region.spans, value)
}

pub(super) fn pad(
    g: &mut Graph,
    mut x: Value,
    padding: &[(usize, usize)],
    mode: PadModeIr,
) -> Value {
    if let PadModeIr::Constant(value) = mode {
        let mut ty = g.ty(x).clone();
        ty.shape.iter_mut().zip(padding).for_each(|(len, (before, after))| *len += before + after);
        let spans: Vec<_> = padding.iter().map(|&(start, _)| Span { start, step: 1 }).collect();
        let background = g.fill(scalar(value), ty);
        return overwrite(g, background, &spans, x);
    }
    for (axis, &(before, after)) in padding.iter().enumerate() {
        let len = g.shape(x)[axis];
        let mut margin = |width: usize, at_end: bool| {
            (width > 0).then(|| {
                let (offset, taken) = if mode == PadModeIr::Reflect { (1, width) } else { (0, 1) };
                let start = if at_end { len - offset - taken } else { offset };
                let source = g.narrow(x, axis, start..start + taken);
                if taken == 1 { tile(g, source, axis, width) } else { g.flip(source, &[axis]) }
            })
        };
        let parts = [margin(before, false), Some(x), margin(after, true)];
        x = g.concat(&parts.into_iter().flatten().collect::<Vec<_>>(), axis);
    }
    x
}

/// What burn's slices select: increasing positions, and the axes on which they are read backwards.
pub(super) struct Region {
    pub spans: Vec<Span>,
    pub shape: Shape,
    pub reversed: Axes,
}

impl Region {
    pub fn new(whole: &[usize], slices: &[Slice]) -> Self {
        let mut region = Self {
            spans: vec![Span::ALL; whole.len()],
            shape: whole.into(),
            reversed: Axes::new(),
        };
        for (axis, slice) in slices.iter().enumerate() {
            let (range, len) = (slice.to_range(whole[axis]), slice.output_size(whole[axis]));
            let step = if len > 1 { slice.step.unsigned_abs() } else { 1 };
            let start = match len {
                0 => 0,
                _ if slice.is_reversed() => range.end - 1 - (len - 1) * step,
                _ => range.start,
            };
            (region.spans[axis], region.shape[axis]) = (Span { start, step }, len);
            if slice.is_reversed() && len > 1 {
                region.reversed.push(axis);
            }
        }
        region
    }

    /// The elements of `x` in the region.
    pub fn of(&self, g: &mut Graph, x: Value) -> Value {
        let part = g.slice(x, &self.spans, &self.shape);
        g.flip(part, &self.reversed)
    }

    /// The axis of which the region is a range, if it has elements and spans all other axes.
    pub fn band(&self, whole: &[usize]) -> Option<usize> {
        let [axis] = partial_axes(whole, &self.shape)[..] else { return None };
        (self.spans[axis].step == 1 && !self.shape.contains(&0)).then_some(axis)
    }
}

fn partial_axes(whole: &[usize], part: &[usize]) -> Axes {
    (0..whole.len()).filter(|&axis| part[axis] != whole[axis]).collect()
}

/// `x` with `value` at a span of each axis.
fn overwrite(g: &mut Graph, x: Value, spans: &[Span], value: Value) -> Value {
    let (whole, part) = (g.ty(x).shape.clone(), g.ty(value).clone());
    match partial_axes(&whole, &part.shape)[..] {
        [] => value,
        _ if part.count() == 0 => x,
        [axis] if spans[axis].step == 1 => {
            let mut pieces = Pieces::new(g, x, axis);
            pieces.overwrite(g, spans[axis].start, value);
            pieces.join(g)
        }
        _ if g.as_fill(x) == Some(Scalar::Float(0.0)) => g.pad(value, spans, &whole),
        _ => {
            let inside = g.fill(true, part.with_dtype(DType::Bool));
            let (inside, value) = (g.pad(inside, spans, &whole), g.pad(value, spans, &whole));
            g.select(inside, value, x)
        }
    }
}
