//! Metrics that judge all of a classifier's decisions at once.

use serde::Serialize;

use super::counts::{Cell, Counts};
use super::summary::Summary;
use super::task::{Task, Unit};
use crate::Result;
use crate::custom::{Batch, Measure, Rows, Screen, StateOf, Statistic};
use crate::input::Labelled;
use crate::math::ratio;
use crate::options::with_fill;
use crate::state::Totals;
use crate::wrappers::per_sample::per_sample;

/// The Matthews correlation coefficient, from -1 to 1. A multilabel task pools its labels.
///
/// It is undefined if the targets, or the predictions, are all of one class.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let mcc = Mcc::new(Task::binary(Predictions::Labels));
/// assert_eq!(mcc.evaluate(([1, 0], [0, 1])), Ok(Some(-1.0)));
/// assert_eq!(mcc.evaluate(([1, 0], [1, 1])), Ok(None));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Mcc {
    #[serde(rename = "task")]
    task: Task,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl Mcc {
    /// The metric for `task`.
    pub fn new(task: Task) -> Self {
        Self { task, fill: None }
    }

    with_fill!();
}

impl Measure for Mcc {
    const NAME: &str = "Mcc";
    type Statistic = Counts;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.task.check()
    }

    fn statistic(&self) -> Counts {
        Counts::new(self.task)
    }

    fn value(&self, state: &StateOf<Self>) -> Option<f64> {
        let cells = exclusive_classes(&self.task, state);
        let spread = |margin| disagreement(&cells, margin, margin);
        let scale = (spread(Cell::actual) * spread(Cell::predicted)).sqrt();
        let theirs = || self.task.convention.fill(None, torchmetrics_mcc(&cells));
        ratio(covariance(&cells), scale).or(self.fill).or_else(theirs)
    }
}

/// What TorchMetrics puts for an undefined coefficient. For two classes it is the limit of a formula
/// with ε in the empty margin.
fn torchmetrics_mcc(cells: &[Cell]) -> f64 {
    let [Cell { tp, fp, fn_, tn }, _] = *cells else { return 0.0 };
    let (right, wrong) = (tp + tn, fp + fn_);
    let scale =
        if right * wrong > 0.0 { ((right + wrong) * right * wrong).sqrt() } else { right + wrong };
    ratio(right - wrong, scale).unwrap_or(0.0)
}

/// Cohen's kappa: agreement beyond what chance would give. A multilabel task pools its labels.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let kappa = CohenKappa::new(Task::binary(Predictions::Labels));
/// assert_eq!(kappa.evaluate(([1, 0, 0, 0], [1, 1, 0, 0])), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CohenKappa {
    #[serde(rename = "task")]
    task: Task,
    #[serde(rename = "penalty")]
    penalty: Option<Penalty>,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

/// How [`CohenKappa`] weighs a mistake between two ordered classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Penalty {
    /// By the distance between them.
    Linear,
    /// By its square.
    Quadratic,
}

impl CohenKappa {
    /// The metric for `task`, in which all mistakes weigh the same.
    pub fn new(task: Task) -> Self {
        Self { task, penalty: None, fill: None }
    }

    /// Makes mistakes between distant classes weigh more.
    #[must_use]
    pub fn with_penalty(self, penalty: Penalty) -> Self {
        Self { penalty: Some(penalty), ..self }
    }

    with_fill!();

    /// The power of the distance. Between two classes there is only one distance.
    fn power(&self) -> Option<i32> {
        self.penalty.filter(|_| self.task.is_multiclass()).map(|penalty| match penalty {
            Penalty::Linear => 1,
            Penalty::Quadratic => 2,
        })
    }
}

impl Measure for CohenKappa {
    const NAME: &str = "CohenKappa";
    type Statistic = Counts;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.task.check()
    }

    fn statistic(&self) -> Counts {
        Counts { matrix: self.power().is_some(), ..Counts::new(self.task) }
    }

    fn value(&self, state: &StateOf<Self>) -> Option<f64> {
        let cells = exclusive_classes(&self.task, state);
        let Some(power) = self.power() else {
            let by_chance = disagreement(&cells, Cell::actual, Cell::predicted);
            return ratio(covariance(&cells), by_chance).or(self.fill);
        };
        let (mut observed, mut by_chance) = (0.0, 0.0);
        for (at, count) in state.1.iter().enumerate() {
            let (target, predicted) = (at / cells.len(), at % cells.len());
            let penalty = (target.abs_diff(predicted) as f64).powi(power);
            observed += penalty * count;
            by_chance += penalty * cells[target].actual() * cells[predicted].predicted();
        }
        let total: f64 = cells.iter().map(Cell::actual).sum();
        ratio(observed * total, by_chance).map(|share| 1.0 - share).or(self.fill)
    }
}

/// Classes of which each decision has exactly one: the task's own, or positive and negative.
fn exclusive_classes(task: &Task, state: &<Counts as Statistic>::State) -> Vec<Cell> {
    let cells = Counts::cells(task, state);
    if task.is_multiclass() {
        return cells;
    }
    let positive @ Cell { tp, fp, fn_, tn } = Cell::pool(&cells);
    vec![positive, Cell { tp: tn, fp: fn_, fn_: fp, tn: tp }]
}

/// Correct × total − Σ predicted × actual, in a form that doesn't cancel when one class dominates.
fn covariance(cells: &[Cell]) -> f64 {
    cells.iter().map(|cell| cell.tp * cell.tn - cell.fp * cell.fn_).sum()
}

/// How many pairs, one drawn from each margin, are of different classes.
fn disagreement(cells: &[Cell], first: fn(&Cell) -> f64, second: fn(&Cell) -> f64) -> f64 {
    let total: f64 = cells.iter().map(second).sum();
    cells.iter().map(|cell| first(cell) * (total - second(cell))).sum()
}

/// The share of samples for which every label, at every position, is right.
///
/// A sample is all that shares an index on the batch axis, and takes one weight.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let exact = ExactMatch::new(Task::multilabel(2, Predictions::Labels));
/// assert_eq!(exact.evaluate(([[1, 0], [1, 1]], [[1, 0], [0, 1]])), Ok(Some(0.5)));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ExactMatch {
    #[serde(rename = "task")]
    task: Task,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl ExactMatch {
    /// The metric for `task`.
    pub fn new(task: Task) -> Self {
        Self { task, fill: None }
    }

    with_fill!();
    per_sample!();
}

impl Measure for ExactMatch {
    const NAME: &str = "ExactMatch";
    type Statistic = Matches;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.task.check()
    }

    fn statistic(&self) -> Matches {
        Matches(self.task)
    }

    fn value(&self, totals: &Totals) -> Option<f64> {
        totals.mean().or(self.task.convention.fill(self.fill, 0.0))
    }
}

#[derive(Clone, PartialEq)]
pub struct Matches(Task);

impl Statistic for Matches {
    type Input = Labelled;
    type State = Totals;

    fn stage(&self, input: &Labelled) -> Result<Batch> {
        let by_position = self.0.convention.is_torchmetrics() && !self.0.is_multiclass();
        let unit = if by_position { Unit::Position } else { Unit::Sample };
        self.0.stage(input, Some(Summary::Decision(1)), unit)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.0.screen_samples(screen, Some(Summary::Decision(1)))
    }

    fn fold(&self, totals: &mut Totals, rows: &Rows) {
        let (task, cut) = (&self.0, self.0.cut());
        let decision = |p: f64| if task.is_multiclass() { p } else { f64::from(p > cut) };
        for row in rows.iter() {
            let exact =
                task.entries(row).all(|(_, prediction, target)| decision(prediction) == target);
            totals.add(exact.into(), row.weight());
        }
    }
}
