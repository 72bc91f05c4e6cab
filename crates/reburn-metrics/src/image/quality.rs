//! What [`Psnr`](super::Psnr) and [`Ssim`](super::Ssim) share: one number for each image, computed
//! on its device.

use burn::prelude::*;

use crate::custom::{Batch, Screen};
use crate::engine::screen::mark_diverged;
use crate::error::ensure;
use crate::input::{Column, Paired, same_shape};
use crate::{Error, ErrorKind, NanPolicy, Result};

pub(super) fn check_range(data_range: f64) -> Result<()> {
    ensure!(
        data_range > 0.0 && data_range.is_finite(),
        Config,
        "the data range is {data_range}; give the greatest possible value less the least"
    );
    Ok(())
}

/// One row for each image, with its `score` in column 0 and its number of values in column 1.
///
/// `score` takes the two arguments as `[images, values]`, and returns `[images, 1]`.
pub(super) fn stage(
    input: &Paired,
    nan: NanPolicy,
    score: impl FnOnce(Tensor<2>, Tensor<2>) -> Tensor<2>,
) -> Result<Batch> {
    let Paired { predictions, targets, weights } = input;
    same_shape(predictions.shape(), targets.shape())?;
    let dims = images(targets.shape())?;
    let scores = if dims[0] == 0 {
        Column::from(Vec::<f64>::new())
    } else {
        let device = predictions.device().or(targets.device()).ok_or_else(|| {
            let message = "the images must be tensors with values; inside a trace use `on_graph`";
            Error::new(ErrorKind::Device, message)
        })?;
        let x = predictions.to_tensor(&device)?.reshape(dims);
        let y = targets.to_tensor(&device)?.reshape(dims);
        let scores = score(x.clone(), y.clone());
        // Where every NaN is refused, telling its cause isn't worth another pass over the images.
        match nan {
            NanPolicy::Reject => scores.into(),
            NanPolicy::Skip => mark_diverged(scores, (x.is_nan() | y.is_nan()).any_dim(1)).into(),
        }
    };
    let sizes = vec![dims[1] as f64; dims[0]].into();
    Batch::new(&dims[..1], [("images", scores), ("sizes", sizes)], weights.clone())
}

/// Checks a batch that was staged with the same policy.
pub(super) fn screen(screen: &mut Screen, nan: NanPolicy) -> Result<()> {
    screen.nan(nan)?;
    screen.refuse_diverged()
}

/// The number of images, and of values in each.
pub(super) fn images(shape: &[usize]) -> Result<[usize; 2]> {
    ensure!(
        shape.len() >= 2 && !shape[1..].contains(&0),
        Shape,
        "the input has shape {shape:?}; give [images, ...] with some values in each image"
    );
    Ok([shape[0], shape[1..].iter().product()])
}
