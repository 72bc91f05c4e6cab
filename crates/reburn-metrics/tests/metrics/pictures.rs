//! Pictures.

use reburn_metrics::prelude::*;
use reburn_metrics::{ErrorKind, plot};
use reburn_metrics_catalogue::fixtures::DATASETS;
use reburn_test_support::svg::assert_legible;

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
        assert!(!assert_legible(&svg).is_empty(), "{name}");
    }
}

#[test]
fn a_matrix_shows_its_counts() {
    let matrix = ConfusionMatrix::new(Task::multiclass(3, Predictions::Labels));
    let confusion = matrix.evaluate(([0, 1, 2], [0, 0, 0], [417.0, 2.5e6, 1e-3])).unwrap().unwrap();
    let picture = plot::confusion(&confusion, &[]).unwrap();
    let texts = assert_legible(picture.svg());
    assert!(["417", "2.5e6", "1.0e-3"].iter().all(|&count| texts.iter().any(|text| text == count)));
    assert_refused(plot::confusion(&confusion, &["a"]), ErrorKind::Config, "1 names for 3 classes");
}

#[test]
fn any_names_in_any_number_stay_legible() {
    let short = ["]]><!--", "a\nb\u{2028}c\u{ffff}", "猫と犬", "Щенок", "قطة", "🐱", "'&amp;'"];
    let long = ["W", "名", "long name "].map(|part| format!("start {}end", part.repeat(100)));
    let names = short.map(String::from).into_iter().chain(long);
    let names = Vec::from_iter(names.chain((0..30).map(|class| format!("class {class}"))));
    for count in [2, 10, 24, 25, 40] {
        let names = Vec::from_iter(names[..count].iter().map(String::as_str));
        let labels = Vec::from_iter(0..count as i64);
        let matrix = ConfusionMatrix::new(Task::multiclass(count, Predictions::Labels));
        let confusion = matrix.evaluate((labels.clone(), labels, vec![999_999.0; count]));
        let values = Vec::from_iter((0..count).map(|n| [0, n, 2 * n].map(|y| Some(y as f64))));
        let series = Vec::from_iter(names.iter().zip(&values).map(|(&name, y)| (name, &y[..])));
        let matrix = plot::confusion(&confusion.unwrap().unwrap(), &names);
        for (picture, copies) in [(matrix, 2), (plot::history(&series), 1)] {
            let texts = assert_legible(picture.unwrap().svg());
            for name in &names {
                let name = name.replace(['\n', '\u{2028}', '\u{ffff}'], "\u{fffd}");
                let shows = |text: &&String| match text.split_once('…') {
                    Some((head, tail)) => name.starts_with(head) && name.ends_with(tail),
                    None => **text == name,
                };
                assert_eq!(texts.iter().filter(shows).count(), copies, "{name}");
            }
        }
    }
}

#[test]
fn ticks_tell_their_values_apart() {
    let texts = |values: &[f64]| {
        let values = Vec::from_iter(values.iter().copied().map(Some));
        assert_legible(plot::history(&[("loss", &values)]).unwrap().svg())
    };
    let cases: [(&[f64], [&str; 2]); 5] = [
        (&[0.0, 0.3], ["0.05", "0.30"]),
        (&[1_234_567.001, 1_234_567.009], ["1.234567002e6", "1.234567008e6"]),
        (&[-1e299, 1e299], ["-8e298", "2e298"]),
        (&[1e-9, 9e-9], ["2e-9", "8e-9"]),
        (&[0.5; 2000], ["1000", "0.50"]),
    ];
    for (values, ticks) in cases {
        let texts = texts(values);
        assert!(ticks.iter().all(|&tick| texts.iter().any(|text| text == tick)), "{texts:?}");
    }
    assert!(!texts(&[10.0, 20.0]).contains(&"0.5".into()), "there is no half epoch");
}

#[test]
fn degenerate_data_still_draws() {
    let extremes = [Some(f64::MIN), Some(9e299)];
    for values in [&[][..], &[None], &[Some(0.0)], &[Some(1e-320), Some(2e-320)], &extremes] {
        let picture = plot::history(&[("loss", values)]).unwrap();
        assert!(assert_legible(picture.svg()).contains(&"Epoch".into()));
    }
    assert!(assert_legible(plot::reliability(&[]).unwrap().svg()).contains(&"Confidence".into()));
    assert!(assert_legible(plot::roc(&[]).unwrap().svg()).contains(&"True positive rate".into()));
}
