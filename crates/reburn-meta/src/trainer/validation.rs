//! Scoring a meta-model as it trains.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use burn::prelude::*;
use reburn_metrics::input::Input;
use reburn_metrics::{Collection, Definition, Report};

use super::SourceError;
use crate::error::ensure;
use crate::{Error, ExampleTree, MetaLearner, MetaModel, Network, Score, Task, Tasks};

/// The values of a run's metrics, by name.
pub(super) type Values = BTreeMap<String, Option<f64>>;

/// What is scored, and when.
#[derive(Clone)]
pub(super) struct Validation<M: Network, X: ExampleTree, Y: ExampleTree> {
    pub tasks: Supply<M, X, Y>,
    pub interval: usize,
    pub steps: usize,
}

#[derive(Clone)]
pub(super) enum Supply<M: Network, X: ExampleTree, Y: ExampleTree> {
    Fixed(Tasks<X, Y>),
    Drawn(Arc<Source<M, X, Y>>),
}

type Source<M, X, Y> = dyn Fn(&MetaModel<M>) -> Result<Tasks<X, Y>, SourceError> + Send + Sync;

impl<M: Network, X: ExampleTree, Y: ExampleTree> Validation<M, X, Y> {
    /// The score after adaptation, and the metrics. Those have no values if the model diverged,
    /// since a metric refuses NaN, and that should not end a run.
    pub fn measure(
        &self,
        learner: &MetaLearner<M, X, Y>,
        metrics: &Metrics<Y>,
        meta: &MetaModel<M>,
    ) -> Result<(Score, Values), Error> {
        let tasks = match &self.tasks {
            Supply::Fixed(tasks) => tasks.clone(),
            Supply::Drawn(source) => source(meta).map_err(Error::ValidationSource)?,
        };
        let score = learner.evaluate(meta, &tasks, self.steps)?[self.steps];
        let answer = |index| {
            let Task { support, query: (inputs, targets) } = tasks.get(index);
            let outputs = learner.predict(meta, &support, &inputs, self.steps)?;
            Ok((outputs.narrow(0, self.steps, 1).squeeze_dim(0), targets))
        };
        if metrics.is_empty() || !score.loss.mean.is_finite() {
            return Ok((score, Values::new()));
        }
        let answers: Vec<_> = (0..tasks.len()).map(answer).collect::<Result<_, Error>>()?;
        Ok((score, metrics.of(&answers)?))
    }
}

/// Collections of metrics, whatever their inputs.
#[derive(Clone)]
pub(super) struct Metrics<Y>(Vec<Arc<Reporter<Y>>>);

/// Reports on the outputs and the targets of each task's queries.
type Reporter<Y> = dyn Fn(&[(Tensor<2>, Y)]) -> reburn_metrics::Result<Report> + Send + Sync;

impl<Y: Clone> Metrics<Y> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add<I: Input>(
        &mut self,
        collection: Collection<I>,
        input: impl Fn(Tensor<2>, Y) -> I + Send + Sync + 'static,
    ) {
        self.0.push(Arc::new(move |answers| {
            let mut metric = collection.init()?;
            for (outputs, targets) in answers.iter().cloned() {
                metric.update(input(outputs, targets))?;
            }
            metric.compute()
        }));
    }

    /// What isn't finite is `None`, as it would be when read back from JSON.
    pub fn of(&self, answers: &[(Tensor<2>, Y)]) -> Result<Values, Error> {
        let mut values = Values::new();
        for reporter in &self.0 {
            for (name, value) in reporter(answers).map_err(Error::Metrics)?.iter() {
                let earlier = values.insert(name.to_owned(), value.filter(|it| it.is_finite()));
                ensure!(earlier.is_none(), Config, "two metrics are named {name:?}; rename one");
            }
        }
        Ok(values)
    }
}

impl<M: Network, X: ExampleTree, Y: ExampleTree> fmt::Debug for Validation<M, X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Validation");
        fields.field("interval", &self.interval).field("steps", &self.steps).finish_non_exhaustive()
    }
}

impl<Y> fmt::Debug for Metrics<Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").field("collections", &self.0.len()).finish()
    }
}
