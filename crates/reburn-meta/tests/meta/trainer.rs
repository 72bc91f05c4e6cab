//! The trainer's log, checkpoints and failures.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use burn::module::ParamGroup;
use burn::prelude::*;
use reburn_meta::{
    AlgorithmConfig, Error, MetaLearner, Method, Task, Trained, Trainer, TrainerConfig,
};
use reburn_test_support::assert_close;
use tempfile::tempdir;

use crate::algorithms::Noisy;
use crate::common::*;

pub fn toy_learner(method: Method) -> MetaLearner<Weight, Tensor<2>, Tensor<2>> {
    AlgorithmConfig::new(method, 0.25).init(toy().0).unwrap()
}

pub fn fit_toy(method: Method, config: TrainerConfig) -> Result<Trained<Weight>, Error> {
    let learner = toy_learner(method);
    Trainer::new(&learner, config).fit(learner.init(weight(1.0))?, |_| toy().1)
}

fn into(folder: &Path, steps: usize) -> TrainerConfig {
    TrainerConfig::new(steps).with_learning_rate(0.1).with_output(folder)
}

fn checkpoint(folder: &Path) -> PathBuf {
    folder.join("checkpoint.bpk")
}

fn log(folder: &Path) -> String {
    fs::read_to_string(folder.join("log.jsonl")).unwrap_or_default()
}

#[test]
fn the_outer_step_is_adam_on_a_schedule() {
    // Adam's first step is the rate; the second has none.
    let config = TrainerConfig::new(2).with_schedule(|step| [0.1, 0.0][step]).with_log_interval(1);
    let trained = fit_toy(Method::MetaSgd, config).unwrap();
    assert_close(&flat(&trained.meta), &[1.1, 1.1], 1e-5);
    let losses: Vec<f64> = trained.history.iter().map(|entry| entry.loss).collect();
    assert_close(&losses, &[9.0, (5.0 - 1.1 - 1.1 * 0.95_f64).powi(2)], 1e-5);
}

#[test]
fn a_run_writes_a_log_a_curve_and_a_model_for_burn() {
    let (folder, mut source) = (tempdir().unwrap(), Source::new(1));
    let learner = AlgorithmConfig::new(Method::Maml, 0.1).init(ConvNet::objective()).unwrap();
    let (meta, tasks) = (learner.init(source.convnet()).unwrap(), source.images(2));
    let config = into(folder.path(), 7).with_learning_rate(0.02).with_log_interval(2);
    let trainer = Trainer::new(&learner, config).with_validation(tasks.clone(), 3, 1);
    let trained = trainer.fit(meta, |_| tasks.clone()).unwrap();

    let lines: Vec<serde_json::Value> =
        log(folder.path()).lines().map(|line| line.parse().unwrap()).collect();
    let steps = |line: &serde_json::Value| {
        (line["step"].as_u64().unwrap(), line.get("validation").is_some())
    };
    assert_eq!(
        lines.iter().map(steps).collect::<Vec<_>>(),
        [(2, false), (3, true), (4, false), (6, true), (7, true)]
    );
    let last = learner.evaluate(&trained.meta, &tasks, 1).unwrap()[1];
    assert_eq!(lines[4]["validation"]["loss"]["ci95"].as_f64(), last.loss.ci95);
    assert!(lines[0]["version"] == 1 && last.loss.mean < trained.history[0].loss);

    let curve = fs::read_to_string(folder.path().join("curve.svg")).unwrap_or_default();
    let drawn = ["<svg", "accuracy", "<polyline", "<polygon"].map(|part| curve.contains(part));
    assert_eq!(drawn, [cfg!(feature = "curves"); 4]);
    #[cfg(feature = "curves")]
    reburn_test_support::svg::assert_legible(&curve);
    let loaded = Source::new(2).convnet().load_file(checkpoint(folder.path()));
    assert_eq!(flat(&loaded), flat(&trained.meta.model));
}

#[test]
fn the_first_format_still_resumes() {
    // The toy under Meta-SGD, after one step at 0.1.
    let folder = tempdir().unwrap();
    fs::write(checkpoint(folder.path()), include_bytes!("../fixtures/checkpoint-v1.bpk")).unwrap();
    let blank = toy_learner(Method::MetaSgd).init(weight(0.0)).unwrap();
    assert_close(
        &flat(&blank.load_checkpoint(checkpoint(folder.path())).unwrap()),
        &[1.1, 1.1],
        1e-5,
    );

    let resumed = fit_toy(Method::MetaSgd, into(folder.path(), 4).with_resume(true)).unwrap();
    let unbroken = fit_toy(Method::MetaSgd, TrainerConfig::new(4).with_learning_rate(0.1)).unwrap();
    assert_eq!((resumed.resumed_from, resumed.history[0].loss), (Some(1), 9.0));
    assert_close(&flat(&resumed.meta), &flat(&unbroken.meta), 1e-12);
}

#[test]
fn a_group_of_ids_survives_resuming() {
    // Each call builds the model afresh, with new ids, as a new process would.
    let fit = |folder: &Path, steps| {
        let model = Source::new(1).mlp(3);
        let head = ParamGroup::ids_from_module(model.layers[2].clone());
        let learner = AlgorithmConfig::new(Method::Anil, 0.01).with_steps(1).with_group(head);
        let learner = learner.init(Mlp::objective()).unwrap();
        let trainer = Trainer::new(&learner, into(folder, steps).with_resume(true));
        let tasks = |step| Source::new(step as u64).sines(2, 4);
        flat(&trainer.fit(learner.init(model).unwrap(), tasks).unwrap().meta)
    };
    let (broken, unbroken) = (tempdir().unwrap(), tempdir().unwrap());
    fit(broken.path(), 2);
    fit(broken.path(), 4);
    assert_eq!(fit(broken.path(), 6), fit(unbroken.path(), 6));
}

#[test]
fn a_bad_checkpoint_is_named_and_left_alone() {
    let folder = tempdir().unwrap();
    let (folder, path) = (folder.path(), checkpoint(folder.path()));
    fit_toy(Method::Maml, into(folder, 3)).unwrap();
    let (good, good_log) = (fs::read(&path).unwrap(), log(folder));
    let changed = |at: usize, bits: u8| {
        let mut bytes = good.clone();
        bytes[at] ^= bits;
        bytes
    };
    let again = || into(folder, 5).with_resume(true);
    let cases = [
        (good[..good.len() - 1].to_vec(), Method::Maml, again(), "cut short"),
        (good[good.len() - 10..].to_vec(), Method::Maml, again(), "cut short"),
        (Vec::new(), Method::Maml, again(), "cut short"),
        (
            weight(1.0).into_record().into_bytes().unwrap().to_vec(),
            Method::Maml,
            again(),
            "not written by this trainer",
        ),
        (changed(good.len() / 2, 2), Method::Maml, again(), "checksum"),
        (changed(good.len() - 12, 4), Method::Maml, again(), "version 7"),
        (changed(good.len() - 12, 1), Method::Maml, again(), "damaged"),
        (good.clone(), Method::Reptile, again(), "another run (maml"),
        (good.clone(), Method::Maml, again().with_label("shots=5"), "shots=5"),
        (good.clone(), Method::Maml, again().with_seed(1), "seed 1"),
        (good.clone(), Method::Maml, into(folder, 2).with_resume(true), "3 steps"),
        (good.clone(), Method::Maml, into(folder, 5), "already exists"),
    ];
    for (bytes, method, config, problem) in cases {
        fs::write(&path, &bytes).unwrap();
        assert_mentions(fit_toy(method, config).unwrap_err(), &[path.to_str().unwrap(), problem]);
        assert_eq!((fs::read(&path).unwrap(), log(folder)), (bytes, good_log.clone()));
    }

    let learner = AlgorithmConfig::new(Method::Maml, 0.1).init(Mlp::objective()).unwrap();
    let error = Trainer::new(&learner, again())
        .fit(learner.init(Source::new(0).mlp(2)).unwrap(), |_| toy().1);
    assert_mentions(error.unwrap_err(), &["doesn't fit this model"]);
}

#[test]
fn a_non_finite_gradient_stops_the_run_and_spares_the_checkpoint() {
    let (folder, learner) = (tempdir().unwrap(), toy_learner(Method::Maml));
    let Task { support, query } = toy().1.get(0);
    let poisoned: Points = Task { support: (support.0, support.1 * f64::NAN), query }.into();
    let trainer = Trainer::new(&learner, into(folder.path(), 9).with_checkpoint_interval(2));
    let tasks = |step| if step == 5 { poisoned.clone() } else { toy().1 };
    let error = trainer.fit(learner.init(weight(1.0)).unwrap(), tasks).unwrap_err();
    assert!(matches!(error, Error::NonFinite { step: Some(5), .. }));
    assert_mentions(error, &["step 5"]);

    let resumed = fit_toy(Method::Maml, into(folder.path(), 9).with_resume(true)).unwrap();
    let unbroken = fit_toy(Method::Maml, TrainerConfig::new(9).with_learning_rate(0.1)).unwrap();
    assert_eq!(resumed.resumed_from, Some(4));
    assert_eq!((flat(&resumed.meta), resumed.history), (flat(&unbroken.meta), unbroken.history));
}

#[test]
fn a_folder_takes_one_trainer_and_a_task_source_may_fail() {
    let (folder, learner) = (tempdir().unwrap(), toy_learner(Method::Maml));
    let second_trainer = |_| fit_toy(Method::Maml, into(folder.path(), 1)).map(|_| toy().1);
    let trainer = Trainer::new(&learner, into(folder.path(), 1));
    let error =
        trainer.fit_checked(learner.init(weight(1.0)).unwrap(), second_trainer).unwrap_err();
    assert_mentions(error, &["tasks of step 0", "another trainer"]);
}

#[test]
fn what_a_killed_writer_left_is_removed() {
    let folder = tempdir().unwrap();
    let [left, notes] = [".unfinished-a1b2c3", "notes.txt"].map(|name| folder.path().join(name));
    [&left, &notes].iter().for_each(|path| fs::write(path, "half").unwrap());
    fit_toy(Method::Maml, into(folder.path(), 1)).unwrap();
    assert_eq!((left.exists(), notes.exists()), (false, true));
}

#[test]
fn bad_settings_are_refused() {
    let config = || TrainerConfig::new(1);
    for (config, words) in [
        (config().with_log_interval(0), "log interval"),
        (config().with_learning_rate(-1.0), "rate at step 0 is -1"),
        (config().with_resume(true), "output folder"),
    ] {
        assert_mentions(fit_toy(Method::Maml, config).unwrap_err(), &[words]);
    }
}

/// Kills its process when dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The runs are processes of their own, which execute this same test with a folder in their
/// environment. They use dropout, and spend most of their time writing checkpoints.
#[test]
fn a_killed_run_resumes_to_the_same_weights() {
    const FOLDER: &str = "REBURN_TEST_TRAINER_FOLDER";
    let learner = AlgorithmConfig::new(Method::MetaSgd, 0.01).init(Noisy::objective()).unwrap();
    let blank = learner.init(Noisy::new()).unwrap();
    if let Some(folder) = std::env::var_os(FOLDER) {
        let config = into(folder.as_ref(), 90)
            .with_resume(true)
            .with_log_interval(2)
            .with_checkpoint_interval(3);
        let trainer =
            Trainer::new(&learner, config).with_validation(Source::new(999).sines(2, 4), 20, 1);
        trainer.fit(blank, |step| Source::new(step as u64).sines(2, 4)).unwrap();
        return;
    }

    let start = |folder: &Path| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "trainer::a_killed_run_resumes_to_the_same_weights"]);
        Running(command.env(FOLDER, folder).stdout(Stdio::null()).spawn().unwrap())
    };
    let (broken, unbroken) = (tempdir().unwrap(), tempdir().unwrap());
    let mut interrupted = 0;
    for lines in [1, 3, 8, 15, 22, 30] {
        let mut run = start(broken.path());
        while log(broken.path()).lines().count() < lines && run.0.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        drop(run);
        interrupted += usize::from(log(broken.path()).lines().count() < 45);
    }
    assert!(interrupted > 0, "no kill came before the end");

    let [broken, unbroken] = [broken, unbroken].map(|folder| {
        assert!(start(folder.path()).0.wait().unwrap().success());
        (flat(&blank.load_checkpoint(checkpoint(folder.path())).unwrap()), log(folder.path()))
    });
    assert_eq!(broken, unbroken);
    assert_eq!(broken.1.lines().count(), 45);
}
