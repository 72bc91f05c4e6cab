//! How far pan-sharpening changes the quality indices between an image's bands.

use burn::prelude::*;
use serde::Serialize;

use crate::custom::{Batch, Rows, Screen, Statistic};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::image::quality::{planes, reduce, screen};
use crate::image::uqi::indices;
use crate::image::window::{Beyond, Window, check_size};
use crate::input::{Column, Floats, Input};
use crate::state::Totals;
use crate::{Convention, NanPolicy, Result};

/// Pan-sharpened images, and what they were made from. Each is `[images, bands, height, width]`.
///
/// It is made from `(fused, multispectral)`, `(fused, multispectral, panchromatic)` or
/// `(fused, multispectral, panchromatic, coarse_panchromatic)`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pansharpened {
    /// The sharpened images.
    pub fused: Column,
    /// The images with the same bands at a low resolution.
    pub multispectral: Column,
    /// The sharp gray images, of the fused ones' size. They have one band, or one for each.
    pub panchromatic: Option<Column>,
    /// Those at the low resolution. If they are missing, they are made by blurring and shrinking.
    pub coarse_panchromatic: Option<Column>,
}

impl<F: Floats, M: Floats> From<(F, M)> for Pansharpened {
    fn from((fused, multispectral): (F, M)) -> Self {
        let (fused, multispectral) = (fused.into(), multispectral.into());
        Self { fused, multispectral, panchromatic: None, coarse_panchromatic: None }
    }
}

impl<F: Floats, M: Floats, P: Floats> From<(F, M, P)> for Pansharpened {
    fn from((fused, multispectral, panchromatic): (F, M, P)) -> Self {
        Self { panchromatic: Some(panchromatic.into()), ..(fused, multispectral).into() }
    }
}

impl<F: Floats, M: Floats, P: Floats, C: Floats> From<(F, M, P, C)> for Pansharpened {
    fn from((fused, multispectral, panchromatic, coarse): (F, M, P, C)) -> Self {
        Self {
            coarse_panchromatic: Some(coarse.into()),
            ..(fused, multispectral, panchromatic).into()
        }
    }
}

impl Input for Pansharpened {
    /// One row for each image, with one column for each argument that was given.
    fn elementwise(&self) -> Result<Batch> {
        let images = planes(self.fused.shape(), 1)?[0];
        Batch::new(&[images], self.arguments().map(|(name, column)| (name, column.clone())), None)
    }
}

impl Pansharpened {
    fn arguments(&self) -> impl Iterator<Item = (&'static str, &Column)> {
        let arguments = [
            ("fused images", Some(&self.fused)),
            ("multispectral images", Some(&self.multispectral)),
            ("panchromatic images", self.panchromatic.as_ref()),
            ("coarse panchromatic images", self.coarse_panchromatic.as_ref()),
        ];
        arguments.into_iter().map_while(|(name, column)| Some((name, column?)))
    }
}

/// The fused images' mean index less the multispectral ones': first for each pair of bands if
/// `spectral`, and then for each band with the panchromatic image if there is a `blur`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Shifts {
    #[serde(rename = "bands")]
    pub(super) bands: usize,
    #[serde(skip)]
    pub(super) spectral: bool,
    /// The side of the window that blurs the panchromatic images before they shrink.
    #[serde(rename = "blur")]
    pub(super) blur: Option<usize>,
    #[serde(rename = "nan")]
    pub(super) nan: NanPolicy,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    pub(super) convention: Convention,
}

impl Shifts {
    pub(super) fn check(&self) -> Result<()> {
        let (bands, least) = (self.bands, 1 + usize::from(self.spectral));
        ensure!(bands >= least, Config, "there are {bands} bands; give at least {least}");
        self.blur.map_or(Ok(()), check_size)
    }

    /// How many of the shifts are between pairs of bands.
    pub(super) fn pairs(&self) -> usize {
        if self.spectral { self.bands.saturating_mul(self.bands - 1) / 2 } else { 0 }
    }

    fn len(&self) -> usize {
        self.pairs().saturating_add(self.blur.map_or(0, |_| self.bands))
    }

    /// The mean indices at one resolution, as `[images, shifts]`.
    fn indices(&self, bands: Tensor<4>, panchromatic: Option<Tensor<4>>) -> Tensor<2> {
        // Each band against the one so many further on, which bounds the memory by the images'.
        let apart =
            |gap: usize| [0, gap].map(|first| bands.clone().narrow(1, first, self.bands - gap));
        let pairs = (1..self.bands).filter(|_| self.spectral).map(apart);
        let means = |[x, y]: [Tensor<4>; 2]| {
            let indices = indices(Window::USUAL.moments(x, y), self.convention);
            indices.mean_dim(3).mean_dim(2).flatten(1, 3)
        };
        let gray = panchromatic.map(|gray| [bands.clone(), gray.expand(bands.dims())]);
        Tensor::cat(pairs.chain(gray).map(means).collect(), 1)
    }

    /// The arguments that count, each with its shape.
    fn checked<'a>(&self, input: &'a Pansharpened) -> Result<(Vec<&'a Column>, Vec<[usize; 4]>)> {
        ensure!(
            self.blur.is_none() || input.panchromatic.is_some(),
            Shape,
            "this metric needs the panchromatic images; give (fused, multispectral, panchromatic)"
        );
        let (mut columns, mut shapes) = (Vec::new(), Vec::<[usize; 4]>::new());
        for (at, (name, column)) in input.arguments().take(self.blur.map_or(2, |_| 4)).enumerate() {
            let shape = planes(column.shape(), Window::USUAL.size).map_err(|it| it.within(name))?;
            let [.., height, width] = if at < 2 { shape } else { shapes[at - 2] };
            let bands = if at >= 2 && shape[1] == 1 { 1 } else { self.bands };
            let expected = [input.fused.shape()[0], bands, height, width];
            ensure!(shape == expected, Shape, "the {name} have shape {shape:?}; give {expected:?}");
            columns.push(column);
            shapes.push(shape);
        }
        if let ([fine, coarse, _], Some(blur)) = (&shapes[..], self.blur) {
            ensure!(
                (2..4).all(|axis| fine[axis].is_multiple_of(coarse[axis]) && fine[axis] >= blur),
                Shape,
                "the fused images have shape {fine:?} and the multispectral ones {coarse:?}; give \
                 sides that are whole multiples and at least {blur}, or coarse panchromatic images"
            );
        }
        Ok((columns, shapes))
    }
}

/// Blurs images, and samples them bilinearly at the middle of each block.
fn degrade(images: Tensor<4>, blur: usize, [.., rows, columns]: [usize; 4]) -> Tensor<4> {
    let [count, bands, height, width] = images.dims();
    let blurred = Window::uniform(blur).blur(Beyond::Symmetric.surround(images, blur));
    let blocks = blurred.reshape([count * bands * rows, height / rows, columns, width / columns]);
    let middle = |blocks: Tensor<4>, axis: usize| {
        let side = blocks.dims()[axis];
        blocks.narrow(axis, (side - 1) / 2, 2 - side % 2).mean_dim(axis)
    };
    middle(middle(blocks, 1), 3).reshape([count, bands, rows, columns])
}

impl Statistic for Shifts {
    type Input = Pansharpened;
    type State = Vec<Totals>;

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<Totals, ()>(self.len(), "pairs of bands")
    }

    fn empty(&self) -> Vec<Totals> {
        vec![Totals::default(); self.len()]
    }

    fn stage(&self, input: &Pansharpened) -> Result<Batch> {
        let (columns, shapes) = self.checked(input)?;
        let shifts = reduce(&columns, self.nan, |tables| {
            let image = |at: usize| tables[at].clone().reshape(shapes[at]);
            let coarse =
                |blur| if tables.len() > 3 { image(3) } else { degrade(image(2), blur, shapes[1]) };
            self.indices(image(0), self.blur.map(|_| image(2)))
                - self.indices(image(1), self.blur.map(coarse))
        })?;
        Batch::new(&shapes[0][..1], [("images", shifts)], None)
    }

    fn screen(&self, batch: &mut Screen) -> Result<()> {
        screen(batch, self.nan)
    }

    fn fold(&self, shifts: &mut Vec<Totals>, rows: &Rows) {
        for row in rows.iter() {
            shifts
                .iter_mut()
                .zip(row.values(0))
                .for_each(|(all, &shift)| all.add(shift, row.weight()));
        }
    }
}
