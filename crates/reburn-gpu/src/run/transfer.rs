//! Arrays to the device, and back.

use half::{bf16, f16};
use reburn_graph::{Array, DType, Scalar};

use super::View;
use crate::shader::bits;
use crate::{Error, Gpu};

pub fn upload(array: &Array, gpu: &Gpu) -> View {
    if array.ty.count() == 0 {
        return View::empty(&array.ty, gpu);
    }
    let (stored, mut bytes) =
        (gpu.stored(array.ty.dtype), Vec::with_capacity(gpu.bytes(&array.ty)));
    for x in array.scalars() {
        bytes.extend_from_slice(&bits(x, stored).to_le_bytes()[..stored.size()]);
    }
    View::dense(gpu.client.create_from_slice(&bytes), &array.ty, gpu)
}

/// Waits for the device.
pub fn download(view: View, gpu: &Gpu) -> Result<Array, Error> {
    if view.ty.count() == 0 {
        return Ok(Array::from_scalars(view.ty, []));
    }
    let view = if view.offset == 0 && view.is_dense() { view } else { view.copied(gpu) };
    let (stored, bytes) = (view.layout().dtype, gpu.client.read_one(view.handle)?);
    let element = |own: &[u8]| {
        let bits = own.iter().rev().fold(0, |bits, &byte| (bits << 8) | u64::from(byte));
        match stored {
            DType::F16 => f16::from_bits(bits as u16).to_f64().into(),
            DType::BF16 => bf16::from_bits(bits as u16).to_f64().into(),
            DType::F32 => f64::from(f32::from_bits(bits as u32)).into(),
            DType::F64 => f64::from_bits(bits).into(),
            _ => Scalar::Int(bits.cast_signed()).to_dtype(stored),
        }
    };
    let elements = bytes.chunks(stored.size()).take(view.ty.count()).map(element);
    Ok(Array::from_scalars(view.ty, elements))
}
