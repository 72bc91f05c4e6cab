//! Arrays on the device, as they pass from one step to the next.

use burn::tensor::DType as BurnDType;
use burn_cubecl::kernel::untile;
use burn_cubecl::tensor::CubeTensor;
use cubecl::server::{Handle, ServerError};
use reburn_graph::{Op, Shape, Type};

use super::Stretch;
use crate::Gpu;
use crate::gpu::in_memory;
use crate::kernel::{Layout, VECTOR};

/// Elements of a buffer. The offset and the strides count elements.
#[derive(Clone)]
pub struct View {
    pub handle: Handle,
    pub offset: usize,
    pub strides: Shape,
    pub ty: Type,
    pub dtype: BurnDType,
}

impl View {
    /// A buffer that is read by rows.
    pub fn dense(handle: Handle, ty: &Type, gpu: &Gpu) -> Self {
        let Layout { strides, .. } = Layout::dense(ty.dtype, &ty.shape);
        Self { handle, offset: 0, strides, ty: ty.clone(), dtype: gpu.tensor_dtype(ty.dtype) }
    }

    pub fn empty(ty: &Type, gpu: &Gpu) -> Self {
        Self::dense(gpu.client.empty(gpu.bytes(ty)), ty, gpu)
    }

    /// A tensor with as many elements as `ty` has.
    pub fn of(tensor: CubeTensor, ty: &Type, gpu: &Gpu) -> Self {
        let CubeTensor { handle, meta, dtype, .. } = untile(tensor);
        let (own, strides) = (Type::new(ty.dtype, &meta.shape()[..]), meta.strides()[..].into());
        Self { handle, offset: 0, strides, ty: own, dtype }.reshaped(&ty.shape, gpu)
    }

    /// [`of`](Self::of) a caller's tensor. burn uploads any type, even one that no kernel can read.
    pub fn given(tensor: CubeTensor, ty: &Type, gpu: &Gpu) -> Result<Self, ServerError> {
        let (own, nearest) = (in_memory(tensor.dtype), gpu.stored(in_memory(tensor.dtype)));
        if own != nearest {
            let reason = format!(
                "a tensor holds {own:?}, which no kernel of either engine can read on this device; \
                 make it as {nearest:?}, or use another device"
            );
            return Err(ServerError::Generic { reason, backtrace: Default::default() });
        }
        Ok(Self::of(tensor, ty, gpu))
    }

    /// Rank zero becomes shape `[1]`.
    pub fn into_tensor(self, gpu: &Gpu) -> CubeTensor {
        let view = if self.offset == 0 { self } else { self.copied(gpu) };
        let Self { handle, strides, ty, dtype, .. } =
            if view.ty.rank() == 0 { view.reshaped(&[1], gpu) } else { view };
        let (client, device) = (gpu.client.clone(), gpu.device.clone());
        let mut tensor =
            CubeTensor::new_contiguous(client, device, ty.shape[..].into(), handle, dtype);
        let strides = strides.iter().zip(&ty.shape).zip(tensor.meta.strides.iter_mut());
        strides.filter(|((_, len), _)| **len > 1).for_each(|((own, _), stride)| *stride = *own);
        tensor
    }

    pub fn layout(&self) -> Layout {
        let dtype = in_memory(self.dtype);
        let bytes = [self.handle.offset_start.unwrap_or(0), self.handle.size_in_used()];
        let is_aligned = self.offset.is_multiple_of(VECTOR)
            && bytes.iter().all(|bytes| bytes.is_multiple_of((VECTOR * dtype.size()) as u64));
        let strides = self.strides.iter().zip(&self.ty.shape);
        let strides = strides.map(|(&stride, &len)| if len > 1 { stride } else { 0 }).collect();
        Layout { dtype, strides, has_vectors: is_aligned && dtype.size() <= 4 }
    }

    pub fn is_dense(&self) -> bool {
        self.layout().strides == Layout::dense(self.ty.dtype, &self.ty.shape).strides
    }

    /// The same elements, by rows in a buffer of their own.
    pub fn copied(self, gpu: &Gpu) -> Self {
        Stretch::copying(std::slice::from_ref(&self.ty), gpu)
            .run(gpu, vec![self], Vec::new(), None)
            .remove(0)
    }

    fn reshaped(mut self, shape: &[usize], gpu: &Gpu) -> Self {
        let long =
            |shape: &[usize]| Shape::from_iter(shape.iter().copied().filter(|&len| len != 1));
        if self.ty.shape[..] == *shape {
            return self;
        } else if long(&self.ty.shape) == long(shape) {
            let mut own = self.strides.iter().zip(&self.ty.shape).filter(|(_, len)| **len != 1);
            let mut next = || own.next().map_or(0, |(&stride, _)| stride);
            self.strides = shape.iter().map(|&len| if len == 1 { 0 } else { next() }).collect();
        } else {
            self = if self.is_dense() { self } else { self.copied(gpu) };
            self.strides = Layout::dense(self.ty.dtype, shape).strides;
        }
        self.ty.shape = shape.into();
        self
    }

    /// Whether strides can express an operation, as a rule.
    pub fn can_apply(op: &Op) -> bool {
        matches!(op, Op::Reshape | Op::Permute(_) | Op::Broadcast | Op::Slice(_))
    }

    /// Such an operation, whose result has this shape.
    pub fn apply(mut self, op: &Op, shape: &[usize], gpu: &Gpu) -> Self {
        self.strides = self.layout().strides;
        match op {
            Op::Reshape => return self.reshaped(shape, gpu),
            Op::Permute(axes) => {
                self.strides = axes.iter().map(|&axis| self.strides[axis]).collect()
            }
            Op::Slice(spans) if !shape.contains(&0) => {
                for (stride, span) in self.strides.iter_mut().zip(spans) {
                    self.offset += span.start * *stride;
                    *stride = stride.wrapping_mul(span.step);
                }
            }
            _ => {}
        }
        self.ty.shape = shape.into();
        self
    }
}
