//! Every metric with some data and a peer's value for it. The tests of `reburn-metrics` check each
//! case, and `leakcheck` resets each metric.
//!
//! To add a metric, record its value in its domain's script in `fixtures`, and give it the same name
//! in that domain's file in `domains`. A new type of input implements [`subject::Feed`], and a new
//! type of value [`subject::Flatten`].

#![allow(missing_docs, reason = "only tests use this crate")]

mod domains;
pub mod fixtures;
pub mod subject;

use std::collections::BTreeMap;
use std::rc::Rc;

use reburn_metrics::prelude::*;

use crate::fixtures::{DATASETS, Dataset};
use crate::subject::{Feed, Flatten, Graph, Numbers, Subject, Targets};

/// A metric that has seen nothing, some data, and what a peer library computes for them.
pub struct Case {
    pub name: String,
    pub data: &'static Dataset,
    pub metric: Box<dyn Subject>,
    pub graph: Option<Graph>,
    pub expected: &'static Numbers,
    /// How near the expected value a result in f64 must be.
    pub precision: f64,
    /// Whether a GPU reduces the input in f32 before the host sees it.
    pub reduced_on_device: bool,
    /// Whether the value follows the order of the samples.
    pub ordered: bool,
}

/// How near a value must be if f32 arithmetic went into it, or into the peer's.
const SINGLE: f64 = 2e-6;
const DOUBLE: f64 = 1e-11;

/// One case for each expected value that holds by default.
pub fn cases() -> Vec<Case> {
    cases_of(Convention::Standard)
}

/// The same for the values that need `Convention::TorchMetrics`.
pub fn conventional_cases() -> Vec<Case> {
    cases_of(Convention::TorchMetrics)
}

/// The cases of both conventions.
pub fn all_cases() -> impl Iterator<Item = Case> {
    cases().into_iter().chain(conventional_cases())
}

fn cases_of(convention: Convention) -> Vec<Case> {
    let mut cases = Vec::new();
    for (dataset, data) in DATASETS.iter().filter(|(_, data)| data.convention() == convention) {
        let mut table = Table { dataset, data, convention, cases: BTreeMap::new() };
        let (_, list) = domains::ALL.iter().find(|domain| domain.0 == data.domain).unwrap();
        list(&mut table);
        for key in data.expected.keys() {
            let case = table.cases.remove(key);
            cases.push(case.unwrap_or_else(|| panic!("{dataset}: no metric is listed as {key:?}")));
        }
    }
    cases
}

/// The metrics of one dataset. It passes over a name for which the dataset expects no value.
struct Table {
    dataset: &'static str,
    data: &'static Dataset,
    convention: Convention,
    cases: BTreeMap<String, Case>,
}

/// The case that was just listed, if the dataset has it.
struct Listed<'a>(Option<&'a mut Case>);

impl Table {
    fn add(
        &mut self,
        name: &str,
        definition: impl Definition<Input: Feed, Output: Flatten>,
    ) -> Listed<'_> {
        self.insert(name, &|| Box::new(definition.init().unwrap()), None)
    }

    /// Lists a metric that has `on_graph`.
    fn loss<D>(&mut self, name: &str, definition: D) -> Listed<'_>
    where
        D: Differentiable<Input: Feed, Output: Flatten, Targets: Targets<D>>,
    {
        let on_graph = definition.clone();
        let graph: Graph = Rc::new(move |flat, data| D::Targets::call(&on_graph, flat, data));
        self.insert(name, &|| Box::new(definition.init().unwrap()), Some(graph))
    }

    fn insert(
        &mut self,
        name: &str,
        metric: &dyn Fn() -> Box<dyn Subject>,
        graph: Option<Graph>,
    ) -> Listed<'_> {
        let data = self.data;
        let Some(expected) = data.expected.get(name) else { return Listed(None) };
        let usual = if data.coarse.iter().any(|coarse| coarse == name) { SINGLE } else { DOUBLE };
        let case = Case {
            name: format!("{}: {name}", self.dataset),
            data,
            metric: metric(),
            graph,
            expected,
            precision: data.tolerances.get(name).copied().unwrap_or(usual),
            reduced_on_device: false,
            ordered: false,
        };
        assert!(self.cases.insert(name.to_owned(), case).is_none(), "{name:?} is listed twice");
        Listed(self.cases.get_mut(name))
    }
}

impl Listed<'_> {
    fn reduced_on_device(mut self) -> Self {
        self.0.iter_mut().for_each(|case| case.reduced_on_device = true);
        self
    }

    fn ordered(mut self) -> Self {
        self.0.iter_mut().for_each(|case| case.ordered = true);
        self
    }
}

impl Case {
    /// Whether `actual` is the expected value. `single` says that f32 arithmetic went into it.
    pub fn check(&self, actual: &Numbers, single: bool, how: &str) -> Result<(), String> {
        compare(actual, self.expected, self.tolerance(single))
            .map_err(|fault| format!("{how}: {fault}"))
    }

    pub fn tolerance(&self, single: bool) -> f64 {
        if single { self.precision.max(SINGLE) } else { self.precision }
    }
}

/// Whether the same numbers are defined, and each is within `tolerance * (1 + |expected|)`.
pub fn compare(actual: &Numbers, expected: &Numbers, tolerance: f64) -> Result<(), String> {
    let close = |pair: (&Option<f64>, &Option<f64>)| match pair {
        (Some(a), Some(e)) if e.is_finite() => (a - e).abs() <= tolerance * (1.0 + e.abs()),
        (a, e) => a == e,
    };
    if actual.len() == expected.len() && actual.iter().zip(expected).all(close) {
        return Ok(());
    }
    Err(format!("got {actual:?}, expected {expected:?}"))
}

/// Runs the check on every case, and reports all that fail.
pub fn check_all(check: impl Fn(&Case) -> Result<(), Box<dyn std::error::Error>>) {
    check_each(&cases(), check);
}

pub fn check_each(cases: &[Case], check: impl Fn(&Case) -> Result<(), Box<dyn std::error::Error>>) {
    let failure = |case: &Case| check(case).err().map(|error| format!("{}: {error}", case.name));
    let failures: Vec<_> = cases.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{} cases fail:\n{}", failures.len(), failures.join("\n"));
}
