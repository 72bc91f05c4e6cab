//! Parameters that share an id, as one tensor or as two.

use burn::prelude::*;
use reburn_diff::tree;
use reburn_meta::{AlgorithmConfig, MetaLearner, Method, Objective, Trainer, TrainerConfig};
use reburn_test_support::{assert_close, ndarray, values};

use crate::common::*;

#[derive(Module, Debug)]
struct Sum {
    first: Weight,
    second: Weight,
}

impl Sum {
    fn values(&self) -> Vec<f64> {
        [values(&self.first.val()), values(&self.second.val())].concat()
    }
}

/// The toy, with the mean of two weights for its one.
fn learner(method: Method) -> MetaLearner<Sum, Tensor<2>, Tensor<2>> {
    let forward = |m: &Sum, x: Tensor<2>| x * ((m.first.val() + m.second.val()) / 2.0).unsqueeze();
    AlgorithmConfig::new(method, 0.25).init(Objective::regression(forward)).unwrap()
}

#[test]
fn a_tie_survives_devices_training_and_checkpoints() {
    let (shared, learner) = (weight(1.0), learner(Method::MetaSgd));
    let tied = Sum { first: shared.clone(), second: shared };
    for model in [tied.clone(), tied.train()] {
        let start = learner.init(model).unwrap();
        for learner in [learner.clone(), learner.clone().with_devices([ndarray()])] {
            assert_tree(&learner.gradient(&start, &toy().1).unwrap(), &[9.0, -3.0, -6.0]);
        }

        let folder = tempfile::tempdir().unwrap();
        let fit = |config: TrainerConfig| {
            let trainer = Trainer::new(&learner, config.with_learning_rate(0.1));
            trainer.fit(start.clone(), |_| toy().1).unwrap().meta
        };
        let resuming =
            |steps| TrainerConfig::new(steps).with_output(folder.path()).with_resume(true);
        assert_close(&fit(resuming(1)).model.values(), &[1.1, 1.1], 1e-5);
        let loaded = start.load_checkpoint(folder.path().join("checkpoint.bpk")).unwrap();
        assert_eq!(tree::describe(&loaded), tree::describe(&start));
        assert_eq!(fit(resuming(3)).model.values(), fit(TrainerConfig::new(3)).model.values());
    }
}
