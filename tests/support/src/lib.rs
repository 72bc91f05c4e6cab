//! Devices and assertions shared by reburn's tests.

pub mod svg;

use std::sync::OnceLock;

use burn::prelude::*;
use burn::tensor::{DType, DeviceKind};

/// The flex device, without autodiff.
pub fn flex() -> Device {
    Device::flex()
}

/// The ndarray device, without autodiff.
#[allow(deprecated)]
pub fn ndarray() -> Device {
    Device::ndarray()
}

/// The default wgpu device, or `None` on a machine without an adapter.
///
/// # Panics
///
/// If there is no adapter and `REBURN_REQUIRE_WGPU` is set, as it is in CI.
pub fn wgpu() -> Option<Device> {
    static DEVICE: OnceLock<Option<Device>> = OnceLock::new();
    let device = DEVICE.get_or_init(|| {
        // burn reports a missing adapter by panicking at the first operation.
        std::panic::catch_unwind(|| {
            let device = Device::wgpu(DeviceKind::DefaultDevice);
            Tensor::<1>::ones([1], &device).into_data();
            device
        })
        .ok()
    });
    assert!(
        device.is_some() || std::env::var_os("REBURN_REQUIRE_WGPU").is_none(),
        "REBURN_REQUIRE_WGPU is set, but wgpu found no adapter"
    );
    device.clone()
}

/// flex and ndarray, with their names.
pub fn cpu_backends() -> Vec<(&'static str, Device)> {
    vec![("flex", flex()), ("ndarray", ndarray())]
}

/// The CPU backends, and wgpu where it has an adapter.
pub fn backends() -> Vec<(&'static str, Device)> {
    cpu_backends().into_iter().chain(wgpu().map(|device| ("wgpu", device))).collect()
}

/// An f64 tensor. burn's own constructors narrow to the device's default type.
pub fn f64_tensor<const D: usize>(data: impl Into<TensorData>, device: &Device) -> Tensor<D> {
    Tensor::from_data(data.into(), (device, DType::F64))
}

/// A tensor's elements in row-major order.
pub fn values<const D: usize>(tensor: &Tensor<D>) -> Vec<f64> {
    tensor.to_data().iter::<f64>().collect()
}

/// Asserts that each element is within `tolerance * (1 + |expected|)`. NaN is close to nothing.
#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len(), "lengths differ: {actual:?} against {expected:?}");
    for (i, (a, e)) in actual.iter().zip(expected).enumerate() {
        assert!(
            a == e || (e.is_finite() && (a - e).abs() <= tolerance * (1.0 + e.abs())),
            "element {i} is {a}, expected {e} within {tolerance}"
        );
    }
}
