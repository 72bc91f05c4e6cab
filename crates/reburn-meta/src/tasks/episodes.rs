//! Draws N-way K-shot tasks from classes.

use burn::prelude::*;
use rand::seq::index;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::error::{require_nonzero, require_room};
use super::{Classes, TasksError};
use crate::error::or_panic;
use crate::{Error, Examples, Tasks};

/// The form of a classification task.
#[derive(Clone, Debug)]
pub struct EpisodesConfig {
    ways: usize,
    shots: usize,
    queries: usize,
    rotations: bool,
    seed: u64,
}

impl EpisodesConfig {
    /// Tasks of `ways` classes, with `shots` examples of each to adapt on and as many to score.
    pub fn new(ways: usize, shots: usize) -> Self {
        Self { ways, shots, queries: shots, rotations: false, seed: 0 }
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
    /// If a count is zero, there are too few classes, a class has too few examples, `D` does not
    /// fit the examples, or rotations are on and they are not square.
    pub fn init<const D: usize>(
        &self,
        classes: &Classes,
        device: &Device,
    ) -> Result<Episodes<D>, TasksError> {
        require_nonzero(&[("ways", self.ways), ("shots", self.shots), ("queries", self.queries)])?;
        classes.require(self.ways, "each task")?;
        let needed = self.shots.saturating_add(self.queries);
        if let Some((class, found)) = classes.iter().find(|(_, found)| *found < needed) {
            return Err(TasksError::TooFewExamples { class: class.to_owned(), needed, found });
        }
        classes.require_rank(D)?;
        let shape = classes.shape().to_vec();
        if self.rotations && !matches!(shape[..], [.., height, width] if height == width) {
            return Err(TasksError::NotSquare { shape });
        }
        let device = device.clone().without_autodiff();
        Ok(Episodes { config: self.clone(), classes: classes.clone(), device })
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
        let EpisodesConfig { ways, shots, queries, .. } = self.config;
        require_nonzero(&[("the count of tasks", count)])?;
        let task = [&[ways * (shots + queries)], self.classes.shape()].concat();
        require_room("tasks", count, &task, size_of::<f32>())?;
        let [support, query] = self.draw(step, count);
        let set = |values: Vec<f32>, each: usize| {
            let shape = [&[count, ways * each], self.classes.shape()].concat();
            let labels = (0..count * ways * each).map(|i| (i / each % ways) as i64).collect();
            (
                Tensor::<S>::from_data(TensorData::new(values, shape), &self.device),
                Tensor::<2, Int>::from_data(
                    TensorData::new(labels, [count, ways * each]),
                    &self.device,
                ),
            )
        };
        Ok(Tasks::new(set(support, shots), set(query, queries)))
    }

    /// The values of all the support sets, and of all the query sets.
    fn draw(&self, step: usize, count: usize) -> [Vec<f32>; 2] {
        let EpisodesConfig { ways, shots, queries, rotations, seed } = self.config;
        let size: usize = self.classes.shape().iter().product();
        let side = self.classes.shape().last().copied().unwrap_or(1);
        let mut sets = [shots, queries].map(|each| Vec::with_capacity(count * ways * each * size));
        for task in 0..count {
            let mut rng = Pcg64::seed_from_u64(task_seed(seed, step, task));
            for class in index::sample(&mut rng, self.classes.len(), ways) {
                let examples = &self.classes.classes[class].examples;
                let turns = if rotations { rng.random_range(0..4) } else { 0 };
                let drawn = index::sample(&mut rng, examples.len(), shots + queries);
                for (position, example) in drawn.into_iter().enumerate() {
                    examples[example].append_to(
                        &mut sets[usize::from(position >= shots)],
                        turns,
                        side,
                    );
                }
            }
        }
        sets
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
