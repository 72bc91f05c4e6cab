//! Shrinks an image's masks to their areas and intersections, where they are.

use burn::prelude::*;

use crate::Result;
use crate::error::ensure;
use crate::input::Column;
use crate::input::column::widen;

/// Stands for the area of a mask that holds a number other than 0 and 1.
pub(super) const NOT_BINARY: f64 = -1.0;

/// The areas of the predicted masks, those of the true ones, and each prediction's intersection with
/// each target. A side is `None` if it has no masks.
pub(super) fn measure(sides: [Option<&Column>; 2]) -> Result<[Column; 3]> {
    if let [Some(predicted), Some(actual)] = sides {
        let (predicted, actual) = (predicted.shape(), actual.shape());
        ensure!(
            predicted[1..] == actual[1..],
            Shape,
            "predicted masks have shape {predicted:?} and true ones {actual:?}; give them one size"
        );
    }
    match sides.iter().flatten().find_map(|masks| masks.away()) {
        Some(device) => on_device(sides, &device),
        None => on_host(sides),
    }
}

/// The sums are exact for masks of up to 2²⁴ pixels.
fn on_device(sides: [Option<&Column>; 2], device: &Device) -> Result<[Column; 3]> {
    let table = |masks: &Column| {
        let count = masks.shape()[0];
        Ok::<_, crate::Error>(masks.to_tensor(device)?.reshape([count, masks.len() / count]))
    };
    let (predicted, actual) = (sides[0].map(table).transpose()?, sides[1].map(table).transpose()?);
    let areas = |masks: Tensor<2>| {
        let strays = (masks.clone().square() - masks.clone()).abs().sum_dim(1);
        masks.sum_dim(1).mask_fill(strays.greater_scalar(0), NOT_BINARY)
    };
    let shared = predicted.clone().zip(actual.clone());
    let shared = shared.map(|(x, y)| x.clone().matmul(y.cast(x.dtype()).transpose()));
    let parts = [predicted.map(areas), actual.map(areas), shared];
    Ok(parts.map(|part| part.map_or_else(|| Vec::<f64>::new().into(), Column::from)))
}

fn on_host(sides: [Option<&Column>; 2]) -> Result<[Column; 3]> {
    let read = |masks: Option<&Column>| -> Result<Vec<Mask>> {
        let Some(masks) = masks else { return Ok(Vec::new()) };
        let (data, pixels) = (masks.to_data()?, masks.len() / masks.shape()[0]);
        Ok(match (data.as_slice::<i32>(), data.as_slice::<f32>()) {
            (Ok(values), _) => values.chunks(pixels).map(Mask::new).collect(),
            (_, Ok(values)) => values.chunks(pixels).map(Mask::new).collect(),
            _ => widen(&data).chunks(pixels).map(Mask::new).collect(),
        })
    };
    let (predicted, actual) = (read(sides[0])?, read(sides[1])?);
    let areas = |masks: &[Mask]| masks.iter().map(|mask| mask.area).collect::<Vec<_>>();
    let shared = predicted.iter().flat_map(|x| actual.iter().map(|y| x.intersection(y)));
    Ok([areas(&predicted), areas(&actual), shared.collect()].map(Column::from))
}

/// One bit for each pixel.
struct Mask {
    bits: Vec<u64>,
    area: f64,
}

impl Mask {
    fn new<T: Copy + Into<f64>>(pixels: &[T]) -> Self {
        let word = |pixels: &[T]| {
            let bits = pixels.iter().enumerate();
            bits.fold(0, |word, (at, &pixel)| word | u64::from(pixel.into() == 1.0) << at)
        };
        let bits: Vec<u64> = pixels.chunks(64).map(word).collect();
        let ones: usize = bits.iter().map(|word| word.count_ones() as usize).sum();
        let zeros = pixels.iter().filter(|&&pixel| pixel.into() == 0.0).count();
        let area = match ones + zeros == pixels.len() {
            true => ones as f64,
            false if pixels.iter().any(|&pixel| pixel.into().is_nan()) => f64::NAN,
            false => NOT_BINARY,
        };
        Self { bits, area }
    }

    fn intersection(&self, other: &Self) -> f64 {
        let words = self.bits.iter().zip(&other.bits);
        words.map(|(own, other)| u64::from((own & other).count_ones())).sum::<u64>() as f64
    }
}
