//! One argument of an update, with its rank erased and its graph left behind.

mod board;

use std::ops::Range;

use burn::prelude::*;
use burn::tensor::kind::Basic;
use burn::tensor::{DType, FloatDType, Transaction};

pub(crate) use self::board::Board;
use super::place::Place;
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// A tensor that is off the tape, or numbers on the host.
///
/// Every way to make a column takes the tensor off the tape first, so neither a column nor
/// anything computed from one holds a graph.
#[derive(Clone, Debug)]
pub struct Column {
    shape: Vec<usize>,
    data: Data,
}

#[derive(Clone, Debug)]
enum Data {
    Numbers(Vec<f64>),
    Float(Tensor<1>, Place),
    Int(Tensor<1, Int>, Place),
    /// A tensor inside a trace, which has no values.
    Traced,
}

impl Column {
    /// The shape that the caller passed.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The device that holds the values, or `None` for numbers on the host.
    pub fn device(&self) -> Option<Device> {
        match &self.data {
            Data::Float(tensor, _) => Some(tensor.device()),
            Data::Int(tensor, _) => Some(tensor.device()),
            Data::Numbers(_) | Data::Traced => None,
        }
    }

    /// The values in row-major order as a float tensor on `device`, to reduce them there.
    ///
    /// The type is f64 on CPU devices, and at least f32 on others.
    pub fn to_tensor(&self, device: &Device) -> Result<Tensor<1>> {
        let device = device.clone().without_autodiff();
        let dtype = match &self.data {
            _ if Place::of(&device) != Place::Away => DType::F64,
            Data::Float(tensor, Place::Away) if tensor.dtype() == DType::F64 => DType::F64,
            _ => DType::F32,
        };
        Ok(match &self.data {
            Data::Float(tensor, _) if tensor.device() == device => tensor.clone().cast(dtype),
            Data::Int(tensor, _) if tensor.device() == device => {
                tensor.clone().cast(FloatDType::from(dtype))
            }
            _ => Tensor::from_data(self.to_data()?, (&device, dtype)),
        })
    }

    /// A function of each value, computed on the host. This waits for the device; to avoid that,
    /// compute on [`to_tensor`](Self::to_tensor).
    pub fn map(&self, function: impl Fn(f64) -> f64) -> Result<Self> {
        Ok(Self::of_numbers(&self.shape, self.clone().read()?.into_iter().map(function).collect()))
    }

    /// 1 for each value above `threshold` and 0 for the others, but NaN stays.
    pub(crate) fn above(&self, threshold: f64) -> Result<Self> {
        let Data::Float(tensor, Place::Away) = &self.data else {
            return self.map(|x| if x.is_nan() { x } else { f64::from(x > threshold) });
        };
        // The greatest f32 that isn't above the threshold parts f32 values as the threshold does.
        let single = threshold as f32;
        let single = if f64::from(single) > threshold { single.next_down() } else { single };
        let values = self.to_tensor(&tensor.device())?;
        let cut = if values.dtype() == DType::F64 { threshold } else { single.into() };
        let labels = values.zeros_like().mask_fill(values.clone().greater_scalar(cut), 1);
        let data = Data::Float(labels.mask_fill(values.is_nan(), f64::NAN), Place::Away);
        Ok(Self { shape: self.shape.clone(), data })
    }

    /// The values at one index of the last axis, which must have the length `outputs`.
    pub(crate) fn output(&self, name: &str, index: usize, outputs: usize) -> Result<Self> {
        let shape = self.shape.strip_suffix(&[outputs]).filter(|shape| !shape.is_empty());
        ensure!(
            shape.is_some(),
            Shape,
            "{name} have shape {:?}; give them the samples on the first axis, and the {outputs} \
             outputs on the last",
            self.shape
        );
        let dims = [self.len() / outputs, outputs];
        let data = match &self.data {
            Data::Float(t, at) => {
                Data::Float(t.clone().reshape(dims).narrow(1, index, 1).flatten(0, 1), *at)
            }
            Data::Int(t, at) => {
                Data::Int(t.clone().reshape(dims).narrow(1, index, 1).flatten(0, 1), *at)
            }
            Data::Numbers(all) => Data::Numbers(all.chunks(outputs).map(|it| it[index]).collect()),
            Data::Traced => Data::Traced,
        };
        Ok(Self { shape: shape.unwrap_or_default().to_vec(), data })
    }

    /// The values as labels on `device`.
    pub(crate) fn to_labels(&self, device: &Device) -> Result<Tensor<1, Int>> {
        Ok(match &self.data {
            Data::Int(tensor, _) if tensor.device() == *device => tensor.clone(),
            Data::Float(tensor, _) if tensor.device() == *device => tensor.clone().int(),
            _ => {
                // A label beyond i32 is ignored or refused on the host; saturating keeps it harmless.
                let labels: Vec<i32> = self.clone().read()?.iter().map(|&x| x as i32).collect();
                Tensor::from_data(TensorData::new(labels, [self.len()]), device)
            }
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The device that reading would have to wait for.
    pub(crate) fn away(&self) -> Option<Device> {
        let away = matches!(self.data, Data::Float(_, Place::Away) | Data::Int(_, Place::Away));
        if away { self.device() } else { None }
    }

    /// Moves values that are on a device to a column of their own, and leaves this one hollow: a shape
    /// without numbers.
    pub(crate) fn hollow_out(&mut self) -> Option<Self> {
        self.away()?;
        let data = std::mem::replace(&mut self.data, Data::Numbers(Vec::new()));
        Some(Self { shape: vec![self.len()], data })
    }

    pub(crate) fn is_hollow(&self) -> bool {
        matches!(&self.data, Data::Numbers(values) if values.len() < self.len())
    }

    /// Gives a hollow column the next values of `source`.
    pub(crate) fn fill_from(&mut self, source: &mut &[f64]) {
        let own;
        (own, *source) = source.split_at(self.len());
        self.data = Data::Numbers(own.to_vec());
    }

    /// Swaps the last two axes of the values, seen as `[_, middle, inner]`.
    pub(crate) fn swapped(&self, middle: usize, inner: usize) -> Self {
        if middle <= 1 || inner <= 1 {
            return self.clone();
        }
        let dims = [self.len() / (middle * inner), middle, inner];
        let data = match self.data.clone() {
            Data::Float(t, at) => Data::Float(t.reshape(dims).swap_dims(1, 2).flatten(0, 2), at),
            Data::Int(t, at) => Data::Int(t.reshape(dims).swap_dims(1, 2).flatten(0, 2), at),
            Data::Numbers(values) => {
                let block = middle * inner;
                let source = |i: usize| i / block * block + i % middle * inner + i % block / middle;
                Data::Numbers((0..values.len()).map(|i| values[source(i)]).collect())
            }
            Data::Traced => Data::Traced,
        };
        Self { shape: vec![dims[0], inner, middle], data }
    }

    /// The values of all the parts, end to end. They stay on their device if they share it and their type.
    pub(crate) fn join<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let parts: Vec<_> = parts.into_iter().filter(|part| part.len() > 0).collect();
        let (mut floats, mut ints) = (Vec::new(), Vec::new());
        for part in &parts {
            match &part.data {
                Data::Float(tensor, Place::Away) => floats.push(tensor.clone()),
                Data::Int(tensor, Place::Away) => ints.push(tensor.clone()),
                _ => {}
            }
        }
        fn alike<K: Basic>(tensors: &[Tensor<1, K>], count: usize) -> bool {
            let same = |pair: &[Tensor<1, K>]| {
                pair[0].dtype() == pair[1].dtype() && pair[0].device() == pair[1].device()
            };
            count > 0 && tensors.len() == count && tensors.windows(2).all(same)
        }
        let len = parts.iter().map(|part| part.len()).sum();
        let data = if alike(&floats, parts.len()) {
            Data::Float(Tensor::cat(floats, 0), Place::Away)
        } else if alike(&ints, parts.len()) {
            Data::Int(Tensor::cat(ints, 0), Place::Away)
        } else {
            let mut values = Vec::with_capacity(len);
            for part in parts {
                values.extend(part.clone().read()?);
            }
            Data::Numbers(values)
        };
        Ok(Self { shape: vec![len], data })
    }

    /// Reads the values in their own type, waiting for the device if need be.
    pub(crate) fn to_data(&self) -> Result<TensorData> {
        match self.data.clone() {
            Data::Numbers(values) => Ok(TensorData::new(values, [self.len()])),
            // The CPU backends hand over a fresh buffer as it is, but copy a shared one slowly.
            Data::Float(tensor, Place::Host) => tensor.mul_scalar(1).try_into_data(),
            Data::Int(tensor, Place::Host) => tensor.mul_scalar(1).try_into_data(),
            Data::Float(tensor, _) => tensor.try_into_data(),
            Data::Int(tensor, _) => tensor.try_into_data(),
            Data::Traced => {
                let message = "a traced tensor has no values to accumulate; use `on_graph` inside \
                               the traced function, or update the metric outside it";
                return Err(Error::new(ErrorKind::Device, message));
            }
        }
        .map_err(unreadable)
    }

    /// [`to_data`](Self::to_data) of some of the values, which alone are copied.
    pub(crate) fn part(&self, range: Range<usize>) -> Result<TensorData> {
        match &self.data {
            _ if range.len() == self.len() => self.to_data(),
            Data::Numbers(values) => {
                Ok(TensorData::new(values[range.clone()].to_vec(), [range.len()]))
            }
            Data::Float(t, _) => t.clone().slice([range]).try_into_data().map_err(unreadable),
            Data::Int(t, _) => t.clone().slice([range]).try_into_data().map_err(unreadable),
            Data::Traced => self.to_data(),
        }
    }

    /// Reads the values, waiting for the device if need be.
    pub(crate) fn read(self) -> Result<Vec<f64>> {
        match self.data {
            Data::Numbers(values) => Ok(values),
            _ => Ok(widen(&self.to_data()?)),
        }
    }

    /// Brings columns to the host, with one wait for each device that holds some.
    pub(crate) fn fetch(mut columns: Vec<&mut Self>) -> Result<()> {
        while let Some(device) = columns.iter().find_map(|column| column.away()) {
            let here = |column: &&mut Self| column.away().is_some_and(|other| other == device);
            let (group, rest): (Vec<_>, Vec<_>) = columns.into_iter().partition(here);
            let transaction =
                group.iter().fold(Transaction::default(), |all, column| match &column.data {
                    Data::Float(tensor, _) => all.register(tensor.clone()),
                    Data::Int(tensor, _) => all.register(tensor.clone()),
                    Data::Numbers(_) | Data::Traced => unreachable!("only tensors are away"),
                });
            let results = transaction.try_execute().map_err(unreadable)?;
            for (column, data) in group.into_iter().zip(results) {
                column.data = Data::Numbers(widen(&data));
            }
            columns = rest;
        }
        Ok(())
    }

    fn of_tensor(dims: &[usize], device: &Device, data: impl FnOnce(Place) -> Data) -> Self {
        let data = match Place::of(device) {
            Place::Trace => Data::Traced,
            _ if dims.contains(&0) => Data::Numbers(Vec::new()),
            place => data(place),
        };
        Self { shape: dims.to_vec(), data }
    }

    fn of_numbers(shape: &[usize], values: Vec<f64>) -> Self {
        Self { shape: shape.to_vec(), data: Data::Numbers(values) }
    }
}

pub(crate) fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Device, format!("the device failed to return a batch: {cause}"))
}

pub(crate) fn widen(data: &TensorData) -> Vec<f64> {
    match data.dtype() {
        DType::F32 => data.as_slice().map(|s: &[f32]| s.iter().map(|&x| x.into()).collect()).ok(),
        DType::F64 => data.as_slice().map(<[f64]>::to_vec).ok(),
        DType::I32 => data.as_slice().map(|s: &[i32]| s.iter().map(|&x| x.into()).collect()).ok(),
        DType::I64 => data.as_slice().map(|s: &[i64]| s.iter().map(|&x| x as f64).collect()).ok(),
        _ => None,
    }
    .unwrap_or_else(|| data.iter::<f64>().collect())
}

/// Real-valued input: a float tensor, an `f32` or `f64`, or a vector, slice, array or matrix of them.
pub trait Floats: Into<Column> {}

/// Discrete input: an integer or boolean tensor, or a vector, slice, array or matrix of `i64`.
pub trait Labels: Into<Column> {}

impl Floats for Column {}
impl Labels for Column {}

macro_rules! tensors {
    ($($kind:ident: $marker:ident, $variant:ident, $convert:expr;)+) => {$(
        impl<const D: usize> From<Tensor<D, $kind>> for Column {
            fn from(tensor: Tensor<D, $kind>) -> Self {
                Self::of_tensor(&tensor.dims(), &tensor.device(), |place| {
                    let plain = $convert(tensor.without_autodiff());
                    Data::$variant(plain.flatten(0, D - 1), place)
                })
            }
        }
        impl<const D: usize> From<&Tensor<D, $kind>> for Column {
            fn from(tensor: &Tensor<D, $kind>) -> Self {
                tensor.clone().into()
            }
        }
        impl<const D: usize> $marker for Tensor<D, $kind> {}
        impl<const D: usize> $marker for &Tensor<D, $kind> {}
    )+};
}

tensors! {
    Float: Floats, Float, Tensor::<D>::dequantize;
    Int: Labels, Int, std::convert::identity;
    Bool: Labels, Int, Tensor::<D, Bool>::int;
}

macro_rules! numbers {
    ($($number:ty: $marker:ident;)+) => {$(
        impl From<&[$number]> for Column {
            fn from(values: &[$number]) -> Self {
                Self::of_numbers(&[values.len()], values.iter().map(|&x| x as f64).collect())
            }
        }
        impl From<&Vec<$number>> for Column {
            fn from(values: &Vec<$number>) -> Self {
                values.as_slice().into()
            }
        }
        impl From<Vec<$number>> for Column {
            fn from(values: Vec<$number>) -> Self {
                Self::of_numbers(&[values.len()], values.into_iter().map(|x| x as f64).collect())
            }
        }
        impl<const N: usize> From<[$number; N]> for Column {
            fn from(values: [$number; N]) -> Self {
                values.as_slice().into()
            }
        }
        impl<const N: usize, const M: usize> From<[[$number; M]; N]> for Column {
            fn from(rows: [[$number; M]; N]) -> Self {
                rows.as_slice().into()
            }
        }
        impl<const M: usize> From<&[[$number; M]]> for Column {
            fn from(rows: &[[$number; M]]) -> Self {
                Self { shape: vec![rows.len(), M], ..rows.as_flattened().into() }
            }
        }
        impl<const M: usize> From<Vec<[$number; M]>> for Column {
            fn from(rows: Vec<[$number; M]>) -> Self {
                rows.as_slice().into()
            }
        }
        impl<const M: usize> $marker for &[[$number; M]] {}
        impl<const M: usize> $marker for Vec<[$number; M]> {}
        impl $marker for &[$number] {}
        impl $marker for Vec<$number> {}
        impl $marker for &Vec<$number> {}
        impl<const N: usize> $marker for [$number; N] {}
        impl<const N: usize, const M: usize> $marker for [[$number; M]; N] {}
    )+};
}

numbers! {
    f32: Floats;
    f64: Floats;
    i64: Labels;
}

impl From<f64> for Column {
    fn from(value: f64) -> Self {
        Self::of_numbers(&[], vec![value])
    }
}
impl Floats for f64 {}

impl From<f32> for Column {
    fn from(value: f32) -> Self {
        f64::from(value).into()
    }
}
impl Floats for f32 {}
