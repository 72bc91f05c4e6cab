//! Saved states.

use std::collections::BTreeMap;

use burn::tensor::DType;
use reburn_metrics::prelude::*;
use reburn_metrics::{ErrorKind, Saved};
use reburn_test_support::flex;

use crate::catalogue::{Case, cases};
use crate::refusals::assert_refused;

/// The first case of each metric, and those whose states have a layout of their own.
fn sampled_cases() -> Vec<Case> {
    let mut seen = std::collections::BTreeSet::new();
    let special = [
        "binary logits: auroc binned",
        "binary probabilities: roc",
        "multiclass labels: confusion",
    ];
    let mut cases = cases();
    cases.retain(|case| seen.insert(case.metric.name()) || special.contains(&case.name.as_str()));
    cases
}

fn window() -> Window<Collection<reburn_metrics::input::Values>> {
    Window::new(Collection::new().with("mean", Mean::new()).with("max", Max::new()), 2).unwrap()
}

fn best() -> Best<Bootstrap<Mean>> {
    Best::new(Bootstrap::new(Mean::new()).with_resamples(2), Goal::Minimize).unwrap()
}

#[test]
fn states_of_version_1_still_load() {
    let mut sample: BTreeMap<String, Saved> =
        serde_json::from_str(include_str!("../fixtures/saved-v1.json")).unwrap();

    let mut window = window();
    window.load(&sample.remove("window").unwrap()).unwrap();
    window.update(9.0).unwrap();
    assert_eq!(window.compute().unwrap().to_string(), "mean 6.0000, max 9.0000");

    let mut best = best();
    best.load(&sample.remove("best").unwrap()).unwrap();
    best.end_epoch().unwrap();
    assert_eq!(best.history(), [None, Some(2.0), Some(3.0)]);

    let mut cases = cases();
    assert!(sample.len() > 50);
    for (name, saved) in sample {
        let case = cases.iter_mut().find(|case| case.name == name).unwrap();
        case.metric.load(&saved).unwrap();
        case.check(&case.metric.compute().unwrap(), false, &name).unwrap();
    }
}

#[test]
#[ignore = "writes target/tmp/saved.json, to commit as the sample of a new format version"]
fn write_sample() {
    let (mut window, mut best) = (window(), best());
    [1.0, 2.0, 3.0].into_iter().for_each(|value| window.update(value).unwrap());
    for value in [2.0, 3.0] {
        best.end_epoch().unwrap();
        best.update(value).unwrap();
    }
    let mut states = vec![("window".to_owned(), window.save()), ("best".to_owned(), best.save())];
    for mut case in sampled_cases() {
        case.metric.update(case.data, (&flex(), DType::F32)).unwrap();
        states.push((case.name, case.metric.save()));
    }
    let line = |(name, saved): (String, reburn_metrics::Result<Saved>)| {
        format!("{name:?}:{}", serde_json::to_string(&saved.unwrap()).unwrap())
    };
    let lines: Vec<_> = states.into_iter().map(line).collect();
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/saved.json");
    std::fs::write(path, format!("{{\n{}\n}}\n", lines.join(",\n"))).unwrap();
}

#[test]
fn a_file_keeps_every_bit() {
    let folder = tempfile::tempdir().unwrap();
    let (path, values) = (folder.path().join("state.json"), [0.1, f64::NEG_INFINITY, 5e-324]);
    let mut all = Cat::new().init().unwrap();
    all.save().unwrap().write(&path).unwrap();
    all.update(values).unwrap();
    all.save().unwrap().write(&path).unwrap();
    all.reset();
    all.load(&Saved::read(&path).unwrap()).unwrap();
    assert_eq!(all.compute().unwrap(), values);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);

    let nowhere = folder.path().join("missing/state.json");
    assert_refused(all.save().unwrap().write(&nowhere), ErrorKind::Io, "missing/state.json");
    assert_refused(Saved::read(&nowhere), ErrorKind::Io, "missing/state.json");
    std::fs::write(&path, r#"{"version": 2, "layout": "new"}"#).unwrap();
    assert_refused(Saved::read(&path), ErrorKind::Format, "format version 2");
    std::fs::write(&path, "{").unwrap();
    assert_refused(Saved::read(&path), ErrorKind::Format, "not a saved metric");
}

#[test]
fn a_damaged_state_is_refused_and_changes_nothing() {
    let mut mean = Mean::new().init().unwrap();
    mean.update(2.0).unwrap();
    let json = serde_json::to_value(mean.save().unwrap()).unwrap();
    mean.update(4.0).unwrap();
    for (pointer, wording) in [("/state/0", "damaged"), ("/version", "format version 7")] {
        let mut json = json.clone();
        *json.pointer_mut(pointer).unwrap() = 7.into();
        assert_refused(
            mean.load(&serde_json::from_value(json).unwrap()),
            ErrorKind::Format,
            wording,
        );
    }
    assert_eq!(mean.compute(), Ok(Some(3.0)));
}
