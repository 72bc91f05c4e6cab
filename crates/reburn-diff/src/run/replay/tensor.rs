//! burn's operations on tensors of any kind.

use burn::backend::ops::{BoolTensorOps, FloatTensorOps, IntTensorOps};
use burn::backend::{Dispatch, DispatchDevice, DispatchTensor as Tensor, Scalar, TensorMetadata};
use burn::tensor::{DType, Shape, Slice};

macro_rules! any_kind {
    ($($name:ident($($arg:ident: $ty:ty),*) = $float:ident, $int:ident, $bool:ident;)+) => {$(
        pub(in crate::run) fn $name(x: Tensor, $($arg: $ty),*) -> Tensor {
            match x.dtype() {
                DType::Bool(_) => Dispatch::$bool(x, $($arg),*),
                dtype if dtype.is_float() => Dispatch::$float(x, $($arg),*),
                _ => Dispatch::$int(x, $($arg),*),
            }
        }
    )+};
}

any_kind! {
    reshape(shape: Shape) = float_reshape, int_reshape, bool_reshape;
    expand(shape: Shape) = float_expand, int_expand, bool_expand;
    permute(axes: &[usize]) = float_permute, int_permute, bool_permute;
    flip(axes: &[usize]) = float_flip, int_flip, bool_flip;
    slice(slices: &[Slice]) = float_slice, int_slice, bool_slice;
    assign(slices: &[Slice], value: Tensor) = float_slice_assign, int_slice_assign, bool_slice_assign;
    select(axis: usize, indices: Tensor) = float_select, int_select, bool_select;
    mask_fill(mask: Tensor, value: Scalar) = float_mask_fill, int_mask_fill, bool_mask_fill;
    mask_where(mask: Tensor, value: Tensor) = float_mask_where, int_mask_where, bool_mask_where;
}

pub(super) fn gather(x: Tensor, axis: usize, indices: Tensor) -> Tensor {
    match x.dtype() {
        dtype if dtype.is_float() => Dispatch::float_gather(axis, x, indices),
        _ => Dispatch::int_gather(axis, x, indices),
    }
}

pub(super) fn concat(parts: Vec<Tensor>, axis: usize) -> Tensor {
    match parts[0].dtype() {
        DType::Bool(_) => Dispatch::bool_cat(parts, axis),
        dtype if dtype.is_float() => Dispatch::float_cat(parts, axis),
        _ => Dispatch::int_cat(parts, axis),
    }
}

pub(super) fn full(shape: Shape, value: Scalar, dtype: DType, device: &DispatchDevice) -> Tensor {
    match dtype {
        DType::Bool(_) if value.elem() => Dispatch::bool_ones(shape, device, dtype.into()),
        DType::Bool(_) => Dispatch::bool_zeros(shape, device, dtype.into()),
        dtype if dtype.is_float() => Dispatch::float_full(shape, value, device, dtype.into()),
        _ => Dispatch::int_full(shape, value, device, dtype.into()),
    }
}

/// `x` as numbers of another type.
pub(super) fn cast(x: Tensor, to: DType) -> Tensor {
    match (x.dtype(), to.is_float()) {
        (from, _) if from == to => x,
        (DType::Bool(_), true) => Dispatch::bool_into_float(x, to.into()),
        (DType::Bool(_), false) => Dispatch::bool_into_int(x, to.into()),
        (from, true) if from.is_float() => Dispatch::float_cast(x, to.into()),
        (from, false) if from.is_float() => Dispatch::float_into_int(x, to.into()),
        (_, true) => Dispatch::int_into_float(x, to.into()),
        (_, false) => Dispatch::int_cast(x, to.into()),
    }
}

/// `len` positions, `step` apart.
pub(super) fn span(start: usize, step: usize, len: usize) -> Slice {
    let end = start + (len - 1) * step + 1;
    Slice::new(start.cast_signed(), Some(end.cast_signed()), step.cast_signed())
}
