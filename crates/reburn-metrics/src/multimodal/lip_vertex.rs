//! The lip vertex error.

use burn::prelude::*;
use serde::Serialize;

use crate::custom::Measure;
use crate::error::ensure;
use crate::graph::{Operands, spoil};
use crate::options::{with_fill, with_nan};
use crate::regression::outputs::Tables;
use crate::scores::{Scorer, Scores};
use crate::state::Partial;
use crate::{Differentiable, NanPolicy, Result};

/// The greatest squared distance of a mesh's lip vertices from their targets, averaged over frames.
///
/// # Shapes
///
/// Predictions and targets have the shape `[..., vertices, coordinates]`.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let frame = ([[9.0, 9.0], [1.0, 0.0], [1.0, 2.0]], [[0.0; 2]; 3]);
/// assert_eq!(LipVertexError::new([1, 2]).evaluate(frame), Ok(Some(5.0)));
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct LipVertexError {
    #[serde(flatten)]
    lips: Lips,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl LipVertexError {
    /// The error of the vertices with these indices.
    pub fn new(vertices: impl IntoIterator<Item = usize>) -> Self {
        Self {
            lips: Lips { vertices: vertices.into_iter().collect(), nan: NanPolicy::Reject },
            fill: None,
        }
    }

    with_nan!(lips.nan);
    with_fill!();
}

impl Measure for LipVertexError {
    const NAME: &str = "LipVertexError";
    type Statistic = Scores<Lips>;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        ensure!(
            !self.lips.vertices.is_empty(),
            Config,
            "the lips have no vertices; give their indices"
        );
        Ok(())
    }

    fn statistic(&self) -> Scores<Lips> {
        Scores(self.lips.clone())
    }

    fn value(&self, errors: &Partial) -> Option<f64> {
        errors.mean(self.fill)
    }
}

impl Differentiable for LipVertexError {
    type Targets = Float;

    fn build(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check()?;
        let shape = operands.predictions.shape.clone();
        let (leading, mesh) = self.lips.split(&shape)?;
        let Tables { predictions, targets, weights } =
            Tables::new(operands, leading, self.lips.nan)?;
        let errors = predictions - targets;
        let vertices: Vec<i64> = self.lips.vertices.iter().map(|&vertex| vertex as i64).collect();
        let vertices = Tensor::<1, Int>::from_ints(vertices.as_slice(), &errors.device());
        let lips = errors.clone().reshape([errors.dims()[0], mesh[0], mesh[1]]).select(1, vertices);
        let worst = lips.square().sum_dim(2).max_dim(1).flatten(1, 2);
        Ok(weights.mean(spoil(worst, errors.is_nan().any_dim(1))).reshape([1]))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Lips {
    #[serde(rename = "vertices")]
    vertices: Vec<usize>,
    #[serde(rename = "nan")]
    nan: NanPolicy,
}

impl Scorer for Lips {
    fn axes(&self) -> Vec<&'static str> {
        vec!["vertices", "coordinates"]
    }

    fn nan(&self) -> NanPolicy {
        self.nan
    }

    fn check_sample(&self, shape: &[usize]) -> Result<()> {
        let (last, count) = (self.vertices.iter().copied().max().unwrap_or(0), shape[0]);
        ensure!(
            last < count,
            Shape,
            "the lips have vertex {last}, and the meshes only {count} vertices; give whole meshes"
        );
        Ok(())
    }

    fn score(&self, prediction: &[f64], target: &[f64], shape: &[usize]) -> Option<f64> {
        let error = |&vertex: &usize| {
            (vertex * shape[1]..(vertex + 1) * shape[1])
                .map(|at| (prediction[at] - target[at]).powi(2))
                .sum()
        };
        // Unlike `max`, this keeps the NaN of ∞ − ∞.
        self.vertices.iter().map(error).map(f64::abs).max_by(f64::total_cmp)
    }
}
