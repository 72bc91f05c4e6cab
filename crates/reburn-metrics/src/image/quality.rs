//! What [`Psnr`](super::Psnr) and [`Ssim`](super::Ssim) share: one number for each image, computed
//! on its device.

use burn::prelude::*;

use crate::custom::Batch;
use crate::error::ensure;
use crate::input::{Column, Paired, same_shape};
use crate::{Error, ErrorKind, Result};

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
        score(
            predictions.to_tensor(&device)?.reshape(dims),
            targets.to_tensor(&device)?.reshape(dims),
        )
        .into()
    };
    let sizes = vec![dims[1] as f64; dims[0]].into();
    Batch::new(&dims[..1], [("images", scores), ("sizes", sizes)], weights.clone())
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
