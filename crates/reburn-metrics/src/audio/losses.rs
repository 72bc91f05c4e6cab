//! What the ratios that serve as losses share on the graph.

use burn::prelude::*;

use super::decibels::Decibels;
use crate::Result;
use crate::graph::{Operands, Weights};
use crate::regression::outputs::Tables;
use crate::scores::Scorer;

/// A ratio in decibels that tensor operations can compute.
pub(super) trait Loss: Scorer {
    /// Whether each signal's mean is taken from it first.
    fn zero_mean(&self) -> bool;

    /// The ratio, if it scores all the sources of a mixture as one.
    fn joint(&self) -> Option<&Decibels> {
        None
    }

    /// Refuses settings that suit only the host.
    fn check_graph(&self) -> Result<()> {
        Ok(())
    }

    /// The scores of centred rows, and where they are 0/0. There, and at weight zero, they are 0.
    fn of_rows(
        &self,
        x: Tensor<2>,
        y: Tensor<2>,
        weights: &Weights,
    ) -> (Tensor<2>, Tensor<2, Bool>);

    /// How many of a sample's values share one mean.
    fn span(&self, shape: &[usize]) -> usize {
        if self.joint().is_some() { shape[1] } else { shape.iter().product() }
    }

    /// Takes its mean from each run of `span` values, if that is asked for.
    fn centre(&self, table: Tensor<2>, span: usize) -> Tensor<2> {
        if !self.zero_mean() {
            return table;
        }
        let dims = table.dims();
        let runs = table.reshape([dims[0] * dims[1] / span, span]);
        // From the first value, so that a constant cancels exactly.
        let runs = runs.clone() - runs.narrow(1, 0, 1);
        (runs.clone() - runs.mean_dim(1)).reshape(dims)
    }

    fn on_graph(&self, operands: Operands<Float>) -> Result<Tensor<1>> {
        self.check_graph()?;
        let shape = operands.predictions.shape.clone();
        let (leading, sample) = self.split(&shape)?;
        let Tables { predictions, targets, mut weights } =
            Tables::new(operands, leading, self.nan())?;
        let [x, y] = [predictions, targets].map(|table| self.centre(table, self.span(sample)));
        let (scores, undefined) = self.of_rows(x, y, &weights);
        weights.leave_out(undefined, &scores);
        Ok(weights.mean(scores).reshape([1]))
    }
}
