//! The statistic of metrics that score each sample alone, on the host.

use rayon::prelude::*;

use crate::custom::{Batch, Row, Rows, Screen, Statistic};
use crate::error::ensure;
use crate::input::{Paired, same_shape};
use crate::state::Partial;
use crate::{NanPolicy, Result};

/// So many values make it worth giving their samples to another thread.
const VALUES_PER_JOB: usize = 1 << 14;

/// How one sample, such as a signal or a set of points, is scored against its target.
pub trait Scorer: Clone + PartialEq + Send + Sync + 'static {
    /// The names of the last axes, which make one sample. All before them count samples.
    fn axes(&self) -> Vec<&'static str>;

    fn nan(&self) -> NanPolicy;

    /// Refuses samples of a shape that can't be scored.
    fn check_sample(&self, _shape: &[usize]) -> Result<()> {
        Ok(())
    }

    fn score(&self, prediction: &[f64], target: &[f64], shape: &[usize]) -> Option<f64>;

    /// Splits an input's shape into the axes that count samples and those of one sample.
    fn split<'a>(&self, shape: &'a [usize]) -> Result<(&'a [usize], &'a [usize])> {
        let axes = self.axes();
        let (leading, sample) = shape.split_at(shape.len().saturating_sub(axes.len()));
        ensure!(
            sample.len() == axes.len() && !sample.contains(&0),
            Shape,
            "the input has shape {shape:?}; give [..., {}] with some values in each sample",
            axes.join(", ")
        );
        self.check_sample(sample)?;
        Ok((leading, sample))
    }
}

/// The total of a [`Scorer`]'s scores.
#[derive(Clone, PartialEq)]
pub struct Scores<S>(pub(crate) S);

impl<S: Scorer> Statistic for Scores<S> {
    type Input = Paired;
    type State = Partial;

    fn stage(&self, Paired { predictions, targets, weights }: &Paired) -> Result<Batch> {
        same_shape(predictions.shape(), targets.shape())?;
        let (leading, sample) = self.0.split(targets.shape())?;
        let sample: Vec<_> = sample.iter().map(|&len| len as f64).collect();
        let shapes = sample.repeat(leading.iter().product()).into();
        let columns = [
            ("predictions", predictions.clone()),
            ("targets", targets.clone()),
            ("shapes", shapes),
        ];
        Batch::new(leading, columns, weights.clone())
    }

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.0.nan())
    }

    fn fold(&self, totals: &mut Partial, rows: &Rows) {
        let rows: Vec<Row> = rows.iter().collect();
        let Some(first) = rows.first() else { return };
        let shape: Vec<_> = first.values(2).iter().map(|&len| len as usize).collect();
        let jobs = rows.par_iter().with_min_len(VALUES_PER_JOB.div_ceil(first.values(0).len()));
        let scores: Vec<_> =
            jobs.map(|row| self.0.score(row.values(0), row.values(1), &shape)).collect();
        rows.iter().zip(scores).for_each(|(row, score)| totals.add(score, row.weight()));
    }
}
