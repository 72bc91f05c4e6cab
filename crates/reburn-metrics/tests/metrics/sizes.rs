//! Settings that ask for more memory than there is.

use reburn_metrics::ErrorKind;
use reburn_metrics::prelude::*;

use crate::refusals::assert_refused;

fn classes(count: usize) -> Task {
    Task::multiclass(count, Predictions::Labels)
}

#[test]
fn no_size_aborts_or_overflows() {
    let binary = Task::binary(Predictions::Logits);
    for size in [1 << 45, usize::MAX / 2 + 1, usize::MAX] {
        macro_rules! refused {
            ($($definition:expr => $things:literal,)+) => {$(
                assert_refused($definition.init(), ErrorKind::Config, &format!("{size} {}", $things));
            )+};
        }
        let scores = Task::multilabel(size, Predictions::Logits);
        refused! {
            Accuracy::new(classes(size)) => "classes need",
            F1::new(scores).per_class() => "classes need",
            Mcc::new(classes(size)) => "classes need",
            ConfusionMatrix::new(classes(size)) => "classes need",
            CohenKappa::new(classes(size)).with_penalty(Penalty::Linear) => "classes need",
            Dice::new(classes(size)) => "classes need",
            Auroc::new(scores) => "classes need",
            GroupRates::new(binary, size) => "groups need",
            OneVsAllHinge::new(Task::multiclass(size, Predictions::Logits)) => "classes need",
            MultiOutput::new(Mean::new(), size) => "outputs need",
            Roc::new(binary).with_thresholds(size) => "thresholds need",
            CalibrationError::new(binary).with_bins(size) => "bins need",
            Reliability::new(binary).with_bins(size) => "bins need",
            Mse::new().with_outputs(size) => "outputs need",
            R2::new().with_outputs(size).per_output() => "outputs need",
            Kendall::new().with_outputs(size) => "outputs need",
            Bleu::new().with_order(size) => "orders need",
            Bootstrap::new(Mean::new()).with_resamples(size) => "resamples need",
            Bootstrap::new(Mse::new().with_outputs(size)) => "outputs need",
            (Mcc::new(binary), Collection::new().with("f1", F1::new(scores))) => "classes need",
        }
        let huge = Mse::new().with_outputs(size);
        assert_refused(huge.evaluate((0.0, 0.0)), ErrorKind::Config, "Mse::evaluate: ");
        assert_refused(Best::new(huge, Goal::Minimize), ErrorKind::Config, "outputs need");
        let window = Window::new(ConfusionMatrix::new(classes(1000)), size);
        assert_refused(
            window,
            ErrorKind::Config,
            &format!("Window::new: {size} updates: 1000 classes"),
        );
    }
}

#[test]
fn sizes_that_cost_nothing_or_fit_are_taken() {
    let mut unlimited = Window::new(Mse::new(), usize::MAX).unwrap();
    unlimited.update((2.0, 0.0)).unwrap();
    assert_eq!(unlimited.compute(), Ok(Some(4.0)));
    assert_eq!(ExactMatch::new(classes(usize::MAX)).evaluate(([7], [7])), Ok(Some(1.0)));
    assert_eq!(
        RetrievalMrr::new().with_top_k(usize::MAX).evaluate(([1.0], [1], [0])),
        Ok(Some(1.0))
    );
    assert_eq!(F1::new(classes(50_000)).evaluate(([49_999], [49_999])), Ok(Some(1.0)));

    let mut matrices = Window::new(ConfusionMatrix::new(classes(400)), 2).unwrap();
    matrices.forward(([1], [399])).unwrap();
    matrices.load(&matrices.save().unwrap()).unwrap();
    assert_eq!(matrices.compute().unwrap().unwrap().counts[399][1], 1.0);
}

#[test]
#[cfg(target_os = "linux")]
fn the_limit_of_the_process_counts() {
    let limited = r#"ulimit -v 6000000 && exec "$0" --ignored --exact sizes::within_6_gb"#;
    let mut shell = std::process::Command::new("sh");
    let output =
        shell.args(["-c", limited]).arg(std::env::current_exe().unwrap()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

/// No page of these states is touched, so the test takes neither time nor memory.
#[test]
#[ignore = "`the_limit_of_the_process_counts` runs it under a limit"]
fn within_6_gb() {
    let matrix = |count| ConfusionMatrix::new(classes(count));
    let wording = "ConfusionMatrix::init: 50000 classes by 50000 classes need 40.0 GB of memory";
    assert_refused(matrix(50_000).init(), ErrorKind::Config, wording);
    assert_refused(matrix(20_000).init(), ErrorKind::Config, "need 6.4 GB");

    // Each fits, and together they don't.
    let (first, second) = (matrix(15_000), matrix(15_001));
    assert!(first.init().is_ok() && second.init().is_ok());
    assert_refused((first, second).init(), ErrorKind::Config, "need 7.2 GB");
    assert_refused(Window::new(matrix(5000), 100), ErrorKind::Config, "100 updates");

    // There is room for this state, and for no copy of it.
    let kappa = CohenKappa::new(classes(20_000)).with_penalty(Penalty::Linear);
    let mut kappa = kappa.init().unwrap();
    kappa.update(([0], [1])).unwrap();
    assert_refused(kappa.forward(([0], [1])), ErrorKind::Config, "CohenKappa::forward: 20000");
    assert_refused(kappa.save(), ErrorKind::Config, "CohenKappa::save: 20000");
    kappa.reset();
    drop(kappa);

    let (bleu, texts) = (Bleu::new().with_order(10_000_000), ["tide"; 100]);
    assert_refused(bleu.evaluate((texts, texts)), ErrorKind::Config, "by 100 predictions");
}
