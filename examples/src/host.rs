//! Moves numbers between tensors and plain vectors.

use burn::prelude::*;
use burn::tensor::DType;

/// A tensor's elements in row-major order.
pub fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f64> {
    tensor.into_data().iter::<f64>().collect()
}

/// A vector of the given type. Without a type, burn narrows `f64` to the device's default.
pub fn vector(values: &[f64], dtype: DType, device: &Device) -> Tensor<1> {
    Tensor::from_data(TensorData::from(values), (device, dtype))
}
