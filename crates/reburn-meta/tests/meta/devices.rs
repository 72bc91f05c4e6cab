//! A meta-batch split across local devices. The cross-crate suite tests remote ones.

use std::time::Duration;

use reburn_meta::{AlgorithmConfig, Error, Method};
use reburn_test_support::{flex, ndarray};

use crate::common::*;

#[test]
fn a_split_gives_the_gradient_of_one_device() {
    let mut source = Source::new(1);
    let learner = AlgorithmConfig::new(Method::MetaSgd, 0.1).init(ConvNet::objective()).unwrap();
    let meta = learner.init(source.convnet()).unwrap();
    // The first splits unevenly and across stacks; the second leaves a device idle.
    for tasks in [source.images(3).chain(source.images(2)), source.images(2)] {
        let split = learner.clone().with_devices([ndarray(), flex(), flex()]);
        let (loss, gradient) = split.gradient(&meta, &tasks).unwrap();
        assert_eq!(loss.device(), flex());
        assert_tree(&(loss, gradient), &flat(&learner.gradient(&meta, &tasks).unwrap()));
    }
}

#[test]
fn a_device_that_does_not_answer_is_an_error() {
    // The model blocks until the test is over.
    let (release, blocked) = std::sync::mpsc::channel::<()>();
    let blocked = std::sync::Mutex::new(blocked);
    let (toy, task) = toy();
    let objective = reburn_meta::Objective::regression(move |w: &Weight, x| {
        let _ = blocked.lock().unwrap().recv();
        toy.forward(w, x)
    });
    let learner = AlgorithmConfig::new(Method::Maml, 0.1).init(objective).unwrap();
    let learner = learner.with_devices([flex()]).with_timeout(Duration::from_millis(10));
    let error = learner.gradient(&learner.init(weight(1.0)).unwrap(), &task).unwrap_err();
    assert!(matches!(error, Error::Device { index: 0, .. }), "{error}");
    assert_mentions(error, &["no answer"]);
    drop(release);
}
