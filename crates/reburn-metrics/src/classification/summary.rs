//! Shrinks each row of multiclass scores to the few numbers that a statistic needs.
//!
//! On a GPU this runs there, so that a vocabulary's worth of logits never travels to the host.

use burn::prelude::*;
use burn::tensor::FloatDType;
use rayon::prelude::*;

use super::loss::Loss;
use super::softmax::{argmaxes, rest_of_softmax};
use super::task::{Predictions, Task};
use crate::Result;
use crate::engine::screen::{DIVERGED, mark_diverged};
use crate::graph::log_softmax;
use crate::input::Column;
use crate::input::column::widen;

/// The host copies about so many scores at a time out of their tensor. They then stay in a core's
/// cache for every pass, and a large batch takes no second buffer of its size.
const PIECE: usize = 1 << 16;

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
        let (targets, classes) = (targets.clone().read()?, task.classes);
        let rows = (PIECE / classes).max(1);
        let piece = |(at, targets): (usize, &[f64])| -> Result<Vec<Vec<f64>>> {
            let start = at * rows * classes;
            let scores = scores.part(start..start + targets.len() * classes)?;
            Ok(match scores.as_slice::<f32>() {
                Ok(scores) => self.on_host(task, scores, targets),
                Err(_) => self.on_host(task, &widen(&scores), targets),
            })
        };
        if targets.len() <= rows {
            return Ok(piece((0, &targets))?.into_iter().map(Column::from).collect());
        }
        let pieces: Vec<_> =
            targets.par_chunks(rows).enumerate().map(piece).collect::<Result<_>>()?;
        let whole =
            |column| pieces.iter().flat_map(|piece| &piece[column]).copied().collect::<Vec<f64>>();
        Ok((0..pieces[0].len()).map(|column| whole(column).into()).collect())
    }

    /// Where the witness is in a staged batch, which has the targets in column 1.
    pub(super) fn witness_column(self) -> usize {
        if matches!(self, Self::Confidence) { 3 } else { 2 }
    }

    fn on_host<T>(self, task: &Task, scores: &[T], targets: &[f64]) -> Vec<Vec<f64>>
    where
        T: Copy + PartialOrd + Into<f64>,
    {
        let rows = || scores.chunks_exact(task.classes);
        let best = argmaxes(scores, task.classes);
        let summarise = |((row, best), &target): ((&[T], &Option<usize>), &f64)| {
            let Some(best) = *best else { return f64::NAN };
            // The screen deals with a target out of range, whatever is computed for it here.
            let target = (target as usize).min(task.classes - 1);
            let value = match self {
                Self::Decision(k) if k > 1 && rank(row, target) < k => target as f64,
                Self::Decision(_) => best as f64,
                Self::Confidence if task.predictions == Predictions::Logits => {
                    let top: f64 = row[best].into();
                    if top.is_finite() {
                        (1.0 + rest_of_softmax(row, best)).recip()
                    } else {
                        f64::NAN
                    }
                }
                Self::Confidence => row[best].into(),
                Self::Loss(loss) => loss.multiclass(task, row, best, target),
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
        columns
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

/// How many classes come before `class`, when equal scores rank by index.
fn rank<T: Copy + PartialOrd>(row: &[T], class: usize) -> usize {
    let own = row[class];
    let before = row[..class].iter().filter(|&&score| score >= own).count();
    before + row[class..].iter().filter(|&&score| score > own).count()
}
