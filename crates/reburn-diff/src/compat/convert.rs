//! Between burn's element types and tensors and the graph's.

use burn::backend::ops::{BoolTensorOps, FloatTensorOps, IntTensorOps};
use burn::backend::{Dispatch, DispatchTensor, Element, TensorMetadata, read_sync};
use burn::tensor::{DType as BurnDType, Device, TensorData};
use reburn_graph::{Array, DType, Data, Type};

/// The graph's name for an element type, or `None` for a quantised one.
pub(crate) fn dtype(dtype: BurnDType) -> Option<DType> {
    Some(match dtype {
        BurnDType::F64 => DType::F64,
        BurnDType::F32 | BurnDType::Flex32 => DType::F32,
        BurnDType::F16 => DType::F16,
        BurnDType::BF16 => DType::BF16,
        BurnDType::I64 => DType::I64,
        BurnDType::I32 => DType::I32,
        BurnDType::I16 => DType::I16,
        BurnDType::I8 => DType::I8,
        BurnDType::U64 => DType::U64,
        BurnDType::U32 => DType::U32,
        BurnDType::U16 => DType::U16,
        BurnDType::U8 => DType::U8,
        BurnDType::Bool(_) => DType::Bool,
        BurnDType::QFloat(_) => return None,
    })
}

/// The type in which `device` stores such elements: the same one, or else the nearest that it has.
pub(crate) fn burn_dtype(dtype: DType, device: &Device) -> BurnDType {
    use BurnDType::{BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let (preferred, fallback): (&[BurnDType], _) = match dtype {
        DType::Bool => return device.settings().bool_dtype.into(),
        DType::F64 => (&[F64], F32),
        DType::F32 => (&[], F32),
        DType::F16 => (&[F16], F32),
        DType::BF16 => (&[BF16], F32),
        DType::I64 => (&[I64], I32),
        DType::I32 => (&[], I32),
        DType::I16 => (&[I16], I32),
        DType::I8 => (&[I8], I32),
        DType::U64 => (&[U64, I64], U32),
        DType::U32 => (&[U32], I64),
        DType::U16 => (&[U16], I32),
        DType::U8 => (&[U8], I32),
    };
    preferred.iter().copied().find(|&dtype| device.supports_dtype(dtype)).unwrap_or(fallback)
}

/// Reads a float, integer or boolean tensor.
///
/// # Panics
///
/// If the tensor is quantised, or its device fails.
pub(crate) fn to_array(tensor: DispatchTensor) -> Array {
    let dtype = dtype(tensor.dtype()).expect("a quantised tensor never reaches an engine");
    let ty = Type::new(dtype, &tensor.shape()[..]);
    if ty.count() == 0 {
        return Array::from_scalars(ty, []);
    }
    let data = match dtype {
        DType::Bool => read_sync(Dispatch::bool_into_data(tensor)),
        dtype if dtype.is_float() => read_sync(Dispatch::float_into_data(tensor)),
        _ => read_sync(Dispatch::int_into_data(tensor)),
    };
    let data = data.unwrap_or_else(|error| panic!("the device failed to read a tensor: {error}"));
    with_type(ty, data)
}

/// Data as an array, unless it is quantised.
pub(crate) fn data_to_array(data: TensorData) -> Option<Array> {
    Some(with_type(Type::new(dtype(data.dtype())?, &data.shape()[..]), data))
}

fn with_type(ty: Type, data: TensorData) -> Array {
    let data = match ty.dtype {
        DType::Bool => Data::Bool(data.iter().collect()),
        DType::F64 => Data::F64(elements(data)),
        DType::F32 => Data::F32(elements(data)),
        DType::F16 => Data::F16(elements(data)),
        DType::BF16 => Data::BF16(elements(data)),
        DType::U64 => Data::Int(data.iter::<u64>().map(u64::cast_signed).collect()),
        _ => Data::Int(elements(data)),
    };
    Array { ty, data }
}

/// Puts an array on a device. Rank zero becomes shape `[1]`.
pub(crate) fn from_array(array: Array, device: &Device) -> DispatchTensor {
    let Array { ty, data } = array;
    let shape = if ty.rank() == 0 { vec![1] } else { ty.shape.to_vec() };
    let stored = burn_dtype(ty.dtype, device);
    let data = match data {
        Data::F16(data) => TensorData::new(data, shape),
        Data::BF16(data) => TensorData::new(data, shape),
        Data::F32(data) => TensorData::new(data, shape),
        Data::F64(data) => TensorData::new(data, shape),
        Data::Bool(data) => TensorData::new(data, shape),
        // burn's own conversions panic where the graph's wrap.
        Data::Int(data) => match stored {
            BurnDType::U64 => TensorData::new(data.into_iter().map(|x| x as u64).collect(), shape),
            BurnDType::U32 => TensorData::new(data.into_iter().map(|x| x as u32).collect(), shape),
            BurnDType::I32 => TensorData::new(data.into_iter().map(|x| x as i32).collect(), shape),
            _ => TensorData::new(data, shape),
        },
    };
    let (data, device) = (data.convert_dtype(stored), device.as_dispatch());
    match ty.dtype {
        DType::Bool => Dispatch::bool_from_data(data, device),
        dtype if dtype.is_float() => Dispatch::float_from_data(data, device),
        _ => Dispatch::int_from_data(data, device),
    }
}

fn elements<E: Element>(data: TensorData) -> Vec<E> {
    data.try_into_vec_as().expect("numbers convert to a type at least as wide")
}
