//! Using a meta-model at test time.

use std::fmt;
use std::sync::Arc;

use burn::prelude::*;
use reburn_diff::{Compiled, compile, vmap};
use reburn_metrics::prelude::MeanInterval;
use reburn_metrics::prelude::*;
use serde::{Deserialize, Serialize};

use super::{MetaLearner, training};
use crate::batch::{Stack, lifted_stack};
use crate::leaves::{cast_like, read};
use crate::limit::excess;
use crate::mode::{as_configured, flags, is_on_autodiff, lifted, plain, without_noise};
use crate::precision::wide;
use crate::repeat::ticks;
use crate::{
    Algorithm, Error, Examples, MetaModel, Method, Network, Normalization, Objective, Tasks,
};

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

/// The test-time programs.
pub(super) struct Programs<M: Network, X: Examples, Y: Examples> {
    score: Stepwise<M, Stack<X, Y>, Tensor<3>>,
    predict: Stepwise<M, ((X, Y), X), Tensor<3>>,
    adapt: Stepwise<M, (X, Y), Option<M>>,
    serve: Compiled<(M, X), Tensor<2>>,
}

/// It takes `ticks(steps + 1)`, which puts the number of steps among the shapes that it is compiled
/// for.
type Stepwise<M, Data, Output> = Compiled<(MetaModel<M>, Data, Tensor<1>), Output>;

impl<M: Network, X: Examples, Y: Examples> Programs<M, X, Y> {
    pub fn new(algorithm: &Arc<dyn Algorithm<M, X, Y>>, objective: &Objective<M, X, Y>) -> Self {
        let [scoring, predicting, adapting] = [(); 3].map(|()| Arc::clone(algorithm));
        let steps = |ticks: Tensor<1>| ticks.dims()[0] - 1;
        let (objective, serving) = (objective.clone(), objective.clone());
        let score = move |(meta, stack, ticks): (MetaModel<M>, Stack<X, Y>, Tensor<1>)| {
            let meta = without_noise(meta);
            let score_task = |(support, (inputs, targets)): ((X, Y), (X, Y))| {
                let score_step = |outputs: Tensor<2>| {
                    let loss = wide(objective.loss(outputs.clone(), targets.clone()));
                    let accuracy = objective.accuracy(outputs, targets.clone());
                    let accuracy = accuracy.map(|accuracy| cast_like(accuracy, &loss));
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
        let serve = move |(model, inputs): (M, X)| serving.forward(&without_noise(model), inputs);
        Self {
            score: compile(score),
            predict: compile(predict),
            adapt: compile(adapt),
            serve: compile(serve),
        }
    }
}

impl<M: Network, X: Examples, Y: Examples> MetaLearner<M, X, Y> {
    /// Scores the tasks after 0, 1, .. `steps` adaptation steps, with dropout off.
    ///
    /// # Errors
    ///
    /// If a label is out of range, the model can't be traced, the scores would be past the memory
    /// limit, or `meta` holds what a learner with other settings learned.
    pub fn evaluate(
        &self,
        meta: &MetaModel<M>,
        tasks: &Tasks<X, Y>,
        steps: usize,
    ) -> Result<Vec<Score>, Error> {
        self.objective.check_tasks(tasks)?;
        let (prepared, ticks) = self.prepare(meta, steps, tasks.len())?;
        let mut values = Vec::new();
        for (_, stack) in tasks.stacks() {
            let inputs = (prepared.clone(), lifted_stack::<X, Y>(stack), ticks.clone());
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
        let (prepared, ticks) = self.prepare(meta, steps, 1)?;
        let inputs = (prepared, (self.checked_support(support)?, inputs.lifted()), ticks);
        Ok(self.run(|| self.testing.predict.try_call(&inputs))?.without_autodiff())
    }

    /// The model after `steps` steps on a support set, with dropout off. Its running statistics
    /// are the support set's.
    ///
    /// It is on `meta`'s device and off burn's tape. On a plain device its own `forward` gives the
    /// outputs that [`evaluate`](Self::evaluate) scores, in flat memory. The exception is batch norm
    /// under [`Normalization::Transductive`]: burn measures a batch only on an autodiff device, so
    /// the model is on one, where burn keeps every forward pass. Run it with
    /// [`serve`](Self::serve).
    ///
    /// # Errors
    ///
    /// As [`evaluate`](Self::evaluate), or if the algorithm adapts no model.
    pub fn adapt(&self, meta: &MetaModel<M>, support: &(X, Y), steps: usize) -> Result<M, Error> {
        let (prepared, ticks) = self.prepare(meta, steps, 1)?;
        let inputs = (prepared, self.checked_support(support)?, ticks);
        let model = self.run(|| self.testing.adapt.try_call(&inputs))?;
        let model = model.ok_or_else(|| self.adapts_nothing())?;
        let measures_batches = flags(&model).contains(&true);
        Ok(if measures_batches || is_on_autodiff(meta) { lifted(&model) } else { plain(&model) })
    }

    /// The outputs of a model from [`adapt`](Self::adapt), as [`evaluate`](Self::evaluate) scores
    /// them, on a plain device.
    ///
    /// Memory is flat on any device and under either [`Normalization`], and the model stays as it
    /// was. One program serves every model adapted from one meta-model, for each shape of input.
    ///
    /// ```
    /// use burn::nn::{BatchNorm, BatchNormConfig};
    /// use burn::prelude::*;
    /// use reburn_meta::{AlgorithmConfig, Method, Objective};
    ///
    /// let device = Device::flex();
    /// let column = |a: f32, b: f32| Tensor::<2>::from_floats([[a], [b]], &device);
    /// let objective = Objective::regression(|norm: &BatchNorm, x: Tensor<2>| norm.forward(x));
    /// let learner = AlgorithmConfig::new(Method::Maml, 0.1).init(objective)?;
    /// let meta = learner.init(BatchNormConfig::new(1).init(&device))?;
    ///
    /// let model = learner.adapt(&meta, &(column(3.0, 5.0), column(-1.0, 1.0)), 1)?;
    /// let outputs = learner.serve(&model, &column(100.0, 102.0))?;
    /// assert!(outputs.all_close(column(-1.0, 1.0), Some(1e-4), None));
    /// # Ok::<(), reburn_meta::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the model can't be traced on these inputs, or the algorithm adapts no model.
    pub fn serve(&self, model: &M, inputs: &X) -> Result<Tensor<2>, Error> {
        // burn saves no flags, so those of a model that was loaded from a file can't be trusted.
        let inputs = match self.config.as_ref().map(|config| (config.method, config.normalization))
        {
            Some((Method::ProtoNet, _)) => return Err(self.adapts_nothing()),
            Some((_, Normalization::SupportOnly)) => (plain(model), inputs.clone().plain()),
            Some((_, Normalization::Transductive)) => {
                (as_configured(lifted(model)), inputs.lifted())
            }
            None => (lifted(model), inputs.lifted()),
        };
        Ok(self.run(|| self.testing.serve.try_call(&inputs))?.without_autodiff())
    }

    fn adapts_nothing(&self) -> Error {
        Error::Config(format!("{} adapts no model; call predict instead", self.name()))
    }

    /// The meta-model and the ticks that a [`Stepwise`] takes, for a number of tasks.
    fn prepare(
        &self,
        meta: &MetaModel<M>,
        steps: usize,
        tasks: usize,
    ) -> Result<(MetaModel<M>, Tensor<1>), Error> {
        self.check_origin(meta)?;
        if let Some(excess) = self.settings().scope(|| excess(&[steps, tasks, size_of::<Score>()]))
        {
            return Err(Error::Config(format!(
                "following {tasks} tasks through {steps} adaptation steps {excess}; take fewer steps"
            )));
        }
        Ok((training(meta), ticks(steps + 1, &meta.devices().swap_remove(0).without_autodiff())))
    }

    /// The support set as a [`Stepwise`] takes it.
    fn checked_support(&self, (inputs, targets): &(X, Y)) -> Result<(X, Y), Error> {
        let (rows, labels) = (inputs.axes()[0], targets.axes()[0]);
        crate::error::ensure!(
            rows == labels && rows > 0,
            Tasks,
            "the support set has {rows} inputs and {labels} targets; give one of both for each \
             example"
        );
        let targets = targets.clone().plain();
        self.objective.check_targets(&targets.clone().stack())?;
        Ok((inputs.lifted(), targets))
    }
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
