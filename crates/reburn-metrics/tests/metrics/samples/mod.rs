//! States that were saved by earlier code, in `fixtures/saved-v1`.
//!
//! Lines are only ever added to those files: `write_missing_samples` writes them.

mod list;

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fs;
use std::path::Path;

use reburn_metrics::Saved;
use reburn_metrics_catalogue::compare;
use serde_json::Value;

use self::list::{Sample, best, best_accuracy, samples, window, window_of_scores};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/saved-v1");
const REMEDY: &str = "add it to samples/list.rs or the catalogue, and run `write_missing_samples`";

fn stored() -> BTreeMap<String, Saved> {
    let read = |file: std::io::Result<fs::DirEntry>| -> BTreeMap<String, Saved> {
        serde_json::from_str(&fs::read_to_string(file.unwrap().path()).unwrap()).unwrap()
    };
    fs::read_dir(FOLDER).unwrap().flat_map(read).collect()
}

fn resume(sample: &Sample, saved: &Saved) -> Result<(), Box<dyn Error>> {
    let mut loaded = sample.empty.snapshot();
    loaded.load(saved)?;
    compare(&loaded.compute()?, &sample.expected, sample.tolerance)?;

    let (mut resumed, mut unsaved) = (loaded.snapshot(), sample.empty.snapshot());
    (sample.feed)(resumed.as_mut())?;
    resumed.merge(loaded.as_ref())?;
    (0..3).try_for_each(|_| (sample.feed)(unsaved.as_mut()))?;
    Ok(compare(&resumed.compute()?, &unsaved.compute()?, 1e-11)?)
}

#[test]
fn every_sample_loads_and_goes_on() {
    let mut stored = stored();
    stored.retain(|name, _| !list::TRACKERS.contains(&name.as_str()));
    let samples = samples();
    for (name, saved) in stored {
        let sample = samples.iter().find(|sample| sample.name == name).expect(&name);
        resume(sample, &saved).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

#[test]
fn windows_load_and_go_on() {
    let (stored, mut window, mut scores) = (stored(), window(), window_of_scores());
    window.load(&stored["window"]).unwrap();
    assert_eq!(window.compute().unwrap().to_string(), "mean 2.5000, max 3.0000");
    window.update(9.0).unwrap();
    assert_eq!(window.compute().unwrap().to_string(), "mean 6.0000, max 9.0000");

    scores.load(&stored["window of scores"]).unwrap();
    assert_eq!(scores.compute(), Ok(Some(0.75)));
    scores.update(([0.5, 9.0], [1, 1])).unwrap();
    assert_eq!(scores.compute(), Ok(Some(2.0 / 3.0)));
}

#[test]
fn histories_load_and_go_on() {
    let (stored, mut best, mut accuracy) = (stored(), best(), best_accuracy());
    best.load(&stored["best"]).unwrap();
    best.end_epoch().unwrap();
    assert_eq!(best.history(), [None, Some(2.0), Some(3.0)]);

    accuracy.load(&stored["best accuracy"]).unwrap();
    assert_eq!(accuracy.best(), Some((0, 0.5)));
    let epoch = accuracy.current_mut().clone();
    accuracy.update(([1, 1], [1, 0])).unwrap();
    accuracy.current_mut().merge(&epoch).unwrap();
    accuracy.end_epoch().unwrap();
    assert_eq!(accuracy.best(), Some((1, 0.75)));
}

/// Each setting that is set in a saved definition, as `Metric.path=value`. Every number is
/// written in the same way, so its value is left out.
fn settings(saved: &Saved) -> BTreeSet<String> {
    fn walk(path: &str, value: &Value, found: &mut BTreeSet<String>) {
        match value {
            Value::Null => {}
            Value::Number(_) => drop(found.insert(path.to_owned())),
            Value::Array(members) => members.iter().for_each(|member| walk(path, member, found)),
            Value::Object(object) => {
                let path = object.get("metric").and_then(Value::as_str).unwrap_or(path);
                object.iter().for_each(|(key, value)| walk(&format!("{path}.{key}"), value, found));
            }
            _ => drop(found.insert(format!("{path}={value}"))),
        }
    }
    let (saved, mut found) = (serde_json::to_value(saved).unwrap(), BTreeSet::new());
    walk("", &serde_json::from_str(saved["definition"].as_str().unwrap()).unwrap(), &mut found);
    found
}

#[test]
fn every_setting_has_a_sample() {
    let stored = stored();
    let sampled: BTreeSet<_> = stored.values().flat_map(settings).collect();
    for sample in samples() {
        let settings = settings(&sample.empty.save().unwrap());
        let missing: Vec<_> = settings.difference(&sampled).collect();
        assert!(missing.is_empty(), "{}: no sample has {missing:?}; {REMEDY}", sample.name);
        assert!(
            sample.domain.is_some() || stored.contains_key(&sample.name),
            "{}: {REMEDY}",
            sample.name
        );
    }
}

/// The names that the crate's source gives to saved states.
pub fn stored_names() -> Vec<String> {
    names_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))
}

fn names_in(folder: &Path) -> Vec<String> {
    let in_line = |line: &str| {
        let name = ["NAME: &str = \"", "\"metric\": \""]
            .iter()
            .find_map(|marker| line.split_once(marker)?.1.split('"').next());
        let passed_on = line.ends_with("= M::NAME;");
        let derived = line.contains("NAME: &str =") && name.is_none() && !passed_on;
        assert!(!derived, "a stored name must be written out, and not be derived: {line}");
        name.map(str::to_owned)
    };
    let in_entry = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        if path.is_dir() {
            return names_in(&path);
        }
        let source = fs::read_to_string(path).unwrap();
        source.lines().filter(|line| !line.trim().starts_with("//")).filter_map(in_line).collect()
    };
    fs::read_dir(folder).unwrap().flat_map(in_entry).collect()
}

#[test]
fn every_metric_has_a_sample() {
    let settings: BTreeSet<_> = stored().values().flat_map(settings).collect();
    let sampled: BTreeSet<_> =
        settings.iter().filter_map(|setting| Some(setting.split_once(".metric=")?.0)).collect();
    let mut names = stored_names();
    names.extend(list::CUSTOM.map(str::to_owned));
    let names: BTreeSet<_> = names.iter().map(String::as_str).collect();
    let odd: Vec<_> = names.symmetric_difference(&sampled).collect();
    assert!(odd.is_empty(), "only the source or only the samples name {odd:?}; {REMEDY}");
}

/// A catalogue's case is written only if it shows a new setting of its metric.
#[test]
#[ignore = "adds to fixtures/saved-v1"]
fn write_missing_samples() {
    let stored = stored();
    let mut seen: BTreeSet<_> = stored.values().flat_map(settings).collect();
    let append = |domain: Option<&str>, name: &str, saved: Saved| {
        if stored.contains_key(name) {
            return;
        }
        let path = format!("{FOLDER}/{}.json", domain.unwrap_or("wrappers"));
        let before = fs::read_to_string(&path)
            .map_or("{".to_owned(), |text| text.strip_suffix("\n}\n").unwrap().to_owned() + ",");
        let saved = serde_json::to_string(&saved).unwrap();
        fs::write(path, format!("{before}\n{name:?}:{saved}\n}}\n")).unwrap();
    };
    list::trackers().into_iter().for_each(|(name, saved)| append(None, name, saved));
    for mut sample in samples() {
        (sample.feed)(sample.empty.as_mut()).unwrap();
        let saved = sample.empty.save().unwrap();
        let new = settings(&saved).into_iter().filter(|it| seen.insert(it.clone())).count();
        if new > 0 || sample.domain.is_none() {
            append(sample.domain, &sample.name, saved);
        }
    }
}
