//! Meta-learns to tell unseen intents apart from a sentence or a few of each.

mod args;
mod experiment;
mod record;

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use burn::prelude::*;
use clap::Parser;
use reburn::meta::MetaModel;
use reburn_examples::{exit_code, say};
use reburn_intents::{Adapters, Line, Pretrained, Table, Tokens, printable, read_lines};
use serde_json::{Value, json};

use crate::args::Args;

/// A table, and the tokens of its sentences.
struct Labelled {
    table: Table,
    tokens: Vec<Tokens>,
}

/// What `--examples` and `--classify` hold.
struct Request {
    examples: Labelled,
    lines: Vec<Line>,
    tokens: Vec<Tokens>,
}

impl Labelled {
    fn read(path: &Path, args: &Args, model: &Pretrained) -> Result<Self> {
        let table = Table::read(path, &args.columns)?;
        Ok(Self { tokens: model.tokenize_all(&table.lines, path)?, table })
    }
}

impl Request {
    fn read(args: &Args, model: &Pretrained) -> Result<Option<Self>> {
        let (Some(labelled), Some(new)) = (&args.examples, &args.classify) else { return Ok(None) };
        let examples = Labelled::read(labelled, args, model)?;
        ensure!(
            examples.table.intents.len() > 1,
            "{} has only one intent; give examples of two or more",
            labelled.display()
        );
        let lines = read_lines(new)?;
        Ok(Some(Self { examples, tokens: model.tokenize_all(&lines, new)?, lines }))
    }

    /// Prints each line after its intent, and gives the same for `--json`.
    fn answer(&self, args: &Args, model: &Pretrained, meta: &MetaModel<Adapters>) -> Result<Value> {
        let Labelled { table, tokens } = &self.examples;
        let examples = Vec::from_iter(tokens.iter().zip(table.labels.iter().copied()));
        let classifier = args.few_shot(model, table.intents.len())?.classifier(meta, &examples)?;
        let labels = classifier.classify(&Vec::from_iter(&self.tokens))?;
        let answer = |(line, label): (&Line, usize)| {
            let intent = &table.intents[label];
            say!("{}\t{}", printable(intent), printable(&line.text))?;
            Ok(json!({ "text": line.text, "intent": intent }))
        };
        self.lines.iter().zip(labels).map(answer).collect()
    }
}

fn run(args: &Args, device: &Device) -> Result<()> {
    let model = Pretrained::load(args.model.as_deref(), device)?;
    // Every file is read first, so that no training is lost to a mistake in one.
    let data = args.data.as_deref().map(|path| Labelled::read(path, args, &model)).transpose()?;
    let request = Request::read(args, &model)?;

    let started = Instant::now();
    device.seed(args.common.seed);
    let few_shot = args.few_shot(&model, args.ways.into())?;
    let mut meta = few_shot.learner().init(model.adapters(args.rank)?)?;
    let mut results = json!({ "steps": 0 });
    if let Some(checkpoint) = &args.checkpoint {
        meta = meta.load_checkpoint(checkpoint)?;
    }
    if let Some(data) = &data {
        (meta, results) = experiment::run(args, &model, data, meta)?;
    }
    if let Some(request) = request {
        results["predictions"] = request.answer(args, &model, &meta)?;
    }
    args.common.report(started.elapsed().as_secs_f64(), results)
}

fn main() -> ExitCode {
    let args = Args::parse();
    exit_code(args.common.compute.run(|device| run(&args, device)))
}
