//! Whether a binary classifier treats groups alike.

use serde::{Deserialize, Serialize};

use super::counts::Cell;
use super::task::{Kind, Task, Unit};
use crate::custom::{Batch, Breakdown, Measure, Rows, Screen, Statistic};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::input::Grouped;
use crate::math::ratio;
use crate::options::with_fill;
use crate::state::Tally;
use crate::wrappers::PerClass;
use crate::{Report, Reportable, Result};

/// How each group's samples are shared among the four outcomes. A group without samples is undefined.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let rates = GroupRates::new(Task::binary(Predictions::Labels), 2);
/// let groups = rates.evaluate(([1, 0, 1], [1, 1, 0], [0, 0, 1]))?;
/// assert_eq!(groups[0].unwrap().false_negatives, 0.5);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct GroupRates {
    #[serde(rename = "task")]
    task: Task,
    #[serde(rename = "groups")]
    groups: usize,
}

/// One group's value of [`GroupRates`]: shares of its samples, which add up to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutcomeRates {
    /// Positives that are called positive.
    pub true_positives: f64,
    /// Negatives that are called positive.
    pub false_positives: f64,
    /// Negatives that are called negative.
    pub true_negatives: f64,
    /// Positives that are called negative.
    pub false_negatives: f64,
}

impl Reportable for Option<OutcomeRates> {
    fn report(&self, name: &str, report: &mut Report) {
        self.map(|rates| rates.true_positives).report(&format!("{name}/tp"), report);
        self.map(|rates| rates.false_positives).report(&format!("{name}/fp"), report);
        self.map(|rates| rates.true_negatives).report(&format!("{name}/tn"), report);
        self.map(|rates| rates.false_negatives).report(&format!("{name}/fn"), report);
    }
}

impl GroupRates {
    /// The metric for a binary `task`, and groups numbered from 0.
    pub fn new(task: Task, groups: usize) -> Self {
        Self { task, groups }
    }

    fn fill(&self, fill: Option<f64>) -> Option<f64> {
        self.task.convention.fill(fill, 0.0)
    }
}

impl Measure for GroupRates {
    const NAME: &str = "GroupRates";
    type Statistic = Self;
    type Value = Vec<Option<OutcomeRates>>;

    fn check(&self) -> Result<()> {
        let (kind, groups) = (self.task.kind, self.groups);
        ensure!(kind == Kind::Binary, Config, "the task is {kind:?}; give a binary one");
        ensure!(groups >= 2, Config, "there are {groups} groups; give at least 2");
        self.task.check()
    }

    fn statistic(&self) -> Self {
        *self
    }

    fn value(&self, counters: &Tally) -> Self::Value {
        let rates = |cell: Cell| {
            let share = |count| ratio(count, cell.total());
            Some(OutcomeRates {
                true_positives: share(cell.tp)?,
                false_positives: share(cell.fp)?,
                true_negatives: share(cell.tn)?,
                false_negatives: share(cell.fn_)?,
            })
        };
        cells(counters).map(rates).collect()
    }
}

impl Statistic for GroupRates {
    type Input = Grouped;
    type State = Tally;

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<Cell, Option<OutcomeRates>>(self.groups, "groups")
    }

    fn empty(&self) -> Tally {
        Tally::new(4 * self.groups)
    }

    fn stage(&self, input: &Grouped) -> Result<Batch> {
        input.extend(self.task.stage(&input.labelled, None, Unit::Position)?)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.task.screen(screen, None)?;
        let last = (self.groups - 1) as f64;
        let known = |group: f64| (0.0..=last).contains(&group) && group.fract() == 0.0;
        screen.require(2, known, format_args!("groups run from 0 to {last} in whole numbers"))
    }

    fn fold(&self, counters: &mut Tally, rows: &Rows) {
        let cut = self.task.cut();
        for row in rows.iter() {
            let counter = Cell::counter(row.value(1), row.value(0) > cut);
            counters.add(4 * row.value(2) as usize + counter, row.weight());
        }
    }
}

/// The least rate of positive decisions in any group, over the greatest: 1 is parity. The targets
/// only say which samples are ignored. Groups without samples are left out, and two must remain.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let parity = DemographicParity::new(Task::binary(Predictions::Labels), 2);
/// let batch = ([1, 0, 1, 1], [1, 1, 1, 0], [0, 0, 1, 1]);
/// assert_eq!(parity.evaluate(batch), Ok(Some(0.5)));
/// assert_eq!(parity.per_group().evaluate(batch), Ok(vec![Some(0.5), Some(1.0)]));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct DemographicParity {
    #[serde(flatten)]
    rates: GroupRates,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl DemographicParity {
    /// The metric for a binary `task`, and groups numbered from 0.
    pub fn new(task: Task, groups: usize) -> Self {
        Self { rates: GroupRates::new(task, groups), fill: None }
    }

    /// Reports each group's rate, in place of their ratio.
    #[must_use]
    pub fn per_group(self) -> PerClass<Self> {
        PerClass::new(self)
    }

    with_fill!();
}

impl Measure for DemographicParity {
    const NAME: &str = "DemographicParity";
    type Statistic = GroupRates;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.rates.check()
    }

    fn statistic(&self) -> GroupRates {
        self.rates
    }

    fn value(&self, counters: &Tally) -> Option<f64> {
        least_over_greatest(&self.values(counters)).or(self.rates.fill(self.fill))
    }
}

impl Breakdown for DemographicParity {
    fn parts(&self) -> usize {
        self.rates.groups
    }

    fn values(&self, counters: &Tally) -> Vec<Option<f64>> {
        cells(counters)
            .map(|cell| ratio(cell.predicted(), cell.total()).or(self.rates.fill(self.fill)))
            .collect()
    }
}

/// The least recall in any group, over the greatest: 1 is parity. Groups without positives are left
/// out, and two must remain.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let parity = EqualOpportunity::new(Task::binary(Predictions::Labels), 2);
/// let batch = ([1, 0, 1, 1], [1, 1, 1, 0], [0, 0, 1, 1]);
/// assert_eq!(parity.evaluate(batch), Ok(Some(0.5)));
/// assert_eq!(parity.per_group().evaluate(batch), Ok(vec![Some(0.5), Some(1.0)]));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct EqualOpportunity {
    #[serde(flatten)]
    rates: GroupRates,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl EqualOpportunity {
    /// The metric for a binary `task`, and groups numbered from 0.
    pub fn new(task: Task, groups: usize) -> Self {
        Self { rates: GroupRates::new(task, groups), fill: None }
    }

    /// Reports each group's rate, in place of their ratio.
    #[must_use]
    pub fn per_group(self) -> PerClass<Self> {
        PerClass::new(self)
    }

    with_fill!();
}

impl Measure for EqualOpportunity {
    const NAME: &str = "EqualOpportunity";
    type Statistic = GroupRates;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        self.rates.check()
    }

    fn statistic(&self) -> GroupRates {
        self.rates
    }

    fn value(&self, counters: &Tally) -> Option<f64> {
        least_over_greatest(&self.values(counters)).or(self.rates.fill(self.fill))
    }
}

impl Breakdown for EqualOpportunity {
    fn parts(&self) -> usize {
        self.rates.groups
    }

    fn values(&self, counters: &Tally) -> Vec<Option<f64>> {
        cells(counters)
            .map(|cell| ratio(cell.tp, cell.actual()).or(self.rates.fill(self.fill)))
            .collect()
    }
}

fn cells(counters: &Tally) -> impl Iterator<Item = Cell> {
    counters.chunks_exact(4).map(Cell::of)
}

fn least_over_greatest(rates: &[Option<f64>]) -> Option<f64> {
    let rates: Vec<f64> = rates.iter().flatten().copied().collect();
    if rates.iter().any(|rate| rate.is_nan()) {
        return Some(f64::NAN);
    }
    let end =
        |pick: fn(f64, f64) -> f64| rates.iter().copied().reduce(pick).filter(|_| rates.len() > 1);
    ratio(end(f64::min)?, end(f64::max)?)
}
