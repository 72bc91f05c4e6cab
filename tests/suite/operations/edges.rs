//! Ties, zeros, infinities, bad indices and high ranks, on both engines and every backend.

use burn::nn::loss::{CTCLossConfig, PoissonNllLossConfig, Reduction};
use burn::prelude::*;
use burn::tensor::activation::{leaky_relu, log_sigmoid, relu, sigmoid, softmax};
use burn::tensor::ops::{
    AttentionModuleOptions, DeformConvOptions, InterpolateMode, InterpolateOptions, MaxPoolOptions,
    PadMode,
};
use burn::tensor::{IndexingUpdateOp as Update, module, s};
use reburn::diff::{Engine, Settings, constant, grad, hessian, try_grad, value_and_grad, vmap};
use reburn_test_support::{cpu_backends, f64_tensor, flex, values, wgpu};

use super::case::{flat, loss_of, same};

type Function = fn(Tensor<1>) -> Tensor<1>;

/// Runs `check` for each engine on each CPU backend, and on wgpu if `gpu` is set.
pub fn on_each_engine(gpu: bool, check: &dyn Fn(&str, &Device)) {
    let wgpu = gpu.then(wgpu).flatten().map(|device| ("wgpu", device));
    for (name, device) in cpu_backends().into_iter().chain(wgpu) {
        for engine in [Engine::Compiled, Engine::Burn] {
            Settings::new()
                .with_engine(engine)
                .scope(|| check(&format!("{name}, {engine:?}"), &device));
        }
    }
}

#[test]
fn kinks_and_ties_have_burns_slopes() {
    let functions: &[(&str, Function)] = &[
        ("relu", relu),
        ("leaky_relu", |x| leaky_relu(x, 0.1)),
        ("abs", Tensor::abs),
        ("clamp", |x| x.clamp(0.0, 1.0)),
        ("max_pair", |x| x.clone().max_pair(x.flip([0]))),
        ("max", Tensor::max),
        ("min_dim", |x| flat(x.reshape([2, 4]).min_dim(1))),
        ("max_abs", Tensor::max_abs),
        ("cummax", |x| x.cummax(0)),
        ("cummin", |x| x.cummin(0)),
        ("max_pool2d", |x| {
            flat(module::max_pool2d(x.reshape([1, 1, 2, 4]), MaxPoolOptions::new([2, 2])))
        }),
    ];
    let point = [0.0, 1.0, -1.0, 1.0, 1.0, -1.0, -1.0, 0.0];
    for (function, f) in functions {
        let x = Tensor::<1>::from_floats(point, &flex().autodiff()).require_grad();
        let expected = values(&x.grad(&loss_of(f(x.clone())).backward()).unwrap());
        on_each_engine(true, &|name, device| {
            let actual = grad(|x| loss_of(f(x)), &Tensor::from_floats(point, device));
            same(&format!("{function} on {name}"), &values(&actual), &expected, 1e-3);
        });
    }
}

#[test]
fn products_with_a_zero_factor_have_exact_hessians() {
    let products: [Function; 3] = [
        Tensor::prod,
        |x| x.cumprod(0).slice([2..3]),
        |x| {
            let everywhere = Tensor::zeros([3], &x.device());
            x.ones_like().scatter(0, everywhere, x, Update::Mul).slice([0..1])
        },
    ];
    on_each_engine(false, &|name, device| {
        for product in products {
            let x = f64_tensor([2.0, 0.0, 7.0], device);
            same(name, &values(&grad(product, &x)), &[0.0, 14.0, 0.0], 0.0);
            same(name, &values(&hessian(product, &x)), &[0., 7., 0., 7., 0., 2., 0., 2., 0.], 0.0);
        }
    });
}

#[test]
fn tails_neither_overflow_nor_cancel() {
    on_each_engine(false, &|name, device| {
        let curvature = |f: Function, x| values(&hessian(f, &f64_tensor([x], device)))[0];
        let tail = -(-45f64).exp() / (1.0 + (-45f64).exp()).powi(2);
        let ratios = [45.0, -45.0].map(|x| curvature(log_sigmoid, x) / tail);
        same(name, &ratios, &[1.0, 1.0], 1e-12);
        same(name, &[curvature(sigmoid, -900.0), curvature(log_sigmoid, -900.0)], &[0.0, 0.0], 0.0);

        let hypot = |x: Tensor<1>| x.clone().slice([0..1]).hypot(x.slice([1..2]));
        let (length, slopes) = value_and_grad(hypot, &f64_tensor([3e200, 4e200], device));
        same(name, &[values(&length), values(&slopes)].concat(), &[5e200, 0.6, 0.8], 1e-15);

        let first = |x: Tensor<1>| softmax(x, 0).slice([0..1]);
        let logits = f64_tensor([1000.0, 1000.0, f64::NEG_INFINITY], device);
        same(name, &values(&grad(first, &logits)), &[0.25, -0.25, 0.0], 1e-15);
    });
}

#[test]
fn a_query_with_every_key_masked_has_zero_derivatives() {
    let attend = |x: Tensor<1>| {
        let x = x.reshape([1, 1, 2, 1]);
        let mask = Tensor::from_bool([[[[true, true], [true, true]]]], &x.device());
        module::attention(
            x.clone(),
            x.clone(),
            x,
            Some(mask),
            None,
            AttentionModuleOptions::default(),
        )
        .sum()
    };
    on_each_engine(false, &|name, device| {
        same(name, &values(&hessian(attend, &f64_tensor([0.5, -1.0], device))), &[0.0; 4], 0.0);
    });
}

#[test]
fn a_power_of_zero_has_finite_slopes_on_burns_tape() {
    for (name, device) in cpu_backends() {
        let x = f64_tensor::<1>([0.0; 4], &device.autodiff()).require_grad();
        let powers =
            |x: Tensor<1>| x.clone().powf(f64_tensor([0.0, 1.0, 2.0, 3.0], &x.device())).sum();
        let curvatures = x.grad(&grad(powers, &x).sum().backward()).unwrap();
        same(name, &values(&curvatures), &[0.0, 0.0, 2.0, 0.0], 0.0);
    }
}

#[test]
fn nan_survives_extremes_and_sorts_last() {
    let functions: [Function; 5] = [
        Tensor::max,
        Tensor::min,
        |x| relu(x).slice([1..2]),
        |x| x.cummax(0).slice([2..3]),
        |x| x.sort(0).slice([2..3]),
    ];
    on_each_engine(false, &|name, device| {
        for (i, f) in functions.into_iter().enumerate() {
            let (value, _) = value_and_grad(f, &f64_tensor([1.0, f64::NAN, 2.0], device));
            assert!(values(&value)[0].is_nan(), "function {i} on {name}");
        }
    });
}

/// Neither CPU backend has this mode.
#[test]
fn exact_nearest_interpolation_reads_pixel_centres() {
    on_each_engine(false, &|name, device| {
        let options =
            InterpolateOptions::new(InterpolateMode::NearestExact).with_output_size([1, 2]);
        let resized = |x: Tensor<1>| module::interpolate(x.reshape([1, 1, 1, 5]), options).sum();
        same(name, &values(&grad(resized, &Tensor::ones([5], device))), &[0., 1., 0., 1., 0.], 0.0);
    });
}

#[test]
fn sorting_is_stable() {
    on_each_engine(true, &|name, device| {
        let x = Tensor::<1>::from_floats([[1.0, 0.0]; 20].as_flattened(), device);
        let slopes = values(&grad(|x| x.topk(2, 0).sum(), &x));
        assert_eq!((slopes[0], slopes[2], slopes.iter().sum()), (1.0, 1.0, 2.0), "{name}");
    });
}

type Indexed = fn(Tensor<1>, Tensor<1, Int>) -> Tensor<1>;

/// Each uses its one index on an axis of three.
const INDEXED: [Indexed; 5] = [
    |x, at| x.select(0, at),
    |x, at| x.gather(0, at),
    |x, at| x.clone().scatter(0, at, x.slice([0..1]), Update::Add),
    |x, at| x.clone().select_assign(0, at, x.slice([0..1]), Update::Assign),
    |x, at| {
        let tuple = Tensor::cat(vec![at.zeros_like(), at], 0).reshape([1, 2]);
        x.reshape([1, 3]).repeat_dim(0, 2).gather_nd(tuple)
    },
];

#[test]
fn an_index_out_of_range_is_an_error_or_nan() {
    on_each_engine(true, &|name, device| {
        for (f, index) in INDEXED.into_iter().flat_map(|f| [(f, 3), (f, -4)]) {
            let at = Tensor::<1, Int>::from_ints([index], device);
            let loss = |x| f(x, constant(&at)).square().sum();
            match reburn::diff::try_value_and_grad(loss, &Tensor::ones([3], device)) {
                Ok((value, _)) => {
                    assert!(name.starts_with("wgpu") && values(&value)[0].is_nan(), "{name}")
                }
                Err(error) => {
                    assert!(error.to_string().contains(&format!("{index}")), "{name}: {error}")
                }
            }
        }
    });
}

#[test]
fn an_index_out_of_range_into_integers_is_an_error() {
    on_each_engine(true, &|name, device| {
        let pick =
            reburn::diff::compile(|(x, at): (Tensor<1, Int>, Tensor<1, Int>)| x.gather(0, at));
        let call = |index: i32| {
            pick.try_call(&(
                Tensor::from_ints([4, 5, 6], device),
                Tensor::from_ints([index], device),
            ))
        };
        assert_eq!(call(2).unwrap().into_scalar::<i64>(), 6, "{name}");
        let error = call(17).unwrap_err().to_string();
        assert!(error.contains("17"), "{name}: {error}");
    });
}

#[test]
fn ranks_past_a_backends_limit_match_a_loop() {
    let row = |x: Tensor<1>| {
        let moved = |x: Tensor<1>| {
            let x = x.reshape([2, 3, 1, 2, 2]).expand([2, 3, 2, 2, 2]).permute([3, 1, 4, 2, 0]);
            let x = x
                .flip([0, 4])
                .pad([(0, 1), (0, 0), (1, 0), (0, 0), (0, 0)], PadMode::Constant(0.0));
            let x = Tensor::cat(
                vec![x.clone().slice(s![1.., ..;2]).cumsum(1), x.slice(s![1.., 1..])],
                2,
            );
            loss_of(flat(x.clone().max_dim(1) * x.sort(2)))
        };
        grad(moved, &x)
    };
    on_each_engine(false, &|name, device| {
        let data: Vec<_> = (0..8 * 24).map(|i| f64::from(i * i).sin()).collect();
        let x = Tensor::<1>::from_floats(&data[..], device);
        let looped: Vec<_> =
            x.clone().chunk(8, 0).into_iter().flat_map(|x| values(&row(x))).collect();
        let mapped =
            vmap(|x: Tensor<3>| vmap(|x: Tensor<2>| vmap(row, &x), &x), &x.reshape([2, 2, 2, 24]));
        same(name, &values(&mapped), &looped, 1e-5);
    });
}

#[test]
fn what_cannot_be_traced_says_why() {
    let functions: [(&str, Function); 5] = [
        ("DeformableConv2d", |x| {
            let options = DeformConvOptions::new([1, 1], [0, 0], [1, 1], 1, 1);
            let pixel = x.slice([0..1]).reshape([1, 1, 1, 1]);
            let offset = pixel.clone().repeat_dim(1, 2);
            module::deform_conv2d(pixel.clone(), offset, pixel, None, None, options).sum()
        }),
        ("read", |x| {
            let ones = || x.clone().slice([0..1]).int();
            let loss = CTCLossConfig::new().init();
            loss.forward(x.clone().reshape([1, 1, 2]), ones().reshape([1, 1]), ones(), ones())
        }),
        ("read", |x| PoissonNllLossConfig::new().init().forward(x.clone(), x, Reduction::Sum)),
        ("read", |x| x.clone().mask_select(x.greater_elem(0.0)).sum()),
        ("read", |x| x.int().one_hot::<2>(2).float().sum()),
    ];
    for (i, (word, f)) in functions.into_iter().enumerate() {
        let error = try_grad(f, &Tensor::ones([2], &flex())).unwrap_err().to_string();
        assert!(error.contains(word), "function {i}: {error}");
    }
}
