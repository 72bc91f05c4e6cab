//! Meta-gradients against PyTorch's, episodes, and scores.

use std::collections::BTreeSet;

use burn::prelude::*;
use reburn::diff::tree;
use reburn::meta::{MetaModel, Method};
use reburn_examples::Recipe;
use reburn_intents::{Adapters, Episode, Episodes, FewShot, Line, Pretrained, Split, Table};
use reburn_test_support::{assert_close, backends, flex, values};

use crate::program::{number, numbers};
use crate::tiny::{self, FIXTURE, noise};

/// The fixture's settings and adapters.
fn set_up<'a>(
    model: &'a Pretrained,
    method: Method,
    device: &Device,
) -> (FewShot<'a>, MetaModel<Adapters>) {
    let recipe =
        Recipe { inner_rate: 0.5, inner_steps: 2, test_steps: 2, ..FewShot::recipe(method) };
    let few_shot = FewShot::new(model, method, recipe, 3).unwrap();
    let adapters = model.adapters(2).unwrap();
    let leaves = tree::leaves(&adapters).into_iter().enumerate();
    let leaves = leaves.map(|(n, leaf)| Tensor::from_floats(&noise(n, leaf.dims()[0])[..], device));
    let meta = few_shot.learner().init(tree::with_leaves(&adapters, leaves.collect())).unwrap();
    (few_shot, meta)
}

/// The fixture's task.
fn episode() -> Episode {
    let labels = numbers(&FIXTURE["labels"]).into_iter().map(|label| label as usize);
    let mut support = Vec::from_iter(labels.enumerate());
    Episode { query: support.split_off(6), support }
}

fn assert_gradient_is_pytorchs(method: Method, device: &Device) {
    let model = tiny::model(device);
    let (few_shot, meta) = set_up(&model, method, device);
    let tasks = few_shot.task(&tiny::sentences(&model), &episode());
    let (loss, gradient) = few_shot.learner().gradient(&meta, &tasks).unwrap();
    let expected = &FIXTURE[method.name()];
    assert_close(&values(&loss), &[number(&expected["loss"])], 1e-5);
    assert_close(&values(&tree::flatten(&gradient)), &numbers(&expected["gradient"]), 1e-4);
}

#[test]
fn protonets_gradient_is_pytorchs() {
    for (_, device) in backends() {
        assert_gradient_is_pytorchs(Method::ProtoNet, &device);
    }
}

#[test]
fn mamls_gradient_through_two_steps_is_pytorchs() {
    assert_gradient_is_pytorchs(Method::Maml, &flex());
}

#[test]
fn answers_and_scores_follow_pytorchs_embeddings() {
    let (model, episode) = (tiny::model(&flex()), episode());
    let sentences = tiny::sentences(&model);
    for method in FewShot::METHODS {
        let embeddings = &FIXTURE[method.name()]["embeddings"];
        let distance = |row: usize, label: usize| -> f64 {
            let [x, a, b] = [row, 2 * label, 2 * label + 1].map(|row| numbers(&embeddings[row]));
            (0..x.len()).map(|axis| (x[axis] - (a[axis] + b[axis]) / 2.0).powi(2)).sum()
        };
        let nearest = |row| (0..3).min_by(|&a, &b| distance(row, a).total_cmp(&distance(row, b)));
        let expected = Vec::from_iter((0..sentences.len()).filter_map(nearest));

        let (few_shot, meta) = set_up(&model, method, &flex());
        let support = episode.support.iter().map(|&(row, label)| (&sentences[row], label));
        let support = Vec::from_iter(support);
        let classifier = few_shot.classifier(&meta, &support).unwrap();
        assert_eq!(classifier.classify(&Vec::from_iter(&sentences)).unwrap(), expected);
        assert!(few_shot.classifier(&meta, &support[..4]).is_err());

        // One episode whose answers are all right, and one with a third of them right.
        let episodes = [[0, 0, 0], [0, 1, 2]].map(|shifts| Episode {
            query: (6..)
                .zip(shifts)
                .map(|(row, shift)| (row, (expected[row] + shift) % 3))
                .collect(),
            ..episode.clone()
        });
        let accuracy = few_shot.accuracy(&meta, &sentences, &episodes).unwrap();
        // Student's t for one degree of freedom, times a standard error of 1/3.
        assert_close(&[accuracy.mean, accuracy.ci95.unwrap()], &[2.0 / 3.0, 12.7062 / 3.0], 1e-5);

        let tasks = few_shot.task(&sentences, &episodes[0]);
        let scores = few_shot.learner().evaluate(&meta, &tasks, 2).unwrap();
        assert_eq!(scores[2].accuracy.unwrap().mean, 1.0);
    }
}

#[test]
fn episodes_keep_to_their_side_of_the_split() {
    const EACH: usize = 4;
    let table = |intents: usize| Table {
        lines: vec![Line { number: 1, text: "help".into() }; intents * EACH],
        labels: (0..intents * EACH).map(|row| row / EACH).collect(),
        intents: (0..intents).map(|intent| format!("{intent:02}")).collect(),
    };
    for (count, sizes) in [(77, [40, 12, 25]), (20, [14, 0, 6]), (10, [5, 0, 5])] {
        let Split { train, validation, test } = Split::new(&table(count), 5).unwrap();
        assert_eq!([train.len(), validation.len(), test.len()], sizes);
        let [seen, unseen] = [train, test].map(|intents| {
            let episodes = Episodes::new(&intents, [5, 1, 3], 0).unwrap();
            assert_eq!(episodes.get(3), episodes.get(3));
            let rows = (0..20).map(|n| episodes.get(n)).flat_map(|episode| {
                assert_eq!(BTreeSet::from_iter(episode.rows()).len(), 20);
                let shown = |label| episode.support.iter().find(|shot| shot.1 == label).unwrap().0;
                assert!(
                    episode.query.iter().all(|&(row, label)| row / EACH == shown(label) / EACH)
                );
                Vec::from_iter(episode.rows())
            });
            BTreeSet::from_iter(rows.map(|row| row / EACH))
        });
        assert!(seen.is_disjoint(&unseen));
    }
}
