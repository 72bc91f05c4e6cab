//! Classes, their splits, and the tasks drawn from them.

use std::collections::{BTreeMap, BTreeSet};

use burn::data::dataset::{Dataset, InMemDataset};
use burn::prelude::*;
use reburn_meta::tasks::{Classes, Episodes, EpisodesConfig};
use reburn_test_support::{flex, values};

/// Example `e` of class `c` is `[c, e]`. Labels are not contiguous, and classes are interleaved.
fn numbered(classes: usize, examples: usize) -> Classes {
    let items = (0..examples).flat_map(|e| (0..classes).map(move |c| (c, e))).collect();
    Classes::from_dataset(&InMemDataset::new(items), |(c, e)| (10 * c, [c as f32, e as f32].into()))
        .unwrap()
}

/// `[label, class, example]` for each row of a task's support set, and of its query set.
fn rows(episodes: &Episodes<2>, step: usize, count: usize) -> Vec<[Vec<[usize; 3]>; 2]> {
    let tasks = episodes.batch(step, count);
    let set = |(inputs, labels): (Tensor<2>, Tensor<1, Int>)| {
        let (inputs, labels) = (values(&inputs), values(&labels.float()));
        let rows = labels.into_iter().zip(inputs.chunks(2));
        rows.map(|(label, row)| [label, row[0], row[1]].map(|value| value as usize)).collect()
    };
    (0..count).map(|i| tasks.get(i)).map(|task| [set(task.support), set(task.query)]).collect()
}

fn names(classes: &Classes) -> BTreeSet<String> {
    classes.iter().map(|(name, _)| name.to_owned()).collect()
}

#[test]
fn each_label_stands_for_one_class_and_no_example_repeats() {
    let episodes =
        EpisodesConfig::new(3, 2).with_queries(3).init(&numbered(7, 5), &flex()).unwrap();
    for [support, query] in rows(&episodes, 0, 30) {
        let labels = |set: &[[usize; 3]]| set.iter().map(|row| row[0]).collect::<Vec<_>>();
        assert_eq!(labels(&support), [0, 0, 1, 1, 2, 2]);
        assert_eq!(labels(&query), [0, 0, 0, 1, 1, 1, 2, 2, 2]);
        let distinct = |key: fn(&[usize; 3]) -> (usize, usize)| {
            support.iter().chain(&query).map(key).collect::<BTreeSet<_>>().len()
        };
        assert_eq!(distinct(|&[label, class, _]| (label, class)), 3);
        assert_eq!(distinct(|&[_, class, _]| (class, 0)), 3);
        assert_eq!(distinct(|&[_, class, example]| (class, example)), 15);
    }
}

#[test]
fn every_example_gets_every_label_about_equally_often() {
    let episodes = EpisodesConfig::new(2, 1).init(&numbered(3, 2), &flex()).unwrap();
    let mut counts = BTreeMap::<[usize; 3], usize>::new();
    for [support, _] in rows(&episodes, 0, 600) {
        support.into_iter().for_each(|row| *counts.entry(row).or_default() += 1);
    }
    // Each count is binomial, with mean 100 and standard deviation 9.1.
    assert_eq!(counts.len(), 12);
    assert!(counts.values().all(|count| (64..=136).contains(count)), "{counts:?}");
}

#[test]
fn a_batch_depends_on_the_seed_and_the_step_alone() {
    let seeded =
        |seed| EpisodesConfig::new(4, 1).with_seed(seed).init(&numbered(20, 9), &flex()).unwrap();
    let used = seeded(0);
    let earlier = rows(&used, 0, 3);
    let batch = rows(&used, 1, 3);
    assert_eq!(batch, rows(&seeded(0), 1, 3));
    assert_eq!(batch[..2], rows(&used, 1, 2));
    for other in [earlier, rows(&seeded(1), 1, 3), rows(&seeded(1), 0, 3)] {
        assert!(batch.iter().all(|task| !other.contains(task)));
    }
}

#[test]
fn splits_are_disjoint_whole_and_seeded() {
    let all = numbered(12, 2);
    let (test, train) = all.split(4, 1).unwrap();
    assert_eq!((test.len(), train.len()), (4, 8));
    assert_eq!(&names(&test) | &names(&train), names(&all));
    assert_eq!(names(&all.split(4, 1).unwrap().0), names(&test));
    assert_ne!(names(&all.split(4, 2).unwrap().0), names(&test));

    let episodes = EpisodesConfig::new(3, 1).init(&train, &flex()).unwrap();
    let drawn = rows(&episodes, 0, 30).into_iter().flatten().flatten();
    assert_eq!(drawn.map(|row| (10 * row[1]).to_string()).collect::<BTreeSet<_>>(), names(&train));
}

#[test]
fn rotation_turns_all_of_a_class_alike() {
    let two_planes = [[[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0], [7.0, 8.0]]];
    let dataset = InMemDataset::new(vec![two_planes; 2]);
    let classes = Classes::from_dataset(&dataset, |planes| (0, planes.into())).unwrap();
    let config = EpisodesConfig::new(1, 1).with_rotations(true);
    let tasks = config.init::<4>(&classes, &flex()).unwrap().batch(0, 40);
    let mut seen = BTreeSet::new();
    for task in (0..tasks.len()).map(|i| tasks.get(i)) {
        assert_eq!(values(&task.support.0), values(&task.query.0));
        seen.insert(values(&task.support.0).iter().map(f64::to_string).collect::<String>());
    }
    assert_eq!(Vec::from_iter(seen), ["12345678", "24136857", "31427586", "43218765"]);
}

#[test]
fn impossible_tasks_are_explained() {
    let (mut classes, device) = (numbered(3, 4), flex());
    let refusal =
        |config: EpisodesConfig| config.init::<2>(&classes, &device).unwrap_err().to_string();
    for (config, words) in [
        (EpisodesConfig::new(4, 1), "each task needs 4 classes, but there are 3"),
        (
            EpisodesConfig::new(2, 2).with_queries(3),
            "class \"0\" has 4 examples, but a task takes 5",
        ),
        (EpisodesConfig::new(2, 0), "shots is 0"),
        (EpisodesConfig::new(2, 1).with_rotations(true), "their shape is [2]"),
    ] {
        let message = refusal(config);
        assert!(message.contains(words), "{message}");
    }
    let rank = EpisodesConfig::new(2, 1).init::<4>(&classes, &device).unwrap_err();
    assert!(rank.to_string().contains("rank 2, not 4"), "{rank}");
    classes.retain(|name, _| name != "10");
    let split = classes.split(3, 0).unwrap_err();
    assert!(split.to_string().contains("the split needs 3 classes, but there are 2"), "{split}");
}

#[test]
fn a_bad_item_is_named() {
    struct Failing;
    impl Dataset<usize, std::io::Error> for Failing {
        fn get(&self, index: usize) -> std::io::Result<usize> {
            if index == 2 { Err(std::io::Error::other("bad sector")) } else { Ok(index) }
        }
        fn len(&self) -> usize {
            3
        }
    }
    let failed = Classes::from_dataset(&Failing, |_| (0, [0.0].into())).unwrap_err();
    assert!(failed.to_string().contains("item 2 of the dataset: bad sector"), "{failed}");
    let ragged = Classes::from_dataset(&Failing, |i| (0, vec![0.0; i + 1][..].into())).unwrap_err();
    assert!(ragged.to_string().contains("item 1 has shape [2], but the first has [1]"), "{ragged}");
}
