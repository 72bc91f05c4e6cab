//! `--record`: a run's start, sentences, losses and times, for another library to compare with.

use std::time::Instant;

use anyhow::Result;
use reburn::diff::tree;
use reburn::meta::LogEntry;
use reburn_examples::values;
use reburn_intents::{Adapters, Episode, Pretrained};
use serde_json::{Value, json};

use crate::Labelled;

/// How many sentences' embeddings are given. They are spread over all lengths, from the longest.
const EMBEDDED: usize = 100;

/// When each step began, and its episodes.
#[derive(Default)]
pub struct Record(Vec<(Instant, Vec<Episode>)>);

impl Record {
    pub fn begin_step(&mut self, episodes: &[Episode]) {
        self.0.push((Instant::now(), episodes.to_vec()));
    }

    /// `log` has an entry for each step. A step lasts until the next begins, so the last is left out.
    pub fn finish(
        self,
        model: &Pretrained,
        Labelled { table, tokens }: &Labelled,
        start: &Adapters,
        log: &[LogEntry],
    ) -> Result<Value> {
        let text = |row: usize| &table.lines[row].text;
        let set = |examples: &[(usize, usize)]| -> Value {
            examples.iter().map(|&(row, label)| json!([text(row), label])).collect()
        };
        let steps = self.0.array_windows().zip(log).map(|([(began, episodes), (ended, _)], entry)| {
            let tasks = episodes.iter().map(|Episode { support, query }| {
                json!({ "support": set(support), "query": set(query) })
            });
            json!({
                "tasks": Value::from_iter(tasks), "loss": entry.loss,
                "learning_rate": entry.learning_rate, "seconds": (*ended - *began).as_secs_f64(),
            })
        });

        let mut rows = Vec::from_iter(0..tokens.len());
        rows.sort_by_key(|&row| tokens[row].ids().len());
        let rows = rows.into_iter().rev().step_by(tokens.len().div_ceil(EMBEDDED));
        let (texts, sentences): (Vec<_>, Vec<_>) =
            rows.map(|row| (text(row), &tokens[row])).unzip();
        Ok(json!({
            "adapters": Value::from_iter(tree::leaves(start).into_iter().map(values)),
            "steps": Value::from_iter(steps),
            "sentences": texts,
            "embeddings": model.embed(start, &sentences)?,
        }))
    }
}
