//! Draws N-way K-shot tasks from classes.

use std::ops::RangeInclusive;

use burn::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::draw::Pick;
use super::error::{require_nonzero, require_room};
use super::{Classes, TasksError};
use crate::error::or_panic;
use crate::{Error, Examples, Tasks};

/// The form of a classification task.
#[derive(Clone, Debug)]
pub struct EpisodesConfig {
    pub(super) ways: RangeInclusive<usize>,
    pub(super) shots: RangeInclusive<usize>,
    pub(super) queries: usize,
    pub(super) rotations: bool,
    pub(super) seed: u64,
}

impl EpisodesConfig {
    /// Tasks of `ways` classes, with `shots` examples of each to adapt on and as many to score.
    pub fn new(ways: usize, shots: usize) -> Self {
        Self::ranges(ways..=ways, shots..=shots)
    }

    /// Tasks that each draw their number of ways and of shots, uniformly. A class has as many queries as
    /// the most shots.
    ///
    /// They are [padded](Tasks::padded) to the largest size, so they share one program, and each costs
    /// as much as the largest. A model with a head of its own needs
    /// [`with_varying_ways`](crate::Objective::with_varying_ways).
    ///
    /// ```
    /// use burn::{data::dataset::InMemDataset, prelude::*};
    /// use reburn_meta::tasks::{Classes, EpisodesConfig};
    ///
    /// let dataset = InMemDataset::new((0..60).map(|i| (i % 10, [i as f32])).collect());
    /// let classes = Classes::from_dataset(&dataset, |(label, features)| (label, features.into()))?;
    /// let episodes = EpisodesConfig::ranges(2..=10, 1..=5).with_queries(1).init::<2>(&classes, &Device::flex())?;
    /// let tasks = episodes.batch(0, 20);
    /// assert!((1..20).any(|i| tasks.get(i).support.0.dims() != tasks.get(0).support.0.dims()));
    /// # Ok::<(), reburn_meta::tasks::TasksError>(())
    /// ```
    pub fn ranges(ways: RangeInclusive<usize>, shots: RangeInclusive<usize>) -> Self {
        Self { ways, queries: *shots.end(), shots, rotations: false, seed: 0 }
    }

    /// Sets how many examples of each class the query set has.
    #[must_use]
    pub fn with_queries(self, queries: usize) -> Self {
        Self { queries, ..self }
    }

    /// Makes four classes of each, by quarter turns of the examples' last two axes.
    ///
    /// They stay on their original's side of a split. No task holds two turns of one class, since a
    /// symmetric one could not be told from itself.
    #[must_use]
    pub fn with_rotations(self, rotations: bool) -> Self {
        Self { rotations, ..self }
    }

    /// Sets the seed, which is 0 by default.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Checks that `classes` can fill such tasks. `D` is the rank of a set of examples: 4 for
    /// images.
    ///
    /// # Errors
    ///
    /// If a count is zero, a range is empty, there are too few classes, a class has too few examples,
    /// `D` does not fit the examples, or rotations are on and they are not square.
    pub fn init<const D: usize>(
        &self,
        classes: &Classes,
        device: &Device,
    ) -> Result<Episodes<D>, TasksError> {
        self.check(classes)?;
        classes.require_rank(D)?;
        let shape = classes.shape().to_vec();
        if self.rotations && !matches!(shape[..], [.., height, width] if height == width) {
            return Err(TasksError::NotSquare { shape });
        }
        let device = device.clone().without_autodiff();
        Ok(Episodes { config: self.clone(), classes: classes.clone(), device })
    }

    /// Whether the classes can fill the largest task.
    pub(super) fn check<I>(&self, classes: &Classes<I>) -> Result<(), TasksError> {
        let Self { ways, shots, queries, .. } = self;
        if let Some((name, range)) =
            [("ways", ways), ("shots", shots)].into_iter().find(|(_, range)| range.is_empty())
        {
            let problem =
                format!("the range of {name}, {range:?}, is empty; put the lower end first");
            return Err(TasksError::Unfit { problem });
        }
        require_nonzero(&[
            ("ways", *ways.start()),
            ("shots", *shots.start()),
            ("queries", *queries),
        ])?;
        classes.require(*ways.end(), "each task")?;
        let needed = shots.end().saturating_add(*queries);
        classes.iter().find(|(_, found)| *found < needed).map_or(Ok(()), |(class, found)| {
            Err(TasksError::TooFewExamples { class: class.to_owned(), needed, found })
        })
    }
}

/// An endless, indexed supply of classification tasks, made by [`EpisodesConfig::init`].
///
/// Each task draws distinct classes and labels them `0..ways` in a random order. Its support and
/// query sets share no example.
#[derive(Clone, Debug)]
pub struct Episodes<const D: usize> {
    config: EpisodesConfig,
    classes: Classes,
    device: Device,
}

impl<const D: usize> Episodes<D> {
    /// The first `count` tasks of batch `step`: the same on every call, whatever came before. The
    /// tensors have the device's default types and are off burn's tape. `S` is inferred.
    ///
    /// # Shapes
    ///
    /// For each task, inputs are `[ways · shots, ..]` and `[ways · queries, ..]`, grouped by label.
    ///
    /// # Panics
    ///
    /// Where [`try_batch`](Self::try_batch) fails.
    #[track_caller]
    pub fn batch<const S: usize>(
        &self,
        step: usize,
        count: usize,
    ) -> Tasks<Tensor<D>, Tensor<1, Int>>
    where
        Tensor<D>: Examples<Stacked = Tensor<S>>,
    {
        or_panic(self.try_batch(step, count).map_err(Error::from))
    }

    /// Like [`batch`](Self::batch).
    ///
    /// # Errors
    ///
    /// If `count` is zero, or the tasks would be past the memory limit.
    pub fn try_batch<const S: usize>(
        &self,
        step: usize,
        count: usize,
    ) -> Result<Tasks<Tensor<D>, Tensor<1, Int>>, TasksError>
    where
        Tensor<D>: Examples<Stacked = Tensor<S>>,
    {
        let (shape, [shots, queries]) = (self.classes.shape(), self.config.rows());
        require_room("tasks", count, &[&[shots + queries], shape].concat(), size_of::<f32>())?;
        let draw = self.config.draw(&self.classes, step, count)?;
        let (size, side) = (shape.iter().product::<usize>(), shape.last().copied().unwrap_or(1));
        let inputs = |picks: &Vec<Pick>| {
            let mut values = Vec::with_capacity(picks.len() * size);
            for &Pick { class, example, turns, .. } in picks {
                self.classes.classes[class].examples[example].append_to(&mut values, turns, side);
            }
            let data = TensorData::new(values, [&[picks.len()], shape].concat());
            Tensor::<D>::from_data(data, &self.device)
        };
        let inputs = draw.sets.each_ref().map(inputs);
        Ok(draw.tasks(inputs, &self.device))
    }
}

/// A seed for one task of one step, unrelated to that of any other task, step or run. Task
/// generators of your own need one to resume exactly.
///
/// # Examples
///
/// ```
/// use reburn_meta::tasks::task_seed;
///
/// // Unlike `seed + step`, neighbouring runs do not see each other's tasks.
/// assert_ne!(task_seed(0, 1, 0), task_seed(1, 0, 0));
/// ```
pub fn task_seed(seed: u64, step: usize, task: usize) -> u64 {
    [seed, step as u64, task as u64]
        .into_iter()
        .fold(0, |mixed, part| Pcg64::seed_from_u64(mixed ^ part).random())
}
