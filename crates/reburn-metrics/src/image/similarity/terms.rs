//! The terms of structural similarity, by tensor operations.
//!
//! An image has one term for each scale: the mean of its windows' structure, and at the last scale
//! that of their structure times their luminance.

use burn::prelude::*;
use serde::Serialize;

use super::host;
use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::graph::{Operands, Weights};
use crate::image::quality::{self, check_range};
use crate::image::window::{Beyond, Window, at_once};
use crate::input::{Paired, same_shape};
use crate::regression::outputs::Tables;
use crate::state::Totals;
use crate::{Convention, NanPolicy, Result};

/// K₁ and K₂ of Wang et al.
pub(super) const CONSTANTS: [f64; 2] = [0.01, 0.03];

/// The total of the images' similarities.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Similarity {
    #[serde(rename = "data_range")]
    pub(super) data_range: f64,
    #[serde(flatten)]
    pub(super) window: Window,
    /// The windows along the depth, the height and the width, if they aren't all `window`.
    #[serde(rename = "windows", skip_serializing_if = "Option::is_none")]
    pub(super) windows: Option<[Window; 3]>,
    #[serde(rename = "constants", skip_serializing_if = "Option::is_none")]
    pub(super) constants: Option<[f64; 2]>,
    #[serde(rename = "nan")]
    pub(super) nan: NanPolicy,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    pub(super) convention: Convention,
}

/// One scale of a batch, in which a flat image is a volume of depth 1.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    /// The depth, the height and the width.
    pub(super) sides: [usize; 3],
    pub(super) windows: [Window; 3],
    /// How far each side is extended by its mirror image.
    pub(super) margins: [usize; 3],
    /// By how much each side shrinks on the way to the next scale.
    pub(super) shrinks: [usize; 3],
}

impl Similarity {
    pub(super) fn check(&self) -> Result<()> {
        self.windows.unwrap_or([self.window; 3]).into_iter().try_for_each(Window::check)?;
        let [k1, k2] = self.constants.unwrap_or(CONSTANTS);
        ensure!(
            k1 > 0.0 && k2 > 0.0 && (k1 + k2).is_finite(),
            Config,
            "the constants are {k1} and {k2}; give positive numbers, or use `Uqi`, which has none"
        );
        check_range(self.data_range)
    }

    /// What is added to the luminance's two sides and to the structure's, in units of the range.
    pub(super) fn offsets(&self) -> [f64; 2] {
        self.constants.unwrap_or(CONSTANTS).map(|k| k * k)
    }

    /// Checks that images of this shape have so many scales.
    pub(super) fn scales(&self, shape: &[usize], count: usize) -> Result<Vec<Scale>> {
        let depth = if shape.len() == 5 { self.window } else { Window::uniform(1) };
        let windows = self.windows.unwrap_or([depth, self.window, self.window]);
        let shrinks = [if windows[0].size > 1 { 2 } else { 1 }, 2, 2];
        let margins =
            windows.map(|it| if self.convention.is_torchmetrics() { it.size / 2 } else { 0 });
        let least: [usize; 3] = std::array::from_fn(|axis| {
            let last = windows[axis].size - margins[axis];
            last.saturating_mul(usize::saturating_pow(shrinks[axis], count as u32 - 1))
        });
        let mut sides = match *shape {
            [_, (1..), height, width] => [1, height, width],
            [_, (1..), depth, height, width] => [depth, height, width],
            _ => [0; 3],
        };
        ensure!(
            (0..3).all(|axis| sides[axis] >= least[axis]),
            Shape,
            "the input has shape {shape:?}; give [images, channels, {}height, width] with sides of \
             at least {}, or a smaller window{}",
            if least[0] > 1 { "depth, " } else { "" },
            least[usize::from(least[0] == 1)..]
                .iter()
                .map(usize::to_string)
                .collect::<Vec<_>>()
                .join(" × "),
            if count > 1 { " or fewer scales" } else { "" }
        );
        let scale = |at: usize| {
            let margins = if at + 1 == count { margins } else { [0; 3] };
            let scale = Scale { sides, windows, margins, shrinks };
            sides = scale.next_sides();
            scale
        };
        Ok((0..count).map(scale).collect())
    }

    /// One row for each image, with its terms in column 0.
    pub(super) fn stage_terms(&self, input: &Paired, scales: usize) -> Result<Batch> {
        let Paired { predictions, targets, weights } = input;
        let scales = self.scales(predictions.shape(), scales)?;
        if predictions.away().or(targets.away()).is_some() {
            return quality::stage(input, self.nan, |x, y| self.terms(x, y, &scales));
        }
        same_shape(predictions.shape(), targets.shape())?;
        let terms = host::terms(self, predictions, targets, &scales)?;
        Batch::new(&targets.shape()[..1], [("images", terms.into())], weights.clone())
    }

    /// The images' terms as `[images, scales]`, and their weights.
    pub(super) fn terms_on_graph(
        &self,
        operands: Operands<Float>,
        scales: usize,
    ) -> Result<(Tensor<2>, Weights)> {
        let shape = operands.predictions.shape.clone();
        let scales = self.scales(&shape, scales)?;
        let Tables { predictions, targets, weights } =
            Tables::new(operands, &shape[..1], self.nan)?;
        Ok((self.terms(predictions, targets, &scales), weights))
    }

    fn terms(&self, x: Tensor<2>, y: Tensor<2>, scales: &[Scale]) -> Tensor<2> {
        let images = x.dims()[0];
        let mut pair = [x, y].map(|table| scales[0].volumes(table));
        let mut terms = Vec::new();
        for (at, scale) in scales.iter().enumerate() {
            let last = at + 1 == scales.len();
            let map = self.map(pair.clone(), scale, last);
            let windows = map.shape().num_elements() / images;
            terms.push(map.reshape([images, windows]).mean_dim(1));
            if !last {
                pair = at_once(pair, |volumes| scale.shrink(volumes));
            }
        }
        Tensor::cat(terms, 1)
    }

    /// The structure in each window of `[volumes, depth, height, width]`, times its luminance or not.
    pub(super) fn map(&self, pair: [Tensor<4>; 2], scale: &Scale, luminance: bool) -> Tensor<4> {
        let [x, y] = pair.map(|volumes| volumes / self.data_range);
        // Variances are differences of raw moments. Centring each volume first keeps them in f32.
        let level = y.clone().mean_dim(3).mean_dim(2).mean_dim(1);
        let (x, y) = (x - level.clone(), y - level.clone());
        let raw = [x.clone(), y.clone(), x.clone().square() + y.clone().square(), x * y];
        let [x, y, squares, products] = at_once(raw, |volumes| scale.blur(volumes));

        let [c1, c2] = self.offsets();
        let variances = squares - x.clone().square() - y.clone().square();
        let structure = ((products - x.clone() * y.clone()) * 2.0 + c2) / (variances + c2);
        if !luminance {
            return structure;
        }
        let (x, y) = (x + level.clone(), y + level);
        (x.clone() * y.clone() * 2.0 + c1) / (x.square() + y.square() + c1) * structure
    }
}

impl Scale {
    pub(super) fn next_sides(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.sides[axis] / self.shrinks[axis])
    }

    /// Images of these sides, as one volume for each channel of each.
    pub(super) fn volumes<const D: usize>(&self, images: Tensor<D>) -> Tensor<4> {
        let ([depth, height, width], len) = (self.sides, images.shape().num_elements());
        images.reshape([len / (depth * height * width), depth, height, width])
    }

    fn blur(&self, volumes: Tensor<4>) -> Tensor<4> {
        (0..3).filter(|&axis| self.windows[axis].size > 1).fold(volumes, |volumes, axis| {
            let volumes = match self.margins[axis] {
                0 => volumes,
                margin => Beyond::Reflected.extend(volumes, axis + 1, [margin; 2]),
            };
            self.windows[axis].blur_along(volumes, axis + 1)
        })
    }

    /// The mean of each block of pixels. What is left over of an odd side is dropped.
    fn shrink(&self, volumes: Tensor<4>) -> Tensor<4> {
        (0..3).filter(|&axis| self.shrinks[axis] > 1).fold(volumes, |volumes, axis| {
            let (mut dims, half) = (volumes.dims(), self.sides[axis] / 2);
            let (outer, inner) =
                (dims[..=axis].iter().product::<usize>(), dims[axis + 2..].iter().product());
            dims[axis + 1] = half;
            let pairs = volumes.narrow(axis + 1, 0, 2 * half).reshape([outer * half, 2, inner]);
            pairs.mean_dim(1).reshape(dims)
        })
    }
}

impl Statistic for Similarity {
    type Input = Paired;
    type State = Totals;

    fn stage(&self, input: &Paired) -> Result<Batch> {
        self.stage_terms(input, 1)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        quality::screen(screen, self.nan)
    }

    fn fold(&self, totals: &mut Totals, rows: &Rows) {
        rows.iter().for_each(|row| totals.add(row.value(0), row.weight()));
    }
}
