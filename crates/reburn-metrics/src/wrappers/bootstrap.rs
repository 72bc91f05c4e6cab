//! A confidence interval for any metric, by resampling.

use std::collections::HashMap;
use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Formula, Mapped, MultiOutput};
use crate::custom::{Batch, Measure, Rows, Screen, Statistic};
use crate::engine::memory::Footprint;
use crate::engine::nested::{Nested, Ticket};
use crate::engine::records::{Draw, record_rows, recorded_units, row_units};
use crate::engine::states::States;
use crate::error::ensure;
use crate::interval::check_level;
use crate::math::quantile;
use crate::state::{List, Moments};
use crate::{Collection, Definition, Estimate, Interval, Report, Result};

/// A metric with a percentile bootstrap interval for each of its numbers.
///
/// It keeps what the metric needs of the data, and `compute` draws from that with replacement:
///
/// | The metric | What is drawn |
/// |---|---|
/// | a measure, also one with a value for each class | a row: a sample, or one of its positions for metrics that treat those as samples |
/// | a [`Collection`], [`Formula`], [`Mapped`] or [`MultiOutput`] | a sample, along the first axis, for all members at once |
/// | either, for retrieval | a query |
///
/// The result depends on the seed, and not on batching, order or sharding. Resamples on which a
/// number is undefined are left out, and one on which it is NaN makes both ends NaN. A value that is
/// a struct gets the interval of its [`Scalar`](crate::Scalar); for all its numbers, put its metric
/// in a collection.
///
/// ```
/// # use reburn_metrics::prelude::*;
/// let accuracy = Bootstrap::new(Accuracy::new(Task::binary(Predictions::Labels)));
/// let interval = accuracy.evaluate(([1, 1, 0, 0, 1], [1, 1, 0, 0, 0]))?.unwrap();
/// assert_eq!(interval.value, 0.8);
/// assert!(interval.low < 0.8 && interval.high == 1.0);
/// # Ok::<(), reburn_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Bootstrap<M> {
    #[serde(rename = "bootstrap")]
    bootstrap: M,
    #[serde(rename = "resamples")]
    resamples: usize,
    #[serde(rename = "level")]
    level: f64,
    #[serde(rename = "seed")]
    seed: u64,
    #[serde(skip)]
    ticket: Ticket,
}

impl<M> Bootstrap<M> {
    /// A 95% interval from 1,000 resamples, with seed 0.
    pub fn new(measure: M) -> Self {
        Self { bootstrap: measure, resamples: 1000, level: 0.95, seed: 0, ticket: Ticket::new() }
    }

    /// Sets the number of resamples. Each costs `compute` one pass over the data.
    #[must_use]
    pub fn with_resamples(self, resamples: usize) -> Self {
        Self { resamples, ..self }
    }

    /// Sets the confidence level, between 0 and 1.
    #[must_use]
    pub fn with_level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    /// Sets the seed of the resampling.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    fn check_settings(&self, draws: &[Draw]) -> Result<()> {
        ensure!(
            draws.iter().all(|&draw| draw == Draw::Rows)
                || draws.iter().all(|draw| matches!(draw, Draw::Groups(_))),
            Config,
            "this metric's rows depend on each other, so resampling them would mislead; give its \
             values for whole groups to `MeanInterval`, or each member a `Bootstrap` of its own"
        );
        let resamples = self.resamples;
        ensure!(resamples >= 2, Config, "there are {resamples} resamples; give at least 2");
        check_level(self.level)
    }

    fn footprint(&self) -> Footprint {
        Footprint::each::<(), f64>(self.resamples, "resamples")
    }

    /// `value_of` computes the metric from the units whose indices it is given.
    fn intervals<V: Estimate>(
        &self,
        units: usize,
        mut value_of: impl FnMut(&mut dyn Iterator<Item = usize>) -> V,
    ) -> V::Intervals {
        // A resample may lack a number, such as that of a key in a map, so they go by name.
        let whole = value_of(&mut (0..units));
        let (named, mut resampled) = (Report::of(&whole), HashMap::<String, Vec<f64>>::new());
        let mut rng = Pcg64::seed_from_u64(self.seed);
        for _ in 0..if units > 0 { self.resamples } else { 0 } {
            let mut drawn = (0..units).map(|_| rng.random_range(0..units as u64) as usize);
            for (name, value) in Report::of(&value_of(&mut drawn)).entries {
                resampled.entry(name).or_default().extend(value);
            }
        }
        let interval = |(name, value): (String, Option<f64>)| {
            let interval = percentiles(value?, resampled.remove(&name)?, self.level, units)?;
            Some((name, interval))
        };
        let intervals: HashMap<_, _> = named.entries.into_iter().filter_map(interval).collect();
        whole.intervals("", &|name| intervals.get(name).copied())
    }
}

fn percentiles(value: f64, mut resampled: Vec<f64>, level: f64, units: usize) -> Option<Interval> {
    resampled.sort_unstable_by(f64::total_cmp);
    let mut spread = Moments::default();
    resampled.iter().for_each(|&value| spread.add(value, 1.0));
    // NaN sorts to either end, where a percentile would pass over it.
    let diverged = value.is_nan() || resampled.iter().any(|value| value.is_nan());
    let end = |share| if diverged { Some(f64::NAN) } else { quantile(&resampled, share) };
    Some(Interval {
        value,
        low: end((1.0 - level) / 2.0)?,
        high: end((1.0 + level) / 2.0)?,
        standard_error: spread.variance(1.0).map_or(f64::INFINITY, f64::sqrt),
        count: units as u64,
    })
}

impl<M: Measure<Value: Estimate>> Measure for Bootstrap<M> {
    const NAME: &str = M::NAME;
    type Statistic = Records<M::Statistic>;
    type Value = <M::Value as Estimate>::Intervals;

    fn check(&self) -> Result<()> {
        self.check_settings(&[Draw::of::<M::Statistic>()])?;
        self.bootstrap.check()
    }

    fn statistic(&self) -> Self::Statistic {
        Records(self.bootstrap.statistic())
    }

    fn value(&self, records: &List) -> Self::Value {
        let (statistic, draw) = (self.bootstrap.statistic(), Draw::of::<M::Statistic>());
        let mut units = row_units(records, draw);
        self.intervals(units.len(), |drawn| {
            let mut state = statistic.empty();
            for (number, unit) in drawn.enumerate() {
                let pieces = units[unit].drawn(number, &[draw]);
                pieces.iter().for_each(|piece| statistic.fold(&mut state, &piece[0]));
            }
            self.bootstrap.value(&state)
        })
    }

    fn value_footprint(&self) -> Footprint {
        let resample =
            self.bootstrap.statistic().state_footprint().and(self.bootstrap.value_footprint());
        self.footprint().and(resample.while_reading())
    }
}

/// The rows that another statistic would fold.
#[derive(Clone, PartialEq)]
pub struct Records<S>(S);

impl<S: Statistic> Statistic for Records<S> {
    type Input = S::Input;
    type State = List;

    const INDEPENDENT_ROWS: bool = S::INDEPENDENT_ROWS;
    const GROUP_COLUMN: Option<usize> = S::GROUP_COLUMN;

    fn stage(&self, input: &S::Input) -> Result<Batch> {
        self.0.stage(input)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.0.screen(screen)
    }

    fn fold(&self, records: &mut List, rows: &Rows) {
        record_rows(rows, records);
    }
}

impl<D: Definition<Output: Estimate>> Bootstrap<D> {
    fn plan_records(&self, states: &mut States<D::Input>) -> Result<()> {
        let members = States::planned(&self.bootstrap)?;
        self.check_settings(&members.draws())?;
        self.footprint().and(members.footprint().clone()).check(1, 1)?;
        states.nest(vec![Nested {
            ticket: self.ticket,
            place: self.bootstrap.name().into(),
            route: Arc::new(|input: &D::Input| Ok(input.clone())),
            states: members,
            records: Some(List::default()),
        }]);
        Ok(())
    }

    fn read_records(&self, states: &States<D::Input>) -> <D::Output as Estimate>::Intervals {
        let kept = states.nested::<D::Input>(self.ticket).next().expect("it was planned");
        let draws = kept.states.draws();
        let mut units = recorded_units(kept.records.as_deref().unwrap_or_default(), &draws);
        self.intervals(units.len(), |drawn| {
            let mut members = kept.states.emptied();
            for (number, unit) in drawn.enumerate() {
                units[unit].drawn(number, &draws).iter().for_each(|piece| members.fold(piece));
            }
            self.bootstrap.read(&members)
        })
    }
}

/// A bootstrap of a measure is a definition by being a measure, so the others are named one by one.
macro_rules! composites {
    ($([$($generic:tt)*] $type:ty;)+) => {$(
        impl<$($generic)*> Definition for Bootstrap<$type>
        where
            $type: Definition<Output: Estimate>,
        {
            type Input = <$type as Definition>::Input;
            type Output = <<$type as Definition>::Output as Estimate>::Intervals;

            fn name(&self) -> String {
                self.bootstrap.name()
            }

            fn plan(&self, states: &mut States<Self::Input>) -> Result<()> {
                self.plan_records(states)
            }

            fn read(&self, states: &States<Self::Input>) -> Self::Output {
                self.read_records(states)
            }

            fn describe(&self) -> Result<Value> {
                let Self { resamples, level, seed, .. } = self;
                let settings = json!({ "resamples": resamples, "level": level, "seed": seed });
                let of = self.bootstrap.describe()?;
                Ok(json!({ "metric": "Bootstrap", "settings": settings, "of": of }))
            }
        }
    )+};
}

composites! {
    [I] Collection<I>;
    [I] Formula<I>;
    [D: Definition, I] Mapped<D, I>;
    [D] MultiOutput<D>;
}
