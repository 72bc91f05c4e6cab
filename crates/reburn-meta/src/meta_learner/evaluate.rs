//! Using a meta-model at test time.

use std::fmt;
use std::sync::Arc;

use burn::prelude::*;
use reburn_diff::{Compiled, compile, vmap};
use reburn_metrics::prelude::MeanInterval;
use reburn_metrics::prelude::*;
use serde::{Deserialize, Serialize};

use super::{MetaLearner, training};
use crate::batch::Stack;
use crate::leaves::read;
use crate::model::without_noise;
use crate::repeat::ticks;
use crate::{Algorithm, Error, Examples, MetaModel, Network, Objective, Tasks};

/// How well the tasks' queries are predicted after some number of adaptation steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Score {
    /// The objective's loss.
    pub loss: Estimate,
    /// The share of right answers, for a classification objective.
    pub accuracy: Option<Estimate>,
}

/// A mean over tasks. It prints as `0.9870 ± 0.0040`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The mean. It isn't finite if the model diverged on any task.
    #[serde(deserialize_with = "null_as_nan")]
    pub mean: f64,
    /// Half the width of its 95% confidence interval; `None` for one task, or after divergence.
    pub ci95: Option<f64>,
}

/// The test-time programs. Each takes `ticks(steps + 1)`, which puts the number of steps among the
/// shapes that a program is compiled for.
pub(super) struct Programs<M: Network, X: Examples, Y: Examples> {
    score: Program<M, Stack<X, Y>, Tensor<3>>,
    predict: Program<M, ((X, Y), X), Tensor<3>>,
    adapt: Program<M, (X, Y), Option<M>>,
}

type Program<M, Data, Output> = Compiled<(MetaModel<M>, Data, Tensor<1>), Output>;

impl<M: Network, X: Examples, Y: Examples> Programs<M, X, Y> {
    pub fn new(algorithm: &Arc<dyn Algorithm<M, X, Y>>, objective: &Objective<M, X, Y>) -> Self {
        let [scoring, predicting, adapting] = [(); 3].map(|()| Arc::clone(algorithm));
        let steps = |ticks: Tensor<1>| ticks.dims()[0] - 1;
        let objective = objective.clone();
        let score = move |(meta, stack, ticks): (MetaModel<M>, Stack<X, Y>, Tensor<1>)| {
            let meta = without_noise(meta);
            let score_task = |(support, (inputs, targets)): ((X, Y), (X, Y))| {
                let score_step = |outputs: Tensor<2>| {
                    let loss = objective.loss(outputs.clone(), targets.clone());
                    let accuracy = objective.accuracy(outputs, targets.clone());
                    Tensor::cat(std::iter::once(loss).chain(accuracy).collect(), 0)
                };
                vmap(score_step, &scoring.predict(&meta, &support, inputs, steps(ticks)))
            };
            vmap(score_task, &stack)
        };
        let predict =
            move |(meta, (support, inputs), ticks): (MetaModel<M>, ((X, Y), X), Tensor<1>)| {
                predicting.predict(&without_noise(meta), &support, inputs, steps(ticks))
            };
        let adapt = move |(meta, support, ticks): (MetaModel<M>, (X, Y), Tensor<1>)| {
            adapting.adapt(&without_noise(meta), &support, steps(ticks))
        };
        Self { score: compile(score), predict: compile(predict), adapt: compile(adapt) }
    }
}

impl<M: Network, X: Examples, Y: Examples> MetaLearner<M, X, Y> {
    /// Scores the tasks after 0, 1, .. `steps` adaptation steps, with dropout off.
    ///
    /// # Errors
    ///
    /// If a label is out of range, or the model can't be traced.
    pub fn evaluate(
        &self,
        meta: &MetaModel<M>,
        tasks: &Tasks<X, Y>,
        steps: usize,
    ) -> Result<Vec<Score>, Error> {
        self.objective.check_tasks(tasks)?;
        let mut values = Vec::new();
        for (_, stack) in tasks.stacks() {
            let inputs = (training(meta), stack.clone(), marker(meta, steps));
            values.extend(read(self.run(|| self.testing.score.try_call(&inputs))?));
        }
        // The values are [tasks, steps + 1, columns], the columns being loss and maybe accuracy.
        let columns = 1 + usize::from(self.objective.classes.is_some());
        let estimate = |at| {
            Estimate::of(values.iter().copied().skip(at).step_by((steps + 1) * columns).collect())
        };
        let score = |step| Score {
            loss: estimate(step * columns),
            accuracy: (columns == 2).then(|| estimate(step * columns + 1)),
        };
        Ok((0..=steps).map(score).collect())
    }

    /// The outputs for `inputs` after 0, 1, .. `steps` steps on a support set, with dropout off.
    ///
    /// # Shapes
    ///
    /// The result is `[steps + 1, examples, outputs]`.
    ///
    /// # Errors
    ///
    /// As [`evaluate`](Self::evaluate).
    pub fn predict(
        &self,
        meta: &MetaModel<M>,
        support: &(X, Y),
        inputs: &X,
        steps: usize,
    ) -> Result<Tensor<3>, Error> {
        self.check_support(support)?;
        let inputs = (training(meta), (support.clone(), inputs.clone()), marker(meta, steps));
        Ok(self.run(|| self.testing.predict.try_call(&inputs))?.without_autodiff())
    }

    /// The model after `steps` steps on a support set, with dropout off.
    ///
    /// With [`Normalization::SupportOnly`](crate::Normalization::SupportOnly) its running
    /// statistics are the support set's, so it is ready for ordinary inference. Otherwise a model
    /// with batch norm must be run on an autodiff device, where that measures its input.
    ///
    /// # Errors
    ///
    /// As [`evaluate`](Self::evaluate), or if the algorithm adapts no model.
    pub fn adapt(&self, meta: &MetaModel<M>, support: &(X, Y), steps: usize) -> Result<M, Error> {
        self.check_support(support)?;
        let inputs = (training(meta), support.clone(), marker(meta, steps));
        self.run(|| self.testing.adapt.try_call(&inputs))?.ok_or_else(|| {
            Error::Config(format!("{} adapts no model; call predict instead", self.name()))
        })
    }

    fn check_support(&self, (inputs, targets): &(X, Y)) -> Result<(), Error> {
        let (rows, labels) = (inputs.axes()[0], targets.axes()[0]);
        crate::error::ensure!(
            rows == labels && rows > 0,
            Tasks,
            "the support set has {rows} inputs and {labels} targets; give one of both for each \
             example"
        );
        self.objective.check_targets(&targets.clone().stack())
    }
}

fn marker<M: Network>(meta: &MetaModel<M>, steps: usize) -> Tensor<1> {
    ticks(steps + 1, &meta.devices().swap_remove(0).without_autodiff())
}

impl Estimate {
    fn of(values: Vec<f64>) -> Self {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let interval =
            mean.is_finite().then(|| MeanInterval::new().evaluate(values).ok()).flatten();
        let ci95 = interval.flatten().map(|interval| interval.half_width());
        Self { mean, ci95: ci95.filter(|width| width.is_finite()) }
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(4);
        write!(f, "{:.digits$}", self.mean)?;
        self.ci95.map_or(Ok(()), |width| write!(f, " ± {width:.digits$}"))
    }
}

/// JSON has no NaN or infinity, and writes them as null.
fn null_as_nan<'de, D: serde::Deserializer<'de>>(value: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(value)?.unwrap_or(f64::NAN))
}
