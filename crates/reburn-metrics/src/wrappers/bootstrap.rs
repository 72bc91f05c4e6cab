//! A confidence interval for any scalar measure, by resampling.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Serialize;

use crate::custom::{Batch, Measure, Rows, Screen, Statistic};
use crate::engine::batch::Field;
use crate::engine::lists::Lists;
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::interval::check_level;
use crate::math::quantile;
use crate::state::{List, Moments};
use crate::{Interval, Result};

/// A scalar measure with its percentile bootstrap interval.
///
/// It keeps what the measure needs of each row, and `compute` draws rows with replacement. A row
/// is a sample, or one of its positions for metrics that treat those as samples. The result depends
/// on the seed, and not on batching, order or sharding. Resamples on which the measure is undefined
/// are left out, and one on which it is NaN makes both ends NaN.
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
}

impl<M: Measure<Value = Option<f64>>> Bootstrap<M> {
    /// A 95% interval from 1,000 resamples, with seed 0.
    pub fn new(measure: M) -> Self {
        Self { bootstrap: measure, resamples: 1000, level: 0.95, seed: 0 }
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

    fn value_of<'a>(&self, rows: impl Iterator<Item = &'a Rows>) -> Option<f64> {
        let statistic = self.bootstrap.statistic();
        let mut state = statistic.empty();
        rows.for_each(|row| statistic.fold(&mut state, row));
        self.bootstrap.value(&state)
    }
}

impl<M: Measure<Value = Option<f64>>> Measure for Bootstrap<M> {
    const NAME: &str = M::NAME;
    type Statistic = Records<M::Statistic>;
    type Value = Option<Interval>;

    fn check(&self) -> Result<()> {
        ensure!(
            M::Statistic::INDEPENDENT_ROWS,
            Config,
            "this metric's rows depend on each other, so resampling them would mislead; give its \
             values for whole groups, such as `per_query`'s, to `MeanInterval`"
        );
        let resamples = self.resamples;
        ensure!(resamples >= 2, Config, "there are {resamples} resamples; give at least 2");
        check_level(self.level)?;
        self.bootstrap.check()
    }

    fn statistic(&self) -> Self::Statistic {
        Records(self.bootstrap.statistic())
    }

    fn value(&self, records: &List) -> Option<Interval> {
        let rows = sorted_rows(records);
        let value = self.value_of(rows.iter()).filter(|_| !rows.is_empty())?;
        let mut rng = Pcg64::seed_from_u64(self.seed);
        let mut resample = || {
            let draws = (0..rows.len()).map(|_| rng.random_range(0..rows.len() as u64));
            self.value_of(draws.map(|row| &rows[row as usize]))
        };
        let mut values = Vec::with_capacity(self.resamples);
        values.extend((0..self.resamples).filter_map(|_| resample()));
        values.sort_unstable_by(f64::total_cmp);
        let mut spread = Moments::default();
        values.iter().for_each(|&value| spread.add(value, 1.0));
        // NaN sorts to either end, where a percentile would pass over it.
        let diverged = value.is_nan() || values.iter().any(|value| value.is_nan());
        let end = |share| if diverged { Some(f64::NAN) } else { quantile(&values, share) };
        Some(Interval {
            value,
            low: end((1.0 - self.level) / 2.0)?,
            high: end((1.0 + self.level) / 2.0)?,
            standard_error: spread.variance(1.0).map_or(f64::INFINITY, f64::sqrt),
            count: rows.len() as u64,
        })
    }

    fn value_footprint(&self) -> Footprint {
        let resample =
            self.bootstrap.statistic().state_footprint().and(self.bootstrap.value_footprint());
        Footprint::each::<(), f64>(self.resamples, "resamples").and(resample.while_reading())
    }
}

/// The rows that another statistic would fold. Each is a record: its length, its weight, and each
/// column's width and values. If there are lists, a width of 0 follows, which no column has, and then
/// each list's length and values.
#[derive(Clone, PartialEq)]
pub struct Records<S>(S);

impl<S: Statistic> Statistic for Records<S> {
    type Input = S::Input;
    type State = List;

    fn stage(&self, input: &S::Input) -> Result<Batch> {
        self.0.stage(input)
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        self.0.screen(screen)
    }

    fn fold(&self, records: &mut List, rows: &Rows) {
        for row in rows.iter() {
            let columns = (0..rows.fields.len()).map(|column| row.values(column));
            let divider = (!rows.lists.is_empty()).then_some([].as_slice());
            let runs =
                columns.chain(divider).chain((0..rows.lists.len()).map(|list| row.list(list)));
            let len = 1 + runs.clone().map(|run| 1 + run.len()).sum::<usize>();
            records.extend(&[len as f64, row.weight()]);
            for run in runs {
                records.push(run.len() as f64);
                records.extend(run);
            }
        }
    }
}

/// Each record as a table of one row, in an order that doesn't depend on their arrival.
fn sorted_rows(records: &[f64]) -> Vec<Rows> {
    let mut records: Vec<_> = prefixed(records).collect();
    records
        .sort_unstable_by(|a, b| a.iter().map(|x| x.to_bits()).cmp(b.iter().map(|x| x.to_bits())));
    let field = |values: &[f64]| Field { name: "", width: values.len(), values: values.to_vec() };
    let row = |(&weight, runs): (&f64, &[f64])| {
        let mut runs = prefixed(runs);
        let fields = runs.by_ref().take_while(|run| !run.is_empty()).map(field).collect();
        let lists = runs.map(|run| Lists::from_rows("", std::iter::once(run))).collect();
        Rows { len: 1, fields, lists, weights: (weight != 1.0).then(|| vec![weight]) }
    };
    records.into_iter().filter_map(<[f64]>::split_first).map(row).collect()
}

/// Splits runs of values that each start with their length.
fn prefixed(mut values: &[f64]) -> impl Iterator<Item = &[f64]> {
    std::iter::from_fn(move || {
        let (&len, rest) = values.split_first()?;
        let run;
        (run, values) = rest.split_at_checked(len as usize)?;
        Some(run)
    })
}
