//! The Procrustes disparity.

use serde::Serialize;

use crate::NanPolicy;
use crate::custom::Measure;
use crate::math::ratio;
use crate::matrices::{add_column_products, nuclear_norm, row_products, trace_of_root};
use crate::options::{with_fill, with_nan};
use crate::scores::{Scorer, Scores};
use crate::state::Partial;

/// The mean Procrustes disparity: the squared distance that is left between two sets of points, once
/// both are centred and of unit size, and one is scaled, turned or mirrored onto the other.
///
/// It runs from 0 to 1. A set whose points all coincide is left out, unless there is a fill value.
///
/// # Shapes
///
/// Predictions and targets have the shape `[..., points, coordinates]`.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let triangles = ([[0.0, 0.0], [1.0, 0.0], [0.0, 2.0]], [[5.0, 5.0], [5.0, 8.0], [-1.0, 5.0]]);
/// assert!(ProcrustesDisparity::new().evaluate(triangles)?.unwrap() < 1e-12);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct ProcrustesDisparity {
    #[serde(rename = "summed")]
    summed: bool,
    #[serde(rename = "nan")]
    nan: NanPolicy,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl ProcrustesDisparity {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the sum over the samples.
    #[must_use]
    pub fn summed(self) -> Self {
        Self { summed: true, ..self }
    }

    with_nan!(nan);
    with_fill!();
}

impl Measure for ProcrustesDisparity {
    const NAME: &str = "ProcrustesDisparity";
    type Statistic = Scores<Disparity>;
    type Value = Option<f64>;

    fn statistic(&self) -> Scores<Disparity> {
        Scores(Disparity(self.nan))
    }

    fn value(&self, disparities: &Partial) -> Option<f64> {
        let all = disparities.filled(self.fill);
        if self.summed { all.sum() } else { all.mean() }.or(self.fill)
    }
}

#[derive(Clone, PartialEq)]
pub struct Disparity(NanPolicy);

impl Scorer for Disparity {
    fn axes(&self) -> Vec<&'static str> {
        vec!["points", "coordinates"]
    }

    fn nan(&self) -> NanPolicy {
        self.0
    }

    fn score(&self, prediction: &[f64], target: &[f64], shape: &[usize]) -> Option<f64> {
        let (points, width) = (shape[0] as f64, shape[1]);
        let [x, y] = [prediction, target].map(|set| {
            // From the first point, so that equal points cancel exactly.
            let set: Vec<_> =
                set.iter().zip(set[..width].iter().cycle()).map(|(x, first)| x - first).collect();
            let mean = |axis: usize| set[axis..].iter().step_by(width).sum::<f64>() / points;
            let centre: Vec<_> = (0..width).map(mean).collect();
            set.iter().zip(centre.iter().cycle()).map(|(x, centre)| x - centre).collect::<Vec<_>>()
        });
        // The sum of the singular values of XᵀY, from matrices of the shorter side.
        let shared = if width <= shape[0] {
            let mut products = vec![0.0; width * width];
            add_column_products(&mut products, &x, &y, width);
            nuclear_norm(&products, width)
        } else {
            trace_of_root([&row_products(&x, &x, width), &row_products(&y, &y, width)], shape[0])
        };
        let size = |set: &[f64]| set.iter().map(|x| x * x).sum::<f64>().sqrt();
        let fit = ratio(shared, size(&x) * size(&y))?;
        Some((1.0 - fit * fit).clamp(0.0, 1.0))
    }
}
