//! Plans reductions, running sums and sorting.

use std::cmp::Ordering;

use burn::backend::ops::{FloatTensorOps, IntTensorOps};
use burn::backend::{Dispatch as D, DispatchTensor as Tensor};
use reburn_graph::{Array, Binary, Compare, DType, Data, Extreme, Reduction, Type, scalar};

use super::layout::around;
use super::plan::{Lazy, Planner};
use super::tensor;
use crate::compat::convert::{from_array, to_array};

impl Planner<'_> {
    pub(super) fn reduce(&mut self, reduction: Reduction, x: &Lazy, axes: &[usize]) -> Lazy {
        let dtype = x.ty.dtype;
        let ty = axes.iter().fold(x.ty.clone(), |ty, &axis| ty.with_len(axis, 1));
        if x.ty.count() == 0 {
            return Lazy::fill(scalar::identity(reduction, dtype), ty);
        }
        // Half floats are summed in f32, so that each axis doesn't round again.
        let half = dtype.is_float() && dtype.size() == 2 && reduction == Reduction::Sum;
        let wide = match reduction {
            _ if half => DType::F32,
            Reduction::Sum => self.target.summable(dtype),
            _ => countable(dtype),
        };
        let call: fn(Tensor, usize) -> Tensor = match (reduction, dtype.is_float()) {
            (Reduction::Sum, true) => D::float_sum_dim,
            (Reduction::Max, true) => D::float_max_dim,
            (Reduction::Min, true) => D::float_min_dim,
            (Reduction::Sum, false) => D::int_sum_dim,
            (Reduction::Max, false) => D::int_max_dim,
            (Reduction::Min, false) => D::int_min_dim,
        };
        let mut core = self.cast(&x.core(), wide);
        let repeats: usize =
            axes.iter().map(|&axis| x.ty.shape[axis] / core.ty.shape[axis]).product();
        // Neighbouring axes go in one call. Later ones go first, so that burn's derivative at a
        // tie goes to the first element in row-major order.
        for run in axes.chunk_by(|a, b| a + 1 == *b).rev() {
            let (first, last, held) = (run[0], run[run.len() - 1], core.ty.clone());
            let mut merged = held.shape.clone();
            merged[first] = held.shape[first..=last].iter().product();
            merged.drain(first + 1..=last);
            if merged[first] > 1 {
                let result = run.iter().fold(held, |ty, &axis| ty.with_len(axis, 1));
                let source = self.reshape(&core, &merged);
                let reduced = self.along(&source, first, 1, wide, call);
                core = self.reshape(&reduced, &result.shape);
            }
        }
        if reduction == Reduction::Sum && repeats > 1 {
            core = self.binary(Binary::Mul, &core, &core.filled(repeats as i64));
        }
        self.cast(&core, dtype).repeated(&ty.shape)
    }

    pub(super) fn cum_sum(&mut self, x: &Lazy, axis: usize) -> Lazy {
        let call = if x.ty.dtype.is_float() { D::float_cumsum } else { D::int_cumsum };
        let wide = self.cast(x, self.target.summable(x.ty.dtype));
        let sums = self.along(&wide, axis, x.ty.shape[axis], wide.ty.dtype, call);
        self.cast(&sums, x.ty.dtype)
    }

    pub(super) fn arg_extreme(
        &mut self,
        extreme: Extreme,
        x: &Lazy,
        axis: usize,
        ty: &Type,
    ) -> Lazy {
        if x.compact()[axis] == 1 {
            return Lazy::fill(0.0, ty.clone());
        }
        let (x, out) = (self.cast(x, countable(x.ty.dtype)), self.target.stored(DType::I32));
        let float = x.ty.dtype.is_float();
        let positions =
            self.along(&x, axis, 1, DType::I32, move |x, axis| match (extreme, float) {
                (Extreme::Max, true) => D::float_argmax(x, axis, out.into()),
                (Extreme::Min, true) => D::float_argmin(x, axis, out.into()),
                (Extreme::Max, false) => tensor::cast(D::int_argmax(x, axis), out),
                (Extreme::Min, false) => tensor::cast(D::int_argmin(x, axis), out),
            });
        self.assume_below(&positions, x.ty.shape[axis]);
        self.cast(&positions, ty.dtype)
    }

    /// Sorts on the host, as burn does for most devices. burn's own sorts are not stable.
    /// The values are gathered, so that burn's tape can follow them.
    pub(super) fn sort(
        &mut self,
        x: &Lazy,
        axis: usize,
        descending: bool,
        positions: &Type,
    ) -> Vec<Lazy> {
        let (len, device) = (x.ty.shape[axis], self.target.device.clone());
        let order = self.along(x, axis, len, DType::I32, move |x, axis| {
            from_array(sorting_order(&to_array(x), axis, descending), &device)
        });
        self.assume_below(&order, len);
        vec![self.gather(x, &order, axis), self.cast(&order, positions.dtype)]
    }

    /// A call that turns each line along `axis` into `len` elements of `dtype`.
    fn along(
        &mut self,
        x: &Lazy,
        axis: usize,
        len: usize,
        dtype: DType,
        call: impl Fn(Tensor, usize) -> Tensor + Send + Sync + 'static,
    ) -> Lazy {
        let lines = x.core().ty.with_len(axis, x.ty.shape[axis]);
        let (held, (shape, at)) =
            (lines.with_len(axis, len).with_dtype(dtype), around(&lines.shape, axis));
        let source = self.tensor(&x.repeated(&lines.shape), &shape);
        let result = self.call([source], &around(&held.shape, axis).0, move |[x]| call(x, at));
        Lazy::dense(result, held).repeated(&x.ty.with_len(axis, len).shape)
    }
}

/// A type with these values that burn can add up and count positions in.
pub(super) fn countable(dtype: DType) -> DType {
    if !dtype.is_float() && dtype.size() < 4 { DType::I32 } else { dtype }
}

fn sorting_order(x: &Array, axis: usize, descending: bool) -> Array {
    let (len, stride) = (x.ty.shape[axis], x.ty.shape[axis + 1..].iter().product::<usize>());
    let less = |i, j| {
        let (a, b) = (x.get(i), x.get(j));
        scalar::compare(Compare::Lt, a, b, x.ty.dtype)
            || (b.to_f64().is_nan() && !a.to_f64().is_nan())
    };
    let mut positions = vec![0; x.ty.count()];
    for line in 0..positions.len() / len {
        let at = |i: usize| (line / stride * len + i) * stride + line % stride;
        let mut order: Vec<_> = (0..len).collect();
        order.sort_by(|&i, &j| {
            let rising: Ordering = less(at(j), at(i)).cmp(&less(at(i), at(j)));
            if descending { rising.reverse() } else { rising }
        });
        order.into_iter().enumerate().for_each(|(rank, i)| positions[at(rank)] = i as i64);
    }
    Array { ty: x.ty.with_dtype(DType::I32), data: Data::Int(positions) }
}
