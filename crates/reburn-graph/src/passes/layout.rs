//! Rewrites that move elements, and change at most the order of a sum. They do work before a broadcast instead of
//! after it, and keep axes apart that a reshape would merge, which leaves engines free to choose
//! layouts.

use smallvec::SmallVec;

use super::simplify::Simplifier;
use crate::{Axes, Contraction, Op, Reduction, Shape, Span, Type, Value, rely};

impl Simplifier {
    pub(super) fn layout(&mut self, op: &Op, args: &[Value], ty: &Type) -> Option<Value> {
        match (op, args) {
            (Op::Reshape | Op::Broadcast | Op::Slice(_) | Op::Pad(_) | Op::Reduce(..), &[x])
                if self.graph.ty(x) == ty =>
            {
                Some(x)
            }
            (Op::Reshape | Op::Broadcast, &[x]) if let Some(x) = self.under(op, x) => {
                Some(self.emit(op.clone(), &[x], ty.clone()))
            }
            (Op::Reshape, &[x]) => self.reshape_broadcast(x, &ty.shape),
            (Op::Permute(axes), &[x]) => self.permute(axes, x, ty),
            (Op::Slice(spans), &[x]) => self.slice(spans, x, ty),
            (Op::Reduce(Reduction::Sum, axes), &[x]) => {
                self.sum_merged(axes, x, ty).or_else(|| self.sum_permuted(axes, x, ty))
            }
            (Op::Contract(labels), &[a, b]) => self.contract_broadcast(labels, [a, b], ty),
            _ if op.is_elementwise() => {
                self.before_broadcast(op, args, ty).or_else(|| self.before_merge(op, args, ty))
            }
            _ => None,
        }
    }

    /// f(broadcast(a), broadcast(b)) = broadcast(f(a, b))
    fn before_broadcast(&mut self, op: &Op, args: &[Value], ty: &Type) -> Option<Value> {
        let mut shape: Shape = smallvec::smallvec![1; ty.rank()];
        for &arg in args.iter().filter(|&&arg| self.graph.as_fill(arg).is_none()) {
            let lens = shape.iter_mut().zip(self.graph.shape(self.under(&Op::Broadcast, arg)?));
            lens.for_each(|(len, &own)| *len = own.max(*len));
        }
        if shape == ty.shape {
            return None;
        }
        let shrink = |&arg: &Value| match self.under(&Op::Broadcast, arg) {
            Some(source) => self.shaped(Op::Broadcast, source, &shape),
            None => self.emit(
                self.graph.producer(arg).op.clone(),
                &[],
                Type::new(self.graph.dtype(arg), &shape),
            ),
        };
        let args: SmallVec<[_; 3]> = args.iter().map(shrink).collect();
        let small = self.emit(op.clone(), &args, Type::new(ty.dtype, &shape));
        Some(self.shaped(Op::Broadcast, small, &ty.shape))
    }

    /// f(merge(a), b) = merge(f(a, split(b))), for a reshape that merges axes.
    fn before_merge(&mut self, op: &Op, args: &[Value], ty: &Type) -> Option<Value> {
        let source = args.iter().find_map(|&arg| self.merged(arg))?.0;
        let shape = self.graph.ty(source).shape.clone();
        let args: SmallVec<[_; 3]> =
            args.iter().map(|&x| self.shaped(Op::Reshape, x, &shape)).collect();
        let apart = self.emit(op.clone(), &args, Type::new(ty.dtype, &shape));
        Some(self.shaped(Op::Reshape, apart, &ty.shape))
    }

    /// sum(merge(x)) = merge(sum(x))
    fn sum_merged(&mut self, axes: &[usize], x: Value, ty: &Type) -> Option<Value> {
        let (source, groups) = self.merged(x)?;
        let mut shape = self.graph.ty(source).shape.clone();
        let summed = |&axis: &usize| groups[axis].is_some_and(|group| axes.contains(&group));
        let axes: Axes = (0..shape.len()).filter(summed).collect();
        axes.iter().for_each(|&axis| shape[axis] = 1);
        let sum = self.shaped(Op::Reduce(Reduction::Sum, axes), source, &shape);
        Some(self.shaped(Op::Reshape, sum, &ty.shape))
    }

    /// sum(permute(x)) = permute(sum(x))
    fn sum_permuted(&mut self, axes: &[usize], x: Value, ty: &Type) -> Option<Value> {
        let node = self.graph.producer(x);
        let Op::Permute(order) = &node.op else { return None };
        let (permute, source) = (node.op.clone(), node.args[0]);
        let mut axes: Axes = axes.iter().map(|&axis| order[axis]).collect();
        axes.sort_unstable();
        let mut shape = self.graph.ty(source).shape.clone();
        axes.iter().for_each(|&axis| shape[axis] = 1);
        let sum = self.shaped(Op::Reduce(Reduction::Sum, axes), source, &shape);
        Some(self.shaped(permute, sum, &ty.shape))
    }

    /// What `x` is a reshape of, if that merges axes and splits none, and where each axis went.
    fn merged(&self, x: Value) -> Option<(Value, Groups)> {
        let source = self.under(&Op::Reshape, x)?;
        let (fine, coarse) = (self.graph.shape(source), self.graph.shape(x));
        let long = |shape: &[usize]| shape.iter().filter(|&&len| len != 1).count();
        (long(fine) > long(coarse)).then(|| Some((source, groups(fine, coarse)?)))?
    }

    /// split(broadcast(x)) = broadcast(split(x)), for a reshape that merges no axes.
    fn reshape_broadcast(&mut self, x: Value, shape: &[usize]) -> Option<Value> {
        let source = self.under(&Op::Broadcast, x)?;
        let groups = groups(shape, self.graph.shape(x))?;
        let own =
            |group: Option<usize>| group.is_some_and(|axis| self.graph.shape(source)[axis] != 1);
        let small: Shape =
            shape.iter().zip(groups).map(|(&len, g)| if own(g) { len } else { 1 }).collect();
        let split = self.shaped(Op::Reshape, source, &small);
        Some(self.shaped(Op::Broadcast, split, shape))
    }

    /// Permutations compose, and one that moves only axes of length one is a reshape.
    fn permute(&mut self, axes: &[usize], x: Value, ty: &Type) -> Option<Value> {
        if axes.iter().filter(|&&axis| self.graph.shape(x)[axis] != 1).is_sorted() {
            return Some(self.shaped(Op::Reshape, x, &ty.shape));
        }
        let node = self.graph.producer(x);
        let Op::Permute(first) = &node.op else { return None };
        let (axes, source) = (axes.iter().map(|&axis| first[axis]).collect(), node.args[0]);
        Some(self.shaped(Op::Permute(axes), source, &ty.shape))
    }

    /// A slice of exactly what was padded, or of exactly one joined part, is that.
    fn slice(&mut self, spans: &[Span], x: Value, ty: &Type) -> Option<Value> {
        let (g, node) = (&self.graph, self.graph.producer(x));
        let part = match node.op {
            Op::Pad(ref padded) if padded[..] == *spans => node.args[0],
            Op::Concat { axis } if spans[axis].step == 1 => {
                let ends = self.ends.entry(x).or_insert_with(|| {
                    let lens = node.args.iter().map(|&part| g.shape(part)[axis]);
                    lens.scan(0, |end, len| Some(*end + len).inspect(|&next| *end = next)).collect()
                });
                let start = spans[axis].start;
                let at = ends.partition_point(|&end| end <= start);
                let part = *node.args.get(at)?;
                let first = ends[at] - g.shape(part)[axis];
                rely::on_order([first, start]);
                rely::on_order([start, ends[at]]);
                (first == start).then_some(part)?
            }
            _ => return None,
        };
        (g.ty(part) == ty).then_some(part)
    }

    /// An operand that is repeated along an axis of the result need not have that axis.
    fn contract_broadcast(
        &mut self,
        labels: &Contraction,
        mut args: [Value; 2],
        ty: &Type,
    ) -> Option<Value> {
        let lists = [&labels.lhs, &labels.rhs];
        let (side, axis, source) = (0..2).find_map(|side| {
            let source = self.under(&Op::Broadcast, args[side])?;
            let (small, large) = (self.graph.shape(source), self.graph.shape(args[side]));
            let repeated = |&axis: &usize| {
                small[axis] != large[axis] && labels.out.contains(&lists[side][axis])
            };
            Some((side, (0..small.len()).find(repeated)?, source))
        })?;
        let without = |shape: &[usize], axis: usize| [&shape[..axis], &shape[axis + 1..]].concat();
        let small = self.shaped(Op::Reshape, source, &without(self.graph.shape(source), axis));
        args[side] =
            self.shaped(Op::Broadcast, small, &without(self.graph.shape(args[side]), axis));

        let mut fewer = labels.clone();
        let label = [&mut fewer.lhs, &mut fewer.rhs][side].remove(axis);
        if lists[1 - side].contains(&label) {
            return Some(self.emit(Op::Contract(fewer.into()), &args, ty.clone()));
        }
        let axis = labels.out.iter().position(|&other| other == label)?;
        fewer.out.remove(axis);
        let once = self.emit(
            Op::Contract(fewer.into()),
            &args,
            Type::new(ty.dtype, without(&ty.shape, axis)),
        );
        let once = self.shaped(Op::Reshape, once, &ty.with_len(axis, 1).shape);
        Some(self.shaped(Op::Broadcast, once, &ty.shape))
    }
}

/// For each axis of a shape, the axis of a coarser shape that holds it. Length one has none.
type Groups = SmallVec<[Option<usize>; 6]>;

/// How `coarse` merges the axes of `fine`, or `None` if it splits any.
fn groups(fine: &[usize], coarse: &[usize]) -> Option<Groups> {
    let mut axes = coarse.iter().copied().enumerate().filter(|&(_, len)| len != 1);
    let (mut axis, mut left) = (0, 1);
    let place = |&len: &usize| {
        if len == 1 {
            return Some(None);
        }
        if left == 1 {
            (axis, left) = axes.next()?;
        }
        (left != 0 && left.is_multiple_of(len)).then(|| left /= len)?;
        Some(Some(axis))
    };
    fine.iter().map(place).collect()
}
