//! Tensors without their rank and kind, which is how everything past the public edge sees them.

use burn::backend::ops::{BoolTensorOps, FloatTensorOps, IntTensorOps};
use burn::backend::{Dispatch, DispatchAutodiffContext, DispatchTensor, TensorMetadata};
use burn::prelude::*;
use burn::tensor::{DType, IntDType, Slice, SliceArg};

/// A tensor of any rank and kind, real or traced.
pub(crate) type Raw = DispatchTensor;

/// Runs `$body` with `$t` as a typed tensor. burn doesn't check the rank, and `$body` must not use it.
macro_rules! typed {
    ($raw:expr, |$t:ident| $body:expr) => {{
        let raw: Raw = $raw;
        if raw.dtype().is_bool() {
            let $t = Tensor::<1, Bool>::from_dispatch(raw);
            $body
        } else if raw.dtype().is_int() || raw.dtype().is_uint() {
            let $t = Tensor::<1, Int>::from_dispatch(raw);
            $body
        } else {
            let $t = Tensor::<1>::from_dispatch(raw);
            $body
        }
    }};
}

/// Calls whichever of three backend functions, for floats, integers and booleans, suits a type.
macro_rules! by_kind {
    ($dtype:expr, [$float:ident, $int:ident, $bool:ident]($($arg:expr),*)) => {{
        let dtype: DType = $dtype;
        if dtype.is_bool() {
            Dispatch::$bool($($arg),*)
        } else if dtype.is_int() || dtype.is_uint() {
            Dispatch::$int($($arg),*)
        } else {
            Dispatch::$float($($arg),*)
        }
    }};
}

/// A tensor's shape and element type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spec {
    pub shape: Shape,
    pub dtype: DType,
}

impl Spec {
    pub fn of(raw: &Raw) -> Self {
        Self { shape: raw.shape(), dtype: raw.dtype() }
    }

    pub fn all(raws: &[Raw]) -> Vec<Self> {
        raws.iter().map(Self::of).collect()
    }

    /// `len` of these along a new first axis.
    pub fn stacked(&self, len: usize) -> Self {
        Self { shape: [&[len], &self.shape[..]].concat().into(), dtype: self.dtype }
    }

    /// One row along the first axis. burn has no rank zero, so a scalar has one element.
    pub fn row(&self) -> Self {
        let shape = if self.shape.len() == 1 { &[1] } else { &self.shape[1..] };
        Self { shape: shape.to_vec().into(), dtype: self.dtype }
    }
}

impl std::fmt::Display for Spec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{:?}", self.dtype.name(), &self.shape[..])
    }
}

pub(crate) fn device(raw: &Raw) -> Device {
    Device::new(raw.device())
}

pub(crate) fn is_autodiff(raw: &Raw) -> bool {
    raw.autodiff != DispatchAutodiffContext::Disabled
}

/// Whether burn's tape follows this tensor.
pub(crate) fn is_tracked(raw: &Raw) -> bool {
    is_autodiff(raw) && raw.dtype().is_float() && float(raw).is_tracked()
}

/// A float tensor, for operations that don't use its rank.
pub(crate) fn float(raw: &Raw) -> Tensor<1> {
    Tensor::from_dispatch(raw.clone())
}

/// A real tensor on the plain device, and so off the tape.
pub(crate) fn plain(raw: Raw) -> Raw {
    if is_autodiff(&raw) { typed!(raw, |t| t.without_autodiff().into_dispatch()) } else { raw }
}

/// A real tensor in this autodiff context. One that already has a context keeps it.
pub(crate) fn in_context(raw: Raw, context: DispatchAutodiffContext) -> Raw {
    if is_autodiff(&raw) || context == DispatchAutodiffContext::Disabled {
        return raw;
    }
    Raw { autodiff: context, ..typed!(raw, |t| t.autodiff().into_dispatch()) }
}

/// A real tensor off the tape, on a device and in its autodiff context.
pub(crate) fn moved(raw: Raw, target: &Device) -> Raw {
    let (mut raw, place) = (plain(raw), target.clone().without_autodiff());
    if device(&raw) != place {
        raw = typed!(raw, |t| t.to_device(&place).into_dispatch());
    }
    if target.is_autodiff() { typed!(raw, |t| t.autodiff().into_dispatch()) } else { raw }
}

/// A tensor in a shape of any rank.
pub(crate) fn reshape(raw: Raw, shape: &[usize]) -> Raw {
    if raw.shape()[..] == *shape {
        raw
    } else if raw.dtype().is_float() && super::backends::is_repeated_zero(&raw) {
        // burn would write every element.
        let (context, device, dtype) = (raw.autodiff, device(&raw).without_autodiff(), raw.dtype());
        let ones = vec![1; shape.len()].into();
        let zero = Dispatch::float_zeros(ones, device.as_dispatch(), dtype.into());
        in_context(Dispatch::float_expand(zero, shape.to_vec().into()), context)
    } else {
        by_kind!(
            raw.dtype(),
            [float_reshape, int_reshape, bool_reshape](raw, shape.to_vec().into())
        )
    }
}

/// A float tensor with its last two axes swapped.
pub(crate) fn transposed(raw: &Raw) -> Raw {
    Dispatch::float_swap_dims(raw.clone(), raw.rank() - 2, raw.rank() - 1)
}

/// Entry `index` of the first axis.
pub(crate) fn row(raw: Raw, index: usize) -> Raw {
    let shape = Spec::of(&raw).row().shape;
    reshape(slice_rows(raw, Slice::from(index..index + 1)), &shape)
}

/// Some entries of the first axis, of which there must be one.
pub(crate) fn slice_rows(raw: Raw, rows: Slice) -> Raw {
    let slices = rows.into_slices(&raw.shape());
    by_kind!(raw.dtype(), [float_slice, int_slice, bool_slice](raw, &slices))
}

/// Booleans go as integers, since flex's `bool_select` gives a tensor that says it holds `u8`.
pub(crate) fn select_rows(raw: Raw, indices: Raw) -> Raw {
    let dtype = raw.dtype();
    if dtype.is_bool() {
        let picked = select_rows(Dispatch::bool_into_int(raw, IntDType::I32), indices);
        Dispatch::int_not_equal_elem(picked, 0.into(), dtype.into())
    } else if dtype.is_int() || dtype.is_uint() {
        Dispatch::int_select(raw, 0, indices)
    } else {
        Dispatch::float_select(raw, 0, indices)
    }
}

/// One or more tensors, joined along the first axis. A backend takes no empty one.
pub(crate) fn cat_rows(mut raws: Vec<Raw>) -> Raw {
    let first = raws[0].clone();
    raws.retain(|raw| raw.shape()[0] > 0);
    if raws.len() < 2 {
        return raws.pop().unwrap_or(first);
    }
    by_kind!(first.dtype(), [float_cat, int_cat, bool_cat](raws, 0))
}

/// A tensor with exactly the data's element type.
pub(crate) fn from_data(data: TensorData, device: &Device) -> Raw {
    let device = device.as_dispatch();
    by_kind!(data.dtype(), [float_from_data, int_from_data, bool_from_data](data, device))
}
