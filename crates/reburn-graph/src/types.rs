//! Element types, shapes and scalars.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use smallvec::SmallVec;

/// The length of each axis. Rank zero and empty axes are allowed.
pub type Shape = SmallVec<[usize; 6]>;

/// A list of axis numbers or labels.
pub type Axes = SmallVec<[usize; 6]>;

/// The type of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum DType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

impl DType {
    /// Whether values of this type can have derivatives.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The type in which long sums of this one are kept: `F32` for the half floats.
    pub fn for_sums(self) -> Self {
        if matches!(self, Self::F16 | Self::BF16) { Self::F32 } else { self }
    }

    /// Whether this is a signed or unsigned integer.
    pub fn is_int(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// The values of an integer type.
    pub fn range(self) -> Option<Range<i128>> {
        let count = 1 << (8 * self.size());
        let signed = matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64);
        self.is_int().then_some(if signed { -count / 2..count / 2 } else { 0..count })
    }

    /// The bytes that one element takes on a device.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

/// The element type and shape of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    /// The element type.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: Shape,
}

impl Type {
    /// A type from its parts.
    pub fn new(dtype: DType, shape: impl AsRef<[usize]>) -> Self {
        Self { dtype, shape: Shape::from_slice(shape.as_ref()) }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements, saturating.
    pub fn count(&self) -> usize {
        self.shape.iter().fold(1, |count, &len| count.saturating_mul(len))
    }

    /// The size of a dense array of this type, saturating.
    pub fn bytes(&self) -> usize {
        self.count().saturating_mul(self.dtype.size())
    }

    /// The same shape with another element type.
    pub fn with_dtype(&self, dtype: DType) -> Self {
        Self { dtype, shape: self.shape.clone() }
    }

    /// The same type with one axis resized.
    pub fn with_len(&self, axis: usize, len: usize) -> Self {
        let mut ty = self.clone();
        ty.shape[axis] = len;
        ty
    }

    /// The type of `len` such values stacked along a new first axis.
    pub fn stacked(&self, len: usize) -> Self {
        let mut ty = self.clone();
        ty.shape.insert(0, len);
        ty
    }

    /// The type of one row along the first axis.
    pub fn row(&self) -> Self {
        Self::new(self.dtype, &self.shape[1..])
    }
}

/// One element. Floats compare and hash by their bits.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    /// Any float type, widened.
    Float(f64),
    /// Any integer type, widened. `U64` keeps its bits.
    Int(i64),
    /// A boolean.
    Bool(bool),
}

impl Scalar {
    /// The value as a float.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Float(x) => x,
            Self::Int(x) => x as f64,
            Self::Bool(x) => f64::from(u8::from(x)),
        }
    }

    /// The value as an integer: truncated and saturating, with NaN as zero.
    pub fn to_i64(self) -> i64 {
        match self {
            Self::Float(x) => x as i64,
            Self::Int(x) => x,
            Self::Bool(x) => i64::from(x),
        }
    }

    /// Whether the value is not zero.
    pub fn to_bool(self) -> bool {
        self.to_f64() != 0.0
    }

    /// The value that an element of `dtype` holds for this one: floats round, integers wrap.
    pub fn to_dtype(self, dtype: DType) -> Self {
        let (float, int) = (self.to_f64(), self.to_i64());
        match dtype {
            DType::Bool => Self::Bool(self.to_bool()),
            DType::I8 => Self::Int(i64::from(int as i8)),
            DType::I16 => Self::Int(i64::from(int as i16)),
            DType::I32 => Self::Int(i64::from(int as i32)),
            DType::U8 => Self::Int(i64::from(int as u8)),
            DType::U16 => Self::Int(i64::from(int as u16)),
            DType::U32 => Self::Int(i64::from(int as u32)),
            DType::I64 | DType::U64 => Self::Int(int),
            DType::F16 => Self::Float(half::f16::from_f64(float).to_f64()),
            DType::BF16 => Self::Float(half::bf16::from_f64(float).to_f64()),
            DType::F32 => Self::Float(f64::from(float as f32)),
            DType::F64 => Self::Float(float),
        }
    }

    fn bits(self) -> (u8, u64) {
        match self {
            Self::Float(x) => (0, x.to_bits()),
            Self::Int(x) => (1, x as u64),
            Self::Bool(x) => (2, u64::from(x)),
        }
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

impl From<f64> for Scalar {
    fn from(x: f64) -> Self {
        Self::Float(x)
    }
}

impl From<i64> for Scalar {
    fn from(x: i64) -> Self {
        Self::Int(x)
    }
}

impl From<bool> for Scalar {
    fn from(x: bool) -> Self {
        Self::Bool(x)
    }
}
