use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use reburn::diff::tree;
use reburn::meta::Method;
use reburn_test_support::{flex, values};

use crate::program::{Example, number, numbers};

fn sine() -> Example {
    Example::new(env!("CARGO_BIN_EXE_sine"), "--tasks 2 --test-tasks 4")
}

/// A checkpoint's weights, read with burn alone.
fn weights(sine: &Example, folder: &str) -> Vec<f64> {
    #[derive(Module, Debug)]
    struct Network {
        first: Linear,
        second: Linear,
        head: Linear,
    }
    let device = flex().autodiff();
    let [first, second, head] =
        [(1, 40), (40, 40), (40, 1)].map(|(from, to)| LinearConfig::new(from, to).init(&device));
    let network =
        Network { first, second, head }.load_file(sine.path(folder).join("checkpoint.bpk"));
    values(&tree::flatten(&network))
}

#[test]
fn reports_the_error_after_each_step_and_draws_the_fit() {
    let sine = sine();
    let run = sine.json("--steps 3 --test-shots 20");
    assert_eq!([&run["steps"], &run["shots"], &run["test_shots"]], [3, 10, 20]);
    let mse = numbers(&run["mse"]);
    assert!(mse.len() == 11 && mse[10] < mse[0], "{mse:?}");
    sine.assert_drew("out/sine/fit.svg", "10 steps");
}

#[test]
fn quick_changes_only_the_flags_that_are_not_given() {
    let sine = Example::new(env!("CARGO_BIN_EXE_sine"), "--steps 2 --test-tasks 2 --test-steps 1");
    let spelled = sine.json("--algorithm meta-curvature --tasks 10 --learning-rate 0.01");
    let quick = sine.json("--quick");
    assert_eq!((&quick["mse"], &quick["steps"]), (&spelled["mse"], &2.into()));
    sine.assert_drew("out/sine-2/fit.svg", "after one gradient step");
}

#[test]
fn every_algorithm_for_regression_runs() {
    let sine = sine();
    let classifiers = [Method::ProtoNet, Method::ProtoMaml];
    for method in Method::ALL.iter().filter(|method| !classifiers.contains(method)) {
        let run = sine.json(&format!("--steps 1 --test-steps 1 --algorithm {method}"));
        assert_eq!(run["algorithm"], method.name());
        assert_eq!(numbers(&run["mse"]).len(), 2);
    }
    for method in classifiers {
        sine.assert_refuses(&format!("--algorithm {method}"), "sine is a regression");
    }
}

#[test]
fn test_steps_are_stable_at_a_rate_where_full_ones_diverge() {
    let sine = sine();
    let last =
        |flags| numbers(&sine.json(&format!("--steps 0 --inner-rate 0.5 {flags}"))["diverged"])[10];
    assert_eq!(last(""), 0.0);
    assert!(last("--full-steps") > 0.0);
}

#[test]
fn a_killed_run_resumes_to_the_weights_of_an_unbroken_one() {
    let sine = sine();
    let flags = "--algorithm meta-sgd --steps 200 --checkpoint-every 7 --test-steps 1";
    let unbroken = sine.json(&format!("{flags} --out unbroken"));

    let flags = format!("{flags} --out broken");
    let mut child = sine.command(&flags).stdout(Stdio::null()).spawn().unwrap();
    while !sine.path("broken/checkpoint.bpk").exists() && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(1));
    }
    child.kill().unwrap();
    child.wait().unwrap();

    let resumed = sine.json(&format!("{flags} --resume"));
    assert!((7.0..200.0).contains(&number(&resumed["resumed_from"])), "{resumed}");
    assert_eq!(weights(&sine, "broken"), weights(&sine, "unbroken"));
    assert_eq!(resumed["mse"], unbroken["mse"]);
}

#[test]
fn no_run_replaces_or_takes_over_another() {
    let sine = sine();
    let flags = "--steps 2 --test-steps 0";
    sine.json(flags);
    let checkpoint = fs::read(sine.path("out/sine/checkpoint.bpk")).unwrap();
    sine.assert_refuses(&format!("{flags} --out out/sine"), "already exists");
    sine.assert_refuses(&format!("{flags} --resume --shots 3"), "shots=10");
    sine.assert_refuses(&format!("{flags} --resume --inner-rate 0.5"), "inner-rate=0.01");

    sine.json(&format!("{flags} --seed 1"));
    assert_ne!(weights(&sine, "out/sine-2"), weights(&sine, "out/sine"));
    assert_eq!(sine.json(&format!("{flags} --seed 1 --resume"))["resumed_from"], 2);
    assert_eq!(fs::read(sine.path("out/sine/checkpoint.bpk")).unwrap(), checkpoint);
}

#[test]
fn bad_settings_are_refused() {
    let sine = sine();
    sine.assert_refuses("--shots 0", "--shots");
    sine.assert_refuses("--learning-rate nan", "a finite number above zero");
    sine.assert_refuses("--algorithm mamml", "meta-curvature");
}
