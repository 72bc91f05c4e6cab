//! What can't fit is refused before it is allocated.

use burn::data::dataset::InMemDataset;
use burn::module::ParamGroup;
use burn::nn::{Embedding, EmbeddingConfig, Linear, LinearConfig};
use burn::prelude::*;
use reburn_diff::Settings;
use reburn_meta::tasks::{Classes, EpisodesConfig};
use reburn_meta::{AlgorithmConfig, Method, Objective};
use reburn_test_support::flex;

use crate::common::*;

#[derive(Module, Debug)]
struct Tagger {
    words: Embedding,
    head: Linear,
}

#[test]
fn meta_curvature_names_the_tensor_that_is_too_long() {
    let (words, head) = (EmbeddingConfig::new(30_000, 2), LinearConfig::new(2, 3));
    let model = Tagger { words: words.init(&flex()), head: head.init(&flex()) };
    let init = |config: AlgorithmConfig| {
        let forward = |model: &Tagger, words: Tensor<2, Int>| {
            model.head.forward(model.words.forward(words).mean_dim(1).squeeze_dim(1))
        };
        let learner = config.init(Objective::classification(3, forward))?;
        learner.with_settings(Settings::new().with_memory_limit(6_000_000_000)).init(model.clone())
    };
    let config = AlgorithmConfig::new(Method::MetaCurvature, 0.1);
    assert_mentions(init(config.clone()).unwrap_err(), &["14.4 GB", "words.weight", "with_group"]);
    let meta = init(config.with_group(ParamGroup::from_predicate("head"))).unwrap();
    assert_eq!(flat(&meta.learned).len(), 2 * 2 + 3 * 3 + 3);
}

#[test]
fn too_many_steps_are_refused() {
    let (objective, tasks) = toy();
    for steps in [1 << 50, usize::MAX] {
        let config = AlgorithmConfig::new(Method::MamlPlusPlus, 0.1).with_steps(steps);
        let refusal = config.init(objective.clone()).unwrap().init(weight(1.0));
        assert_mentions(refusal.unwrap_err(), &["inner steps", "memory"]);

        let learner = AlgorithmConfig::new(Method::Maml, 0.1).init(objective.clone()).unwrap();
        let refusal = learner.evaluate(&learner.init(weight(1.0)).unwrap(), &tasks, steps);
        assert_mentions(refusal.unwrap_err(), &["adaptation steps", "memory"]);
    }
}

#[test]
fn too_many_episodes_are_refused() {
    let dataset = InMemDataset::new((0..4).map(|index| (index % 2, [0.0_f32; 3])).collect());
    let classes =
        Classes::from_dataset(&dataset, |(label, values)| (label, values.into())).unwrap();
    let episodes = EpisodesConfig::new(2, 1).init::<2>(&classes, &flex()).unwrap();
    for count in [1 << 50, usize::MAX] {
        assert_mentions(episodes.try_batch(0, count).unwrap_err(), &["[4, 3]", "memory"]);
    }
    assert_mentions(episodes.try_batch(0, 0).unwrap_err(), &["count of tasks is 0"]);
}
