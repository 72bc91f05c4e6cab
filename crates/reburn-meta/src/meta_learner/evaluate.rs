//! Using a meta-model at test time.

use std::sync::Arc;

use burn::prelude::*;
use reburn_diff::{Compiled, compile, vmap};

use super::parts::{Part, WithWidth};
use super::{MetaLearner, Score, training};
use crate::algorithms::MaskedAlgorithm;
use crate::examples::{leading_axes, lifted_data, plain_data};
use crate::leaves::{cast_like, read};
use crate::limit::excess;
use crate::mode::{as_configured, flags, is_on_autodiff, lifted, plain, without_noise};
use crate::objective::{Inputs, hopeless};
use crate::precision::wide;
use crate::repeat::ticks;
use crate::{Error, ExampleTree, MetaModel, Network, Normalization, Objective, Tasks};

/// The test-time programs.
pub(super) struct Programs<M: Network, X: ExampleTree, Y: ExampleTree> {
    score: Stepwise<M, Part<X, Y>, Tensor<3>>,
    predict: Stepwise<M, (Support<X, Y>, X), Tensor<3>>,
    adapt: Stepwise<M, Support<X, Y>, Option<M>>,
    serve: Compiled<(M, X), Tensor<2>>,
}

/// It takes `ticks(steps + 1)`, which puts the number of steps among the shapes that it is compiled
/// for.
type Stepwise<M, Data, Output> = Compiled<(MetaModel<M>, Data, Tensor<1>), Output>;

type Support<X, Y> = WithWidth<(X, Y)>;

impl<M: Network, X: ExampleTree, Y: ExampleTree> Programs<M, X, Y> {
    pub fn new(
        algorithm: &Arc<dyn MaskedAlgorithm<M, X, Y>>,
        objective: &Objective<M, X, Y>,
    ) -> Self {
        let shared = || (Arc::clone(algorithm), objective.clone());
        let steps = |ticks: Tensor<1>| ticks.dims()[0] - 1;

        let (scoring, problem) = shared();
        let score = move |(meta, part, ticks): (MetaModel<M>, Part<X, Y>, Tensor<1>)| {
            let meta = without_noise(meta);
            let score_task = |(support, query)| {
                let [support, query] = problem.sets([support, query], part.width);
                let score_step = |outputs: Tensor<2>| {
                    let loss = wide(problem.score(outputs.clone(), &query));
                    let accuracy = problem.accuracy(outputs, &query);
                    let accuracy = accuracy.map(|accuracy| cast_like(accuracy, &loss));
                    Tensor::cat(std::iter::once(loss).chain(accuracy).collect(), 0)
                };
                vmap(score_step, &scoring.predict(&meta, &support, &query.inputs, steps(ticks)))
            };
            vmap(score_task, &part.data)
        };

        let (predicting, problem) = shared();
        let predict = move |(meta, (support, examples), ticks): (
            MetaModel<M>,
            (Support<X, Y>, X),
            Tensor<1>,
        )| {
            let WithWidth { data: (x, y), width } = support;
            let ([support], inputs) =
                (problem.sets([(x, y, None)], width), Inputs { examples, real: None });
            let outputs = predicting.predict(&without_noise(meta), &support, &inputs, steps(ticks));
            with_columns(outputs, problem.padded_width(0).unwrap_or(0))
        };

        let (adapting, problem) = shared();
        let adapt = move |(meta, support, ticks): (MetaModel<M>, Support<X, Y>, Tensor<1>)| {
            let WithWidth { data: (x, y), width } = support;
            let [support] = problem.sets([(x, y, None)], width);
            adapting.adapt(&without_noise(meta), &support, steps(ticks))
        };

        let serving = objective.clone();
        let serve = move |(model, inputs): (M, X)| serving.forward(&without_noise(model), inputs);
        Self {
            score: compile(score),
            predict: compile(predict),
            adapt: compile(adapt),
            serve: compile(serve),
        }
    }
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> MetaLearner<M, X, Y> {
    /// Scores the tasks after 0, 1, .. `steps` adaptation steps, with dropout off, and counts those
    /// that have [diverged](Score::diverged).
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
        self.objective.check_tasks(tasks, true)?;
        let (prepared, ticks) = self.prepare(meta, steps, tasks.len())?;
        let mut values = Vec::new();
        for (_, part) in self.parts(tasks) {
            let inputs = (prepared.clone(), part, ticks.clone());
            values.extend(read(self.run(|| self.testing.score.try_call(&inputs))?));
        }
        // The values are [tasks, steps + 1, columns], the columns being loss and maybe accuracy.
        let columns = 1 + usize::from(self.objective.classes.is_some());
        let column = |at| -> Vec<f64> {
            values.iter().copied().skip(at).step_by((steps + 1) * columns).collect()
        };
        let before = column(0);
        let score = |step: usize| {
            let accuracies = (columns == 2).then(|| column(step * columns + 1));
            Score::of(&before, column(step * columns), accuracies)
        };
        Ok((0..=steps).map(score).collect())
    }

    /// The outputs for `inputs` after 0, 1, .. `steps` steps on a support set, with dropout off.
    ///
    /// # Shapes
    ///
    /// The result is `[steps + 1, examples, outputs]`. Logits have a column for each of the
    /// objective's ways, or for each class of the support set if there are more of those.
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
        let inputs = (prepared, (self.checked_support(support)?, lifted_data(inputs)), ticks);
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
            Some((method, _)) if method.builds_head() => return Err(self.adapts_nothing()),
            Some((_, Normalization::SupportOnly)) => (plain(model), plain_data(inputs)),
            Some((_, Normalization::Transductive)) => {
                (as_configured(lifted(model)), lifted_data(inputs))
            }
            None => (lifted(model), lifted_data(inputs)),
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
        Ok((training(meta), ticks(steps + 1, &meta.device().without_autodiff())))
    }

    /// The support set as a [`Stepwise`] takes it.
    fn checked_support(&self, support: &(X, Y)) -> Result<Support<X, Y>, Error> {
        let [shots] = leading_axes(|| "the support set".into(), support)?;
        let (classes, targets) = (self.objective.classes.as_ref(), plain_data(&support.1));
        let ways = classes.map(|classes| classes.check_support(&targets)).transpose()?;
        // The loss gets as many columns as it did in training.
        let width = match ways.filter(|_| self.objective.varying_classes().is_some()) {
            Some(ways) if self.takes_padding(shots) => self.objective.padded_width(ways),
            exact => exact,
        };
        Ok(WithWidth { data: (lifted_data(&support.0), targets), width })
    }
}

/// Logits with at least so many columns. Those that are added have no chance.
fn with_columns(logits: Tensor<3>, least: usize) -> Tensor<3> {
    let [steps, examples, columns] = logits.dims();
    if columns >= least {
        return logits;
    }
    let added = hopeless(&logits).expand([steps, examples, least - columns]);
    Tensor::cat(vec![logits, added], 2)
}
