//! Images that are too large for the shared tester, flat and empty ones, and what is refused.

use burn::prelude::*;
use burn::tensor::DType;
use reburn_metrics::ErrorKind;
use reburn_metrics::prelude::*;
use reburn_metrics_catalogue::fixtures::DATASETS;
use reburn_test_support::{assert_close, f64_tensor, flex, values};

use crate::edges::assert_value;
use crate::refusals::assert_refused;

/// The images of `waves` in `fixtures/pixels.py`, in any shape.
fn waves<const D: usize>(shape: [usize; D]) -> (Tensor<D>, Tensor<D>) {
    let pixel = |at: usize| {
        let actual = (at as f64 / 7.0).sin() + (at as f64 / 1000.0).sin();
        (actual + (at as f64 * 2.0).sin() / 2.0, actual)
    };
    let (x, y): (Vec<_>, Vec<_>) = (0..shape.iter().product()).map(pixel).unzip();
    [x, y].map(|pixels| f64_tensor(TensorData::new(pixels, shape), &flex())).into()
}

#[test]
fn the_five_default_scales_are_those_of_torchmetrics() {
    let index = MsSsim::new(4.0).with_convention(Convention::TorchMetrics);
    let value = index.evaluate(waves([1, 1, 176, 176])).unwrap().unwrap();
    // Its exponents are in f32.
    assert_close(&[value], &[DATASETS["waves"].setting("value").unwrap()], 1e-7);
}

/// The host sums windows in groups, of which the last may be short.
#[test]
fn the_host_and_the_graph_agree_at_every_width() {
    for convention in [Convention::Standard, Convention::TorchMetrics] {
        let ssim = Ssim::new(4.0).with_window(3, 0.8).with_convention(convention);
        let scales = ssim.multiscale().with_exponents([0.5, 0.5]).shifted();
        for width in 6..=19 {
            let (x, y) = waves([2, 1, 7, width]);
            assert_value(
                ssim.evaluate((&x, &y)),
                values(&ssim.map(x.clone(), y.clone()).unwrap().mean())[0],
            );
            assert_value(scales.evaluate((&x, &y)), values(&scales.on_graph((x, y)))[0]);
        }
        let (x, y) = waves([1, 2, 7, 6, 9]);
        assert_value(
            ssim.evaluate((&x, &y)),
            values(&ssim.map(x.clone(), y.clone()).unwrap().mean())[0],
        );
        assert_value(scales.evaluate((&x, &y)), values(&scales.on_graph((x, y)))[0]);
    }
}

#[test]
fn flat_images_have_their_closed_forms() {
    let flat = |level: f64| Tensor::<4>::full([1, 2, 41, 41], level, &flex());
    let (dim, bright, black) = (flat(1.0), flat(3.0), flat(0.0));
    assert_value(Uqi::new().evaluate((&dim, &bright)), 0.6);
    assert_value(Ssim::new(100.0).evaluate((&dim, &bright)), 7.0 / 11.0);
    assert_value(Scc::new().evaluate((&dim, &bright)), 0.0);
    assert_eq!(Vif::new().evaluate((&dim, &bright)), Ok(None));
    let relative = (SpectralAngle::new(), Ergas::new(), Rase::new());
    assert_eq!(relative.evaluate((&dim, &black)), Ok((None, None, None)));
    assert_value(SpectralAngle::new().with_fill(0.5).evaluate((&dim, &black)), 0.5);
}

#[test]
fn a_perfect_image_leaves_no_nan_in_the_gradient() {
    let target = waves([1, 2, 8, 8]).1.autodiff() + 3.0;
    let x = target.clone().detach().require_grad();
    let pair = || (x.clone(), target.clone());
    let total = WindowedRmse::new().on_graph(pair())
        + SpectralAngle::new().on_graph(pair())
        + Ergas::new().on_graph(pair());
    assert_close(&values(&total), &[0.0], 0.0);
    assert_close(&values(&x.grad(&total.backward()).unwrap()), &[0.0; 128], 0.0);
}

#[test]
fn each_split_of_distinct_classes_scores_its_size() {
    let sure = |at: usize| std::array::from_fn::<_, 7, _>(|class| 900.0 * f64::from(class == at));
    let logits: Vec<_> = (0..7).map(sure).collect();
    let score =
        InceptionScore::new(7).with_splits(2).with_seed(3).evaluate(logits.as_slice()).unwrap();
    assert_close(&[score.mean.unwrap(), score.deviation.unwrap()], &[3.5, 0.5_f64.sqrt()], 1e-14);
    assert_eq!(InceptionScore::new(7).evaluate(logits).unwrap().mean, None);
}

/// With the kernel x·y and real features of 0, a pair of generated ones estimates their product.
#[test]
fn kid_draws_its_subsets_evenly_and_whatever_the_order() {
    let kid = Kid::new(1).with_kernel(1, 1.0, 0.0).with_subsets(3000, 2);
    let spread = kid.evaluate(([[1.0], [2.0], [3.0]], [[0.0]; 4])).unwrap();
    // The products are 2, 3 and 6. The mean of 3,000 has a standard error of 0.03.
    let expected = [11.0 / 3.0, 26_f64.sqrt() / 3.0];
    assert_close(&[spread.mean.unwrap(), spread.deviation.unwrap()], &expected, 0.03);
    assert_eq!(kid.evaluate(([[3.0], [1.0], [2.0]], [[0.0]; 4])), Ok(spread));
    assert_ne!(kid.with_seed(1).evaluate(([[1.0], [2.0], [3.0]], [[0.0]; 4])), Ok(spread));
}

#[test]
fn distances_need_two_images_of_each_side() {
    let images = [[1.0, 0.0], [0.0, 2.0], [1.0, 1.0]];
    for features in
        [Features::real(images), Features::generated(images), (images, [[1.0, 2.0]]).into()]
    {
        let (fid, informed, kid) =
            (Fid::new(2), MiFid::new(2), Kid::new(2)).evaluate(features).unwrap();
        assert_eq!([fid, informed, kid.mean], [None; 3]);
    }
    assert_value(Fid::new(2).evaluate((images, images)), 0.0);
    assert_eq!(MiFid::new(2).evaluate((images, images)), Ok(Some(f64::INFINITY)));
}

#[test]
fn each_label_has_its_own_outline() {
    let task = Task::multilabel(3, Predictions::Labels);
    let layers = |rows: [[i32; 5]; 3]| Tensor::<3, Int>::from_ints([rows], &flex());
    let predicted = layers([[1, 1, 1, 1, 1], [0, 0, 0, 0, 1], [0; 5]]);
    let actual = layers([[1, 1, 1, 0, 0], [0; 5], [0; 5]]);
    let each = HausdorffDistance::new(task).per_class().evaluate((predicted, actual));
    assert_eq!(each, Ok(vec![Some(2.0), Some(f64::INFINITY), None]));
}

#[test]
fn a_mask_with_a_nan_is_skipped_whole_on_the_graph() {
    let x = f64_tensor::<2>([[0.5, 0.25], [1.0, 0.0]], &flex());
    let y = f64_tensor::<2>([[1.0, 0.0], [0.0, f64::NAN]], &flex());
    let dice = |nan| Dice::new(Task::binary(Predictions::Probabilities).with_nan(nan)).soft();
    assert_value(dice(NanPolicy::Skip).evaluate((&x, &y)), 4.0 / 7.0);
    let on_graph = |nan| values(&dice(nan).on_graph((x.clone(), y.clone())))[0];
    assert_close(&[on_graph(NanPolicy::Skip)], &[4.0 / 7.0], 1e-14);
    assert!(on_graph(NanPolicy::Reject).is_nan());
}

/// The one pixel that counts is of class 0 with probability 3/4, so the two classes score 6/7 and 0.
#[test]
fn soft_scores_at_an_ignored_pixel_may_be_anything() {
    let task = Task::multiclass(2, Predictions::Probabilities).with_ignore_index(255);
    let targets = Tensor::<2, Int>::from_ints([[0, 255]], &flex());
    for padding in [0.5, -7.0, f64::NAN] {
        let scores = f64_tensor::<3>([[[0.75, padding], [0.25, padding]]], &flex());
        assert_value(Dice::new(task).soft().evaluate((&scores, &targets)), 3.0 / 7.0);
    }
}

#[test]
fn a_lone_number_is_one_sample() {
    let task = Task::binary(Predictions::Probabilities);
    assert_value(ExactMatch::new(task).evaluate((0.7, 1.0)), 1.0);
    assert_value(Dice::new(task).evaluate((0.7, 1.0)), 1.0);
}

/// Repeating each coordinate only scales a set and turns it, so the disparity stays.
#[test]
fn a_few_points_may_have_many_coordinates() {
    let data = &DATASETS["meshes"];
    let [x, y] = [0, 1].map(|at| data.arrays[at].floats::<3>((&flex(), DType::F64)));
    let wide =
        |sets: Tensor<3>| sets.reshape([4, 5, 1, 3]).expand([4, 5, 40, 3]).flatten::<3>(2, 3);
    let value = ProcrustesDisparity::new().evaluate((wide(x), wide(y))).unwrap().unwrap();
    assert_close(&[value], &[data.expected["procrustes"][0].unwrap()], 1e-11);
}

#[test]
fn bad_settings_are_refused() {
    macro_rules! refused {
        ($($definition:expr => $wording:literal,)+) => {
            $(assert_refused($definition.init(), ErrorKind::Config, $wording);)+
        };
    }
    let task = Task::binary(Predictions::Labels);
    refused! {
        Ssim::new(1.0).with_constants(0.0, 0.03) => "the constants are 0 and 0.03",
        Ssim::new(1.0).with_windows([(3, 1.0), (4, 1.0)]) => "the window has size 4",
        MsSsim::new(1.0).with_exponents([]) => "the exponents are []",
        Vif::new().with_noise(0.0) => "the noise is 0",
        Scc::new().with_filter([[f64::NAN]]) => "the filter is [[NaN]]",
        Rase::new().with_window(0) => "the window has size 0",
        Ergas::new().with_ratio(-4.0) => "the ratio is -4",
        PsnrB::new(1.0).with_block(1) => "the blocks have size 1",
        SpectralDistortion::new(1) => "there are 1 bands; give at least 2",
        Qnr::new(usize::MAX) => "pairs of bands need",
        Fid::new(1 << 40) => "features need",
        Kid::new(2).with_subsets(5, 1) => "5 subsets of 1 images",
        InceptionScore::new(4).with_splits(0) => "there are 0 splits",
        HausdorffDistance::new(task).with_spacing([0.0]) => "the spacing is [0.0]",
        HausdorffDistance::new(task).with_quantile(95.0) => "the quantile is 95",
        MeanIou::new(task).soft() => "needs scores",
        LipVertexError::new([]) => "the lips have no vertices",
    }
}

#[test]
fn bad_input_is_refused() {
    let (shape, images) = (ErrorKind::Shape, waves([1, 2, 12, 12]));
    assert_refused(MsSsim::new(1.0).evaluate(images.clone()), shape, "at least 176 × 176");
    assert_refused(Vif::new().evaluate(images.clone()), shape, "sides of at least 41");
    assert_refused(Qnr::new(2).evaluate(images.clone()), shape, "needs the panchromatic images");
    assert_refused(
        SpectralDistortion::new(3).evaluate(images.clone()),
        shape,
        "give [1, 3, 12, 12]",
    );
    assert_refused(LipVertexError::new([12]).evaluate(images), shape, "the lips have vertex 12");
    assert_refused(Fid::new(2).evaluate(Features::real([[0.0; 3]])), shape, "give [images, 2]");
    let infinite = Features::real([[f64::INFINITY]]);
    assert_refused(Fid::new(1).evaluate(infinite), ErrorKind::Value, "features must be finite");

    let task = Task::binary(Predictions::Logits);
    let masks = (Tensor::<2>::ones([1, 4], &flex()), Tensor::<2, Int>::ones([1, 4], &flex()));
    let spaced = HausdorffDistance::new(task).with_spacing([1.0, 2.0]);
    assert_refused(spaced.evaluate(masks.clone()), shape, "the spacing has 2 sizes");
    assert_refused(Dice::new(task).try_on_graph(masks), ErrorKind::Config, "call `soft()`");
}
