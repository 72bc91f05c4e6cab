//! The multi-scale structural similarity index.

use burn::prelude::*;
use serde::Serialize;

use super::ssim::Ssim;
use super::terms::Similarity;
use crate::custom::{Batch, Measure, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::graph::Operands;
use crate::input::Paired;
use crate::options::{with_convention, with_fill, with_nan};
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The multi-scale structural similarity of Wang, Simoncelli and Bovik, averaged over images.
///
/// An image's value is a product of powers of its terms at each scale, where a negative term counts
/// as 0. Each scale halves the sides, so the default five need 176 pixels. For another window or
/// other constants, set them on an [`Ssim`] and call its [`multiscale`](Ssim::multiscale).
///
/// ```
/// # use burn::prelude::*;
/// # use reburn_metrics::prelude::*;
/// let image = Tensor::<4>::random([1, 1, 24, 24], Default::default(), &Device::flex());
/// let similarity = MsSsim::new(1.0).with_exponents([0.5, 0.5]).evaluate((&image, &image))?;
/// assert!((similarity.unwrap() - 1.0).abs() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct MsSsim {
    #[serde(flatten)]
    products: Products,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl MsSsim {
    /// The index for values that span `data_range`, with the shapes and the window of [`Ssim`].
    pub fn new(data_range: f64) -> Self {
        Ssim::new(data_range).multiscale()
    }

    /// Sets the scales, by giving each its exponent. The finest comes first.
    #[must_use]
    pub fn with_exponents(mut self, exponents: impl IntoIterator<Item = f64>) -> Self {
        self.products.exponents = exponents.into_iter().collect();
        self
    }

    /// Takes (1 + term) / 2 for each term. Then images that are far apart still have a gradient.
    #[must_use]
    pub fn shifted(mut self) -> Self {
        self.products.shifted = true;
        self
    }

    with_nan!(products.similarity.nan);
    with_convention!(products.similarity.convention);
    with_fill!();

    pub(super) fn of(Ssim { similarity, fill }: Ssim) -> Self {
        // The authors measured these on viewers.
        let exponents = vec![0.0448, 0.2856, 0.3001, 0.2363, 0.1333];
        Self { products: Products { similarity, exponents, shifted: false }, fill }
    }
}

impl Measure for MsSsim {
    const NAME: &str = "MsSsim";
    type Statistic = Products;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let exponents = &self.products.exponents;
        ensure!(
            !exponents.is_empty() && exponents.iter().all(|it| *it > 0.0 && it.is_finite()),
            Config,
            "the exponents are {exponents:?}; give a positive number for each scale"
        );
        self.products.similarity.check()
    }

    fn statistic(&self) -> Products {
        self.products.clone()
    }

    fn value(&self, totals: &Totals) -> Option<f64> {
        totals.mean().or(self.fill)
    }
}

impl Differentiable for MsSsim {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        let Products { similarity, exponents, shifted } = &self.products;
        let (terms, weights) = similarity.terms_on_graph(operands, exponents.len())?;
        let terms = if *shifted { (terms + 1.0) / 2.0 } else { terms };
        // A power's slope at 0 is infinite, so the product is made 0 by a factor.
        let vanished = terms.clone().lower_equal_scalar(0);
        let factor = terms.ones_like().mask_fill(vanished.clone(), 0).min_dim(1);
        let logs = terms.mask_fill(vanished, 1).log();
        let power = |at: usize| logs.clone().narrow(1, at, 1) * exponents[at];
        let products = (1..exponents.len()).fold(power(0), |sum, at| sum + power(at)).exp();
        Ok(weights.mean(products * factor).reshape([1]))
    }
}

/// The total of the images' products.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Products {
    #[serde(flatten)]
    similarity: Similarity,
    #[serde(rename = "exponents")]
    exponents: Vec<f64>,
    #[serde(rename = "shifted")]
    shifted: bool,
}

impl Statistic for Products {
    type Input = Paired;
    type State = Totals;

    fn stage(&self, input: &Paired) -> Result<Batch> {
        self.similarity.stage_terms(input, self.exponents.len())
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.similarity.screen(screen)
    }

    fn fold(&self, totals: &mut Totals, rows: &Rows) {
        let power = |(&term, &exponent): (&f64, &f64)| {
            if self.shifted { (term + 1.0) / 2.0 } else { term }.max(0.0).powf(exponent)
        };
        for row in rows.iter() {
            totals
                .add(row.values(0).iter().zip(&self.exponents).map(power).product(), row.weight());
        }
    }
}
