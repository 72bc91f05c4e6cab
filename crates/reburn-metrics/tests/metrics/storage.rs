//! Saved states.

use reburn_metrics::prelude::*;
use reburn_metrics::{ErrorKind, Saved};

use crate::refusals::assert_refused;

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
