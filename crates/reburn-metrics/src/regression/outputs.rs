//! How the last axis of a regression's input is read.

use burn::prelude::*;
use serde::Serialize;

use crate::custom::Batch;
use crate::error::ensure;
use crate::graph::{Operands, Weights, like};
use crate::input::{Paired, same_shape};
use crate::{Convention, NanPolicy, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Outputs {
    /// The length of the last axis, or `None` if every element is a sample of one output.
    #[serde(rename = "outputs")]
    pub(crate) outputs: Option<usize>,
    #[serde(rename = "nan")]
    pub(crate) nan: NanPolicy,
    #[serde(rename = "convention", skip_serializing_if = "Convention::is_standard")]
    pub(crate) convention: Convention,
}

impl Outputs {
    pub(super) const POOLED: Self =
        Self { outputs: None, nan: NanPolicy::Reject, convention: Convention::Standard };
    pub(super) const ONE: Self = Self { outputs: Some(1), ..Self::POOLED };

    /// The least denominator of a relative error. TorchMetrics' is about ten f32 epsilons.
    pub(super) fn floor(&self) -> f64 {
        if self.convention.is_torchmetrics() { 1.17e-6 } else { 0.0 }
    }

    pub(super) fn count(&self) -> usize {
        self.outputs.unwrap_or(1)
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(self.count() > 0, Config, "there are 0 outputs; give at least 1");
        Ok(())
    }

    pub(super) fn stage(&self, input: &Paired) -> Result<Batch> {
        same_shape(input.predictions.shape(), input.targets.shape())?;
        input.batch(self.leading(input.targets.shape())?)
    }

    pub(super) fn tables(&self, operands: Operands<Float>) -> Result<Tables> {
        self.check()?;
        let leading = self.leading(&operands.predictions.shape)?.to_vec();
        Tables::new(operands, &leading, self.nan)
    }

    fn leading<'a>(&self, shape: &'a [usize]) -> Result<&'a [usize]> {
        let Some(outputs) = self.outputs.filter(|&outputs| outputs > 1 || shape.len() > 1) else {
            return Ok(shape);
        };
        ensure!(
            shape.len() > 1 && shape.last() == Some(&outputs),
            Shape,
            "the input has shape {shape:?}, and the metric expects [samples, {outputs}]; declare \
             the last axis with `with_outputs`, or reshape the input"
        );
        Ok(&shape[..shape.len() - 1])
    }
}

/// Predictions and targets on the graph, as `[rows, width]`, with the rows' weights.
pub(crate) struct Tables {
    pub(crate) predictions: Tensor<2>,
    pub(crate) targets: Tensor<2>,
    pub(crate) weights: Weights,
}

impl Tables {
    pub(crate) fn new(
        operands: Operands<Float>,
        leading: &[usize],
        nan: NanPolicy,
    ) -> Result<Self> {
        same_shape(&operands.predictions.shape, &operands.targets.shape)?;
        let mut weights = operands.weights(leading)?;
        let (predictions, rows) = (operands.predictions.flat, leading.iter().product::<usize>());
        let dims = [rows, predictions.dims()[0] / rows];
        let targets = like(operands.targets.flat, &predictions).reshape(dims);
        let [predictions, targets] = weights.screen([predictions.reshape(dims), targets], nan);
        Ok(Self { predictions, targets, weights })
    }
}

/// The builder methods of a metric that has a `layout`, a `fill` and a value for each output.
macro_rules! with_outputs {
    () => {
        /// Takes the last axis to hold this many outputs, and averages their values.
        #[must_use]
        pub fn with_outputs(mut self, outputs: usize) -> Self {
            self.layout.outputs = Some(outputs);
            self
        }

        /// Reports one value for each output, in place of their average.
        #[must_use]
        pub fn per_output(self) -> $crate::wrappers::PerClass<Self> {
            $crate::wrappers::PerClass::new(self)
        }

        $crate::options::with_nan!(layout.nan);
        $crate::options::with_convention!(layout.convention);
        $crate::options::with_fill!();
    };
}
pub(super) use with_outputs;
