//! Dense arrays on the host.

use std::hash::{Hash, Hasher};

use half::{bf16, f16};

use crate::{DType, Scalar, Type};

/// Elements in row-major order.
#[derive(Clone, Debug)]
pub enum Data {
    /// `F16`.
    F16(Vec<f16>),
    /// `BF16`.
    BF16(Vec<bf16>),
    /// `F32`.
    F32(Vec<f32>),
    /// `F64`.
    F64(Vec<f64>),
    /// Every integer type, widened.
    Int(Vec<i64>),
    /// `Bool`.
    Bool(Vec<bool>),
}

/// A dense row-major array. Floats compare and hash by their bits.
#[derive(Clone, Debug)]
pub struct Array {
    /// The element type and shape.
    pub ty: Type,
    /// `ty.count()` elements.
    pub data: Data,
}

impl Array {
    /// Collects elements, converting each to the type's.
    ///
    /// # Panics
    ///
    /// If there are not `ty.count()` of them.
    pub fn from_scalars(ty: Type, scalars: impl IntoIterator<Item = Scalar>) -> Self {
        let mut count = 0;
        let scalars = scalars.into_iter().map(|x| x.to_dtype(ty.dtype)).inspect(|_| count += 1);
        let data = match ty.dtype {
            DType::Bool => Data::Bool(scalars.map(Scalar::to_bool).collect()),
            DType::F64 => Data::F64(scalars.map(Scalar::to_f64).collect()),
            DType::F16 => Data::F16(scalars.map(|x| f16::from_f64(x.to_f64())).collect()),
            DType::BF16 => Data::BF16(scalars.map(|x| bf16::from_f64(x.to_f64())).collect()),
            DType::F32 => Data::F32(scalars.map(|x| x.to_f64() as f32).collect()),
            _ => Data::Int(scalars.map(Scalar::to_i64).collect()),
        };
        assert_eq!(count, ty.count(), "{count} elements for an array of type {ty}");
        Self { ty, data }
    }

    /// [`Array::from_scalars`] for floats.
    pub fn from_floats(ty: Type, floats: impl IntoIterator<Item = f64>) -> Self {
        Self::from_scalars(ty, floats.into_iter().map(Scalar::Float))
    }

    /// The element at a row-major position.
    pub fn get(&self, position: usize) -> Scalar {
        match &self.data {
            Data::F16(data) => Scalar::Float(data[position].to_f64()),
            Data::BF16(data) => Scalar::Float(data[position].to_f64()),
            Data::F32(data) => Scalar::Float(f64::from(data[position])),
            Data::F64(data) => Scalar::Float(data[position]),
            Data::Int(data) => Scalar::Int(data[position]),
            Data::Bool(data) => Scalar::Bool(data[position]),
        }
    }

    /// The elements in row-major order.
    pub fn scalars(&self) -> impl Iterator<Item = Scalar> + '_ {
        (0..self.ty.count()).map(|position| self.get(position))
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        let size = if self.ty.dtype.is_int() { size_of::<i64>() } else { self.ty.dtype.size() };
        size_of::<Self>() + size * self.ty.count()
    }

    /// The elements as floats.
    pub fn to_floats(&self) -> Vec<f64> {
        self.scalars().map(Scalar::to_f64).collect()
    }
}

impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        self.ty == other.ty && self.scalars().eq(other.scalars())
    }
}

impl Eq for Array {}

impl Hash for Array {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.ty.hash(state);
        self.scalars().take(32).for_each(|x| x.hash(state));
    }
}
