//! How well each sample's labels are ranked among themselves. A tie counts against the classifier.

use serde::Serialize;

use super::ranking::squash;
use super::task::{Kind, Task, Unit};
use crate::Result;
use crate::custom::{Batch, Measure, Rows, Screen, StateOf, Statistic};
use crate::error::ensure;
use crate::input::Labelled;
use crate::math::ratio;
use crate::options::with_fill;
use crate::state::{Partial, Totals};

/// How many of a sample's best-scored labels it takes to cover all its true ones, on average.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let metric = CoverageError::new(Task::multilabel(4, Predictions::Logits));
/// assert_eq!(metric.evaluate(([[4.0, 3.0, 2.0, 1.0]], [[1, 0, 0, 1]])), Ok(Some(4.0)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CoverageError {
    #[serde(rename = "task")]
    task: Task,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl CoverageError {
    /// The metric for a multilabel `task`.
    pub fn new(task: Task) -> Self {
        Self { task, fill: None }
    }

    with_fill!();
}

impl Measure for CoverageError {
    const NAME: &str = "CoverageError";
    type Statistic = LabelRanks;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.statistic().check()
    }

    fn statistic(&self) -> LabelRanks {
        LabelRanks(self.task)
    }

    fn value(&self, (coverage, ..): &StateOf<Self>) -> Option<f64> {
        coverage.mean().or(self.fill)
    }
}

/// The mean over samples of the average precision among their labels. A sample without a true label
/// is undefined; `with_fill(1.0)` gives scikit-learn's value.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let metric = RankingAveragePrecision::new(Task::multilabel(4, Predictions::Logits));
/// assert_eq!(metric.evaluate(([[4.0, 3.0, 2.0, 1.0]], [[1, 0, 0, 1]])), Ok(Some(0.75)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RankingAveragePrecision {
    #[serde(rename = "task")]
    task: Task,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl RankingAveragePrecision {
    /// The metric for a multilabel `task`.
    pub fn new(task: Task) -> Self {
        Self { task, fill: None }
    }

    with_fill!();
}

impl Measure for RankingAveragePrecision {
    const NAME: &str = "RankingAveragePrecision";
    type Statistic = LabelRanks;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.statistic().check()
    }

    fn statistic(&self) -> LabelRanks {
        LabelRanks(self.task)
    }

    fn value(&self, (_, precision, _): &StateOf<Self>) -> Option<f64> {
        precision.mean(self.task.convention.fill(self.fill, 1.0))
    }
}

/// The mean over samples of the share of pairs, a true and a false label, that are out of order. A
/// sample without both is undefined; `with_fill(0.0)` gives scikit-learn's value.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let metric = RankingLoss::new(Task::multilabel(4, Predictions::Logits));
/// assert_eq!(metric.evaluate(([[4.0, 3.0, 2.0, 1.0]], [[1, 0, 0, 1]])), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RankingLoss {
    #[serde(rename = "task")]
    task: Task,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl RankingLoss {
    /// The metric for a multilabel `task`.
    pub fn new(task: Task) -> Self {
        Self { task, fill: None }
    }

    with_fill!();
}

impl Measure for RankingLoss {
    const NAME: &str = "RankingLoss";
    type Statistic = LabelRanks;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.statistic().check()
    }

    fn statistic(&self) -> LabelRanks {
        LabelRanks(self.task)
    }

    fn value(&self, (.., loss): &StateOf<Self>) -> Option<f64> {
        loss.mean(self.task.convention.fill(self.fill, 0.0))
    }
}

/// The totals of the samples' coverage, average precision and loss.
#[derive(Clone, PartialEq)]
pub struct LabelRanks(Task);

impl LabelRanks {
    fn check(&self) -> Result<()> {
        let kind = self.0.kind;
        ensure!(kind == Kind::Multilabel, Config, "the task is {kind:?}; give a multilabel one");
        self.0.check_scores()
    }
}

impl Statistic for LabelRanks {
    type Input = Labelled;
    type State = (Totals, Partial, Partial);

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        self.0.stage(input, None, Unit::Position)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.0.screen_samples(screen, None)
    }

    fn fold(&self, (coverage, precision, loss): &mut Self::State, rows: &Rows) {
        let (task, mut labels) = (&self.0, Vec::new());
        let ranked = |score: f64| if task.squashes() { squash(score) } else { score };
        for row in rows.iter() {
            labels.clear();
            labels.extend(task.entries(row).map(|(_, score, target)| (ranked(score), target)));
            labels.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
            let (mut seen, mut found, mut depth, mut precisions, mut misordered) =
                (0.0, 0.0, 0.0, 0.0, 0.0);
            for tie in labels.chunk_by(|a, b| a.0 == b.0) {
                let hits: f64 = tie.iter().map(|label| label.1).sum();
                (seen, found) = (seen + tie.len() as f64, found + hits);
                precisions += hits * found / seen;
                misordered += hits * (seen - found);
                depth = if hits > 0.0 { seen } else { depth };
            }
            // TorchMetrics ranks ignored labels last. They are false, and yet have to be covered.
            if task.convention.is_torchmetrics() && labels.len() < task.classes {
                (seen, depth) = (task.classes as f64, task.classes as f64);
            }
            coverage.add(depth, row.weight());
            precision.add(ratio(precisions, found), row.weight());
            loss.add(ratio(misordered, found * (seen - found)), row.weight());
        }
    }
}
