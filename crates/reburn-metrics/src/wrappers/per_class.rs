//! One value for each class, by index or by name.

use std::collections::BTreeSet;

use serde::Serialize;

use super::per_sample::per_sample;
use crate::Result;
use crate::custom::{Breakdown, Measure, StateOf};
use crate::engine::memory::Footprint;
use crate::error::ensure;

/// One value for each class, label or output. A metric's `per_class` or `per_output` makes it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PerClass<M> {
    #[serde(rename = "per_class")]
    per_class: M,
}

impl<M: Breakdown> PerClass<M> {
    /// Wraps a measure.
    pub fn new(measure: M) -> Self {
        Self { per_class: measure }
    }

    /// Pairs each value with its class's name.
    ///
    /// ```
    /// # use reburn_metrics::prelude::*;
    /// let task = Task::multiclass(2, Predictions::Labels);
    /// let recall = Recall::new(task).per_class().with_names(["cat", "dog"]);
    /// assert_eq!(recall.evaluate(([0, 0], [0, 1]))?[1], ("dog".to_owned(), Some(0.0)));
    /// # Ok::<(), reburn_metrics::Error>(())
    /// ```
    #[must_use]
    pub fn with_names(self, names: impl IntoIterator<Item: Into<String>>) -> Named<M> {
        Named { per_class: self.per_class, names: names.into_iter().map(Into::into).collect() }
    }

    per_sample!();
}

impl<M: Breakdown> Measure for PerClass<M> {
    const NAME: &str = M::NAME;
    type Statistic = M::Statistic;
    type Value = Vec<M::Value>;

    fn check(&self) -> Result<()> {
        self.per_class.check()
    }

    fn statistic(&self) -> M::Statistic {
        self.per_class.statistic()
    }

    fn value(&self, state: &StateOf<M>) -> Self::Value {
        self.per_class.values(state)
    }

    fn value_footprint(&self) -> Footprint {
        Footprint::each::<(), M::Value>(self.per_class.parts(), "values")
    }
}

/// [`PerClass`] with a name for each class.
#[derive(Clone, Debug, Serialize)]
pub struct Named<M> {
    #[serde(rename = "per_class")]
    per_class: M,
    #[serde(rename = "names")]
    names: Vec<String>,
}

impl<M: Breakdown> Measure for Named<M> {
    const NAME: &str = M::NAME;
    type Statistic = M::Statistic;
    type Value = Vec<(String, M::Value)>;

    fn check(&self) -> Result<()> {
        let (names, parts) = (self.names.len(), self.per_class.parts());
        ensure!(
            names == parts,
            Config,
            "there are {names} names for {parts} values; give one each"
        );
        check_distinct(self.names.iter())?;
        self.per_class.check()
    }

    fn statistic(&self) -> M::Statistic {
        self.per_class.statistic()
    }

    fn value(&self, state: &StateOf<M>) -> Self::Value {
        self.names.iter().cloned().zip(self.per_class.values(state)).collect()
    }
}

pub(crate) fn check_distinct<'a>(names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = BTreeSet::new();
    for name in names {
        ensure!(
            seen.insert(name),
            Config,
            "the name {name:?} occurs twice; make the names distinct"
        );
    }
    Ok(())
}
