//! A metric whose input is transformed first.

use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::engine::nested::{Nested, Route, Ticket};
use crate::engine::states::States;
use crate::error::ensure;
use crate::input::{Input, Labelled, Paired};
use crate::{Definition, Result};

/// A metric of a function of the input. The function may change the input's type, so that metrics of
/// different inputs can join one collection.
///
/// ```
/// use reburn_metrics::{input::Paired, prelude::*};
///
/// let in_metres = Mapped::new("from kilometres", Mae::new(), |input: Paired| {
///     let metres = |kilometres| 1000.0 * kilometres;
///     Ok((input.predictions.map(metres)?, input.targets.map(metres)?).into())
/// });
/// assert_eq!(in_metres.evaluate(([1.5], [1.0])), Ok(Some(500.0)));
/// ```
#[derive(Clone)]
pub struct Mapped<D: Definition, I> {
    name: Arc<str>,
    definition: D,
    route: Route<I, D::Input>,
    ticket: Ticket,
}

impl<D: Definition, I: Input> Mapped<D, I> {
    /// Passes each input through `map`. The `name` stands for the function in errors and saved
    /// states, so two metrics merge only if theirs are equal.
    pub fn new(
        name: impl Into<String>,
        definition: D,
        map: impl Fn(I) -> Result<D::Input> + Send + Sync + 'static,
    ) -> Self {
        Self::routed(name.into(), definition, Arc::new(move |input: &I| map(input.clone())))
    }

    pub(super) fn routed(name: String, definition: D, route: Route<I, D::Input>) -> Self {
        Self { name: name.into(), definition, route, ticket: Ticket::new() }
    }
}

impl<D: Definition<Input = Labelled>> Mapped<D, Paired> {
    /// A classification metric of real targets, which are positive above `threshold`.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let auroc = Mapped::targets_above(7.0, Auroc::new(Task::binary(Predictions::Logits)));
    /// assert_eq!(auroc.evaluate(([0.1, 0.4, 0.3], [6.5, 8.0, 7.0])), Ok(Some(1.0)));
    /// ```
    pub fn targets_above(threshold: f64, definition: D) -> Self {
        Self::new(format!("targets above {threshold}"), definition, move |input: Paired| {
            ensure!(!threshold.is_nan(), Config, "the threshold is NaN; give a number");
            let Paired { predictions, targets, weights } = input;
            Ok(Labelled { predictions, targets: targets.above(threshold)?, weights })
        })
    }
}

impl<D: Definition, I: Input> Definition for Mapped<D, I> {
    type Input = I;
    type Output = D::Output;

    fn name(&self) -> String {
        self.definition.name()
    }

    fn plan(&self, states: &mut States<I>) -> Result<()> {
        states.nest(vec![Nested {
            ticket: self.ticket,
            place: self.name.clone(),
            route: self.route.clone(),
            states: States::planned(&self.definition)?,
            records: None,
        }]);
        Ok(())
    }

    fn read(&self, states: &States<I>) -> D::Output {
        self.definition.read(&states.nested(self.ticket).next().expect("it was planned").states)
    }

    fn describe(&self) -> Result<Value> {
        Ok(json!({ "metric": "Mapped", "by": *self.name, "of": self.definition.describe()? }))
    }
}

impl<D: Definition + fmt::Debug, I> fmt::Debug for Mapped<D, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Mapped").field(&self.name).field(&self.definition).finish()
    }
}
