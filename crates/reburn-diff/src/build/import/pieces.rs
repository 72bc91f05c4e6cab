//! A tensor that is filled in by `slice_assign`, as the pieces that it is made of.
//!
//! A recurrent layer assigns one step after another. Keeping the pieces apart until the whole is read
//! leaves one join of all the steps, where there would be a copy of the sequence for each.

use std::collections::BTreeMap;
use std::ops::Range;

use burn_ir::{BaseOperationIr as Base, OperationIr, TensorIr};
use reburn_graph::{Graph, Op, Type, Value, rely};

use super::layout::Region;
use super::shapes;
use crate::compat::convert;

/// Pieces that lie end to end along one axis.
#[derive(Clone)]
pub(crate) struct Pieces {
    ty: Type,
    axis: usize,
    /// By where it starts, the value that each is cut from, and where in that it starts. Each ends
    /// where the next starts.
    parts: BTreeMap<usize, (Value, usize)>,
}

/// An assignment to a range of one axis.
pub(crate) struct Assignment<'a> {
    pub tensor: &'a TensorIr,
    pub value: &'a TensorIr,
    pub axis: usize,
    start: usize,
    /// The types of the tensor and the value.
    pub types: [Type; 2],
}

impl<'a> Assignment<'a> {
    pub fn of(op: &'a OperationIr) -> Option<Self> {
        let Base::SliceAssign(assign) = checked_base(op)? else { return None };
        let (tensor, value) = (&assign.tensor, &assign.value);
        let region = Region::new(&tensor.shape, &assign.ranges);
        let axis = region.band(&tensor.shape).filter(|_| region.reversed.is_empty())?;
        let dtype = convert::dtype(tensor.dtype)?;
        let types = [Type::new(dtype, &tensor.shape[..]), Type::new(dtype, &region.shape)];
        Some(Self { tensor, value, axis, start: region.spans[axis].start, types })
    }
}

fn checked_base(op: &OperationIr) -> Option<&Base> {
    let (OperationIr::BaseFloat(base) | OperationIr::BaseInt(base) | OperationIr::BaseBool(base)) =
        op
    else {
        return None;
    };
    let is_slicing = matches!(base, Base::Slice(_) | Base::SliceAssign(_));
    (is_slicing && shapes::check(op).is_ok()).then_some(base)
}

impl Pieces {
    /// The pieces of `x`, which are its parts if it is a join along that axis.
    pub fn new(g: &Graph, x: Value, axis: usize) -> Self {
        let node = g.producer(x);
        let parts = if node.op == (Op::Concat { axis }) { &node.args[..] } else { &[x] };
        let mut end = 0;
        let parts = parts.iter().filter(|&&part| g.shape(part)[axis] > 0).map(|&part| {
            let start = end;
            end += g.shape(part)[axis];
            (start, (part, 0))
        });
        Self { ty: g.ty(x).clone(), axis, parts: parts.collect() }
    }

    pub fn axis(&self) -> usize {
        self.axis
    }

    pub fn assign(&mut self, g: &Graph, assignment: &Assignment<'_>, value: Value) {
        self.overwrite(g, assignment.start, value);
    }

    /// Puts a value that is not empty at this position of the axis.
    pub(super) fn overwrite(&mut self, g: &Graph, start: usize, value: Value) {
        let end = start + g.shape(value)[self.axis];
        self.rely_on_places([start, end]);
        if end < self.ty.shape[self.axis] {
            let (first, (source, offset)) = self.part_at(end);
            self.parts.insert(end, (source, offset + end - first));
        }
        self.parts.extract_if(start..end, |_, _| true).for_each(drop);
        self.parts.insert(start, (value, 0));
    }

    /// The whole tensor.
    pub fn join(&self, g: &mut Graph) -> Value {
        self.range(g, 0..self.ty.shape[self.axis])
    }

    /// The result of `op`, if that takes a range of the axis from this tensor. Only the pieces in
    /// the range are joined.
    pub fn slice(&self, g: &mut Graph, op: &OperationIr) -> Option<Value> {
        let Base::Slice(slice) = checked_base(op)? else { return None };
        let mut region = Region::new(&self.ty.shape, &slice.ranges);
        let (span, len) = (&mut region.spans[self.axis], region.shape[self.axis]);
        if span.step != 1 || len == 0 || region.shape[..] != slice.out.shape[..] {
            return None;
        }
        let start = std::mem::take(&mut span.start);
        let band = self.range(g, start..start + len);
        Some(region.of(g, band))
    }

    /// At another shape, each position must fall in the same piece.
    fn rely_on_places(&self, positions: [usize; 2]) {
        for position in positions {
            let next = self.parts.range(position + 1..).next();
            rely::on_order([self.part_at(position).0, position]);
            rely::on_order([position, next.map_or(self.ty.shape[self.axis], |(&start, _)| start)]);
        }
    }

    fn part_at(&self, position: usize) -> (usize, (Value, usize)) {
        let (&start, &part) =
            self.parts.range(..=position).next_back().expect("a piece starts at zero");
        (start, part)
    }

    fn range(&self, g: &mut Graph, range: Range<usize>) -> Value {
        self.rely_on_places([range.start, range.end]);
        let parts = self.parts.range(self.part_at(range.start).0..range.end);
        let ends = parts.clone().skip(1).map(|(&start, _)| start).chain([range.end]);
        let cut = |((&start, &(source, offset)), end): ((&usize, &(Value, usize)), usize)| {
            let from = offset + range.start.saturating_sub(start);
            let len = end - start.max(range.start);
            match g.as_fill(source) {
                Some(element) => g.fill(element, self.ty.with_len(self.axis, len)),
                None => g.narrow(source, self.axis, from..from + len),
            }
        };
        let parts: Vec<_> = parts.zip(ends).map(cut).collect();
        g.concat(&parts, self.axis)
    }
}
