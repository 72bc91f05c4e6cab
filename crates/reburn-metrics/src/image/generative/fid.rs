//! The Fréchet inception distance.

use serde::Serialize;

use super::features::{Features, Samples};
use crate::Result;
use crate::custom::{Batch, Measure, Rows, Screen, StateOf, Statistic};
use crate::engine::memory::Footprint;
use crate::matrices::trace_of_root;
use crate::options::{with_fill, with_nan};
use crate::state::Covariance;

/// FID: the squared Fréchet distance between Gaussians that are fitted to the [`Features`] of generated
/// and of real images. It needs two of each, and keeps two covariance matrices.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let (generated, real) = ([[-2.0], [0.0], [2.0]], [[2.0], [3.0], [4.0]]);
/// let distance = Fid::new(1).evaluate((generated, real))?.unwrap();
/// assert!((distance - 10.0).abs() < 1e-12); // the means are 3 apart, and the deviations 1
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Fid {
    #[serde(flatten)]
    samples: Samples,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Fid {
    /// The distance for so many features of each image.
    pub fn new(features: usize) -> Self {
        Self { samples: Samples::new(features), fill: None }
    }

    with_nan!(samples.nan);
    with_fill!();
}

impl Measure for Fid {
    const NAME: &str = "Fid";
    type Statistic = Gaussians;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.samples.check()
    }

    fn statistic(&self) -> Gaussians {
        Gaussians(self.samples)
    }

    fn value(&self, (generated, real): &StateOf<Self>) -> Option<f64> {
        frechet([generated, real]).or(self.fill)
    }
}

/// ‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2√(Σ₁Σ₂)).
pub(super) fn frechet(sides: [&Covariance; 2]) -> Option<f64> {
    let (len, freedoms) = (sides[0].mean().len(), sides.map(|side| side.count() - 1.0));
    if freedoms.iter().any(|&freedom| freedom < 1.0) {
        return None;
    }
    let shared = trace_of_root(sides.map(Covariance::scatter), len);
    let trace = |at: usize| sides[at].scatter().iter().step_by(len + 1).sum::<f64>() / freedoms[at];
    let shapes = trace(0) + trace(1) - 2.0 * shared / (freedoms[0] * freedoms[1]).sqrt();
    let means: f64 =
        sides[0].mean().iter().zip(sides[1].mean()).map(|(a, b)| (a - b).powi(2)).sum();
    Some(means + if shapes < 0.0 { 0.0 } else { shapes })
}

/// The moments of the generated images' features, and of the real ones'.
#[derive(Clone, PartialEq)]
pub struct Gaussians(pub(super) Samples);

impl Statistic for Gaussians {
    type Input = Features;
    type State = (Covariance, Covariance);

    fn state_footprint(&self) -> Footprint {
        // Reading takes two roots, their product, and a decomposition's working copies.
        let features = self.0.features;
        Footprint::each::<[f64; 2], [f64; 8]>(features, "features").times(features, "features")
    }

    fn empty(&self) -> Self::State {
        (Covariance::new(self.0.features), Covariance::new(self.0.features))
    }

    fn stage(&self, input: &Features) -> Result<Batch> {
        self.0.stage(input)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.0.screen(screen)
    }

    fn fold(&self, (generated, real): &mut Self::State, rows: &Rows) {
        for (side, mark) in [(generated, 0.0), (real, 1.0)] {
            let own = rows.iter().filter(|row| row.value(1) == mark);
            let vectors: Vec<f64> = own.flat_map(|row| row.values(0)).copied().collect();
            if !vectors.is_empty() {
                side.add(vectors);
            }
        }
    }
}
