//! What planning needs to know about a device, and the constants that it keeps there.

use burn::backend::{DispatchTensor, TensorMetadata};
use burn::tensor::{BoolDType, DType as BurnDType, Device};
use reburn_graph::{Array, DType, Scalar};
use rustc_hash::FxHashMap;

use super::reduce::countable;
use super::tensor;
pub(super) use crate::build::MAX_RANK;
use crate::compat::{backends, convert};

/// A device without autodiff.
pub(super) struct Target {
    pub device: Device,
    pub bool_dtype: BoolDType,
    /// Whether tensors live in this process's memory, so that reading one stalls nothing.
    pub is_host: bool,
    /// Whether integer overflow is known to wrap. Backends written in Rust may panic instead.
    pub wraps: bool,
    /// Whether it computes with shaders, some of whose functions know neither NaN nor a pole.
    pub has_shaders: bool,
}

impl Target {
    pub fn new(device: &Device) -> Self {
        let device = device.clone().without_autodiff();
        let (is_host, wraps) = (backends::is_host(&device), backends::is_cubecl(&device));
        Self {
            bool_dtype: device.settings().bool_dtype,
            device,
            is_host,
            wraps,
            has_shaders: wraps,
        }
    }

    /// The type in which the device stores such elements.
    pub fn stored(&self, dtype: DType) -> BurnDType {
        convert::burn_dtype(dtype, &self.device)
    }

    /// A type in which burn can add up such elements. On the host, an overflow could panic.
    pub fn summable(&self, dtype: DType) -> DType {
        if self.is_host && dtype.is_int() && dtype.size() < 8 {
            DType::I64
        } else {
            countable(dtype)
        }
    }

    /// A scalar as burn takes it for tensors of `dtype`.
    pub fn scalar(&self, scalar: Scalar, dtype: DType) -> burn::backend::Scalar {
        use burn::backend::Scalar::{Bool, Float, Int, UInt};
        match (scalar, self.stored(dtype)) {
            (Scalar::Float(x), _) => Float(x),
            (Scalar::Bool(x), _) => Bool(x),
            (Scalar::Int(x), BurnDType::U32) => UInt(u64::from(x as u32)),
            (Scalar::Int(x), stored) if stored.is_uint() => UInt(x.cast_unsigned()),
            // Saturating keeps the identities of `Max` and `Min` on a device without 64 bits.
            (Scalar::Int(x), BurnDType::I32) => Int(x.clamp(i32::MIN.into(), i32::MAX.into())),
            (Scalar::Int(x), _) => Int(x),
        }
    }

    /// An input in the type that the plan expects. The graph has no name for `Flex32`.
    pub fn admit(&self, input: DispatchTensor) -> DispatchTensor {
        match input.dtype() {
            BurnDType::Flex32 => tensor::cast(input, BurnDType::F32),
            _ => input,
        }
    }
}

/// Tables on the device, each uploaded once.
#[derive(Default)]
pub(super) struct Constants(FxHashMap<Array, DispatchTensor>);

impl Constants {
    pub fn get(&mut self, array: Array, target: &Target) -> DispatchTensor {
        let upload = |array: &Array| convert::from_array(array.clone(), &target.device);
        self.0.entry(array).or_insert_with_key(upload).clone()
    }

    pub fn bytes(&self) -> usize {
        self.0.keys().map(|array| array.ty.bytes()).sum()
    }
}
