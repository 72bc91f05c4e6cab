//! Plans the primitives that move elements.
//!
//! Past [`MAX_RANK`], each works on one axis at a time, with the axes before and after it merged.

use burn::tensor::Slice;
use reburn_graph::{Axes, Shape, Span, Type};

use super::plan::{Form, Lazy, Planner, View};
use super::target::MAX_RANK;
use super::tensor;

/// A shape that every backend can hold and that keeps `axis` apart, and where that axis is in it.
pub(super) fn around(shape: &[usize], axis: usize) -> (Shape, usize) {
    if shape.len() <= MAX_RANK {
        return (shape.into(), axis);
    }
    let (before, after) = (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
    ([before, shape[axis], after][..].into(), 1)
}

impl Planner<'_> {
    /// `x`, with its repetitions written out up to `compact`. A fill stays one.
    pub(super) fn spread(&mut self, x: &Lazy, compact: &[usize]) -> Lazy {
        let Form::Stored { mut slot, compact: mut held } = x.form.clone() else { return x.clone() };
        while let Some(axis) = (0..held.len()).find(|&axis| held[axis] < compact[axis]) {
            let (source, from) =
                (Lazy::dense(slot, Type::new(x.ty.dtype, &held)), around(&held, axis).0);
            let grown = if held.len() <= MAX_RANK { 0..held.len() } else { axis..axis + 1 };
            grown.for_each(|axis| held[axis] = held[axis].max(compact[axis]));
            let (source, to) = (self.tensor(&source, &from), around(&held, axis).0);
            slot = self.view(source, &to.clone(), move |x| tensor::expand(x, to[..].into()));
        }
        Lazy { ty: x.ty.clone(), form: Form::Stored { slot, compact: held } }
    }

    /// No call is made until an operation needs the shape, and repetitions along runs of axes that
    /// are only regrouped among themselves stay unwritten.
    pub(super) fn reshape(&mut self, x: &Lazy, shape: &[usize]) -> Lazy {
        let (from, mut held, mut compact) = (&x.ty.shape, x.compact(), Shape::from(shape));
        let (mut i, mut j) = (0, 0);
        while x.as_fill().is_none() && i < from.len() && j < shape.len() {
            let (first_i, first_j, mut old, mut new) = (i, j, from[i], shape[j]);
            while old != new {
                if old < new {
                    i += 1;
                    old *= from[i];
                } else {
                    j += 1;
                    new *= shape[j];
                }
            }
            if held[first_i..=i].iter().all(|&len| len == 1) {
                compact[first_j..=j].fill(1);
            } else {
                held[first_i..=i].copy_from_slice(&from[first_i..=i]);
            }
            (i, j) = (i + 1, j + 1);
        }
        let form = match self.spread(x, &held).form {
            Form::Stored { slot, .. } => Form::Stored { slot, compact },
            fill @ Form::Fill(_) => fill,
        };
        Lazy { ty: Type::new(x.ty.dtype, shape), form }
    }

    pub(super) fn permute(&mut self, x: &Lazy, axes: &[usize]) -> Lazy {
        let permuted = |shape: &[usize]| axes.iter().map(|&axis| shape[axis]).collect::<Shape>();
        let (ty, held) = (Type::new(x.ty.dtype, permuted(&x.ty.shape)), x.compact());
        let Form::Stored { mut slot, .. } = x.form else { return x.repeated(&ty.shape) };
        let wanted: Axes = axes.iter().copied().filter(|&axis| held[axis] != 1).collect();
        let mut order: Axes = (0..held.len()).filter(|&axis| held[axis] != 1).collect();
        while let Some(first) = (0..order.len()).find(|&i| order[i] != wanted[i]) {
            let (shape, moves): (Shape, Axes) = if held.len() <= MAX_RANK {
                order.clone_from(&wanted);
                (held.clone(), axes.into())
            } else {
                // Brings the longest run that is already in order to its place.
                let start =
                    order.iter().position(|&axis| axis == wanted[first]).expect("a permutation");
                let run =
                    order[start..].iter().zip(&wanted[first..]).take_while(|(a, b)| a == b).count();
                let parts = [0..first, first..start, start..start + run, start + run..order.len()];
                let shape = parts.map(|part| order[part].iter().map(|&axis| held[axis]).product());
                order[first..start + run].rotate_right(run);
                (shape[..].into(), [0, 2, 1, 3][..].into())
            };
            let source = self.tensor(&Lazy::dense(slot, Type::new(ty.dtype, &shape)), &shape);
            slot = self.rearranged(source, View::Permute(moves));
        }
        Lazy { form: Form::Stored { slot, compact: permuted(&held) }, ty }
    }

    /// Undoes a permutation by `axes`.
    pub(super) fn unpermute(&mut self, x: &Lazy, axes: &[usize]) -> Lazy {
        let mut inverse = Axes::from(axes);
        axes.iter().enumerate().for_each(|(at, &axis)| inverse[axis] = at);
        self.permute(x, &inverse)
    }

    pub(super) fn flip(&mut self, x: &Lazy, axes: &[usize]) -> Lazy {
        let mut core = x.core();
        let axes: Axes = axes.iter().copied().filter(|&axis| core.ty.shape[axis] != 1).collect();
        for axes in batches(&axes, x.ty.rank()) {
            let (shape, at) = around(&core.ty.shape, axes[0]);
            let axes: Axes = axes.iter().map(|axis| axis - axes[0] + at).collect();
            let source = self.tensor(&core, &shape);
            core = Lazy::dense(self.view(source, &shape, move |x| tensor::flip(x, &axes)), core.ty);
        }
        core.repeated(&x.ty.shape)
    }

    pub(super) fn slice(&mut self, x: &Lazy, spans: &[Span], shape: &[usize]) -> Lazy {
        let mut core = x.core();
        let cut = |&axis: &usize| core.ty.shape[axis] > shape[axis];
        let axes: Axes = (0..shape.len()).filter(cut).collect();
        for axes in batches(&axes, shape.len()) {
            let mut ty = core.ty.clone();
            axes.iter().for_each(|&axis| ty.shape[axis] = shape[axis]);
            let (part, slices) = region(&ty.shape, spans, axes);
            let source = self.tensor(&core, &around(&core.ty.shape, axes[0]).0);
            core = Lazy::dense(self.view(source, &part, move |x| tensor::slice(x, &slices)), ty);
        }
        core.repeated(shape)
    }

    pub(super) fn pad(&mut self, x: &Lazy, spans: &[Span], shape: &[usize]) -> Lazy {
        let zeros = Lazy::fill(0.0, Type::new(x.ty.dtype, shape));
        if x.ty.count() == 0 || x.as_fill() == zeros.as_fill() {
            return zeros;
        }
        let axes: Axes = (0..shape.len()).filter(|&axis| x.ty.shape[axis] != shape[axis]).collect();
        let mut held = x.compact();
        axes.iter().for_each(|&axis| held[axis] = x.ty.shape[axis]);
        let mut core = x.repeated(&held);
        for axes in batches(&axes, shape.len()) {
            let mut ty = core.ty.clone();
            axes.iter().for_each(|&axis| ty.shape[axis] = shape[axis]);
            let ((part, slices), whole) =
                (region(&core.ty.shape, spans, axes), around(&ty.shape, axes[0]).0);
            let zero = reburn_graph::Scalar::Int(0).to_dtype(ty.dtype);
            let args = [self.full(zero, ty.dtype, &whole), self.tensor(&core, &part)];
            let padded =
                self.call(args, &whole, move |[zeros, x]| tensor::assign(zeros, &slices, x));
            core = Lazy::dense(padded, ty);
        }
        core.repeated(shape)
    }

    pub(super) fn concat(&mut self, parts: &[Lazy], axis: usize, ty: &Type) -> Lazy {
        let parts: Vec<_> = parts.iter().filter(|part| part.ty.count() != 0).collect();
        if let [only] = parts[..] {
            return only.clone();
        }
        let held = Type::new(ty.dtype, common(&parts)).with_len(axis, ty.shape[axis]);
        let tensor = |part: &Lazy| {
            let shape = held.with_len(axis, part.ty.shape[axis]).shape;
            self.tensor(&part.repeated(&shape), &around(&shape, axis).0)
        };
        let args: Vec<_> = parts.into_iter().map(tensor).collect();
        let (shape, at) = around(&held.shape, axis);
        let joined =
            self.emit(&args, &shape, true, Box::new(move |x| tensor::concat(x.into_vec(), at)));
        Lazy::dense(joined, held).repeated(&ty.shape)
    }
}

/// The least shape to which all of `values` can be written out.
pub(super) fn common(values: &[&Lazy]) -> Shape {
    let widest = |a: Shape, b: Shape| a.iter().zip(b).map(|(&a, b)| a.max(b)).collect();
    values.iter().map(|value| value.compact()).reduce(widest).expect("an operation has an operand")
}

/// Axes in the groups that one call can take.
fn batches(axes: &[usize], rank: usize) -> impl Iterator<Item = &[usize]> {
    axes.chunks(if rank <= MAX_RANK { MAX_RANK } else { 1 })
}

/// The shape in which burn sees a part that is cut along `axes`, and the slices that cut it.
fn region(part: &[usize], spans: &[Span], axes: &[usize]) -> (Shape, Vec<Slice>) {
    let (shape, at) = around(part, axes[0]);
    let mut slices: Vec<_> = shape.iter().map(|&len| tensor::span(0, 1, len)).collect();
    for &axis in axes {
        slices[axis - axes[0] + at] = tensor::span(spans[axis].start, spans[axis].step, part[axis]);
    }
    (shape, slices)
}
