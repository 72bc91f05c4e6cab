//! The workloads on images: COCO's average precision, and structural similarity.
//!
//! `peers/vision.py` makes the same inputs. Each call on either side fails unless it gives the values
//! in `peers/vision.json`, which are the peers'.

use burn::prelude::*;
use reburn::metrics::prelude::*;

use crate::knuth::Knuth;

const CLASSES: usize = 80;
/// The peers of COCO compute in f64.
const DOUBLE: f64 = 1e-12;
/// TorchMetrics takes its variances from raw moments in f32.
const SINGLE: f64 = 1e-5;

/// `metrics-coco`: the twelve numbers of COCO, for 5,000 images in batches of 20.
pub fn coco(device: &Device) -> Box<dyn FnMut()> {
    let mut draws = Knuth::default();
    let images: Vec<_> = (0..5000).map(|_| Scene::draw(&mut draws, device)).collect();
    let definition = MeanAveragePrecision::new(CLASSES).with_format(BoxFormat::Xywh);
    let (mut metric, check) =
        (definition.init().expect("the settings are valid"), checker("coco", DOUBLE));
    Box::new(move || {
        metric.reset();
        for batch in images.chunks(20) {
            let sides: (Vec<_>, Vec<_>) = batch.iter().map(Scene::objects).unzip();
            metric.update(sides).expect("the batch is valid");
        }
        let it = metric.compute().expect("every batch was valid");
        let mut numbers =
            vec![it.map, it.map_50, it.map_75, it.map_small, it.map_medium, it.map_large];
        numbers.extend(it.mar.iter().map(|&(_, recall)| recall));
        numbers.extend([it.mar_small, it.mar_medium, it.mar_large]);
        check(&numbers);
    })
}

/// `metrics-ssim`: SSIM and MS-SSIM of 16 images of 3 × 512 × 512, as TorchMetrics defines them.
pub fn similarity(device: &Device) -> Box<dyn FnMut()> {
    let shape = [16, 3, 512, 512];
    let image = |pixel: &dyn Fn(u64) -> u64| {
        let pixels = (0..shape.iter().product::<usize>()).map(|at| pixel(at as u64) as f32 / 256.0);
        Tensor::<4>::from_data(TensorData::new(pixels.collect(), shape), device)
    };
    // Curved stripes with grain, and a copy with noise of its own.
    let clean = |at: u64| (at % 512 * (at / 512 % 1531) / 256) % 192 + at * at % 9973 % 32;
    let (noisy, clean) = (image(&|at| clean(at) + at * at % 7919 % 32), image(&clean));
    let ssim = Ssim::new(1.0).with_convention(Convention::TorchMetrics);
    let (both, check) = ((ssim, ssim.multiscale()), checker("similarity", SINGLE));
    Box::new(move || {
        let (single, multiscale) = both.evaluate((&noisy, &clean)).expect("the batch is valid");
        check(&[single, multiscale]);
    })
}

fn checker(name: &'static str, tolerance: f64) -> impl Fn(&[Option<f64>]) {
    let peers: serde_json::Value =
        serde_json::from_str(include_str!("../peers/vision.json")).expect("the file is JSON");
    let expected: Vec<f64> =
        serde_json::from_value(peers[name].clone()).expect("it has these values");
    move |values| {
        let near = |(value, expected): (&Option<f64>, &f64)| {
            value.is_some_and(|value| (value - expected).abs() <= tolerance)
        };
        let agrees = values.len() == expected.len() && values.iter().zip(&expected).all(near);
        assert!(agrees, "{name} gives {values:?}, and the peers give {expected:?}");
    }
}

/// A label, and a box's left, top, width and height.
type Object = (usize, [usize; 4]);

/// An image's predicted and true boxes with their labels, and the predictions' scores.
struct Scene {
    sides: [(Tensor<2>, Tensor<1, Int>); 2],
    scores: Tensor<1>,
}

impl Scene {
    /// There are 1 to 14 targets, about as many as in COCO. Of the 100 detections a quarter lie near
    /// a target, and those tend to score higher.
    fn draw(draws: &mut Knuth, device: &Device) -> Self {
        let targets: Vec<_> = (0..1 + draws.below(14)).map(|_| anywhere(draws)).collect();
        let detection = |_| {
            let (object, least) = if draws.below(4) == 0 {
                let (label, numbers) = targets[draws.below(targets.len())];
                let reach = 1 + numbers[2].min(numbers[3]) / 4;
                ((label, numbers.map(|number| number + draws.below(reach))), 1 << 14)
            } else {
                (anywhere(draws), 0)
            };
            (object, (least + draws.below(3 << 14)) as f32 / 65536.0)
        };
        let (detections, scores): (Vec<_>, Vec<_>) = (0..100).map(detection).unzip();
        let tensors = |objects: Vec<Object>| {
            let numbers = objects.iter().flat_map(|object| object.1).map(|number| number as f32);
            let labels: Vec<_> = objects.iter().map(|object| object.0 as i64).collect();
            let boxes = TensorData::new(numbers.collect(), [objects.len(), 4]);
            (Tensor::from_data(boxes, device), Tensor::from_ints(labels.as_slice(), device))
        };
        Self {
            sides: [detections, targets].map(tensors),
            scores: Tensor::from_floats(scores.as_slice(), device),
        }
    }

    fn objects(&self) -> (Objects, Objects) {
        let [predicted, actual] =
            self.sides.each_ref().map(|(boxes, labels)| Objects::from_boxes(boxes, labels));
        (predicted.with_scores(&self.scores), actual)
    }
}

/// An object of any class, with sides from 8 to 255 pixels.
fn anywhere(draws: &mut Knuth) -> Object {
    let (label, least) = (draws.below(CLASSES), 8 << draws.below(5));
    (
        label,
        [
            draws.below(384),
            draws.below(224),
            least + draws.below(least),
            least + draws.below(least),
        ],
    )
}
