//! A meta-learned model, answering queries.

use anyhow::Result;
use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::Distribution;
use reburn::meta::{
    AlgorithmConfig, Method, Normalization, Objective, Task, Tasks, Trainer, TrainerConfig,
};

use crate::probe::Probe;

const WIDTH: usize = 4;

#[derive(Module, Debug)]
struct Normalised {
    body: Linear,
    norm: BatchNorm,
    head: Linear,
}

impl Normalised {
    fn new(device: &Device) -> Self {
        let layer = |inputs, outputs| LinearConfig::new(inputs, outputs).init(device);
        let norm = BatchNormConfig::new(WIDTH).init(device);
        Self { body: layer(1, WIDTH), norm, head: layer(WIDTH, 1) }
    }

    fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        self.head.forward(self.norm.forward(self.body.forward(x)).tanh())
    }
}

pub fn adapted_model(probe: &mut Probe) -> Result<()> {
    let device = probe.device.clone();
    let points = || Tensor::<2>::random([4, 1], Distribution::Default, &device);
    let tasks = || Tasks::from(Task { support: (points(), points()), query: (points(), points()) });

    for normalization in [Normalization::Transductive, Normalization::SupportOnly] {
        let config = AlgorithmConfig::new(Method::Maml, 0.01).with_normalization(normalization);
        let learner = config.init(Objective::regression(Normalised::forward))?;
        let mut meta = learner.init(Normalised::new(&device))?;
        let model = learner.adapt(&meta, &(points(), points()), 1)?;
        probe.repeat(&format!("serve, {normalization:?}"), 1000, || {
            learner.serve(&model, &points())?;
            Ok(())
        })?;
        if probe.job.is_hurried() {
            break;
        }

        probe.repeat(&format!("a new task for each query, {normalization:?}"), 200, || {
            let support = (points(), points());
            learner.serve(&learner.adapt(&meta, &support, 1)?, &points())?;
            learner.predict(&meta, &support, &points(), 1)?;
            learner.gradient(&meta, &tasks())?;
            Ok(())
        })?;
        if normalization == Normalization::SupportOnly {
            meta = Trainer::new(&learner, TrainerConfig::new(2)).fit(meta, |_| tasks())?.meta;
            probe.repeat("forward, of an adapted and of a trained model", 1000, || {
                model.forward(points());
                meta.model.forward(points());
                Ok(())
            })?;
        }
    }
    Ok(())
}
