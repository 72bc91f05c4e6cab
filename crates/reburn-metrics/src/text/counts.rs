//! The statistic of every metric on strings: counts that add up over predictions.

use rayon::prelude::*;

use crate::Result;
use crate::custom::{Batch, Rows, Statistic};
use crate::engine::memory::Footprint;
use crate::error::ensure;
use crate::input::Texts;
use crate::state::Tally;

/// A sentence takes microseconds, so fewer than this many aren't worth waking a thread.
const PREDICTIONS_PER_JOB: usize = 32;

/// What is counted in one prediction and its references, of which there is at least one.
pub trait Counter: Clone + PartialEq + Send + Sync + 'static {
    /// Whether a prediction may have more than one reference.
    const SEVERAL_REFERENCES: bool = true;

    /// How many numbers `count` gives.
    fn width(&self) -> usize;

    /// The memory of those numbers, if a setting can make it large.
    fn footprint(&self) -> Footprint {
        Footprint::default()
    }

    fn count(&self, prediction: &str, references: &[String]) -> Vec<f64>;
}

/// The sums of what a [`Counter`] gives.
#[derive(Clone, PartialEq)]
pub struct Counts<C>(pub(super) C);

impl<C: Counter> Statistic for Counts<C> {
    type Input = Texts;
    type State = Tally;

    fn state_footprint(&self) -> Footprint {
        self.0.footprint()
    }

    fn empty(&self) -> Tally {
        Tally::new(self.0.width())
    }

    fn stage(&self, input: &Texts) -> Result<Batch> {
        let (rows, width) = (input.predictions.len(), self.0.width());
        for (row, references) in input.references.iter().map(Vec::len).enumerate() {
            ensure!(
                references == 1 || C::SEVERAL_REFERENCES,
                Shape,
                "prediction {row} has {references} references; give it one"
            );
        }
        input.check()?;
        // Each prediction's row is as large as the state, and the table is copied on its way.
        self.0.footprint().times(rows, "predictions").check(0, 3)?;
        let mut counts = vec![0.0; rows * width];
        let table = counts.par_chunks_mut(width).with_min_len(PREDICTIONS_PER_JOB).enumerate();
        table.for_each(|(row, counts)| {
            counts.copy_from_slice(&self.0.count(&input.predictions[row], &input.references[row]));
        });
        Batch::new(&[rows], [("counts", counts.into())], None)
    }

    fn fold(&self, tally: &mut Tally, rows: &Rows) {
        for (counter, &count) in rows.iter().flat_map(|row| row.values(0).iter().enumerate()) {
            tally.add(counter, count);
        }
    }
}

/// The prediction, and then its references.
pub(super) fn all<'a>(
    prediction: &'a str,
    references: &'a [String],
) -> impl Iterator<Item = &'a str> {
    [prediction].into_iter().chain(references.iter().map(String::as_str))
}
