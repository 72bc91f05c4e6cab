//! Examples that are trees, and episodes of them.

use std::collections::BTreeSet;

use burn::nn::{BatchNorm, BatchNormConfig, Embedding, EmbeddingConfig, Linear, LinearConfig};
use burn::prelude::*;
use reburn_diff::{Tree, constant, grad, tree};
use reburn_meta::optim::sgd;
use reburn_meta::tasks::{Classes, EpisodesConfig, TreeEpisodes};
use reburn_meta::{AlgorithmConfig, Examples, LearnerConfig, Method, Objective, Task, Tasks};
use reburn_test_support::{flex, values};

use crate::common::*;

#[derive(Tree, Clone, Debug)]
pub struct Sentences {
    ids: Tensor<2, Int>,
    is_token: Tensor<2, Bool>,
}

pub type Labels = Tensor<1, Int>;

/// The normalised sum of a sentence's embeddings, and a head of three ways.
#[derive(Module, Debug)]
pub struct Reader {
    words: Embedding,
    norm: BatchNorm,
    head: Linear,
}

impl Reader {
    pub fn new(mut source: Source, device: &Device) -> Self {
        let reader = Self {
            words: EmbeddingConfig::new(12, 3).init(device),
            norm: BatchNormConfig::new(3).init(device),
            head: LinearConfig::new(3, 3).init(device),
        };
        source.fill(reader, 1.0)
    }

    pub fn embed(&self, Sentences { ids, is_token }: Sentences) -> Tensor<2> {
        let words = self.words.forward(ids);
        let gaps = is_token.bool_not().unsqueeze_dim::<3>(2).expand(words.dims());
        self.norm.forward(words.mask_fill(gaps, 0.0).sum_dim(1).squeeze_dim::<2>(1)).tanh()
    }

    /// With the first logits of the head.
    pub fn objective(ways: usize) -> Objective<Self, Sentences, Labels> {
        let forward = move |m: &Self, x| m.head.forward(m.embed(x)).narrow(1, 0, ways);
        Objective::classification(ways, forward).with_embedding(Self::embed)
    }
}

/// Example `e` of class `c` is the sentence `[1 + c, 7 + e]`, padded to a length.
fn collate(items: &[&[i32; 2]], length: usize, device: &Device) -> Sentences {
    let ids = items.iter().flat_map(|[c, e]| [1 + c, 7 + e, 0, 0].into_iter().take(length));
    let ids = TensorData::new(ids.collect(), [items.len(), length]);
    let ids = Tensor::<2, Int>::from_data(ids, device);
    Sentences { is_token: ids.clone().greater_elem(0), ids }
}

fn classes() -> Classes<[i32; 2]> {
    Classes::from_items((0..30).map(|i| (i % 6, [i % 6, i / 6])))
}

pub fn episodes(config: EpisodesConfig, device: &Device) -> TreeEpisodes<Sentences> {
    let device = device.clone();
    config.init_with(&classes(), move |items| collate(items, 3, &device)).unwrap()
}

fn integers<const D: usize>(tensor: Tensor<D, Int>) -> Vec<i64> {
    tensor.into_data().iter().collect()
}

#[test]
fn ranges_give_every_size_and_whole_tasks() {
    let episodes = episodes(EpisodesConfig::ranges(2..=4, 1..=3).with_queries(2), &flex());
    let (tasks, mut sizes) = (episodes.batch(0, 60), BTreeSet::new());
    for Task { support, query } in (0..tasks.len()).map(|i| tasks.get(i)) {
        let ways = query.1.dims()[0] / 2;
        let shots = support.1.dims()[0] / ways;
        let (mut meanings, mut examples) = (BTreeSet::new(), BTreeSet::new());
        for ((sentences, labels), each) in [(support, shots), (query, 2)] {
            let labels = integers(labels);
            assert!(labels.iter().copied().eq((0..ways * each).map(|row| (row / each) as i64)));
            for (label, ids) in labels.into_iter().zip(integers(sentences.ids).chunks(3)) {
                meanings.insert((label, ids[0]));
                examples.insert((ids[0], ids[1]));
            }
        }
        assert_eq!((meanings.len(), examples.len()), (ways, ways * (shots + 2)));
        sizes.insert((ways, shots));
    }
    assert!(sizes.into_iter().eq((2..=4).flat_map(|ways| (1..=3).map(move |shots| (ways, shots)))));
    let ids = |step, count| integers(episodes.batch(step, count).get(2).query.0.ids);
    assert!(ids(0, 3) == ids(0, 60) && ids(0, 3) != ids(1, 3));
}

#[test]
fn every_algorithm_gives_a_struct_what_it_gives_one_tensor() {
    let reader = Reader::new(Source::new(1), &flex());
    let trees = episodes(EpisodesConfig::new(3, 1), &flex()).batch(0, 2);
    let tensors = Tasks::stack((0..2).map(|i| trees.get(i)).map(|Task { support, query }| Task {
        support: (support.0.ids, support.1),
        query: (query.0.ids, query.1),
    }));
    let sentences = |ids: Tensor<2, Int>| Sentences { is_token: ids.clone().greater_elem(0), ids };
    let of_ids =
        Objective::classification(3, move |m: &Reader, x| m.head.forward(m.embed(sentences(x))))
            .with_embedding(move |m, x| m.embed(sentences(x)));
    for &method in Method::ALL {
        let config = AlgorithmConfig::new(method, 0.1).with_steps(1);
        let (one, other) = (config.init(Reader::objective(3)), config.init(of_ids.clone()));
        let (one, other) = (one.unwrap(), other.unwrap());
        let meta = one.init(reader.clone()).unwrap();
        let expected = flat(&other.gradient(&meta, &tensors).unwrap());
        assert_tree(&one.gradient(&meta, &trees).unwrap(), &expected);
    }
}

#[test]
fn inputs_and_targets_may_be_tuples() {
    // The model is w (a + b), and the loss c (output - y)², as on the toy task but for its weight.
    let point = |y: f64| {
        let column = |value: f64| scalar(value).unsqueeze::<3>();
        ((column(0.25), column(0.75)), (column(y), scalar(2.0).unsqueeze::<2>()))
    };
    let objective = Objective::new(
        |w: &Weight, (a, b): (Tensor<2>, Tensor<2>)| (a + b) * w.val().unsqueeze(),
        |outputs, (y, c): (Tensor<2>, Tensor<1>)| (outputs - y).square().sum() * c,
    );
    let learner = AlgorithmConfig::new(Method::Maml, 0.125).init(objective).unwrap();
    let (meta, tasks) = (learner.init(weight(1.0)).unwrap(), Tasks::new(point(3.0), point(5.0)));
    assert_tree(&learner.gradient(&meta, &tasks).unwrap(), &[18.0, -6.0]);
    let Task { support, query } = tasks.get(0);
    let adapted = learner.adapt(&meta, &support, 1).unwrap();
    assert_tree(&learner.serve(&adapted, &query.0).unwrap(), &[2.0]);
}

#[test]
fn queries_may_be_longer_than_the_support_sentences() {
    let config = AlgorithmConfig::new(Method::ProtoNet, 0.1);
    let learner = config.with_normalization(reburn_meta::Normalization::SupportOnly);
    let learner = learner.init(Reader::objective(3)).unwrap();
    let meta = learner.init(Reader::new(Source::new(2), &flex())).unwrap();
    let support = classes().examples_with(|items| collate(items, 3, &flex())).unwrap();
    let logits = |length| {
        learner.predict(&meta, &support, &collate(&[&[4, 1]], length, &flex()), 0).unwrap()
    };
    assert_eq!(logits(3).dims(), [1, 1, 6]);
    assert_tree(&logits(4), &values(&logits(3)));
}

#[test]
fn the_inner_loss_sees_its_step() {
    // Each step halves the way to the next target. Seven steps are a scan, and three are not.
    let targets = [4.0, 8.0, -2.0];
    let loss = |w: &Tensor<1>, targets: &Tensor<1>, step: Tensor<1, Int>| {
        (w.clone() - tree::select(targets, step % 3)).square()
    };
    for steps in [3, 7] {
        let learner = LearnerConfig::new(sgd(0.25), steps).init_with_step(loss).unwrap();
        let end = targets.iter().cycle().take(steps).fold(1.0, |w, target| (w + target) / 2.0);
        assert_tree(&learner.adapt(&scalar(1.0), &vector(&targets)), &[end]);

        let mut slopes = [0.0; 3];
        (0..steps).for_each(|step| slopes[step % 3] += 0.5_f64.powi((steps - step) as i32));
        let end = |targets: Tensor<1>| learner.unroll(&constant(&scalar(1.0)), &targets);
        assert_tree(&grad(end, &vector(&targets)), &slopes);
    }
}

#[test]
fn trees_that_do_not_fit_are_explained() {
    let set = |rows: usize, length| {
        (collate(&vec![&[0, 0]; rows], length, &flex()), Labels::zeros([rows], &flex()))
    };
    let task = |support| Task { support, query: set(1, 3) };
    let ragged = Sentences { is_token: set(1, 3).0.is_token, ..set(2, 3).0 };
    let pair = |other| [task(set(2, 3)), task(other)];
    for (refusal, words) in [
        (Tasks::try_stack([]), "no tasks"),
        (Tasks::try_stack(pair(set(4, 3))), "task 1 has [4, 1] support and query examples"),
        (Tasks::try_stack(pair((ragged, set(2, 3).1))), "ids [2, 3], is_token [1, 3]"),
        (Tasks::try_padded(pair(set(2, 4)), 2, 1), "the support sets can't be joined"),
        (Tasks::try_padded(pair(set(4, 3)), 3, 1), "pad to at least 4"),
        (Tasks::try_padded(pair(set(4, 3)), usize::MAX, 1), "more than the memory allows"),
    ] {
        assert_mentions(refusal.unwrap_err(), &[words]);
    }

    let draw = |config: EpisodesConfig| {
        config.init_with(&classes(), |items| collate(&items[1..], 3, &flex()))?.try_batch(0, 1)
    };
    for (config, words) in [
        (EpisodesConfig::new(2, 1), "4 items were collated to tensors of shapes [[3, 3], [3, 3]]"),
        (EpisodesConfig::new(2, 1).with_rotations(true), "can't be rotated"),
        (EpisodesConfig::ranges(2..=7, 1..=1), "needs 7 classes"),
        (EpisodesConfig::ranges(2..=3, 0..=1), "shots is 0"),
        (EpisodesConfig::ranges(std::ops::RangeInclusive::new(3, 2), 1..=1), "3..=2, is empty"),
    ] {
        assert_mentions(draw(config).unwrap_err(), &[words]);
    }
}

/// Generic code over single tensors names their stacks, and uses them as modules and trees.
#[test]
fn a_tensor_of_examples_is_still_a_model() {
    fn first<X: Examples, Y: Examples>(x: X::Stacked, y: Y::Stacked) -> (X, usize) {
        let tasks = Tasks::<X, Y>::new((x.clone(), y.clone()), (constant(&x), y));
        let inputs = constant(&tasks.get(0).query.0);
        (inputs.clone(), inputs.devices().len())
    }
    let stack = Source::new(0).tensor([2, 3]);
    let (inputs, devices) = first::<Tensor<1>, Tensor<1>>(stack.clone(), stack.clone());
    assert_eq!((&values(&inputs)[..], devices), (&values(&stack)[..3], 1));
}
