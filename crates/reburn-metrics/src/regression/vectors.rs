//! Input whose last axis holds whole vectors.

use burn::prelude::*;

use super::outputs::Tables;
use crate::graph::Operands;
use crate::{NanPolicy, Result};

pub(super) fn leading(shape: &[usize]) -> &[usize] {
    &shape[..shape.len().saturating_sub(1)]
}

pub(super) fn tables(operands: Operands<Float>, nan: NanPolicy) -> Result<Tables> {
    let leading = leading(&operands.predictions.shape).to_vec();
    Tables::new(operands, &leading, nan)
}
