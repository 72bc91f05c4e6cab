//! The flags.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, ValueEnum, value_parser};
use reburn::meta::Method;
use reburn_examples::{CommonArgs, Recipe, TrainingArgs};
use reburn_intents::{Columns, FewShot, Pretrained};

/// Meta-learns to tell unseen intents apart from a sentence or a few of each, by training low-rank
/// adapters on a pretrained text encoder.
#[derive(Parser)]
#[command(
    name = "intents",
    mut_arg("algorithm", |arg| arg.default_value("protonet").value_parser(method())),
    // These belong to algorithms that this program lacks.
    mut_arg("damping", |arg| arg.hide(true)),
    mut_arg("minibatches", |arg| arg.hide(true))
)]
pub struct Args {
    /// A CSV file of sentences and their intents, to train and test on
    #[arg(long, value_name = "FILE", required_unless_present = "checkpoint")]
    pub data: Option<PathBuf>,
    #[command(flatten)]
    pub columns: Columns,
    /// A BERT encoder's config.json, tokenizer.json and model.safetensors [default: download
    /// sentence-transformers/all-MiniLM-L6-v2]
    #[arg(long, value_name = "FOLDER")]
    pub model: Option<PathBuf>,
    /// A text file of sentences to classify after training, one on each line
    #[arg(long, value_name = "FILE", requires = "examples")]
    pub classify: Option<PathBuf>,
    /// A CSV file with a sentence or a few of each intent that --classify may answer
    #[arg(long, value_name = "FILE", requires = "classify")]
    pub examples: Option<PathBuf>,
    /// Classify with an earlier run's checkpoint.bpk, and train nothing
    #[arg(long, value_name = "FILE", requires = "classify", conflicts_with = "data")]
    pub checkpoint: Option<PathBuf>,
    #[command(flatten)]
    pub common: CommonArgs<300>,
    /// The intents in a test task
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(2..))]
    pub ways: u16,
    /// The intents in a training task, if there are that many [default: 20, or --ways for maml]
    #[arg(long, value_parser = value_parser!(u16).range(2..))]
    train_ways: Option<u16>,
    /// The labelled sentences of each intent in a task
    #[arg(long, default_value = "1")]
    pub shots: NonZeroUsize,
    /// The sentences of each intent that a training task scores [default: 1, or 3 for maml]
    #[arg(long)]
    queries: Option<NonZeroUsize>,
    /// The same for a test task
    #[arg(long, default_value = "5")]
    pub test_queries: NonZeroUsize,
    /// The rank of the adapters
    #[arg(long, default_value_t = 8)]
    pub rank: usize,
    /// The intents to report on. Choose settings on the validation ones
    #[arg(long, value_enum, default_value = "test")]
    pub report_on: Unseen,
    /// Add to --json what another library needs to repeat the training and compare with it
    #[arg(long, requires = "json", conflicts_with_all = ["resume", "checkpoint"])]
    pub record: bool,
    #[command(flatten)]
    pub training: TrainingArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Unseen {
    Validation,
    Test,
}

impl Args {
    pub fn recipe(&self) -> Recipe {
        self.training.recipe(FewShot::recipe(self.training.algorithm))
    }

    pub fn few_shot<'a>(&self, model: &'a Pretrained, ways: usize) -> Result<FewShot<'a>> {
        FewShot::new(model, self.training.algorithm, self.recipe(), ways)
    }

    /// The ways, shots and queries of a training task, given how many intents there are for it.
    pub fn training_task(&self, intents: usize) -> [usize; 3] {
        // Among few intents the encoder is seldom wrong, and has little to learn. But under MAML a
        // labelled sentence costs several times what a query does.
        let (ways, queries) =
            if self.training.algorithm == Method::Maml { (self.ways, 3) } else { (20, 1) };
        let ways = usize::from(self.train_ways.unwrap_or(ways)).min(intents);
        [ways, self.shots.get(), self.queries.map_or(queries, usize::from)]
    }
}

fn method() -> impl TypedValueParser<Value = Method> {
    PossibleValuesParser::new(FewShot::METHODS.map(Method::name)).try_map(|name| name.parse())
}
