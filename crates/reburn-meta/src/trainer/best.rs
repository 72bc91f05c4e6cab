//! The best model so far, and how long it has stood.

use reburn_metrics::Goal;
use serde::{Deserialize, Serialize};

use super::LogEntry;
use super::validation::Values;
use crate::{Error, MetaModel, Network, Score};

/// What makes one validation better than another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Criterion {
    /// A higher accuracy if the objective classifies, and else a lower loss.
    #[default]
    Auto,
    /// A lower loss.
    Loss,
    /// An entry of [`LogEntry::metrics`], such as `f1` or `recall/2`.
    Metric(String, Goal),
}

impl Criterion {
    /// The cost of a validation, where lower is better. One that diverged or is undefined has the
    /// highest there is.
    pub(super) fn cost(&self, score: &Score, metrics: &Values) -> Result<f64, Error> {
        if !score.loss.mean.is_finite() {
            return Ok(f64::INFINITY);
        }
        let cost = match (self, score.accuracy) {
            (Self::Auto, Some(accuracy)) => Some(-accuracy.mean),
            (Self::Auto | Self::Loss, _) => Some(score.loss.mean),
            (Self::Metric(name, Goal::Minimize), _) => lookup(name, metrics)?,
            (Self::Metric(name, Goal::Maximize), _) => lookup(name, metrics)?.map(|value| -value),
        };
        Ok(cost.filter(|cost| cost.is_finite()).unwrap_or(f64::INFINITY))
    }

    /// Catches a wrong name before any training, from what the metrics report on no data. The parts
    /// of a metric, which have a slash in their names, may show only with data.
    pub(super) fn check(&self, blank: &Values) -> Result<(), Error> {
        match self {
            Self::Metric(name, _) if !name.contains('/') => lookup(name, blank).map(drop),
            _ => Ok(()),
        }
    }
}

fn lookup(name: &str, metrics: &Values) -> Result<Option<f64>, Error> {
    metrics.get(name).copied().ok_or_else(|| {
        Error::Config(format!(
            "the criterion is the metric {name:?}, but the trainer's metrics are {:?}; name one of \
             those, or add it with `with_metrics`",
            metrics.keys()
        ))
    })
}

/// The meta-model that did best in validation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Best<M: Network> {
    /// The meta-model, on the device that it started on.
    pub meta: MetaModel<M>,
    /// What the log says of its step, with its score and metrics.
    pub entry: LogEntry,
}

/// The contest among a run's validations.
///
/// A last validation that falls between two regular ones is kept apart, so that a run which is
/// resumed for more steps has the best model and the patience of an unbroken one.
pub(super) struct Contest<M: Network> {
    /// The model of the best regular validation.
    pub leader: Option<MetaModel<M>>,
    pub standing: Standing,
    /// The leader's. It isn't stored, since a run may be resumed with another validation.
    cost: Option<f64>,
}

/// What a checkpoint's manifest holds of a [`Contest`].
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Standing {
    /// The leader's step.
    pub leader: Option<usize>,
    /// The regular validations since.
    pub stale: usize,
    /// The step of an irregular validation that beat the leader. It counts until the next step.
    pub finalist: Option<usize>,
}

impl<M: Network> Contest<M> {
    pub fn new(leader: Option<MetaModel<M>>, standing: Standing) -> Self {
        Self { leader, standing, cost: None }
    }

    /// Enters the model of a step. `cost_of` validates a model.
    pub fn enter(
        &mut self,
        (step, meta): (usize, &MetaModel<M>),
        cost: f64,
        is_regular: bool,
        cost_of: impl FnOnce(&MetaModel<M>) -> Result<f64, Error>,
    ) -> Result<(), Error> {
        if let (None, Some(leader)) = (self.cost, &self.leader) {
            self.cost = Some(cost_of(leader)?);
        }
        match (cost < self.cost.unwrap_or(f64::INFINITY), is_regular) {
            (true, true) => {
                let standing = Standing { leader: Some(step), ..Standing::default() };
                *self = Self { leader: Some(meta.clone()), standing, cost: Some(cost) };
            }
            (true, false) => self.standing.finalist = Some(step),
            (false, true) => self.standing.stale += 1,
            (false, false) => {}
        }
        Ok(())
    }

    /// The best model and its step, given the present ones.
    pub fn winner<'a>(
        &'a self,
        (step, meta): (usize, &'a MetaModel<M>),
    ) -> Option<(usize, &'a MetaModel<M>)> {
        if self.standing.finalist == Some(step) {
            return Some((step, meta));
        }
        self.standing.leader.zip(self.leader.as_ref())
    }
}
