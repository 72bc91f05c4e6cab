//! Judges a job's cases, and prints the verdict.

use std::time::Duration;

use anyhow::Result;
use reburn::leak::Report;
use serde_json::{Value, json};

use crate::job::Job;
use crate::probe::Case;
use crate::scenarios::Kind;

/// A finished job.
pub struct Outcome {
    pub job: Job,
    /// Empty if the job broke.
    cases: Vec<Case>,
    error: Option<String>,
    took: Duration,
}

/// The first line of the table.
pub fn heading() -> String {
    line([
        "scenario",
        "backend",
        "engine",
        "cases",
        "iterations",
        "heap B/iter",
        "tolerance",
        "device B/iter",
        "seconds",
        "verdict",
    ])
}

fn line(cells: [&str; 10]) -> String {
    let [scenario, backend, engine, cases, iterations, heap, limit, device, seconds, verdict] =
        cells;
    format!(
        "{scenario:<24}{backend:<9}{engine:<9}{cases:>5}{iterations:>12}{heap:>13}{limit:>11}\
         {device:>15}{seconds:>9}  {verdict}"
    )
}

impl Outcome {
    pub fn new(job: Job, cases: Result<Vec<Case>>, took: Duration) -> Self {
        let error = cases.as_ref().err().map(|error| format!("{error:#}"));
        Self { job, cases: cases.unwrap_or_default(), error, took }
    }

    pub fn is_control(&self) -> bool {
        self.job.scenario.kind != Kind::Flat
    }

    /// The loop to draw: one that leaks if there is any, and the longest.
    pub fn main_loop(&self) -> Option<&Report> {
        self.loops().max_by_key(|report| (report.leaks(), report.iterations))
    }

    /// Why this outcome fails the run, a line for each reason.
    pub fn faults(&self) -> Vec<String> {
        let Job { scenario, backend, engine, .. } = self.job;
        let remark = if self.is_control() { "a control was missed: " } else { "" };
        let wrong = self.cases.iter().filter(|case| !self.expects(case));
        let reasons = wrong.map(|case| format!("{remark}{case}")).chain(self.error.clone());
        reasons.map(|reason| format!("{} ({backend}, {engine}): {reason}", scenario.name)).collect()
    }

    /// A row of the table. Its figures are the largest among the cases.
    pub fn row(&self) -> String {
        let verdict = match (self.is_control(), self.faults().is_empty()) {
            _ if self.error.is_some() => "BROKE",
            (false, true) => "flat",
            (false, false) => "LEAKS",
            (true, true) => "leaks, as it must",
            (true, false) => "MISSED",
        };
        let figure = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.2}"));
        line([
            self.job.scenario.name,
            self.job.backend.name(),
            self.job.engine.name(),
            &self.cases.len().to_string(),
            &self.iterations().map_or("-".into(), |iterations| iterations.to_string()),
            &figure(self.heap_slope()),
            &figure(self.tolerance()),
            &figure(self.device_slope()),
            &format!("{:.1}", self.took.as_secs_f64()),
            verdict,
        ])
    }

    /// The same as JSON. A job that broke has an `error`, and null for `leaks`.
    pub fn json(&self) -> Value {
        let resident = self.loops().filter_map(|report| report.resident_bytes_per_iteration);
        json!({
            "scenario": self.job.scenario.name,
            "backend": self.job.backend,
            "engine": self.job.engine,
            "control": self.is_control(),
            "bytes_per_iteration": self.heap_slope(),
            "tolerance": self.tolerance(),
            "device_bytes_per_iteration": self.device_slope(),
            "resident_bytes_per_iteration": resident.reduce(f64::max),
            "leaks": self.error.is_none().then(|| self.cases.iter().any(Case::leaks)),
            "cases": self.cases.len(),
            "iterations": self.iterations(),
            "seconds": self.took.as_secs_f64(),
            "error": self.error,
        })
    }

    fn expects(&self, case: &Case) -> bool {
        match self.job.scenario.kind {
            Kind::Flat => !case.leaks(),
            Kind::Control => case.leaks(),
            // Buffers have handles on the heap, which would give this control away by themselves.
            Kind::DeviceControl => case.leaks() && case.device_bytes_per_iteration() >= Some(1.0),
        }
    }

    fn loops(&self) -> impl Iterator<Item = &Report> {
        self.cases.iter().filter_map(Case::report)
    }

    fn iterations(&self) -> Option<usize> {
        self.loops().map(|report| report.iterations).max()
    }

    fn heap_slope(&self) -> Option<f64> {
        self.cases.iter().map(Case::bytes_per_iteration).reduce(f64::max)
    }

    fn tolerance(&self) -> Option<f64> {
        self.loops().map(|report| report.tolerance).reduce(f64::max)
    }

    fn device_slope(&self) -> Option<f64> {
        self.cases.iter().filter_map(Case::device_bytes_per_iteration).reduce(f64::max)
    }
}
