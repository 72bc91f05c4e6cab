//! A training step on a GPU, with its optimizer and metrics, reads nothing back. The meter covers a
//! whole process, so this file has one test.

use std::ops::ControlFlow::Continue;
use std::thread;

use burn::nn::{Linear, LinearConfig};
use burn::optim::AdamConfig;
use burn::prelude::*;
use reburn::meta::{AlgorithmConfig, Method, Objective, Tasks, Trainer, TrainerConfig};
use reburn::metrics::prelude::*;
use reburn_examples::meter::Meter;

/// Enough for a step to be captured, and then replayed.
const STEPS: usize = 12;

/// How many threads come to read during `work`, which gets a new one.
fn readers(meter: &Meter, work: impl FnOnce() + Send) -> usize {
    let before = meter.readers();
    thread::scope(|scope| scope.spawn(work).join().unwrap());
    meter.readers() - before
}

#[test]
fn steps_and_metrics_read_nothing_until_a_value_is_asked_for() {
    let Some(device) = reburn_test_support::wgpu() else { return };
    let meter = Meter::new(&device).unwrap().unwrap();
    let (config, forward) =
        (AlgorithmConfig::new(Method::Maml, 0.1), |model: &Linear, x: Tensor<2>| model.forward(x));
    let (model, inputs) = (LinearConfig::new(2, 2), Tensor::<3>::ones([2, 2, 2], &device));

    let learner = config.clone().init(Objective::classification(2, forward)).unwrap();
    let mut meta = learner.init(model.init(&device)).unwrap();
    let set = (inputs.clone(), Tensor::<2, Int>::from_ints([[0, 1], [1, 0]], &device));
    let (tasks, mut adam) = (Tasks::new(set.clone(), set), AdamConfig::new().init());
    let queued = readers(&meter, || {
        for _ in 0..STEPS {
            _ = learner.queue_step(&mut adam, 0.1, &mut meta, &tasks).unwrap();
        }
    });
    let waited = readers(&meter, || _ = learner.step(&mut adam, 0.1, &mut meta, &tasks).unwrap());
    assert_eq!((queued, waited), (0, 1));

    let learner = config.init(Objective::regression(forward)).unwrap();
    let set = (inputs.clone(), inputs);
    let (tasks, before, mut seen) = (Tasks::new(set.clone(), set), meter.readers(), Vec::new());
    readers(&meter, || {
        let config = TrainerConfig::new(STEPS).with_max_gradient_norm(1.0).with_log_interval(STEPS);
        let fitted = Trainer::new(&learner, config).fit_with(
            learner.init(model.init(&device)).unwrap(),
            |_, _| Ok(tasks.clone()),
            |_| {
                seen.push(meter.readers() - before);
                Continue(())
            },
        );
        fitted.unwrap();
    });
    // The last step logs its losses.
    assert_eq!(seen, [&[0; STEPS - 1][..], &[1]].concat());

    let task = Task::multiclass(2, Predictions::Logits);
    let mut loss = Mean::new().init().unwrap();
    let mut decisions = (Accuracy::new(task), ConfusionMatrix::new(task)).init().unwrap();
    let mut errors = (Mse::new(), Mae::new()).init().unwrap();
    // A first batch is read in the background, so these come from the host.
    loss.update((2.0, 0.0)).unwrap();
    decisions.update(([[0.0, 1.0]], [0], 0.0)).unwrap();
    errors.update((0.0, 0.0, 0.0)).unwrap();
    let updated = readers(&meter, || {
        let logits = Tensor::<2>::from_floats([[1.0, 0.0], [3.0, 0.0]], &device);
        let labels = Tensor::<1, Int>::from_ints([0, 1], &device);
        for _ in 0..256 {
            loss.update((logits.clone().sum(), 2.0)).unwrap();
            decisions.update((&logits, &labels)).unwrap();
            errors.update((&logits, logits.zeros_like())).unwrap();
        }
    });
    let computed = readers(&meter, || {
        assert_eq!(loss.compute(), Ok(Some(4.0)));
        assert_eq!(decisions.compute().unwrap().0, Some(0.5));
        assert_eq!(errors.compute(), Ok((Some(2.5), Some(1.0))));
    });
    assert_eq!((updated, computed), (0, 1));
}
