//! The whole program.

use std::fs;

use serde_json::{Value, json};

use crate::program::{Example, number};
use crate::tiny::{self, intents};

const TRAIN: &str = "--model model --data data.csv";
const CLASSIFY: &str = "--examples examples.csv --classify lines.txt";

/// The program, with three new intents and lines to classify. A line that is an intent's only
/// example lies on its prototype, whatever the model.
fn with_lines() -> (Example, Value) {
    let intents = intents();
    let examples = "intent;text\nb;my bank\na\u{1b};help app\nc;new, new\n";
    fs::write(intents.path("examples.csv"), examples).unwrap();
    fs::write(intents.path("lines.txt"), "New, new\r\n\r\nmy bank\r\nhelp\tapp").unwrap();
    let answers = [("New, new", "c"), ("my bank", "b"), ("help\tapp", "a\u{1b}")];
    (
        intents,
        answers.iter().map(|(text, intent)| json!({ "text": text, "intent": intent })).collect(),
    )
}

#[test]
fn training_lowers_the_loss_and_leaves_the_baseline_alone() {
    let intents = intents();
    let untrained = intents.json(&format!("{TRAIN} --steps 0"));
    assert_eq!(untrained["accuracy"], untrained["accuracy_untrained"]);
    assert_eq!(untrained["intents"], json!({ "train": 6, "validation": 0, "test": 2 }));

    let run = intents.json(&format!("{TRAIN} --steps 41 --learning-rate 0.05 --record"));
    assert_eq!(run["accuracy_untrained"], untrained["accuracy"]);
    assert!(run["algorithm"] == "protonet" && number(&run["ci95"]) >= 0.0);
    let steps = run["record"]["steps"].as_array().unwrap();
    let loss = |steps: &[Value]| steps.iter().map(|step| number(&step["loss"])).sum::<f64>();
    assert!(loss(&steps[30..]) < 0.7 * loss(&steps[..10]), "{steps:?}");
}

#[test]
fn a_resumed_run_is_the_unbroken_one_and_its_checkpoint_classifies() {
    for (algorithm, backend) in [("protonet", "ndarray"), ("maml", "flex")] {
        let (intents, answers) = with_lines();
        let learner = format!("--algorithm {algorithm} --backend {backend}");
        let train = format!("{TRAIN} {learner} --schedule constant --learning-rate 0.05 --tasks 2");
        let whole = intents.json(&format!("{train} --steps 4 --out whole {CLASSIFY}"));
        intents.json(&format!("{train} --steps 2 --out parts"));
        let resumed = intents.json(&format!("{train} --steps 4 --out parts --resume"));
        assert_eq!(
            (&resumed["resumed_from"], &resumed["accuracy"]),
            (&json!(2), &whole["accuracy"])
        );
        assert_eq!(weights(&intents, "whole"), weights(&intents, "parts"));

        let later = format!("{learner} --model model --checkpoint parts/checkpoint.bpk {CLASSIFY}");
        assert_eq!([&whole["predictions"], &intents.json(&later)["predictions"]], [&answers; 2]);
    }
}

fn weights(intents: &Example, run: &str) -> Vec<f64> {
    use burn::module::Module;

    let adapters = tiny::model(&reburn_test_support::flex()).adapters(2).unwrap();
    let adapters = adapters.load_file(intents.path(run).join("checkpoint.bpk"));
    reburn_test_support::values(&reburn::diff::tree::flatten(&adapters))
}

#[test]
fn a_checkpoint_is_refused_for_other_data_or_another_model() {
    let (intents, _) = with_lines();
    let output = intents.command(&format!("{TRAIN} --steps 1 --out run {CLASSIFY}")).output();
    let printed = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(printed.contains("c\tNew, new\nb\tmy bank\na\\u{1b}\thelp\\tapp\n"), "{printed}");

    fs::write(intents.path("other.csv"), tiny::csv().replace("help", "bank")).unwrap();
    intents.assert_refuses("--model model --data other.csv --steps 1 --out run --resume", "data=");
    let later = format!("--model model --checkpoint run/checkpoint.bpk {CLASSIFY}");
    intents.assert_refuses(&format!("{later} --algorithm maml"), "other settings");
    let swap =
        |name: &str| name.replace("key", "_").replace("value", "key").replace("._.", ".value.");
    fs::write(intents.path("model/model.safetensors"), tiny::weights(swap)).unwrap();
    intents.assert_refuses(&later, "trained on another model");
}

#[test]
fn unusable_input_is_explained_before_any_training() {
    let (intents, _) = with_lines();
    let long = "card ".repeat(79);
    fs::write(intents.path("long.csv"), format!("{}{long},card\n", tiny::csv())).unwrap();
    fs::write(intents.path("long.txt"), format!("help\n\n{long}")).unwrap();
    fs::write(intents.path("rare.csv"), format!("{}help,rare\n", tiny::csv())).unwrap();
    fs::write(intents.path("one.csv"), "text,intent\nhelp,a\n").unwrap();
    for (flags, words) in [
        ("--model model", "--data"),
        ("--model nowhere --data data.csv", "there is no folder nowhere"),
        ("--model model --data nothing.csv", "cannot read nothing.csv"),
        ("--model model --data long.csv", "long.csv, line 50: `card card"),
        ("--model model --data rare.csv", "the intent `rare` has too few examples: 1"),
    ] {
        intents.assert_refuses(flags, words);
    }
    for (flags, words) in [
        ("--examples examples.csv --classify long.txt", "long.txt, line 3"),
        ("--examples one.csv --classify lines.txt", "only one intent"),
        ("--classify lines.txt", "--examples"),
        ("--algorithm reptile", "protonet, maml"),
        ("--report-on validation", "too few intents to validate on"),
        ("--tasks 1000000000000", "lower --tasks"),
    ] {
        intents.assert_refuses(&format!("{TRAIN} {flags}"), words);
    }
    intents.assert_refuses("--model model --data examples.csv", "2-way tasks need 4 intents");
    intents.assert_ends_quietly(TRAIN);
    assert!(!intents.path("out").exists());
}
