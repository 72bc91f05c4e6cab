//! From burn's tensors to their buffers, and back.
//!
//! With burn's `fusion` feature a tensor is only a promise of a buffer. Any crate can switch that on,
//! so the way is chosen by the type of the backend, and not by a feature of ours.

use std::sync::{Arc, Mutex, PoisonError};

use burn::backend::{Backend, BackendTensor, TensorMetadata};
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{CubeBackend, CubeDevice};
use burn_fusion::custom::{
    CustomOpIr, HandleContainer, OperationFn, OperationIr, StreamId, TensorIr,
};
use burn_fusion::{Client, Fusion, FusionBackend};

/// A backend whose tensors end up in CubeCL's buffers.
pub trait Buffers: Backend {
    /// The buffers of tensors. The work that gives them is queued, and not waited for.
    ///
    /// # Panics
    ///
    /// If that work could not be queued.
    fn open(tensors: Vec<BackendTensor<Self>>, device: &Self::Device) -> Vec<CubeTensor>;

    /// Buffers as tensors.
    fn close(buffers: Vec<CubeTensor>, device: &Self::Device) -> Vec<BackendTensor<Self>>;
}

impl Buffers for CubeBackend {
    fn open(tensors: Vec<BackendTensor<Self>>, _: &CubeDevice) -> Vec<CubeTensor> {
        tensors.into_iter().map(primitive).collect()
    }

    fn close(buffers: Vec<CubeTensor>, _: &CubeDevice) -> Vec<BackendTensor<Self>> {
        buffers.into_iter().map(of_its_kind).collect()
    }
}

impl<B> Buffers for Fusion<B>
where
    B: FusionBackend<FloatTensorPrimitive = CubeTensor>,
{
    fn open(tensors: Vec<BackendTensor<Self>>, device: &Self::Device) -> Vec<CubeTensor> {
        let inputs: Vec<_> =
            tensors.into_iter().map(|tensor| primitive(tensor).into_ir()).collect();
        let (count, opened) = (inputs.len(), Arc::new(Mutex::new(Vec::new())));
        let (client, into) = (Client::<B::FusionRuntime>::load(device), opened.clone());
        let described = OperationIr::Custom(CustomOpIr::new("reburn_open", &inputs, &[]));
        // A handle holds every kind of tensor alike.
        let take = move |handles: &mut HandleContainer<B::Handle>| {
            let buffers = inputs.iter().map(|input| handles.get_float_tensor::<B>(input));
            *into.lock().unwrap_or_else(PoisonError::into_inner) = buffers.collect();
            Ok(())
        };
        client.register(StreamId::current(), described, OperationFn(take));
        client.sync(|| ());
        let buffers = std::mem::take(&mut *opened.lock().unwrap_or_else(PoisonError::into_inner));
        assert!(buffers.len() == count, "an earlier operation failed to give an argument");
        buffers
    }

    fn close(buffers: Vec<CubeTensor>, device: &Self::Device) -> Vec<BackendTensor<Self>> {
        let client = Client::<B::FusionRuntime>::load(device);
        let promise = |buffer: &CubeTensor| {
            TensorIr::uninit(client.create_empty_handle(), buffer.shape(), buffer.dtype)
        };
        let outputs: Vec<_> = buffers.iter().map(promise).collect();
        let described = OperationIr::Custom(CustomOpIr::new("reburn_close", &[], &outputs));
        let buffers = Mutex::new(buffers);
        let give = move |handles: &mut HandleContainer<B::Handle>| {
            let buffers =
                std::mem::take(&mut *buffers.lock().unwrap_or_else(PoisonError::into_inner));
            for (output, buffer) in outputs.iter().zip(buffers) {
                handles.register_float_tensor::<B>(&output.id, buffer);
            }
            Ok(())
        };
        let tensors = client.register(StreamId::current(), described, OperationFn(give));
        tensors.into_iter().map(of_its_kind).collect()
    }
}

fn primitive<B, T>(tensor: BackendTensor<B>) -> T
where
    B: Backend<FloatTensorPrimitive = T, IntTensorPrimitive = T, BoolTensorPrimitive = T>,
{
    match tensor {
        BackendTensor::Float(own) | BackendTensor::Int(own) | BackendTensor::Bool(own) => own,
        _ => unreachable!("an engine is given plain tensors, and no quantised one"),
    }
}

fn of_its_kind<B, T: TensorMetadata>(primitive: T) -> BackendTensor<B>
where
    B: Backend<FloatTensorPrimitive = T, IntTensorPrimitive = T, BoolTensorPrimitive = T>,
{
    match primitive.dtype() {
        dtype if dtype.is_float() => BackendTensor::Float(primitive),
        dtype if dtype.is_bool() => BackendTensor::Bool(primitive),
        _ => BackendTensor::Int(primitive),
    }
}
