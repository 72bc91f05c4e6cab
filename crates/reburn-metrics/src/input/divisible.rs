//! Inputs that hold several outputs.

use super::{Column, Input, Labelled, Paired, Ranked, Values};
use crate::Result;

/// An input that [`MultiOutput`](crate::wrappers::MultiOutput) can take apart.
pub trait Divisible: Input {
    /// The input of one of so many `outputs`, or an error if it doesn't have that many.
    fn output(&self, index: usize, outputs: usize) -> Result<Self>;
}

impl Divisible for Values {
    fn output(&self, index: usize, outputs: usize) -> Result<Self> {
        let values = self.values.output("values", index, outputs)?;
        Ok(Self { values, weights: weights(self.weights.as_ref(), &self.values, index)? })
    }
}

impl Divisible for Paired {
    fn output(&self, index: usize, outputs: usize) -> Result<Self> {
        let predictions = self.predictions.output("predictions", index, outputs)?;
        let targets = self.targets.output("targets", index, outputs)?;
        Ok(Self {
            predictions,
            targets,
            weights: weights(self.weights.as_ref(), &self.targets, index)?,
        })
    }
}

impl Divisible for Labelled {
    fn output(&self, index: usize, outputs: usize) -> Result<Self> {
        let Self { predictions, targets, weights } = self.clone();
        let Paired { predictions, targets, weights } =
            Paired { predictions, targets, weights }.output(index, outputs)?;
        Ok(Self { predictions, targets, weights })
    }
}

impl Divisible for Ranked {
    fn output(&self, index: usize, outputs: usize) -> Result<Self> {
        Ok(Self {
            scores: self.scores.output("scores", index, outputs)?,
            relevance: self.relevance.output("relevance grades", index, outputs)?,
            queries: self.queries.output("queries", index, outputs)?,
        })
    }
}

/// An output's own weights if every target has one, or else those that the outputs share.
fn weights(weights: Option<&Column>, targets: &Column, index: usize) -> Result<Option<Column>> {
    let own = |weights: &Column| match targets.shape() {
        shape @ [.., outputs] if shape == weights.shape() => {
            weights.output("weights", index, *outputs)
        }
        _ => Ok(weights.clone()),
    };
    weights.map(own).transpose()
}
