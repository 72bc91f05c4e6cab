//! Finds indices that are out of range.

use burn::backend::ops::IntTensorOps;
use burn::backend::{Dispatch, DispatchTensor};
use burn::tensor::DType;
use reburn_graph::RunError;

use super::target::Target;
use super::tensor;
use crate::compat::convert::to_array;

/// A demand that indices be below `len`.
#[derive(Clone, Copy)]
pub(super) struct Check {
    pub len: usize,
    /// Whether a bad index would show anyway, as NaN. Integers have no such value.
    pub shows: bool,
}

/// How one run checks its indices.
pub(super) enum Bounds {
    /// Reads them at once.
    Eager,
    /// Keeps on the device the least and greatest index used for each length of axis.
    Deferred {
        /// Whether to check even those that would show.
        all: bool,
        dtype: DType,
        extremes: Vec<(usize, DispatchTensor)>,
    },
}

impl Bounds {
    pub fn new(target: &Target, all: bool) -> Self {
        if target.is_host {
            return Self::Eager;
        }
        Self::Deferred { all, dtype: target.stored(reburn_graph::DType::I64), extremes: Vec::new() }
    }

    pub fn check(&mut self, indices: DispatchTensor, check: Check) -> Result<(), RunError> {
        let Check { len, shows } = check;
        match self {
            Self::Eager => to_array(indices).scalars().try_for_each(|x| inside(x.to_i64(), len))?,
            Self::Deferred { all: false, .. } if shows => {}
            Self::Deferred { dtype, extremes, .. } => {
                let mut seen = span(tensor::cast(indices, *dtype));
                match extremes.iter_mut().find(|(other, _)| *other == len) {
                    Some((_, earlier)) => {
                        seen = span(tensor::concat(vec![earlier.clone(), seen], 0));
                        *earlier = seen;
                    }
                    None => extremes.push((len, seen)),
                }
            }
        }
        Ok(())
    }

    /// Reads what was deferred.
    pub fn finish(self) -> Result<(), RunError> {
        match self {
            Self::Deferred { extremes, .. } if !extremes.is_empty() => {
                let (lens, pairs): (Vec<_>, Vec<_>) = extremes.into_iter().unzip();
                let pairs = to_array(tensor::concat(pairs, 0));
                let mut indices = pairs.scalars().enumerate();
                indices.try_for_each(|(i, index)| inside(index.to_i64(), lens[i / 2]))
            }
            _ => Ok(()),
        }
    }
}

/// The least and the greatest index.
fn span(indices: DispatchTensor) -> DispatchTensor {
    tensor::concat(vec![Dispatch::int_min(indices.clone()), Dispatch::int_max(indices)], 0)
}

fn inside(index: i64, len: usize) -> Result<(), RunError> {
    let inside = usize::try_from(index).is_ok_and(|index| index < len);
    inside.then_some(()).ok_or(RunError::IndexOutOfRange { index, len })
}
