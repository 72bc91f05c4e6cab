//! Spearman's rank correlation.

use serde::Serialize;

use super::outputs::{Outputs, with_outputs};
use super::ranks::{Points, sorted};
use super::summary::Each;
use crate::Result;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::math::mean;
use crate::state::CoMoments;

/// Spearman's correlation, with ties sharing their mean rank. It keeps every pair, and takes no
/// weights.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let rho = Spearman::new().evaluate(([1.0, 10.0, 100.0], [3.0, 2.0, 1.0]))?.unwrap();
/// assert!((rho + 1.0).abs() < 1e-15);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Spearman {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Spearman {
    /// The metric for one output.
    pub fn new() -> Self {
        Self { layout: Outputs::ONE, fill: None }
    }

    with_outputs!();
}

impl Default for Spearman {
    fn default() -> Self {
        Self::new()
    }
}

impl Measure for Spearman {
    const NAME: &str = "Spearman";
    type Statistic = Each<Points>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.layout.check()
    }

    fn statistic(&self) -> Each<Points> {
        Each(self.layout, Points)
    }

    fn value(&self, outputs: &StateOf<Self>) -> Option<f64> {
        mean(self.values(outputs), self.fill)
    }
}

impl Breakdown for Spearman {
    fn parts(&self) -> usize {
        self.layout.count()
    }

    fn values(&self, outputs: &StateOf<Self>) -> Vec<Option<f64>> {
        let fill = self.layout.convention.fill(self.fill, 0.0);
        outputs.iter().map(|list| spearman(sorted(list)).or(fill)).collect()
    }
}

fn spearman(mut points: Vec<[f64; 2]>) -> Option<f64> {
    for axis in 0..2 {
        points.sort_by(|a, b| a[axis].total_cmp(&b[axis]));
        let mut below = 0;
        for tie in points.chunk_by_mut(|a, b| a[axis] == b[axis]) {
            let rank = below as f64 + tie.len() as f64 / 2.0;
            below += tie.len();
            tie.iter_mut().for_each(|point| point[axis] = rank);
        }
    }
    let mut moments = CoMoments::default();
    points.iter().for_each(|&[x, y]| moments.add(x, y, 1.0));
    moments.correlation()
}
