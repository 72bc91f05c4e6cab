//! The compiled engine on wgpu, through the public interface. `cargo xtask fusion` runs these tests with
//! burn's `fusion` and `autotune` too.

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::tensor::activation::sigmoid;
use burn::tensor::module::conv2d;
use burn::tensor::ops::ConvOptions;
use burn::tensor::{DType, s};
use reburn_diff::{
    Engine, Error, Settings, callback, compile, grad, optimizer_step, scan, try_value_and_grad,
    value_and_grad, vmap,
};
use reburn_test_support::{assert_close, f64_tensor, flex, values, wgpu};

/// Smooth, distinct values in ±1.
fn wavy<const D: usize>(shape: [usize; D], device: &Device) -> Tensor<D> {
    let elements = (0..shape.iter().product()).map(|i: usize| (1.7 * (i * i) as f32).sin());
    Tensor::from_data(TensorData::new(elements.collect(), shape), device)
}

/// Checks that `f` gives on wgpu what it gives on flex.
#[track_caller]
fn agrees_with_flex(f: impl Fn(&Device) -> Vec<f64>) {
    wgpu().inspect(|device| assert_close(&f(device), &f(&flex()), 1e-5));
}

#[test]
fn the_default_engine_fuses_a_gradient_into_one_launch() {
    let Some(device) = wgpu() else { return };
    let slope = compile(|x: Tensor<1>| grad(|x| (x.clone().sin() * x).sum(), &x));
    let x = wavy([1000], &device);
    let program = slope.program(&x);
    assert_eq!(program.engine(), Engine::Compiled);
    assert_eq!((program.launches(), program.bytes_moved()), (Some(1), Some(8000)));
    let expected: Vec<_> = values(&x).iter().map(|x| x.sin() + x * x.cos()).collect();
    assert_close(&values(&slope.call(&x)), &expected, 1e-6);
    assert_eq!(
        slope.with_settings(Settings::new().with_engine(Engine::Burn)).program(&x).launches(),
        None
    );
}

#[test]
fn arguments_may_be_views_and_results_of_any_kind() {
    agrees_with_flex(|device| {
        let f = compile(|(x, mask, at): (Tensor<2>, Tensor<2, Bool>, Tensor<1, Int>)| {
            let y = x.mask_fill(mask, 0.5).select(1, at);
            (y.clone(), y.clone().greater_elem(0.0), y.argmax(1))
        });
        let wide = || wavy([4, 8], device);
        let views = [
            wide(),
            wavy([8, 4], device).transpose(),
            wavy([1, 8], device).expand([4, 8]),
            wavy([12, 8], device).slice(s![8..]) + 1.0,
        ];
        let each = views.into_iter().flat_map(|x| {
            let (y, signs, largest) =
                f.call(&(x, wide().greater_elem(0.3), Tensor::from_ints([7, 0, 2], device)));
            [values(&(y * 2.0)), values(&signs.bool_not().float()), values(&(largest + 1).float())]
                .concat()
        });
        each.collect()
    });
}

#[test]
fn nan_infinity_and_empty_batches_are_as_on_a_cpu() {
    type Function = fn(Tensor<1>) -> Tensor<1>;
    let Some(device) = wgpu() else { return };
    let functions: [Function; 22] = [
        |x| x.powf_scalar(2.5),
        |x| x.powf_scalar(3.0),
        |x| x.clone().powf(x),
        |x| x.ones_like().atan2(x),
        sigmoid,
        Tensor::exp,
        Tensor::log,
        Tensor::log1p,
        Tensor::erf,
        Tensor::sin,
        Tensor::cos,
        Tensor::tan,
        Tensor::sinh,
        Tensor::cosh,
        Tensor::tanh,
        Tensor::asin,
        Tensor::acos,
        Tensor::atan,
        Tensor::asinh,
        Tensor::acosh,
        Tensor::atanh,
        Tensor::round,
    ];
    let x = Tensor::<1>::from_floats([f32::NAN, 0.0, 4.0], &device);
    for engine in [Engine::Compiled, Engine::Burn] {
        Settings::new().with_engine(engine).scope(|| {
            let all = compile(move |x: Tensor<1>| Vec::from(functions.map(|f| f(x.clone()))));
            let of_nan: Vec<_> = all.call(&x).iter().map(|y| values(y)[0]).collect();
            assert!(of_nan.iter().all(|y| y.is_nan()), "{engine:?}: {of_nan:?}");
            let slopes = values(&grad(|x| x.powf_scalar(0.5).sum(), &x));
            assert_close(&slopes[1..], &[f64::INFINITY, 0.25], 1e-6);

            let pair = [[0, 2, 3], [1, 3, 4]].map(|shape| Tensor::<3>::ones(shape, &device)).into();
            let (total, (left, right)) =
                value_and_grad(|(a, b): (Tensor<3>, Tensor<3>)| a.matmul(b).sum(), &pair);
            let gradients = (left.dims(), values(&right));
            assert_eq!((values(&total), gradients), (vec![0.0], ([0, 2, 3], vec![0.0; 12])));
        });
    }
}

#[test]
fn f64_has_all_its_digits() {
    let Some(device) = wgpu().filter(|device| device.supports_dtype(DType::F64)) else { return };
    let x = f64_tensor([0.3, 1.7], &device);
    let slopes = grad(|x: Tensor<1>| (x.clone().exp() * x.clone().log() + x.sin()).sum(), &x);
    let expected = [0.3_f64, 1.7].map(|x| x.exp() * (x.ln() + 1.0 / x) + x.cos());
    assert_close(&values(&slopes), &expected, 1e-14);
}

#[test]
fn a_penalty_goes_on_burns_tape() {
    agrees_with_flex(|device| {
        let device = device.clone().autodiff();
        let (x, w) = (wavy([5, 3], &device), wavy([3, 2], &device).require_grad());
        let slope = grad(|x| x.matmul(reburn_diff::constant(&w)).tanh().sum(), &x);
        values(&w.grad(&(slope.square().sum() + w.clone().sum()).backward()).unwrap())
    });
}

#[test]
fn a_callback_in_a_scan_gets_each_row() {
    agrees_with_flex(|device| {
        let step = |total: Tensor<1>, row: Tensor<1>| {
            let flipped = callback(|row: Tensor<1>| row.flip([0]), &row, &row);
            (total.clone() * 0.5 + flipped, total + row)
        };
        let rows = wavy([4, 3], device);
        let (total, sums) =
            compile(move |rows: Tensor<2>| scan(step, &Tensor::zeros([3], &rows.device()), &rows))
                .call(&rows);
        [values(&total), values(&sums)].concat()
    });
}

#[derive(Module, Debug)]
struct Stack {
    layers: Vec<Linear>,
}

/// Its later steps are replays of a capture.
#[test]
fn a_training_loop_follows_the_cpus() {
    agrees_with_flex(|device| {
        let device = device.clone().autodiff();
        let layers: Vec<Linear> = (0..4).map(|_| LinearConfig::new(4, 4).init(&device)).collect();
        let mut model =
            reburn_diff::tree::map(&Stack { layers }, |leaf| wavy(leaf.dims(), &leaf.device()))
                .train();
        let step = compile(|(model, x): (Stack, Tensor<2>)| {
            let loss = |model: Stack| {
                model.layers.iter().fold(x, |x, layer| layer.forward(x).tanh()).square().mean()
            };
            value_and_grad(loss, &model)
        });
        let (mut adam, mut losses) = (AdamConfig::new().init(), Vec::new());
        for round in 0..12 {
            let (loss, gradient) =
                step.call(&(model.clone(), wavy([6, 4], &device) + f64::from(round) * 0.01));
            model = optimizer_step(&mut adam, 0.01, model, &gradient);
            losses.push(loss);
        }
        losses.iter().flat_map(values).collect()
    });
}

/// The patches would take 205 MB, which is more than WebGPU guarantees of a buffer.
#[test]
fn a_wide_convolution_needs_no_patches() {
    let Some(device) = wgpu() else { return };
    let (side, config) = (
        256,
        Conv2dConfig::new([4, 1], [7, 7]).with_padding(PaddingConfig2d::Same).with_bias(false),
    );
    let images = Tensor::<4>::ones([4, 4, side, side], &device);
    let slope = compile(|(model, x): (Conv2d, Tensor<4>)| {
        grad(|model: Conv2d| model.forward(x).sum(), &model)
    });
    let args = (config.init(&device), images);
    assert!(slope.program(&args).peak_bytes() < 4 << 20);
    // A weight meets each pixel but those that its offset takes past the edge.
    let seen = |offset: usize| (side - offset.abs_diff(3)) as f64;
    let expected: Vec<_> = (0..4 * 49).map(|i| 4.0 * seen(i / 7 % 7) * seen(i % 7)).collect();
    assert_close(&values(&slope.call(&args).weight.val()), &expected, 0.0);
}

#[test]
fn tasks_are_cut_to_fit_a_budget() {
    let Some(device) = wgpu() else { return };
    let loss = |(image, weight)| {
        let options = ConvOptions::new([2, 2], [1, 1], [1, 1], 1);
        conv2d(image, weight, None, options).tanh().square().mean()
    };
    let slopes = |budget| {
        let each = move |tasks: (Tensor<5>, Tensor<5>)| vmap(|task| grad(loss, &task).1, &tasks);
        let settings = Settings::new().with_memory_budget(budget);
        compile(move |tasks| each(tasks).sum_dim(0)).with_settings(settings)
    };
    let tasks = |device| (wavy([13, 2, 2, 12, 12], device), wavy([13, 8, 2, 3, 3], device));
    let (whole, cpu) = (slopes(u64::MAX), flex());
    let half = slopes(whole.program(&tasks(&device)).peak_bytes() as u64 / 2);
    assert_close(&values(&half.call(&tasks(&device))), &values(&whole.call(&tasks(&cpu))), 1e-5);
}

#[test]
fn what_no_buffer_holds_is_refused_by_the_call() {
    let Some(device) = wgpu() else { return };
    // Sorting along both axes needs the whole square, of 400 GB.
    let square =
        |x: Tensor<1>| (x.clone().unsqueeze_dim::<2>(0) * x.unsqueeze_dim(1)).sort(0).sort(1).sum();
    let unlimited = Settings::new().with_size_limit(u64::MAX);
    for engine in [Engine::Auto, Engine::Burn] {
        let outcome = unlimited
            .with_engine(engine)
            .scope(|| try_value_and_grad(square, &Tensor::ones([320_000], &device)));
        assert!(
            matches!(&outcome, Err(Error::TooLarge(why)) if why.contains("buffer")),
            "{:?}",
            outcome.err()
        );
    }
}
