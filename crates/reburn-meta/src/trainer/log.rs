//! A run's record of its losses.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::validation::Values;
use crate::Score;

/// One line of `log.jsonl`, which also has `"version": 1`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// How many steps have been taken.
    pub step: usize,
    /// The mean outer loss since the previous entry.
    pub loss: f64,
    /// The outer rate of the last step.
    pub learning_rate: f64,
    /// The score on the validation tasks after adaptation, if this step measured it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub validation: Option<Score>,
    /// The trainer's [metrics](super::Trainer::with_metrics) on the validation tasks, if this step
    /// measured them and the loss was finite. A value that is undefined or not finite is
    /// `None`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, Option<f64>>,
}

impl LogEntry {
    pub(super) fn line(&self) -> String {
        #[derive(Serialize)]
        struct Line<'a> {
            version: u32,
            #[serde(flatten)]
            entry: &'a LogEntry,
        }
        serde_json::to_string(&Line { version: 1, entry: self }).expect("an entry is plain data")
            + "\n"
    }
}

/// The log so far. It is part of a checkpoint, so a resumed run's log has no gap or repeat.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Journal {
    pub step: usize,
    /// The sum of the losses since the last entry.
    unlogged_loss: f64,
    pub history: Vec<LogEntry>,
}

impl Journal {
    pub fn record(&mut self, loss: f64) {
        self.step += 1;
        self.unlogged_loss += loss;
    }

    /// Sums up the steps since the last entry, of which there must be one.
    pub fn close_entry(
        &mut self,
        learning_rate: f64,
        measured: Option<(Score, Values)>,
    ) -> &LogEntry {
        let steps = self.step - self.history.last().map_or(0, |entry| entry.step);
        let loss = std::mem::take(&mut self.unlogged_loss) / steps as f64;
        let (validation, metrics) = measured.unzip();
        let metrics = metrics.unwrap_or_default();
        self.history.push(LogEntry { step: self.step, loss, learning_rate, validation, metrics });
        &self.history[self.history.len() - 1]
    }

    /// The journal as it was at a step that has an entry.
    pub fn up_to(&self, step: usize) -> Self {
        let history = self.history.iter().filter(|entry| entry.step <= step).cloned().collect();
        Self { step, unlogged_loss: 0.0, history }
    }
}
