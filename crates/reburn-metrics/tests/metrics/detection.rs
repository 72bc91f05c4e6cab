//! The edges of the metrics of detection, against closed forms.

use burn::prelude::*;
use reburn_metrics::ErrorKind;
use reburn_metrics::prelude::*;
use reburn_test_support::{assert_close, backends, f64_tensor, flex, values};

use crate::edges::assert_value;
use crate::refusals::assert_refused;

const HERE: [f64; 4] = [0.0, 0.0, 10.0, 10.0];
const ELSEWHERE: [f64; 4] = [50.0, 50.0, 60.0, 60.0];

fn target() -> Objects {
    Objects::from_boxes([HERE], [0])
}

fn detection(place: [f64; 4], score: f64) -> Objects {
    Objects::from_boxes([place], [0]).with_scores([score])
}

fn map(input: impl Into<Detections>) -> Option<f64> {
    MeanAveragePrecision::new(2).evaluate(input).unwrap().map
}

#[test]
fn an_image_may_lack_either_side() {
    assert_eq!(map((Objects::none(), target())), Some(0.0));
    assert_eq!(map((detection(HERE, 1.0), Objects::none())), None);
    // As a detector gives them: tensors without rows.
    let (boxes, scores) = (Tensor::<2>::zeros([0, 4], &flex()), Tensor::<1>::zeros([0], &flex()));
    let nothing = Objects::from_boxes(boxes, Tensor::<1, Int>::zeros([0], &flex()));
    let predictions = [nothing.clone().with_scores(scores), detection(HERE, 1.0)];
    assert_eq!(map((predictions, [nothing, target()])), Some(1.0));
}

#[test]
fn ids_break_ties_and_infinite_scores_rank() {
    let with = |[wrong, right]: [(f64, i64); 2]| {
        let predictions = [(ELSEWHERE, wrong), (HERE, right)];
        let predictions =
            predictions.map(|(place, (score, id))| detection(place, score).with_image_id(id));
        map((predictions, [Objects::none(), target()]))
    };
    assert_eq!(with([(0.5, 1), (0.5, 2)]), Some(0.5));
    assert_eq!(with([(0.5, 2), (0.5, 1)]), Some(1.0));
    assert_eq!(with([(0.0, 2), (-0.0, 1)]), Some(1.0));
    assert_eq!(with([(f64::INFINITY, 2), (f64::MAX, 1)]), Some(0.5));
    assert_eq!(with([(f64::NEG_INFINITY, 1), (f64::MIN, 2)]), Some(1.0));
}

#[test]
fn an_image_with_a_nan_is_refused_or_skipped_whole() {
    let images = ([detection(HERE, f64::NAN), detection(HERE, 0.5)], [target(), target()]);
    let definition = MeanAveragePrecision::new(1);
    assert_refused(
        definition.evaluate(images.clone()),
        ErrorKind::Value,
        "scores give NaN in row 0",
    );
    assert_eq!(definition.with_nan(NanPolicy::Skip).evaluate(images).unwrap().map, Some(1.0));
}

#[test]
fn one_input_serves_boxes_and_masks() {
    for (_, device) in backends() {
        let mask = |row: [f32; 4]| Tensor::<3>::from_floats([[row]], &device);
        let predicted =
            detection(HERE, 0.5).with_masks(mask([1.0, 1.0, 1.0, 0.0]).greater_scalar(0.5));
        let actual = target().with_masks(mask([1.0; 4]));
        let (boxes, masks) =
            (MeanAveragePrecision::new(1), MeanAveragePrecision::new(1).on_masks());
        let both = Collection::new().with("boxes", boxes).with("masks", masks.clone());
        let report = both.evaluate((predicted, actual.clone())).unwrap();
        assert_eq!((report["boxes/map"], report["boxes/map_large"]), (Some(1.0), None));
        // An IoU of ¾ passes six thresholds of ten.
        assert_value(Ok(report["masks/mar_100"]), 0.6);

        let spoilt = detection(HERE, 0.5).with_masks(mask([1.0, f32::NAN, 0.0, 0.0]));
        let skipped = masks.clone().with_nan(NanPolicy::Skip).evaluate((spoilt, actual.clone()));
        assert_eq!(skipped.unwrap().map, None);
        let soft = detection(HERE, 0.5).with_masks(mask([0.9, 0.8, 0.7, 0.1]));
        assert_refused(masks.evaluate((soft, actual)), ErrorKind::Value, "so threshold it");
    }
}

/// A quarter of the resamples hold only the hit, and a quarter only the miss.
#[test]
fn a_bootstrap_draws_whole_images() {
    let images = ([detection(HERE, 0.9), detection(ELSEWHERE, 0.8)], [target(), target()]);
    let interval = Bootstrap::new(MeanAveragePrecision::new(1)).with_resamples(200);
    let interval = interval.evaluate(images).unwrap().unwrap();
    assert_close(&[interval.value, interval.low, interval.high], &[51.0 / 101.0, 0.0, 1.0], 1e-14);
}

#[test]
fn a_pair_without_area_leaves_no_nan_in_the_gradient() {
    let device = flex().autodiff();
    let x = f64_tensor::<2>([[1.0, 1.0, 2.0, 3.0], [5.0; 4]], &device).require_grad();
    let y = f64_tensor::<2>([[0.0, 0.0, 4.0, 4.0], [5.0; 4]], &device);
    assert_value(BoxIou::new().evaluate((&x, &y)), 0.125);
    let gradient = x.grad(&BoxIou::generalized().on_graph((x.clone(), y)).backward()).unwrap();
    assert_close(&values(&(gradient * 16.0)), &[-2.0, -1.0, 2.0, 1.0, 0.0, 0.0, 0.0, 0.0], 1e-14);
}

#[test]
fn bad_settings_are_refused() {
    let (config, usual) = (ErrorKind::Config, || MeanAveragePrecision::new(2));
    assert_refused(MeanAveragePrecision::new(0).init(), config, "there are 0 classes");
    assert_refused(MeanAveragePrecision::new(usize::MAX).init(), config, "classes need");
    assert_refused(usual().with_iou_thresholds([50.0]).init(), config, "IoU thresholds are [50.0]");
    assert_refused(usual().with_iou_thresholds([0.5; 27]).init(), config, "give up to 26");
    assert_refused(usual().with_max_detections([]).init(), config, "detections are []");
    assert_refused(BoxIou::new().over_images(2).with_threshold(f64::NAN).init(), config, "is NaN");
    assert_refused(PanopticQuality::new([1, 2], [2]).init(), config, "each once");
}

#[test]
fn bad_input_is_refused_and_changes_nothing() {
    let (shape, value) = (ErrorKind::Shape, ErrorKind::Value);
    let mut metric = MeanAveragePrecision::new(2).init().unwrap();
    metric.update((detection(HERE, 0.5), target())).unwrap();
    let before = metric.save().unwrap();
    for (predicted, kind, wording) in [
        (target(), shape, "the predictions of image 1 have no scores"),
        (target().with_scores([0.5, 0.5]), shape, "predictions of image 1: scores have shape [2]"),
        (Objects::from_boxes([HERE], [2]).with_scores([0.5]), value, "labels run from 0 to 1"),
        (detection([9.0, 0.0, 1.0, 1.0], 0.5), value, "these were read as Xyxy"),
        (detection([0.0, 0.0, f64::INFINITY, 1.0], 0.5), value, "a box must be finite"),
        (detection(HERE, 0.5).with_image_id(3), value, "the id 3 in the predictions and 4"),
    ] {
        let images = ([detection(HERE, 0.5), predicted], [target(), target().with_image_id(4)]);
        assert_refused(metric.update(images), kind, wording);
    }
    let unpaired = ([Objects::none()], [target(), target()]);
    assert_refused(metric.update(unpaired), shape, "predictions for 1 images and targets for 2");
    assert_eq!(metric.save().unwrap(), before);

    let pixel = |category| Tensor::<3, Int>::from_ints([[[category, 0]]], &flex());
    let unknown = PanopticQuality::new([1], [2]).evaluate((pixel(3), pixel(1)));
    assert_refused(unknown, value, "neither a thing nor stuff");
}
