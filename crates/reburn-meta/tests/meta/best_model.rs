//! The trainer's best model, early stopping, metrics and callback.

use std::fs;
use std::ops::ControlFlow::{Break, Continue};
use std::path::Path;

use burn::optim::SgdConfig;
use burn::prelude::*;
use burn::tensor::DType;
use reburn_meta::{
    Criterion, Error, LogEntry, MetaModel, Method, Objective, Stop, Task, Tasks, Trained, Trainer,
    TrainerConfig,
};
use reburn_metrics::input::Values;
use reburn_metrics::prelude::{Collection, Goal, Mae, Max};
use reburn_test_support::{assert_close, flex};
use tempfile::tempdir;

use crate::common::*;
use crate::half_precision::toy_task;
use crate::trainer::toy_learner;

type Toy = Trainer<Weight, Tensor<2>, Tensor<2>>;

/// The toy's weight after some steps of [`descent`]. It adapts to `(weight + 3) / 2`.
fn weight_after(steps: i32) -> f64 {
    7.0 - 6.0 * 0.75f64.powi(steps)
}

fn descent(steps: usize) -> TrainerConfig {
    TrainerConfig::new(steps).with_optimizer(SgdConfig::new()).with_learning_rate(0.5)
}

fn resuming(steps: usize, folder: &Path) -> TrainerConfig {
    descent(steps).with_output(folder).with_resume(true)
}

/// A trainer whose validation likes the weight `ideal` best.
fn liking(ideal: f64, interval: usize, config: TrainerConfig) -> Toy {
    let tasks = toy_task(DType::F64, (ideal + 3.0) / 2.0);
    Trainer::new(&toy_learner(Method::Maml), config).with_validation(tasks, interval, 1)
}

fn start() -> MetaModel<Weight> {
    toy_learner(Method::Maml).init(weight(1.0)).unwrap()
}

/// The callback stops it at step `stop`.
fn fit_until(trainer: &Toy, stop: usize) -> Result<Trained<Weight>, Error> {
    let tasks = toy().1;
    trainer.fit_with(
        start(),
        |_, _| Ok(tasks.clone()),
        |progress| if progress.step == stop { Break(()) } else { Continue(()) },
    )
}

fn fit(trainer: &Toy) -> Trained<Weight> {
    fit_until(trainer, usize::MAX).unwrap()
}

/// The best model's step and weight.
fn best(trained: &Trained<Weight>) -> (usize, f64) {
    let best = trained.best.as_ref().unwrap();
    (best.entry.step, flat(&best.meta)[0])
}

fn stored(path: impl AsRef<Path>) -> f64 {
    flat(&start().load_checkpoint(path).unwrap())[0]
}

fn errors() -> Collection<reburn_metrics::input::Paired> {
    Collection::new().with("error", Mae::new())
}

#[test]
fn the_best_model_is_kept_and_patience_ends_the_run() {
    let folder = tempdir().unwrap();
    let trained = fit(&liking(4.0, 1, resuming(100, folder.path()).with_patience(3)));
    assert_eq!((trained.steps, trained.stopped), (5, Some(Stop::Patience)));
    assert_eq!((best(&trained), flat(&trained.meta)[0]), ((2, weight_after(2)), weight_after(5)));

    let [last, kept] = ["checkpoint.bpk", "best.bpk"].map(|name| folder.path().join(name));
    assert_eq!([stored(&last), stored(&kept)], [weight_after(5), weight_after(2)]);
    assert_eq!(flat(&weight(0.0).load_file(&kept)), [weight_after(2)]);

    // It stays stopped, unless it is given more patience. A lost best model is written again.
    fs::remove_file(&kept).unwrap();
    let again = |patience| liking(4.0, 1, resuming(100, folder.path()).with_patience(patience));
    assert_eq!((fit(&again(3)).steps, stored(&kept)), (5, weight_after(2)));
    assert_eq!(fit(&again(4)).steps, 6);

    fs::copy(&kept, &last).unwrap();
    assert_mentions(fit_until(&again(9), 9).unwrap_err(), &["holds a best model"]);
}

#[test]
fn a_run_that_is_stopped_at_any_step_resumes_as_an_unbroken_one() {
    let trainer = |folder: &Path| {
        let config = resuming(20, folder).with_patience(2).with_log_interval(3);
        liking(5.0, 2, config).with_metrics(errors())
    };
    let all = |folder: &Path| {
        let trained = fit(&trainer(folder));
        let log = fs::read_to_string(folder.join("log.jsonl")).unwrap();
        let files = (log, stored(folder.join("best.bpk")));
        (trained.steps, best(&trained), flat(&trained.meta), trained.history, files)
    };
    let unbroken = all(tempdir().unwrap().path());
    assert_eq!((unbroken.0, unbroken.1), (8, (4, weight_after(4))));
    for stop in 1..8 {
        let folder = tempdir().unwrap();
        let stopped = fit_until(&trainer(folder.path()), stop).unwrap();
        assert_eq!((stopped.steps, stopped.stopped), (stop, Some(Stop::Callback)));
        assert_eq!(flat(&stopped.meta), [weight_after(stop as i32)]);
        assert_eq!(stored(folder.path().join("checkpoint.bpk")), weight_after(stop as i32));
        assert_eq!(all(folder.path()), unbroken, "stopped at {stop}");
    }
}

#[test]
fn a_last_validation_between_two_others_counts_only_while_it_is_the_last() {
    let folder = tempdir().unwrap();
    let run = |steps| fit(&liking(4.5, 2, resuming(steps, folder.path()).with_patience(2)));
    for _ in ["trained", "opened again"] {
        assert_eq!(best(&run(3)), (3, weight_after(3)));
        assert_eq!(stored(folder.path().join("best.bpk")), weight_after(3));
    }
    assert_eq!(run(5).stopped, None);
    let (extended, unbroken) = (run(20), fit(&liking(4.5, 2, descent(20).with_patience(2))));
    assert_eq!((extended.steps, best(&extended)), (8, (4, weight_after(4))));
    assert_eq!((unbroken.steps, best(&unbroken)), (8, (4, weight_after(4))));
}

#[test]
fn after_resuming_the_best_model_is_judged_by_the_new_validation() {
    // Its old loss is 0, which no later model could beat.
    let folder = tempdir().unwrap();
    fit(&liking(weight_after(1), 1, resuming(2, folder.path())));
    assert_eq!(best(&fit(&liking(5.0, 1, resuming(6, folder.path())))).0, 4);
}

#[test]
fn metrics_are_logged_and_can_choose_the_best_model() {
    let folder = tempdir().unwrap();
    let by_output = Criterion::Metric("highest".into(), Goal::Maximize);
    let config = resuming(4, folder.path()).with_criterion(by_output).with_log_interval(1);
    let tasks = toy_task(DType::F64, 0.0).chain(toy_task(DType::F64, 2.0));
    let trainer = Trainer::new(&toy_learner(Method::Maml), config)
        .with_validation(tasks, 2, 1)
        .with_metrics(errors())
        .with_mapped_metrics(Collection::new().with("highest", Max::new()), |y, _| Values::from(y));
    let trained = fit(&trainer);
    assert_eq!(best(&trained).0, 4);

    let log = fs::read_to_string(folder.path().join("log.jsonl")).unwrap();
    let lines: Vec<serde_json::Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    let adapted = (weight_after(2) + 3.0) / 2.0;
    assert_eq!(
        lines[1]["metrics"],
        serde_json::json!({"error": adapted - 1.0, "highest": adapted})
    );
    assert!(lines[0].get("metrics").is_none() && trained.history[2].metrics.is_empty());
}

#[test]
fn a_classifier_is_judged_by_its_accuracy_unless_told_otherwise() {
    // The logits are (w x, 0), and training raises w. Each query is right once w is positive, but for
    // one that is far out and then wrong.
    let set = |x: &[f64]| (vector(x).unsqueeze_dim(1), Tensor::<1, Int>::zeros([x.len()], &flex()));
    let task = |x: &[f64]| Tasks::from(Task { support: set(&[0.0]), query: set(x) });
    let objective = Objective::classification(2, |w: &Weight, x: Tensor<2>| {
        Tensor::cat(vec![x.clone() * w.val().unsqueeze(), x * 0.0], 1)
    });
    let learner = reburn_meta::AlgorithmConfig::new(Method::Maml, 0.1).init(objective).unwrap();
    let best_step = |criterion| {
        let trainer = Trainer::new(&learner, descent(3).with_criterion(criterion));
        let trainer = trainer.with_validation(task(&[1.0, 1.0, -9.0]), 1, 0);
        let trained = trainer.fit(learner.init(weight(-0.5)).unwrap(), |_| task(&[1.0]));
        trained.unwrap().best.unwrap().entry.step
    };
    // w is -0.19, 0.08 and 0.32.
    assert_eq!([Criterion::Auto, Criterion::Loss].map(best_step), [2, 1]);
}

#[test]
fn a_validation_that_diverges_is_never_the_best_and_is_no_error() {
    let trainer = liking(f64::NAN, 1, descent(9).with_patience(2)).with_metrics(errors());
    let trained = fit(&trainer);
    assert!(trained.best.is_none() && trained.history[0].metrics.is_empty());
    assert_eq!((trained.steps, trained.stopped), (2, Some(Stop::Patience)));
}

#[test]
fn sources_and_the_callback_see_the_model_of_their_step() {
    let (mut before, mut after) = (Vec::new(), Vec::new());
    let its_own_weight = |meta: &MetaModel<Weight>| Ok(toy_task(DType::F64, flat(meta)[0] + 2.0));
    let trainer = Trainer::new(&toy_learner(Method::Maml), descent(3));
    let trained = trainer.with_validation_source(its_own_weight, 2, 0).fit_with(
        start(),
        |step, meta| {
            before.push((step, flat(meta)[0]));
            Ok(toy().1)
        },
        |progress| {
            let loss = progress.entry.map(|entry| entry.validation.unwrap().loss.mean);
            after.push((progress.step, flat(progress.meta)[0], loss));
            if progress.step == 3 { Break(()) } else { Continue(()) }
        },
    );
    let [w0, w1, w2, w3] = [0, 1, 2, 3].map(weight_after);
    assert_eq!(before, [(0, w0), (1, w1), (2, w2)]);
    assert_eq!(after, [(1, w1, None), (2, w2, Some(4.0)), (3, w3, Some(4.0))]);
    // The first of two equals is the best, and a run that took all its steps wasn't stopped.
    let trained = trained.unwrap();
    assert_eq!((best(&trained).0, trained.stopped), (2, None));
}

#[test]
fn settings_that_cannot_work_are_refused_before_the_first_step() {
    let bare = |config| Trainer::new(&toy_learner(Method::Maml), config);
    let by = |name: &str| descent(1).with_criterion(Criterion::Metric(name.into(), Goal::Minimize));
    for (trainer, words) in [
        (bare(descent(1).with_patience(1)), "patience but no validation"),
        (bare(by("error")), "a criterion but no validation"),
        (bare(descent(1)).with_metrics(errors()), "metrics but no validation"),
        (liking(1.0, 1, descent(1).with_patience(0)), "patience is 0"),
        (liking(1.0, 1, by("eror")).with_metrics(errors()), r#"metrics are ["error"]"#),
        (liking(1.0, 1, descent(1)).with_metrics(errors()).with_metrics(errors()), "two metrics"),
    ] {
        assert_mentions(trainer.fit(start(), |_| unreachable!()).unwrap_err(), &[words]);
    }
    let failing = bare(descent(1)).with_validation_source(|_| Err("no simulator".into()), 1, 1);
    assert_mentions(fit_until(&failing, 1).unwrap_err(), &["validation tasks", "no simulator"]);
}

#[test]
fn a_stored_run_keeps_its_best_model_its_patience_and_its_metrics() {
    // The first three steps of the run below, with their log.
    let folder = tempdir().unwrap();
    let trainer = liking(4.0, 1, resuming(100, folder.path()).with_patience(3));
    let checkpoint = include_bytes!("../fixtures/checkpoint-v3.bpk");
    fs::write(folder.path().join("checkpoint.bpk"), checkpoint).unwrap();
    let trained = fit(&trainer.with_metrics(errors()));
    assert_eq!((trained.resumed_from, trained.steps), (Some(3), 5));
    assert_eq!(best(&trained), (2, weight_after(2)));

    let log = include_str!("../fixtures/log-v1-metrics.jsonl");
    let entries: Vec<LogEntry> = log.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(entries, trained.history[..3]);
    assert_close(&[entries[0].metrics["error"].unwrap()], &[0.75], 1e-12);
}
