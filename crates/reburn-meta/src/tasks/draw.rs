//! Choosing the examples of a batch of episodes, whatever they hold.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use burn::prelude::*;
use rand::seq::index;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::error::{require_nonzero, require_room};
use super::{Classes, EpisodesConfig, TasksError, task_seed};
use crate::batch::Stack;
use crate::error::or_panic;
use crate::objective::Census;
use crate::{ExampleTree, Tasks};

/// One row of a set.
#[derive(Clone, Copy)]
pub(super) struct Pick {
    pub class: usize,
    pub example: usize,
    pub turns: u8,
    label: i64,
}

/// The examples of some tasks.
pub(super) struct Draw<'a> {
    config: &'a EpisodesConfig,
    /// The rows of all the support sets, and of all the query sets, padding included.
    pub sets: [Vec<Pick>; 2],
    sizes: Vec<[usize; 2]>,
    census: Vec<Census>,
}

impl EpisodesConfig {
    /// The rows of the largest support set and query set.
    pub(super) fn rows(&self) -> [usize; 2] {
        [self.shots.end(), &self.queries].map(|each| self.ways.end() * each)
    }

    /// The first `count` tasks of batch `step`.
    pub(super) fn draw<I>(
        &self,
        classes: &Classes<I>,
        step: usize,
        count: usize,
    ) -> Result<Draw<'_>, TasksError> {
        let rows = self.rows();
        require_nonzero(&[("the count of tasks", count)])?;
        require_room("tasks", count, &[rows[0] + rows[1]], size_of::<Pick>())?;
        let sets = rows.map(|rows| Vec::with_capacity(count * rows));
        let mut draw = Draw { config: self, sets, sizes: Vec::new(), census: Vec::new() };
        for task in 0..count {
            let mut rng = Pcg64::seed_from_u64(task_seed(self.seed, step, task));
            let [ways, shots] = [&self.ways, &self.shots].map(|range| within(range, &mut rng));
            for (class, label) in index::sample(&mut rng, classes.len(), ways).into_iter().zip(0..)
            {
                let turns = if self.rotations { rng.random_range(0..4) } else { 0 };
                let examples = classes.classes[class].examples.len();
                let drawn = index::sample(&mut rng, examples, shots + self.queries);
                for (position, example) in drawn.into_iter().enumerate() {
                    let pick = Pick { class, example, turns, label };
                    draw.sets[usize::from(position >= shots)].push(pick);
                }
            }
            for (set, rows) in draw.sets.iter_mut().zip(rows) {
                set.resize((task + 1) * rows, set[set.len() - 1]);
            }
            draw.sizes.push([ways * shots, ways * self.queries]);
            draw.census.push(Census::of(&(0..ways as i64).collect::<Vec<_>>(), &[]));
        }
        Ok(draw)
    }
}

impl Draw<'_> {
    /// The tasks, given an input for each row of the two [`sets`](Self::sets).
    pub fn tasks<X: ExampleTree>(
        self,
        [support, query]: [X; 2],
        device: &Device,
    ) -> Tasks<X, Tensor<1, Int>> {
        let labels = |set: usize| {
            let labels: Vec<_> = self.sets[set].iter().map(|pick| pick.label).collect();
            Tensor::<1, Int>::from_data(&labels[..], device)
        };
        let sets = [(support, labels(0)), (query, labels(1))];
        let stack = or_panic(Stack::split(sets, self.sizes.len()));
        let EpisodesConfig { ways, shots, .. } = self.config;
        Tasks::of(Stack {
            sizes: (varies(ways) || varies(shots)).then_some(self.sizes),
            census: OnceLock::from(self.census),
            most_ways: varies(ways).then(|| *ways.end()),
            ..stack
        })
    }
}

fn varies(range: &RangeInclusive<usize>) -> bool {
    range.start() != range.end()
}

/// A range of one number takes nothing from the generator.
fn within(range: &RangeInclusive<usize>, rng: &mut Pcg64) -> usize {
    if varies(range) { rng.random_range(range.clone()) } else { *range.start() }
}
