//! Named metrics that are updated together.

use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::engine::states::States;
use crate::input::Input;
use crate::wrappers::per_class::check_distinct;
use crate::{Definition, Report, Reportable, Result};

/// Named metrics on one input, whose value is a [`Report`] that is ready to log.
///
/// Members that declare the same statistic share one state, so it is computed once for each batch.
/// That is settled by their settings before the first update, and never by comparing their values.
/// A tuple of definitions shares in the same way, keeps each member's own type of value, and can
/// hold a collection.
///
/// ```
/// use reburn_metrics::prelude::*;
///
/// let task = Task::multiclass(2, Predictions::Labels);
/// let mut metrics = Collection::new()
///     .with("accuracy", Accuracy::new(task))
///     .with("recall", Recall::new(task).per_class().with_names(["cat", "dog"]))
///     .init()?;
/// metrics.update(([0, 0], [0, 1]))?;
///
/// let report = metrics.compute()?;
/// assert_eq!(report["recall/dog"], Some(0.0));
/// assert_eq!(format!("{report:.1}"), "accuracy 0.5, recall/cat 1.0, recall/dog 0.0");
/// assert_eq!(metrics.statistic_count(), 1);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone)]
pub struct Collection<I> {
    members: Vec<(String, Arc<dyn Member<I>>)>,
}

impl<I: Input> Collection<I> {
    /// A collection without members.
    pub fn new() -> Self {
        Self { members: Vec::new() }
    }

    /// Adds a member under a name that no other has.
    #[must_use]
    pub fn with(
        mut self,
        name: impl Into<String>,
        member: impl Definition<Input = I, Output: Reportable>,
    ) -> Self {
        self.members.push((name.into(), Arc::new(member)));
        self
    }
}

impl<I: Input> Default for Collection<I> {
    fn default() -> Self {
        Self::new()
    }
}

impl<I> fmt::Debug for Collection<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.members.iter().map(|(name, _)| name).collect();
        f.debug_tuple("Collection").field(&names).finish()
    }
}

impl<I: Input> Definition for Collection<I> {
    type Input = I;
    type Output = Report;

    fn name(&self) -> String {
        "Collection".to_owned()
    }

    fn plan(&self, states: &mut States<I>) -> Result<()> {
        check_distinct(self.members.iter().map(|(name, _)| name))?;
        for (name, member) in &self.members {
            member.join(states).map_err(|error| error.within(name))?;
        }
        Ok(())
    }

    fn read(&self, states: &States<I>) -> Report {
        let mut report = Report::default();
        self.members.iter().for_each(|(name, member)| member.report(states, name, &mut report));
        report
    }

    fn describe(&self) -> Result<Value> {
        let names: Vec<_> = self.members.iter().map(|(name, _)| name).collect();
        let members: Result<Vec<_>> = self.members.iter().map(|(_, m)| m.description()).collect();
        Ok(json!({ "metric": "Collection", "names": names, "of": members? }))
    }
}

/// A definition without its type.
trait Member<I>: Send + Sync {
    fn join(&self, states: &mut States<I>) -> Result<()>;
    fn report(&self, states: &States<I>, name: &str, report: &mut Report);
    fn description(&self) -> Result<Value>;
}

impl<D: Definition<Output: Reportable>> Member<D::Input> for D {
    fn join(&self, states: &mut States<D::Input>) -> Result<()> {
        self.plan(states)
    }

    fn report(&self, states: &States<D::Input>, name: &str, report: &mut Report) {
        self.read(states).report(name, report);
    }

    fn description(&self) -> Result<Value> {
        self.describe()
    }
}
