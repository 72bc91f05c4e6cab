//! Which intents are for training and which for testing, and the episodes drawn from them.

use anyhow::{Result, bail, ensure};
use burn::prelude::*;
use reburn::meta::Task;
use reburn::meta::tasks::{Classes, EpisodesConfig, TreeEpisodes};

use crate::Table;
use crate::text::excerpt;

/// The shares of the intents to train, validate and test on. They add up to Banking77's number.
const SHARES: [usize; 3] = [40, 12, 25];

/// A table's rows by intent, in three sets that have no intent in common.
#[derive(Clone, Debug)]
pub struct Split {
    /// The intents to train on.
    pub train: Classes<usize>,
    /// Those to choose settings on. There are none if too few would be left for an episode.
    pub validation: Classes<usize>,
    /// Those to report on.
    pub test: Classes<usize>,
}

/// One task. Each example is the position of a row in the table, and its label within the task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Episode {
    /// The labelled examples.
    pub support: Vec<(usize, usize)>,
    /// The examples to classify.
    pub query: Vec<(usize, usize)>,
}

/// An endless, indexed supply of episodes.
pub struct Episodes(TreeEpisodes<Tensor<1, Int>>);

impl Split {
    /// The split depends on the intents' names alone, so that no seed trains on another's test set.
    ///
    /// # Errors
    ///
    /// If there are too few intents to train and test on `ways` each.
    pub fn new(table: &Table, ways: usize) -> Result<Self> {
        let count = table.intents.len();
        ensure!(
            count >= 2 * ways,
            "{ways}-way tasks need {} intents, half to train on and half to test on, but the data \
             has {count}; add intents, or lower --ways",
            2 * ways
        );
        let [_, validation, test] =
            SHARES.map(|share| count * share / SHARES.iter().sum::<usize>());
        let names = table.labels.iter().map(|&label| table.intents[label].clone());
        let (test, rest) = Classes::from_items(names.zip(0..)).split(test.max(ways), 0)?;
        let (validation, train) = rest.split(if validation < ways { 0 } else { validation }, 0)?;
        Ok(Self { train, validation, test })
    }
}

impl Episodes {
    /// Episodes of `ways` of these intents, each with so many `shots` and `queries`.
    ///
    /// # Errors
    ///
    /// If there are too few intents for an episode, or one has too few examples.
    pub fn new(
        intents: &Classes<usize>,
        [ways, shots, queries]: [usize; 3],
        seed: u64,
    ) -> Result<Self> {
        let needed = shots.saturating_add(queries);
        if let Some((intent, found)) = intents.iter().find(|&(_, found)| found < needed) {
            bail!(
                "the intent {} has too few examples: {found}, where a task takes {needed}; add \
                 some, delete its rows, or lower --shots, --queries and --test-queries",
                excerpt(intent)
            );
        }
        // Only rows are drawn. How to pack their sentences depends on what reads them.
        let rows = |rows: &[&usize]| {
            let rows: Vec<_> = rows.iter().map(|&&row| row as i64).collect();
            Tensor::<1, Int>::from_ints(&rows[..], &Device::flex())
        };
        let config = EpisodesConfig::new(ways, shots).with_queries(queries).with_seed(seed);
        Ok(Self(config.init_with(intents, rows)?))
    }

    /// The same episode on every call.
    pub fn get(&self, number: usize) -> Episode {
        let Task { support, query } = self.0.batch(number, 1).get(0);
        let [support, query] = [support, query].map(|(rows, labels)| {
            let [rows, labels] = [rows, labels].map(Tensor::into_data);
            let pairs = rows.iter::<i64>().zip(labels.iter::<i64>());
            pairs.map(|(row, label)| (row as usize, label as usize)).collect()
        });
        Episode { support, query }
    }
}

impl Episode {
    /// The rows of the support set, then those of the queries.
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.support.iter().chain(&self.query).map(|&(row, _)| row)
    }
}
