//! A Euclidean norm that is safe to differentiate.

use burn::prelude::*;
use burn::tensor::{AsIndex, DType};

use crate::{Error, stop_gradient};

/// The Euclidean norm over some axes, which keep length one. Over two, that is Frobenius's.
///
/// At zero all its derivatives are zero, where those of a root of squares are NaN. It neither overflows nor
/// underflows before its result does.
///
/// ```
/// # use burn::prelude::*;
/// use reburn_diff::{grad, linalg};
///
/// let rows = Tensor::<2>::from_floats([[0.0, 0.0], [0.0, 2.0]], &Device::flex());
/// let slopes = grad(|rows| linalg::norm(rows, &[-1]).sum(), &rows);
/// assert_eq!(slopes.into_data(), TensorData::from([[0.0_f32, 0.0], [0.0, 1.0]]));
/// ```
///
/// # Panics
///
/// If an axis is out of range, or named twice.
#[track_caller]
pub fn norm<const D: usize, I: AsIndex>(x: Tensor<D>, axes: &[I]) -> Tensor<D> {
    let refuse = |reason: String| -> ! { Error::Mismatch(format!("norm: {reason}")).raise() };
    let index = |axis: &I| axis.try_dim_index(D).unwrap_or_else(|error| refuse(error.to_string()));
    let axes: Vec<usize> = axes.iter().map(index).collect();
    if (0..axes.len()).any(|i| axes[..i].contains(&axes[i])) {
        refuse(format!("the axes {axes:?} repeat; name each once"));
    }
    let sum = |x: Tensor<D>| axes.iter().fold(x, |x, &axis| x.sum_dim(axis));
    let dtype = x.dtype();
    if x.shape().num_elements() == 0 {
        return sum(x);
    }
    if matches!(dtype, DType::F16 | DType::BF16) {
        return norm(x.cast(DType::F32), &axes).cast(dtype);
    }
    let largest = axes.iter().fold(stop_gradient(x.clone()).abs(), |x, &axis| x.max_dim(axis));
    let is_useless = largest.clone().equal_elem(0.0).bool_or(largest.clone().is_inf());
    let scale = largest.mask_fill(is_useless, 1.0);
    let squares = sum((x / scale.clone()).square());
    let is_zero = squares.clone().equal_elem(0.0);
    (squares.mask_fill(is_zero.clone(), 1.0).sqrt() * scale).mask_fill(is_zero, 0.0)
}
