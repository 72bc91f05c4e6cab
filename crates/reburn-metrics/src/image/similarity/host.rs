//! The terms of structural similarity, for images that are on the host.
//!
//! Tensor operations would write every shifted copy to memory. Here the moments of a row of windows
//! stay in registers and the nearest cache, in f64.

use rayon::prelude::*;

use super::terms::{Scale, Similarity};
use crate::Result;
use crate::engine::screen::DIVERGED;
use crate::input::Column;
use crate::input::column::widen;

/// How many windows are summed side by side. Their four moments fill half of AVX2's registers.
const LANES: usize = 8;
type Lanes = [f64; LANES];

/// Each image's terms, which are NaN only if it holds NaN.
pub(super) fn terms(
    similarity: &Similarity,
    predictions: &Column,
    targets: &Column,
    scales: &[Scale],
) -> Result<Vec<f64>> {
    let (x, y) = rayon::join(|| predictions.to_data(), || targets.to_data());
    let (x, y, channels) = (x?, y?, targets.shape()[1]);
    Ok(match (x.as_slice::<f32>(), y.as_slice::<f32>()) {
        (Ok(x), Ok(y)) => of_images(similarity, [x, y], channels, scales),
        _ => of_images(similarity, [&widen(&x), &widen(&y)], channels, scales),
    })
}

fn of_images<T: Copy + Sync + Into<f64>>(
    similarity: &Similarity,
    [x, y]: [&[T]; 2],
    channels: usize,
    scales: &[Scale],
) -> Vec<f64> {
    let len: usize = scales[0].sides.iter().product();
    let volumes = x.par_chunks(len).zip(y.par_chunks(len));
    let terms: Vec<_> = volumes
        .map_init(Buffers::default, |buffers, (x, y)| buffers.terms(similarity, [x, y], scales))
        .collect();
    let image = |(image, terms): (usize, &[Vec<f64>])| {
        let holds_nan = |all: &[T]| {
            all[image * channels * len..][..channels * len].iter().any(|&it| it.into().is_nan())
        };
        let mean =
            |scale| match terms.iter().map(|terms| terms[scale]).sum::<f64>() / channels as f64 {
                mean if mean.is_finite() => mean,
                _ if holds_nan(x) || holds_nan(y) => f64::NAN,
                _ => DIVERGED,
            };
        (0..scales.len()).map(mean).collect::<Vec<_>>()
    };
    terms.chunks(channels).enumerate().flat_map(image).collect()
}

/// A thread's working memory. Each buffer has [`LANES`] spare values, so that a row's last windows
/// can be summed like the others.
#[derive(Default)]
struct Buffers {
    /// The two volumes with their margins, centred and in units of the range.
    volumes: [Vec<f64>; 2],
    /// For one row of windows, the sums down each column of x, y, x² + y² and xy.
    columns: [Vec<f64>; 4],
    /// Their means in each window of that row.
    means: [Vec<f64>; 4],
}

impl Buffers {
    fn terms<T: Copy + Into<f64>>(
        &mut self,
        similarity: &Similarity,
        pair: [&[T]; 2],
        scales: &[Scale],
    ) -> Vec<f64> {
        let mut terms = vec![self.term(similarity, pair, &scales[0], scales.len() == 1)];
        let mut coarse = [Vec::new(), Vec::new()];
        for (at, scale) in scales.iter().enumerate().skip(1) {
            coarse = match at {
                1 => pair.map(|volume| shrink(volume, &scales[0])),
                _ => coarse.map(|volume| shrink(&volume, &scales[at - 1])),
            };
            terms.push(self.term(
                similarity,
                [&coarse[0], &coarse[1]],
                scale,
                at + 1 == scales.len(),
            ));
        }
        terms
    }

    fn term<T: Copy + Into<f64>>(
        &mut self,
        similarity: &Similarity,
        pair: [&[T]; 2],
        scale: &Scale,
        luminance: bool,
    ) -> f64 {
        // Any value near the volume's own keeps variances from cancelling, so a sample will do.
        let sample = pair[1].iter().step_by(61).map(|&value| value.into());
        let level = sample.clone().sum::<f64>() / sample.len() as f64;
        let unit = similarity.data_range.recip();
        for (volume, buffer) in pair.into_iter().zip(&mut self.volumes) {
            extend(volume, scale, |value| (value.into() - level) * unit, buffer);
        }
        let level = luminance.then_some(level * unit);
        pulp::Arch::new().dispatch(Sweep {
            buffers: self,
            scale,
            offsets: similarity.offsets(),
            level,
        })
    }
}

/// Fills `buffer` with the converted volume and its margins.
fn extend<T: Copy>(volume: &[T], scale: &Scale, convert: impl Fn(T) -> f64, buffer: &mut Vec<f64>) {
    let Scale { sides: [_, height, width], margins: [.., margin], .. } = *scale;
    let reflected = |axis: usize| {
        let (margin, last) = (scale.margins[axis], scale.sides[axis] - 1);
        (0..=last + 2 * margin).map(move |at| last - at.abs_diff(margin).abs_diff(last))
    };
    buffer.clear();
    for row in reflected(0).flat_map(|slice| reflected(1).map(move |row| slice * height + row)) {
        let row = &volume[row * width..][..width];
        buffer.extend(row[1..][..margin].iter().rev().map(|&value| convert(value)));
        buffer.extend(row.iter().map(|&value| convert(value)));
        buffer.extend(row.iter().rev().skip(1).take(margin).map(|&value| convert(value)));
    }
    buffer.extend([0.0; LANES]);
}

/// The volume at the next scale.
fn shrink<T: Copy + Into<f64>>(volume: &[T], scale: &Scale) -> Vec<f64> {
    let ([_, height, width], [depth, rows, columns]) = (scale.sides, scale.next_sides());
    let (slices, share) = (scale.shrinks[0], 0.25 / scale.shrinks[0] as f64);
    let mut coarse = vec![0.0; depth * rows * columns];
    for slice in 0..depth * slices {
        for row in 0..2 * rows {
            let pairs = volume[(slice * height + row) * width..][..width].as_chunks().0;
            let sums = &mut coarse[(slice / slices * rows + row / 2) * columns..][..columns];
            for (sum, &[left, right]) in sums.iter_mut().zip(pairs) {
                *sum += (left.into() + right.into()) * share;
            }
        }
    }
    coarse
}

/// The mean over all windows, compiled for each instruction set.
struct Sweep<'a> {
    buffers: &'a mut Buffers,
    scale: &'a Scale,
    offsets: [f64; 2],
    /// What was taken from the values, if the luminance counts.
    level: Option<f64>,
}

#[inline(always)]
fn lanes(values: &[f64], start: usize) -> &Lanes {
    values[start..].first_chunk().expect("a buffer has spare lanes")
}

impl pulp::WithSimd for Sweep<'_> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) -> f64 {
        let Self {
            buffers: Buffers { volumes: [xs, ys], columns, means },
            scale,
            offsets: [c1, c2],
            level,
        } = self;
        let sides: [usize; 3] =
            std::array::from_fn(|axis| scale.sides[axis] + 2 * scale.margins[axis]);
        let [slices, rows, windows] =
            std::array::from_fn(|axis| sides[axis] + 1 - scale.windows[axis].size);
        let ([_, height, width], [deep, down, across]) = (sides, scale.windows.map(|it| it.taps()));
        let mut column = Vec::new();
        for (slice, deep) in deep.iter().enumerate() {
            let taps = down.iter().enumerate();
            column.extend(taps.map(|(row, down)| ((slice * height + row) * width, deep * down)));
        }
        columns.iter_mut().chain(&mut *means).for_each(|sums| sums.resize(width + LANES, 0.0));

        let mut totals = vec![0.0; windows];
        for top in (0..slices * rows).map(|at| (at / rows * height + at % rows) * width) {
            for start in (0..width).step_by(LANES) {
                let mut sums = [[0.0; LANES]; 4];
                for &(offset, tap) in &column {
                    let (x, y) = (lanes(xs, top + offset + start), lanes(ys, top + offset + start));
                    for lane in 0..LANES {
                        let (weighed_x, weighed_y) = (tap * x[lane], tap * y[lane]);
                        sums[0][lane] += weighed_x;
                        sums[1][lane] += weighed_y;
                        sums[2][lane] += weighed_x * x[lane] + weighed_y * y[lane];
                        sums[3][lane] += weighed_x * y[lane];
                    }
                }
                for moment in 0..4 {
                    columns[moment][start..start + LANES].copy_from_slice(&sums[moment]);
                }
            }
            for start in (0..windows).step_by(LANES) {
                let mut sums = [[0.0; LANES]; 4];
                for (offset, &tap) in across.iter().enumerate() {
                    for moment in 0..4 {
                        let values = lanes(&columns[moment], start + offset);
                        for lane in 0..LANES {
                            sums[moment][lane] += tap * values[lane];
                        }
                    }
                }
                for moment in 0..4 {
                    means[moment][start..start + LANES].copy_from_slice(&sums[moment]);
                }
            }
            // Apart from the sums, which the compiler vectorises only if they end in a store.
            let [x, y, squares, products] = means.each_ref().map(|it| &it[..windows]);
            for at in 0..windows {
                let (x, y) = (x[at], y[at]);
                let mut above = 2.0 * (products[at] - x * y) + c2;
                let mut below = squares[at] - (x * x + y * y) + c2;
                if let Some(level) = level {
                    let (x, y) = (x + level, y + level);
                    above *= 2.0 * x * y + c1;
                    below *= x * x + y * y + c1;
                }
                totals[at] += above / below;
            }
        }
        totals.iter().sum::<f64>() / (slices * rows * windows) as f64
    }
}
