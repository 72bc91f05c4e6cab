//! Shrinks each row of multiclass scores to the few numbers that a statistic needs.
//!
//! On a GPU this runs there, so that a vocabulary's worth of logits never travels to the host.

use burn::prelude::*;
use burn::tensor::FloatDType;

use super::loss::Loss;
use super::task::{Predictions, Task};
use crate::Result;
use crate::engine::screen::{DIVERGED, mark_diverged};
use crate::graph::log_softmax;
use crate::input::Column;
use crate::input::column::widen;

#[derive(Clone, Copy)]
pub(crate) enum Summary {
    /// The target if it is among this many best classes, or else the best class.
    Decision(usize),
    /// The best class's probability, and then that class.
    Confidence,
    Loss(Loss),
}

impl Summary {
    /// The summary's columns. The first is NaN for a row that holds NaN, and [`DIVERGED`] for one
    /// that gives ∞ − ∞. Probabilities get one more column, the witness: a value of the row that is
    /// out of range if any is.
    pub(super) fn columns(
        self,
        task: &Task,
        scores: &Column,
        targets: &Column,
    ) -> Result<Vec<Column>> {
        if let Some(device) = scores.away() {
            let scores = scores.to_tensor(&device)?.reshape([targets.len(), task.classes]);
            return Ok(self.on_device(task, scores, targets.to_labels(&device)?));
        }
        let (scores, targets) = (scores.to_data()?, targets.clone().read()?);
        Ok(match scores.as_slice::<f32>() {
            Ok(scores) => self.on_host(task, scores, &targets),
            Err(_) => self.on_host(task, &widen(&scores), &targets),
        })
    }

    /// Where the witness is in a staged batch, which has the targets in column 1.
    pub(super) fn witness_column(self) -> usize {
        if matches!(self, Self::Confidence) { 3 } else { 2 }
    }

    fn on_host<T>(self, task: &Task, scores: &[T], targets: &[f64]) -> Vec<Column>
    where
        T: Copy + PartialOrd + Into<f64>,
    {
        let rows = || scores.chunks_exact(task.classes);
        let best: Vec<_> = rows().map(argmax).collect();
        let summarise = |((row, best), &target): ((&[T], &Option<usize>), &f64)| {
            let Some(best) = *best else { return f64::NAN };
            // The screen deals with a target out of range, whatever is computed for it here.
            let target = (target as usize).min(task.classes - 1);
            let scores = row.iter().map(|&score| score.into());
            let value = match self {
                Self::Decision(k) if k > 1 && rank(row, target) < k => target as f64,
                Self::Decision(_) => best as f64,
                Self::Confidence if task.predictions == Predictions::Logits => {
                    scores.map(|score: f64| (score - row[best].into()).exp()).sum::<f64>().recip()
                }
                Self::Confidence => row[best].into(),
                Self::Loss(loss) => loss.multiclass(task, scores, best, target),
            };
            if value.is_nan() { DIVERGED } else { value }
        };
        let mut columns = vec![rows().zip(&best).zip(targets).map(summarise).collect::<Vec<_>>()];
        if matches!(self, Self::Confidence) {
            columns.push(best.iter().map(|best| best.unwrap_or(0) as f64).collect());
        }
        if task.predictions == Predictions::Probabilities {
            let stray =
                |row: &[T]| row.iter().map(|&p| p.into()).find(|p| !(0.0..=1.0).contains(p));
            columns.push(rows().map(|row| stray(row).unwrap_or(0.0)).collect());
        }
        columns.into_iter().map(Column::from).collect()
    }

    fn on_device(self, task: &Task, scores: Tensor<2>, targets: Tensor<1, Int>) -> Vec<Column> {
        let float = |labels: Tensor<2, Int>| labels.cast(FloatDType::from(scores.dtype()));
        let best = || float(scores.clone().argmax(1));
        let against = || against_classes(targets.clone(), task.classes);
        let hot = || {
            let (classes, targets) = against();
            classes.equal(targets)
        };
        let value = match self {
            Self::Decision(1) => best(),
            Self::Decision(k) => {
                let (classes, labels) = against();
                let own = pick(scores.clone(), hot()).expand(scores.dims());
                let tied_before = scores.clone().equal(own.clone()) & classes.lower(labels);
                let rank = (scores.clone().greater(own) | tied_before).int().sum_dim(1);
                let target = float(targets.clone().unsqueeze_dim(1));
                best().mask_where(rank.lower_scalar(k as i64), target)
            }
            Self::Confidence if task.predictions == Predictions::Logits => {
                log_softmax(scores.clone()).max_dim(1).exp()
            }
            Self::Confidence => scores.clone().max_dim(1),
            Self::Loss(loss) => loss.multiclass_on_graph(task, scores.clone(), hot()),
        };
        let mut columns = vec![mark_diverged(value, scores.clone().is_nan().any_dim(1))];
        if matches!(self, Self::Confidence) {
            columns.push(best());
        }
        if task.predictions == Predictions::Probabilities {
            let least = scores.clone().min_dim(1);
            columns
                .push(scores.clone().max_dim(1).mask_where(least.clone().lower_scalar(0), least));
        }
        columns.into_iter().map(Column::from).collect()
    }
}

/// The class indices and the targets, both as `[rows, classes]`. Comparing the two stands in for
/// `one_hot`, which reads values, and for `gather`, which a target out of range would derail.
pub(super) fn against_classes(
    targets: Tensor<1, Int>,
    classes: usize,
) -> (Tensor<2, Int>, Tensor<2, Int>) {
    let dims = [targets.dims()[0], classes];
    let indices = Tensor::arange(0..classes as i64, (&targets.device(), targets.dtype()));
    (indices.unsqueeze_dim::<2>(0).expand(dims), targets.unsqueeze_dim::<2>(1).expand(dims))
}

/// Each row's entry at which `hot` is set.
pub(super) fn pick(table: Tensor<2>, hot: Tensor<2, Bool>) -> Tensor<2> {
    table.mask_fill(!hot, 0).sum_dim(1)
}

/// The first index of the greatest value, or `None` if there is a NaN.
#[inline]
fn argmax<T: Copy + PartialOrd>(row: &[T]) -> Option<usize> {
    // Independent lanes without branches let the compiler use vector instructions in both passes.
    const LANES: usize = 8;
    let larger = |a: T, b: T| if a > b { a } else { b };
    let (chunks, rest) = row.as_chunks::<LANES>();
    let mut tops = [row[0]; LANES];
    for chunk in chunks {
        tops = std::array::from_fn(|lane| larger(tops[lane], chunk[lane]));
    }
    let top = tops.iter().chain(rest).fold(row[0], |top, &value| larger(top, value));
    let clean = row.iter().fold(true, |clean, value| clean & value.partial_cmp(value).is_some());
    let holds_top =
        |chunk: &[T; LANES]| chunk.iter().fold(false, |any, &value| any | (value == top));
    let start = LANES * chunks.iter().position(holds_top).unwrap_or(chunks.len());
    row[start..].iter().position(|&value| value == top).map(|at| start + at).filter(|_| clean)
}

/// How many classes come before `class`, when equal scores rank by index.
fn rank<T: Copy + PartialOrd>(row: &[T], class: usize) -> usize {
    let own = row[class];
    let before = row[..class].iter().filter(|&&score| score >= own).count();
    before + row[class..].iter().filter(|&&score| score > own).count()
}
