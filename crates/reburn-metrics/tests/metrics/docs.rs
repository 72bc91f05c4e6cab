//! The manual's catalogue, against the source and the tester's list.

use std::collections::{BTreeMap, BTreeSet};

use reburn_metrics_catalogue::all_cases;

use crate::samples::stored_names;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/metrics-catalogue.md");

/// The names in the first column of some tables, each with the marks that follow it.
fn listed(tables: &str) -> BTreeMap<String, String> {
    let cells = tables.lines().filter_map(|line| line.strip_prefix("| `")?.split('|').next());
    let names = cells.flat_map(|cell| cell.split(", `")).filter_map(|name| name.split_once('`'));
    names.map(|(name, marks)| (name.to_owned(), marks.to_owned())).collect()
}

#[test]
fn the_catalogue_has_every_metric_and_no_other() {
    let page = listed(&std::fs::read_to_string(PAGE).unwrap());
    let missing: Vec<_> = stored_names().into_iter().filter(|it| !page.contains_key(it)).collect();
    assert!(missing.is_empty(), "docs/metrics-catalogue.md has no row for {missing:?}");

    let page = std::fs::read_to_string(PAGE).unwrap();
    let metrics: BTreeSet<_> =
        listed(page.split("## Wrappers").next().unwrap()).into_keys().collect();
    let tested: BTreeSet<_> = all_cases().map(|case| case.metric.name()).collect();
    let untested: Vec<_> = metrics.difference(&tested).collect();
    assert!(untested.is_empty(), "the tester's list has no case of {untested:?}");
}

#[test]
fn the_catalogue_marks_the_losses() {
    let page = listed(&std::fs::read_to_string(PAGE).unwrap()).into_iter();
    let marked: BTreeSet<_> = page.filter(|row| row.1.contains('∂')).map(|row| row.0).collect();
    let losses = all_cases().filter(|case| case.graph.is_some());
    let losses: BTreeSet<_> = losses.map(|case| case.metric.name()).collect();
    let odd: Vec<_> = marked.symmetric_difference(&losses).collect();
    assert!(odd.is_empty(), "only the page or only the tester has `on_graph` for {odd:?}");
}
