//! Summaries of a stream of numbers, such as a loss.
//!
//! All take [`Values`](crate::input::Values): a tensor of any shape, or numbers on the host.

mod extremes;
mod lists;
mod mean_interval;
mod student;
mod sums;
mod variance;

use burn::prelude::*;

pub use self::extremes::{Max, Min};
pub use self::lists::{Cat, Quantile};
pub use self::mean_interval::MeanInterval;
pub use self::sums::{Mean, Sum};
pub use self::variance::Variance;
use crate::graph::{Operands, Weights};
use crate::{NanPolicy, Result};

/// The values as `[rows, 1]`, with their weights.
fn column(operands: Operands<()>, nan: NanPolicy) -> Result<(Tensor<2>, Weights)> {
    let mut weights = operands.weights(&operands.predictions.shape)?;
    let [values] = weights.screen([operands.predictions.flat.unsqueeze_dim(1)], nan);
    Ok((values, weights))
}
