//! Sliding windows, and the statistics of what they hold.

use burn::prelude::*;
use burn::tensor::DType;
use serde::Serialize;

use crate::Result;
use crate::error::ensure;

/// A Gaussian window along one axis. An infinite sigma makes it uniform.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Window {
    #[serde(rename = "size")]
    pub(super) size: usize,
    #[serde(rename = "sigma")]
    pub(super) sigma: f64,
}

impl Window {
    /// The window of Wang et al.
    pub(super) const USUAL: Self = Self { size: 11, sigma: 1.5 };

    pub(super) const fn uniform(size: usize) -> Self {
        Self { size, sigma: f64::INFINITY }
    }

    /// Refuses a window that has no middle pixel.
    pub(super) fn check(self) -> Result<()> {
        let Self { size, sigma } = self;
        ensure!(
            size % 2 == 1 && sigma > 0.0,
            Config,
            "the window has size {size} and sigma {sigma}; give an odd size and a positive sigma"
        );
        Ok(())
    }

    /// The weights, which add up to one.
    pub(super) fn taps(self) -> Vec<f64> {
        let bell =
            |at: usize| (-0.5 * (at.abs_diff(self.size / 2) as f64 / self.sigma).powi(2)).exp();
        let total: f64 = (0..self.size).map(bell).sum();
        (0..self.size).map(|at| bell(at) / total).collect()
    }

    /// The mean in each window that lies wholly inside an axis. It is a sum of shifted copies, since
    /// a GPU may run a convolution in reduced precision.
    pub(super) fn blur_along(self, images: Tensor<4>, axis: usize) -> Tensor<4> {
        let (taps, len) = (self.taps(), images.dims()[axis] + 1 - self.size);
        let shifted = |at: usize| images.clone().narrow(axis, at, len);
        let pair = |at: usize| match self.size - 1 - at {
            opposite if opposite == at => shifted(at) * taps[at],
            opposite => (shifted(at) + shifted(opposite)) * taps[at],
        };
        (1..self.size.div_ceil(2)).fold(pair(0), |sum, at| sum + pair(at))
    }

    /// [`blur_along`](Self::blur_along) the height and the width.
    pub(super) fn blur(self, images: Tensor<4>) -> Tensor<4> {
        self.blur_along(self.blur_along(images, 2), 3)
    }

    /// The moments in each window of two sets of planes.
    pub(super) fn moments(self, x: Tensor<4>, y: Tensor<4>) -> Moments {
        // Variances are differences of raw moments. Centring each plane first keeps them in f32.
        let levels = [&x, &y].map(|planes| planes.clone().mean_dim(3).mean_dim(2));
        let (x, y) = (x - levels[0].clone(), y - levels[1].clone());
        let raw = [x.clone(), y.clone(), x.clone().square(), y.clone().square(), x * y];
        let [x, y, xx, yy, xy] = at_once(raw, |planes| self.blur(planes));
        let epsilon = if x.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
        let variance = |mean: &Tensor<4>, squares: Tensor<4>| {
            let variance = squares.clone() - mean.clone().square();
            let flat = variance.clone().lower_equal(squares * (ROUNDINGS * epsilon));
            (variance.mask_fill(flat.clone(), 0), flat)
        };
        let ((x_variance, x_flat), (y_variance, y_flat)) = (variance(&x, xx), variance(&y, yy));
        let flat = x_flat | y_flat;
        let [x_level, y_level] = levels;
        Moments {
            covariance: (xy - x.clone() * y.clone()) * x.ones_like().mask_fill(flat.clone(), 0),
            means: [x + x_level, y + y_level],
            variances: [x_variance, y_variance],
            flat,
        }
    }
}

/// A variance is taken for zero if it is within so many roundings of the squares that it was left
/// over from. Otherwise a flat region would score the ratio of two rounding errors.
const ROUNDINGS: f64 = 16.0;

/// The moments of predictions and of targets, in that order.
pub(super) struct Moments {
    pub(super) means: [Tensor<4>; 2],
    pub(super) variances: [Tensor<4>; 2],
    pub(super) covariance: Tensor<4>,
    /// Where either variance is zero.
    pub(super) flat: Tensor<4, Bool>,
}

pub(super) fn check_size(size: usize) -> Result<()> {
    ensure!(size > 0, Config, "the window has size 0; give at least 1");
    Ok(())
}

/// Filters several tensors of one shape, with the operations that one would take.
pub(super) fn at_once<const N: usize>(
    parts: [Tensor<4>; N],
    filter: impl FnOnce(Tensor<4>) -> Tensor<4>,
) -> [Tensor<4>; N] {
    let len = parts[0].dims()[0];
    let all = filter(Tensor::cat(parts.into(), 0));
    std::array::from_fn(|at| all.clone().narrow(0, at * len, len))
}

/// What lies beyond an image's edge.
#[derive(Clone, Copy)]
pub(super) enum Beyond {
    /// Its mirror image about the last pixel: c b | a b c.
    Reflected,
    /// Its mirror image about the edge: b a | a b c.
    Symmetric,
    Zeros,
}

impl Beyond {
    /// Extends an axis at its start and at its end, each by less than its length.
    pub(super) fn extend(
        self,
        images: Tensor<4>,
        axis: usize,
        [start, end]: [usize; 2],
    ) -> Tensor<4> {
        let (side, skip) = (images.dims()[axis], usize::from(matches!(self, Self::Reflected)));
        let margin = |first: usize, width: usize| {
            let inside = (width > 0).then(|| images.clone().narrow(axis, first, width))?;
            Some(match self {
                Self::Reflected | Self::Symmetric => inside.flip([axis as isize]),
                Self::Zeros => inside.zeros_like(),
            })
        };
        let parts = [margin(skip, start), Some(images.clone()), margin(side - skip - end, end)];
        Tensor::cat(parts.into_iter().flatten().collect(), axis)
    }

    /// Extends the height and the width so that each pixel has a window of `size` around it.
    pub(super) fn surround(self, images: Tensor<4>, size: usize) -> Tensor<4> {
        let margins = [size / 2, (size - 1) / 2];
        self.extend(self.extend(images, 2, margins), 3, margins)
    }
}
