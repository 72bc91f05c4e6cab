//! The threat score of forecasts.

use serde::Serialize;

use super::outputs::Outputs;
use crate::Result;
use crate::custom::{Batch, Breakdown, Measure, Rows, Screen, StateOf, Statistic};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::input::{Paired, same_shape};
use crate::math::mean;
use crate::options::{with_convention, with_fill, with_nan};
use crate::state::Totals;
use crate::wrappers::PerClass;

/// The critical success index: the hits over the hits, misses and false alarms, where an event is a value
/// at or above a threshold. It is undefined if no event is predicted or observed.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let batch = ([[0.9, 0.7], [0.1, 0.5]], [[0.8, 0.2], [0.3, 0.6]]);
/// let csi = CriticalSuccessIndex::new(0.5);
/// assert_eq!(csi.evaluate(batch), Ok(Some(2.0 / 3.0)));
/// assert_eq!(csi.with_steps(1, 2).per_step().evaluate(batch), Ok(vec![Some(1.0), Some(0.5)]));
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CriticalSuccessIndex {
    #[serde(flatten)]
    events: Events,
    #[serde(rename = "fill")]
    fill: Option<f64>,
}

impl CriticalSuccessIndex {
    /// The metric for all elements together.
    pub fn new(threshold: f64) -> Self {
        Self { events: Events { layout: Outputs::POOLED, axis: 0, threshold }, fill: None }
    }

    /// Takes `axis` to hold this many steps, such as lead times, and averages their values.
    #[must_use]
    pub fn with_steps(mut self, axis: usize, steps: usize) -> Self {
        (self.events.axis, self.events.layout.outputs) = (axis, Some(steps));
        self
    }

    /// Reports one value for each step, in place of their average.
    #[must_use]
    pub fn per_step(self) -> PerClass<Self> {
        PerClass::new(self)
    }

    with_nan!(events.layout.nan);
    with_convention!(events.layout.convention);
    with_fill!();
}

impl Measure for CriticalSuccessIndex {
    const NAME: &str = "CriticalSuccessIndex";
    type Statistic = Events;
    type Value = Option<f64>;

    fn check(&self) -> Result<()> {
        let Events { layout, threshold, .. } = self.events;
        ensure!(threshold.is_finite(), Config, "the threshold is {threshold}; give a finite one");
        ensure!(layout.count() > 0, Config, "there are 0 steps; give at least 1");
        Ok(())
    }

    fn statistic(&self) -> Events {
        self.events
    }

    fn value(&self, steps: &StateOf<Self>) -> Option<f64> {
        mean(self.values(steps), self.fill)
    }
}

impl Breakdown for CriticalSuccessIndex {
    fn parts(&self) -> usize {
        self.events.layout.count()
    }

    fn values(&self, steps: &StateOf<Self>) -> Vec<Option<f64>> {
        let fill = self.events.layout.convention.fill(self.fill, 0.0);
        steps.iter().map(|hits| hits.mean().or(fill)).collect()
    }
}

/// For each step, the hits among the events that either side has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Events {
    #[serde(flatten)]
    layout: Outputs,
    #[serde(rename = "axis")]
    axis: usize,
    #[serde(rename = "threshold")]
    threshold: f64,
}

impl Statistic for Events {
    type Input = Paired;
    type State = Vec<Totals>;

    fn state_footprint(&self) -> Footprint {
        Footprint::each::<Totals, ()>(self.layout.count(), "steps")
    }

    fn empty(&self) -> Vec<Totals> {
        vec![Totals::default(); self.layout.count()]
    }

    fn stage(&self, input: &Paired) -> Result<Batch> {
        let Some(steps) = self.layout.outputs else { return self.layout.stage(input) };
        let (shape, axis) = (input.targets.shape(), self.axis);
        same_shape(input.predictions.shape(), shape)?;
        ensure!(
            shape.get(axis) == Some(&steps),
            Shape,
            "the input has shape {shape:?}, and the metric expects {steps} steps along axis {axis}; \
             declare them with `with_steps`"
        );
        let (before, after) = (&shape[..axis], &shape[axis + 1..]);
        let columns = [("predictions", &input.predictions), ("targets", &input.targets)]
            .map(|(name, column)| (name, column.swapped(steps, after.iter().product())));
        Batch::new(&[before, after].concat(), columns, input.weights.clone())
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.layout.nan)
    }

    fn fold(&self, steps: &mut Vec<Totals>, rows: &Rows) {
        let single = self.layout.convention.is_torchmetrics();
        let threshold = if single { f64::from(self.threshold as f32) } else { self.threshold };
        for row in rows.iter() {
            for (hits, (prediction, target)) in steps.iter_mut().zip(row.pairs()) {
                if prediction.max(target) >= threshold {
                    hits.add((prediction.min(target) >= threshold).into(), row.weight());
                }
            }
        }
    }
}
