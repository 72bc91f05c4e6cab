//! What backends differ in. With a backend's feature, the compiled engine reads that backend's
//! buffers in place. Without it they are copied, and all still works.

use burn::backend::DeviceOps;
use burn::tensor::Device;
use reburn_cpu::Input;

use crate::compat::raw::Raw;

const FLEX: u16 = 4;
const NDARRAY: u16 = 6;

/// Whether the device's tensors live in this process's memory.
pub fn is_host(device: &Device) -> bool {
    matches!(backend(device), FLEX | NDARRAY)
}

/// Whether the device runs CubeCL's kernels, as wgpu and CUDA do.
pub(crate) fn is_cubecl(device: &Device) -> bool {
    backend(device) == 0
}

/// Whether `expand` only changes strides. ndarray's writes every element.
pub(crate) fn has_views(device: &Device) -> bool {
    backend(device) == FLEX || is_cubecl(device)
}

/// Whether an untracked float tensor is a view of one zero, as a frozen parameter's gradient is.
pub(crate) fn is_repeated_zero(raw: &Raw) -> bool {
    #[cfg(feature = "flex")]
    {
        use burn::backend::{BackendTensor, DispatchTensorKind as Kind};
        let tensor = match &raw.kind {
            Kind::Flex(BackendTensor::Float(tensor)) => tensor,
            Kind::Autodiff(kind) => match &**kind {
                Kind::Flex(BackendTensor::Autodiff(own)) if !own.is_tracked() => own.primitive(),
                _ => return false,
            },
            _ => return false,
        };
        let (layout, size) = (tensor.layout(), tensor.dtype().size());
        let mut axes = layout.shape().iter().zip(layout.strides());
        layout.num_elements() > 1
            && axes.all(|(&len, &stride)| len == 1 || stride == 0)
            && tensor.bytes()[layout.start_offset() * size..][..size].iter().all(|&byte| byte == 0)
    }
    #[cfg(not(feature = "flex"))]
    {
        _ = raw;
        false
    }
}

/// burn's id for a backend, which it names only when the backend's feature is on.
fn backend(device: &Device) -> u16 {
    device.as_dispatch().id().type_id >> 8
}

/// The elements of a plain tensor, if they already lie densely in row-major order.
pub(crate) fn borrow(raw: &Raw) -> Option<Input<'_>> {
    #[cfg(any(feature = "flex", feature = "ndarray"))]
    use burn::backend::{BackendTensor, DispatchTensorKind};
    match &raw.kind {
        #[cfg(feature = "flex")]
        DispatchTensorKind::Flex(BackendTensor::Float(tensor)) => {
            let (start, end) = tensor.layout().contiguous_offsets()?;
            match tensor.dtype() {
                burn::tensor::DType::F16 => tensor.storage().get(start..end).map(Input::F16),
                burn::tensor::DType::BF16 => tensor.storage().get(start..end).map(Input::BF16),
                burn::tensor::DType::F32 => tensor.storage().get(start..end).map(Input::F32),
                burn::tensor::DType::F64 => tensor.storage().get(start..end).map(Input::F64),
                _ => None,
            }
        }
        #[cfg(feature = "ndarray")]
        #[allow(deprecated)]
        DispatchTensorKind::NdArray(BackendTensor::Float(tensor)) => {
            use burn::backend::ndarray::NdArrayTensor;
            match tensor {
                NdArrayTensor::F32(storage) => storage.view().to_slice().map(Input::F32),
                NdArrayTensor::F64(storage) => storage.view().to_slice().map(Input::F64),
                _ => None,
            }
        }
        _ => None,
    }
}
