//! One metric for each of several outputs.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::engine::memory::Footprint;
use crate::engine::nested::{Nested, Ticket};
use crate::engine::states::States;
use crate::error::ensure;
use crate::input::Divisible;
use crate::{Definition, Result};

/// A metric, or a collection, of each index along the input's last axis.
///
/// Every argument has that axis, but weights have it only if their shape is that of the targets.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let heads = MultiOutput::new(Accuracy::new(Task::multiclass(3, Predictions::Labels)), 2);
/// let batch = ([[0, 2], [1, 2]], [[0, 2], [1, 0]]);
/// assert_eq!(heads.evaluate(batch), Ok(vec![Some(1.0), Some(0.5)]));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct MultiOutput<D> {
    definition: D,
    outputs: usize,
    ticket: Ticket,
}

impl<D: Definition<Input: Divisible>> MultiOutput<D> {
    /// Keeps a state of `definition` for each of so many outputs.
    pub fn new(definition: D, outputs: usize) -> Self {
        Self { definition, outputs, ticket: Ticket::new() }
    }
}

impl<D: Definition<Input: Divisible>> Definition for MultiOutput<D> {
    type Input = D::Input;
    type Output = Vec<D::Output>;

    fn name(&self) -> String {
        self.definition.name()
    }

    fn plan(&self, states: &mut States<D::Input>) -> Result<()> {
        let (outputs, one) = (self.outputs, States::planned(&self.definition)?);
        ensure!(outputs > 0, Config, "there are 0 outputs; give at least 1");
        let parts = Footprint::each::<Nested<D::Input, D::Input>, D::Output>(outputs, "outputs");
        parts.and(one.footprint().clone().times(outputs, "outputs")).check(0, 1)?;
        let part = |output: usize| Nested {
            ticket: self.ticket,
            place: format!("output {output}").into(),
            route: Arc::new(move |input: &D::Input| input.output(output, outputs)),
            states: one.clone(),
            records: None,
        };
        states.nest((0..outputs).map(part).collect());
        Ok(())
    }

    fn read(&self, states: &States<D::Input>) -> Self::Output {
        states
            .nested(self.ticket)
            .take(self.outputs)
            .map(|part| self.definition.read(&part.states))
            .collect()
    }

    fn describe(&self) -> Result<Value> {
        let of = self.definition.describe()?;
        Ok(json!({ "metric": "MultiOutput", "outputs": self.outputs, "of": of }))
    }
}
