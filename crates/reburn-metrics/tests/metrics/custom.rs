//! Metrics with inputs and states of a user's own, and plain numbers as input.

use std::collections::{BTreeMap, BTreeSet};

use burn::prelude::*;
use reburn_metrics::custom::{Batch, Measure, Rows, Screen, StateOf, Statistic};
use reburn_metrics::input::{Input, Texts};
use reburn_metrics::prelude::*;
use reburn_metrics::state::Totals;
use reburn_metrics::{ErrorKind, Result};
use reburn_test_support::{backends, flex, values};

use crate::edges::assert_value;
use crate::refusals::assert_refused;

/// The boxes of several images, as `[boxes, 2]` widths and heights.
#[derive(Clone)]
struct Detections {
    boxes: Tensor<2>,
    counts: Vec<usize>,
    weights: Vec<f64>,
}

impl Input for Detections {
    fn elementwise(&self) -> Result<Batch> {
        let images = Batch::new(&[self.weights.len()], [], Some((&self.weights).into()))?;
        images.with_lists("boxes", &self.boxes, self.counts.clone())
    }
}

fn detections(images: &[&[[f32; 2]]], device: &Device) -> Detections {
    let sides = images.concat().concat();
    let boxes = TensorData::new(sides.clone(), [sides.len() / 2, 2]);
    Detections {
        boxes: Tensor::from_data(boxes, device),
        counts: images.iter().map(|image| image.len()).collect(),
        weights: vec![1.0; images.len()],
    }
}

/// The mean area that an image's boxes have together.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
struct Area(NanPolicy);

const AREA: Area = Area(NanPolicy::Reject);

impl Statistic for Area {
    type Input = Detections;
    type State = Totals;

    fn screen(&self, screen: &mut Screen) -> Result<()> {
        screen.nan(self.0)?;
        screen.require_list(0, |sides| sides.iter().all(|&side| side > 0.0), "give positive sides")
    }

    fn fold(&self, areas: &mut Totals, rows: &Rows) {
        for row in rows.iter() {
            areas.add(row.list(0).chunks(2).map(|sides| sides[0] * sides[1]).sum(), row.weight());
        }
    }
}

impl Measure for Area {
    const NAME: &str = "Area";
    type Statistic = Self;
    type Value = Option<f64>;

    fn statistic(&self) -> Self {
        self.clone()
    }

    fn value(&self, areas: &Totals) -> Option<f64> {
        areas.mean()
    }
}

#[test]
fn an_image_without_boxes_is_an_ordinary_row() {
    for (_, device) in backends() {
        let mut batch =
            detections(&[&[], &[[1.0, 2.0], [3.0, 3.0]], &[[1.0, 1.0]]], &device.autodiff());
        batch.boxes = batch.boxes.require_grad();
        let mut metrics = Collection::new().with("area", AREA).init().unwrap();
        let mut shard = metrics.clone();
        metrics.update(batch).unwrap();
        assert_eq!(shard.forward(detections(&[&[]], &flex())).unwrap()["area"], Some(0.0));
        shard.load(&shard.save().unwrap()).unwrap();
        metrics.merge(&shard).unwrap();
        assert_eq!(metrics.compute().unwrap()["area"], Some(3.0));
    }
    assert_eq!(AREA.evaluate(detections(&[], &flex())), Ok(None));
}

#[test]
fn wrappers_take_rows_of_any_length() {
    let batch = detections(&[&[], &[[1.0, 2.0], [2.0, 3.0]]], &flex());
    // A quarter of the resamples hold only the first image, and a quarter only the second.
    let interval = Bootstrap::new(AREA).evaluate(batch.clone()).unwrap().unwrap();
    assert_eq!([interval.low, interval.value, interval.high], [0.0, 4.0, 8.0]);

    let mut window = Window::new(AREA, 1).unwrap();
    window.update(detections(&[&[[9.0, 9.0]]], &flex())).unwrap();
    window.update(batch).unwrap();
    assert_eq!(window.compute(), Ok(Some(4.0)));
}

#[test]
fn lists_are_screened_with_their_rows() {
    let images: [&[_]; 4] = [&[[-1.0, 1.0]], &[[1.0, 1.0], [f32::NAN, 1.0]], &[], &[[2.0, 3.0]]];
    let (mut batch, skipping) = (detections(&images, &flex()), Area(NanPolicy::Skip));
    assert_refused(AREA.evaluate(batch.clone()), ErrorKind::Value, "boxes give NaN in row 1");
    let wording = "boxes are not valid in row 0; give positive sides";
    assert_refused(skipping.evaluate(batch.clone()), ErrorKind::Value, wording);
    batch.weights = vec![0.0, 1.0, 1.0, 2.0];
    assert_value(skipping.evaluate(batch.clone()), 4.0);

    for counts in [vec![1, 2, 0, 2], vec![1, 3], vec![usize::MAX, 5, 0, 0]] {
        let batch = Detections { counts, ..batch.clone() };
        assert_refused(AREA.evaluate(batch), ErrorKind::Shape, "boxes have shape [4, 2], and");
    }
}

/// The number of distinct words, plus for each word at each place the share of its texts that are right.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Vocabulary;

impl Statistic for Vocabulary {
    type Input = Texts;
    type State = (BTreeSet<String>, BTreeMap<(i64, String), Totals>);

    fn stage(&self, input: &Texts) -> Result<Batch> {
        input.elementwise()?.with_texts("predictions", &input.predictions)
    }

    fn fold(&self, (words, places): &mut Self::State, rows: &Rows) {
        for row in rows.iter() {
            for (place, word) in (-1..).zip(row.text(0).split_whitespace()) {
                words.insert(word.to_owned());
                places.entry((place, word.to_owned())).or_default().add(row.value(0), 1.0);
            }
        }
    }
}

impl Measure for Vocabulary {
    const NAME: &str = "Vocabulary";
    type Statistic = Self;
    type Value = Option<f64>;

    fn statistic(&self) -> Self {
        Self
    }

    fn value(&self, (words, places): &StateOf<Self>) -> Option<f64> {
        Some(words.len() as f64 + places.values().filter_map(Totals::mean).sum::<f64>())
    }
}

#[test]
fn maps_and_sets_merge_and_save() {
    let (mut first, mut second) = (Vocabulary.init().unwrap(), Vocabulary.init().unwrap());
    first.update((["naïve 潮間帯の鷺", ""], ["naïve 潮間帯の鷺", "tide"])).unwrap();
    second.update((["naïve mudflats 潮間帯の鷺"], ["other"])).unwrap();
    second.load(&second.save().unwrap()).unwrap();
    first.merge(&second).unwrap();
    // Three words. "naïve" is first in one right and one wrong text; one word is second in a right one.
    assert_eq!(first.compute(), Ok(Some(3.0 + 0.5 + 1.0)));
    assert!(first.grows());
}

#[test]
fn plain_f32_is_input() {
    let (loss, losses) = (0.5_f32, vec![1.0_f32, 3.0]);
    let mut mean = Mean::new().init().unwrap();
    mean.update((loss, 2.0)).unwrap();
    mean.update(&losses).unwrap();
    mean.update(&losses[..1]).unwrap();
    assert_value(mean.compute(), 1.2);
    assert_value(Mse::new().evaluate((losses, [0.0_f32, 1.0])), 2.5);
    // A literal is still an f64.
    assert_eq!(Mean::new().evaluate([0.1]), Ok(Some(0.1)));
}

#[test]
fn labels_may_be_floats_that_are_whole() {
    for (_, device) in backends() {
        let floats = |values: [f32; 2]| Tensor::<1>::from_floats(values, &device);
        let binary = Accuracy::new(Task::binary(Predictions::Logits));
        assert_value(binary.evaluate((floats([2.0, 3.0]), floats([1.0, 0.0]))), 0.5);
        let soft = binary.evaluate((floats([2.0, 3.0]), floats([1.0, 0.25])));
        assert_refused(soft, ErrorKind::Value, "targets hold 0.25 in row 1");

        let logits = Tensor::<2>::from_floats([[0.0, 2.0], [0.0, 3.0]], &device);
        let hinge = Hinge::new(Task::multiclass(2, Predictions::Logits));
        assert_value(hinge.evaluate((&logits, floats([1.0, 0.0]))), 2.0);
        let soft = hinge.evaluate((&logits, floats([1.0, 0.5])));
        assert_refused(soft, ErrorKind::Value, "targets hold 0.5 in row 1");

        let on_graph =
            |hinge: Hinge, labels| values(&hinge.on_graph((logits.clone(), floats(labels))))[0];
        assert_eq!(on_graph(hinge, [1.0, 0.0]), 2.0);
        assert!([0.5, f32::NAN, 1e30].iter().all(|&label| on_graph(hinge, [1.0, label]).is_nan()));
        let skipping =
            Hinge::new(Task::multiclass(2, Predictions::Logits).with_nan(NanPolicy::Skip));
        assert_eq!(on_graph(skipping, [f32::NAN, 0.0]), 4.0);
    }
}
