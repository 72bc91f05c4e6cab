//! Tensors without their rank and kind, which is how everything past the public edge sees them.

use burn::backend::{DispatchAutodiffContext, DispatchTensor, TensorMetadata};
use burn::prelude::*;
use burn::tensor::DType;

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

/// A float tensor in a shape of any rank.
pub(crate) fn reshape(raw: Raw, shape: &[usize]) -> Raw {
    use burn::backend::{Dispatch, ops::FloatTensorOps};
    if raw.shape()[..] == *shape {
        raw
    } else if super::backends::is_repeated_zero(&raw) {
        // burn would write every element.
        let (context, device, dtype) = (raw.autodiff, device(&raw).without_autodiff(), raw.dtype());
        let ones = vec![1; shape.len()].into();
        let zero = Dispatch::float_zeros(ones, device.as_dispatch(), dtype.into());
        in_context(Dispatch::float_expand(zero, shape.to_vec().into()), context)
    } else {
        Dispatch::float_reshape(raw, shape.to_vec().into())
    }
}

/// A float tensor with its last two axes swapped.
pub(crate) fn transposed(raw: &Raw) -> Raw {
    use burn::backend::{Dispatch, ops::FloatTensorOps};
    Dispatch::float_swap_dims(raw.clone(), raw.rank() - 2, raw.rank() - 1)
}

/// Entry `index` of the first axis, which has at least one more after it.
pub(crate) fn row(raw: Raw, index: usize) -> Raw {
    use burn::backend::Dispatch;
    use burn::backend::ops::{BoolTensorOps, FloatTensorOps, IntTensorOps};
    use burn::tensor::Slice;
    let Spec { shape, dtype } = Spec::of(&raw).row();
    let mut slices = vec![Slice::full(); raw.rank()];
    slices[0] = Slice::from(index..index + 1);
    if dtype.is_float() {
        reshape(Dispatch::float_slice(raw, &slices), &shape)
    } else if dtype.is_bool() {
        Dispatch::bool_reshape(Dispatch::bool_slice(raw, &slices), shape)
    } else {
        Dispatch::int_reshape(Dispatch::int_slice(raw, &slices), shape)
    }
}

/// A tensor with exactly the data's element type.
pub(crate) fn from_data(data: TensorData, device: &Device) -> Raw {
    use burn::backend::Dispatch;
    use burn::backend::ops::{BoolTensorOps, FloatTensorOps, IntTensorOps};
    match data.dtype() {
        dtype if dtype.is_bool() => Dispatch::bool_from_data(data, device.as_dispatch()),
        dtype if dtype.is_float() => Dispatch::float_from_data(data, device.as_dispatch()),
        _ => Dispatch::int_from_data(data, device.as_dispatch()),
    }
}
