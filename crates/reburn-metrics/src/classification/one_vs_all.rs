//! The hinge loss of each class against the rest.

use burn::prelude::*;
use serde::Serialize;

use super::loss::{Loss, Losses};
use super::task::{Task, Unit};
use crate::custom::{Batch, Breakdown, Measure, Rows, Screen, StateOf, Statistic};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::graph::{Operands, log_softmax};
use crate::input::Labelled;
use crate::math::{log_sum_exp, mean};
use crate::options::{per_class, with_fill};
use crate::state::Totals;
use crate::{Differentiable, Result};

/// The [`Hinge`](super::Hinge) loss of multiclass scores, in which each class is a binary task of its
/// own: the target's score should reach 1, and every other stay below −1. It is their mean.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let hinge = OneVsAllHinge::new(Task::multiclass(2, Predictions::Logits));
/// assert_eq!(hinge.evaluate(([[0.5, 1.0]], [0])), Ok(Some(1.25)));
/// assert_eq!(hinge.per_class().evaluate(([[0.5, 1.0]], [0])), Ok(vec![Some(0.5), Some(2.0)]));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct OneVsAllHinge {
    #[serde(flatten)]
    losses: Losses,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl OneVsAllHinge {
    /// The metric for a multiclass `task`.
    pub fn new(task: Task) -> Self {
        Self { losses: Losses { task, loss: Loss::Hinge, clip: None }, fill: None }
    }

    /// Squares each class's loss for each sample.
    #[must_use]
    pub fn squared(mut self) -> Self {
        self.losses.loss = Loss::SquaredHinge;
        self
    }

    with_fill!();
    per_class!();
}

impl Measure for OneVsAllHinge {
    const NAME: &str = "OneVsAllHinge";
    type Statistic = ClassLosses;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let kind = self.losses.task.kind;
        ensure!(
            self.losses.task.is_multiclass(),
            Config,
            "the task is {kind:?}; use `Hinge` for it"
        );
        self.losses.check()
    }

    fn statistic(&self) -> ClassLosses {
        ClassLosses(self.losses)
    }

    fn value(&self, classes: &StateOf<Self>) -> Option<f64> {
        mean(classes.iter().map(Totals::mean), self.fill)
    }
}

impl Breakdown for OneVsAllHinge {
    fn parts(&self) -> usize {
        self.losses.task.classes
    }

    fn values(&self, classes: &StateOf<Self>) -> Vec<Option<f64>> {
        classes.iter().map(|totals| totals.mean().or(self.fill)).collect()
    }
}

impl Differentiable for OneVsAllHinge {
    type Targets = Int;

    fn build(&self, operands: Operands<Int>) -> Result<Tensor<1>> {
        self.check()?;
        let Losses { task, loss, .. } = self.losses;
        self.losses.on_graph_by(operands, |scores, hot| {
            let scores = if loss.squashes(&task) { log_softmax(scores).exp() } else { scores };
            loss.hinge_on_graph(scores.clone().neg().mask_where(hot, scores)).mean_dim(1)
        })
    }
}

/// The total of each class's loss.
#[derive(Clone, PartialEq)]
pub struct ClassLosses(Losses);

impl Statistic for ClassLosses {
    type Input = Labelled;
    type State = Vec<Totals>;

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<Totals, ()>(self.0.task.classes, "classes")
    }

    fn empty(&self) -> Vec<Totals> {
        vec![Totals::default(); self.0.task.classes]
    }

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        self.0.task.stage(input, None, Unit::Position)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.0.task.screen(screen, None)
    }

    fn fold(&self, classes: &mut Vec<Totals>, rows: &Rows) {
        let Losses { task, loss, .. } = self.0;
        for row in rows.iter() {
            let (scores, target) = (row.values(0), row.value(1) as usize);
            let total = loss.squashes(&task).then(|| log_sum_exp(scores.iter().copied()));
            for (class, (totals, &score)) in classes.iter_mut().zip(scores).enumerate() {
                let score = total.map_or(score, |total| (score - total).exp());
                totals.add(loss.hinge(if class == target { score } else { -score }), row.weight());
            }
        }
    }
}
