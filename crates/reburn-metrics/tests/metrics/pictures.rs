//! Pictures.

use reburn_metrics::prelude::*;
use reburn_metrics::{ErrorKind, plot};
use reburn_metrics_catalogue::fixtures::DATASETS;

use crate::refusals::assert_refused;

const HOSTILE: &str = "<b>R&D\u{0}\"";

fn pictures() -> [(&'static str, plot::Picture); 5] {
    let [scores, labels] = &DATASETS["binary logits"].arrays[..] else { panic!("two arrays") };
    let batch =
        (scores.values.clone(), labels.values.iter().map(|&y| y as i64).collect::<Vec<_>>());
    let task = Task::binary(Predictions::Logits);
    let metrics = (
        ConfusionMatrix::new(task),
        Roc::new(task),
        PrecisionRecallCurve::new(task),
        Reliability::new(task).with_bins(5),
    );
    let (confusion, roc, pr, bins) = metrics.evaluate(batch).unwrap();
    let history = [Some(3.0), Some(2.0), None, Some(f64::INFINITY), Some(1.5), Some(1.0)];
    [
        ("confusion", plot::confusion(&confusion.unwrap(), &["other", HOSTILE])),
        ("roc", plot::roc(&[(HOSTILE, &roc.unwrap())])),
        ("pr", plot::precision_recall(&[(HOSTILE, &pr.unwrap())])),
        ("history", plot::history(&[(HOSTILE, &history), ("flat", &[Some(2.5); 4])])),
        ("reliability", plot::reliability(&bins)),
    ]
    .map(|(name, picture)| (name, picture.unwrap()))
}

#[test]
fn names_are_escaped() {
    for (name, picture) in &pictures()[..4] {
        let svg = picture.svg();
        assert!(svg.contains("&lt;b&gt;R&amp;D\u{fffd}&quot;") && !svg.contains("<b>"), "{name}");
    }
}

#[test]
fn pictures_are_written_whole() {
    let folder = tempfile::tempdir().unwrap();
    for (name, picture) in pictures() {
        picture.write(folder.path().join(name)).unwrap();
        let svg = std::fs::read_to_string(folder.path().join(name)).unwrap();
        assert!(
            svg.starts_with("<svg") && svg.trim_end().ends_with("</svg>") && !svg.contains("NaN"),
            "{name}"
        );
    }
}

#[test]
fn a_matrix_shows_its_counts() {
    let matrix = ConfusionMatrix::new(Task::multiclass(3, Predictions::Labels));
    let confusion = matrix.evaluate(([0, 1], [0, 0], [417.0, 2.5e6])).unwrap().unwrap();
    let picture = plot::confusion(&confusion, &[]).unwrap();
    assert!(["417", "2.5e6"].iter().all(|count| picture.svg().lines().any(|line| line == *count)));
    assert_refused(plot::confusion(&confusion, &["a"]), ErrorKind::Config, "1 names for 3 classes");
}

#[test]
fn degenerate_data_still_draws() {
    for values in [&[][..], &[None], &[Some(0.0)], &[Some(f64::MIN), Some(-1e299), Some(1e299)]] {
        assert!(plot::history(&[("loss", values)]).unwrap().svg().contains("Epoch"));
    }
    assert!(plot::reliability(&[]).unwrap().svg().contains("Confidence"));
    assert!(plot::roc(&[]).unwrap().svg().contains("True positive rate"));
}
