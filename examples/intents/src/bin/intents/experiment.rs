//! Training on some intents, and testing on others.

use anyhow::{Result, ensure};
use reburn::meta::tasks::task_seed;
use reburn::meta::{MetaModel, Method, Tasks, Trainer};
use reburn_examples::{fit_until_interrupted, require_memory, say};
use reburn_intents::{Accuracy, Adapters, Episodes, FewShot, Pretrained, Split};
use serde_json::{Value, json};

use crate::Labelled;
use crate::args::{Args, Unseen};
use crate::record::Record;

/// The trained meta-model, and the results for `--json`.
pub fn run(
    args: &Args,
    model: &Pretrained,
    data: &Labelled,
    untrained: MetaModel<Adapters>,
) -> Result<(MetaModel<Adapters>, Value)> {
    let Args { common, training, rank, .. } = args;
    let (ways, shots, recipe) = (usize::from(args.ways), args.shots.get(), args.recipe());
    let Split { train, validation, test } = Split::new(&data.table, ways)?;
    let counts =
        json!({ "train": train.len(), "validation": validation.len(), "test": test.len() });
    let (split, unseen) = match args.report_on {
        Unseen::Validation => ("validation", &validation),
        Unseen::Test => ("test", &test),
    };
    ensure!(!unseen.is_empty(), "there are too few intents to validate on; use --report-on test");

    let (test_tasks, test_queries) = (training.test_tasks.get(), args.test_queries.get());
    let task @ [train_ways, _, queries] = args.training_task(train.len());
    let seen = Episodes::new(&train, task, task_seed(common.seed, 0, 0))?;
    let unseen = Episodes::new(unseen, [ways, shots, test_queries], task_seed(common.seed, 0, 1))?;
    // A sentence takes an id and a mask for each place of a row.
    let sentence = 2 * model.limit() * size_of::<i64>();
    require_memory("--tasks", &[&[recipe.tasks, train_ways, shots + queries, sentence]])?;
    let example = size_of::<(usize, usize)>();
    require_memory("--test-tasks", &[&[test_tasks, ways, shots + test_queries, example]])?;
    say!(
        "Intents: {} to train, {} to validate, {} to test.",
        train.len(),
        validation.len(),
        test.len()
    )?;

    let label = format!(
        "intents train-ways={train_ways} shots={shots} queries={queries} rank={rank} intents={} \
         data={:08x} model={:08x}",
        train.len(),
        fingerprint(data),
        model.fingerprint()
    );
    let mut config = training.trainer(common, recipe, &training.folder("intents")?, &label);
    if args.record {
        config = config.with_log_interval(1);
    }
    let (few_shot, mut record) = (args.few_shot(model, train_ways)?, Record::default());
    let trainer = Trainer::new(few_shot.learner(), config);
    let trained = fit_until_interrupted(&trainer, untrained.clone(), |step, _| {
        let numbers = step * recipe.tasks..(step + 1) * recipe.tasks;
        let episodes: Vec<_> = numbers.map(|number| seen.get(number)).collect();
        if args.record {
            record.begin_step(&episodes);
        }
        let tasks = episodes.iter().map(|episode| few_shot.task(&data.tokens, episode));
        Ok(tasks.reduce(Tasks::chain).expect("a step has a task"))
    })?;

    let episodes: Vec<_> = (0..test_tasks).map(|number| unseen.get(number)).collect();
    let plain = FewShot::new(model, Method::ProtoNet, recipe, ways)?;
    let before = plain.accuracy(&untrained, &data.tokens, &episodes)?;
    let after = args.few_shot(model, ways)?.accuracy(&trained.meta, &data.tokens, &episodes)?;
    say!(
        "{}, {ways}-way {shots}-shot, on {test_tasks} tasks of {split} intents: {}, from {} untrained",
        training.algorithm,
        percent(after),
        percent(before)
    )?;
    let mut results = json!({
        "accuracy": after.mean, "ci95": after.ci95, "accuracy_untrained": before.mean,
        "algorithm": training.algorithm.name(), "ways": ways, "shots": shots,
        "test_tasks": test_tasks, "report_on": split, "intents": counts,
        "steps": trained.steps, "resumed_from": trained.resumed_from,
    });
    if args.record {
        results["record"] = record.finish(model, data, &untrained.model, &trained.history)?;
    }
    Ok((trained.meta, results))
}

/// A checksum of all that training reads of the data.
fn fingerprint(Labelled { table, tokens }: &Labelled) -> u32 {
    let mut checksum = crc32fast::Hasher::new();
    for (&label, tokens) in table.labels.iter().zip(tokens) {
        let numbers = [label as u32, tokens.ids().len() as u32];
        numbers
            .iter()
            .chain(tokens.ids())
            .for_each(|number| checksum.update(&number.to_le_bytes()));
    }
    checksum.finalize()
}

fn percent(Accuracy { mean, ci95 }: Accuracy) -> String {
    let interval = ci95.map_or(String::new(), |half| format!(" ± {:.2}", 100.0 * half));
    format!("{:.2}{interval}%", 100.0 * mean)
}
