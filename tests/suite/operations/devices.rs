//! Both engines on wgpu and in half precision, against f64.

use std::collections::BTreeSet;

use burn::prelude::*;
use burn::tensor::FloatDType;
use burn::tensor::module::conv2d;
use burn::tensor::ops::ConvOptions;
use reburn::diff::*;
use reburn_test_support::{flex, ndarray, values, wgpu};

use super::args::Round;
use super::case::{self, Case, Instance, join};
use super::edges::on_each_engine;
use super::laws::{backward, direction, summary};
use super::{all_cases, defaults, table};

/// With the elementwise functions, these cases and their gradients use each primitive. Every
/// kernel is compiled on first use, so the list is short.
const ON_WGPU: &[&str] = &[
    "LogSigmoid",
    "comparisons",
    "is_nan and is_inf",
    "matmul that broadcasts",
    "permute",
    "slice with steps",
    "reflect pad",
    "gather",
    "gather_nd",
    "colliding scatter Max",
    "colliding select_assign Assign",
    "sort_descending_with_indices",
    "min_dim_with_indices",
    "cumsum",
    "integer division",
    "integer remainder",
    "integer casts",
    "bitwise",
    "shifts",
    "logic",
    "Conv3d",
    "max_pool2d_with_indices",
    "AdaptiveAvgPool1d",
    "Embedding",
];

fn wgpu_cases() -> Vec<Case> {
    let listed = all_cases().into_iter().filter(|case| ON_WGPU.contains(&case.name.as_str()));
    listed.chain(table::elementwise::functions()).collect()
}

/// With this variable set, wgpu runs every case and every law.
const ALL_CASES: &str = "REBURN_ALL_CASES";
/// How near f32 comes, with the functions that shaders have.
const ON_WGPU_WITHIN: f64 = 2e-4;

fn chosen_for_wgpu() -> Vec<Case> {
    if std::env::var_os(ALL_CASES).is_some() { all_cases() } else { wgpu_cases() }
}

#[test]
fn the_burn_engine_on_wgpu_agrees_with_f64() {
    defaults::in_f64(|| {
        let Some(device) = wgpu() else { return };
        case::run(&chosen_for_wgpu(), &|case| {
            agrees(case, &device, &[Engine::Burn], ON_WGPU_WITHIN)
        });
    });
}

/// The value, the gradient and a Hessian product under `vmap`, burn's backward pass through a gradient,
/// and empty axes. The laws have held the CPU's answers to burn's and to differences.
#[test]
fn the_laws_hold_on_wgpu() {
    defaults::in_f64(|| {
        let Some(device) = wgpu() else { return };
        case::run(&chosen_for_wgpu(), &|case| {
            let mut instance = case.instance(Round::Full);
            for x in instance.points.iter_mut().flatten() {
                *x = f64::from(*x as f32);
            }
            let close = |what: &str, f: &dyn Fn(&Device) -> Vec<f64>| {
                let (actual, expected) = (f(&device), f(&flex()));
                let scale = expected.iter().fold(1.0, |scale, x| x.abs().max(scale));
                case::same(what, &actual, &expected, ON_WGPU_WITHIN * scale);
            };
            close("vmap", &|device| {
                let rows = instance.points.iter().map(|point| instance.tensor(point, device));
                values(&vmap(
                    |x| summary(&instance, x, device),
                    &Tensor::stack::<2>(rows.collect(), 0),
                ))
            });
            if std::env::var_os(ALL_CASES).is_none() {
                return;
            }
            close("backward of a gradient", &|device| {
                backward(&instance, device, &|x| {
                    (grad(|x| instance.loss(x, device), &x) * direction(&x, 0)).sum()
                })
            });
            let on = |instance: &Instance, device: &Device| {
                values(&summary(instance, instance.tensor(&instance.points[0], device), device))
            };
            let runnable = || {
                Some(case.instance(Round::Empty(0)))
                    .filter(|own| on(own, &flex()).iter().all(|x| x.is_finite()))
            };
            if let Some(empty) =
                case::attempt(&runnable).flatten().filter(|empty| empty.lens != instance.lens)
            {
                close("an empty axis", &|device| on(&empty, device));
            }
        });
    });
}

#[test]
fn the_wgpu_cases_use_every_primitive() {
    defaults::in_f64(|| {
        let mut words = BTreeSet::new();
        for case in wgpu_cases() {
            let instance = case.instance(Round::Full);
            let x = instance.tensor(&instance.points[0], &flex());
            let program = compile(move |x| first_order(&instance, x, &flex())).program(&x);
            let text = program.to_string();
            words.extend(text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned));
        }
        // Random bits and control flow have tests of their own on every backend.
        let primitives = "fill iota constant select cast reshape permute broadcast flip slice \
            pad concat unfold fold sum max min argmax argmin sort cumsum contract gather \
            scatter_sum scatter_max neg abs sign not recip sqrt exp log log1p tanh sigmoid \
            softplus erf sin cos tan sinh cosh asin acos atan asinh acosh atanh floor ceil round \
            trunc add sub mul div rem pow atan2 and or xor shl shr eq ne lt le";
        let missing: Vec<_> =
            primitives.split_whitespace().filter(|name| !words.contains(*name)).collect();
        assert!(missing.is_empty(), "no case uses {missing:?}");
    });
}

#[test]
fn control_flow_runs_on_every_backend() {
    on_each_engine(true, &|name, device| {
        let x = Tensor::<1>::from_floats([2.0, 3.0, 5.0], device);
        // The sum of the running products, squared if it is positive: (a + ab + abc)².
        let f = |x: Tensor<1>| {
            let step = |product: Tensor<1>, factor: Tensor<1>| {
                (product.clone() * factor.clone(), product * factor)
            };
            let sum = scan(step, &Tensor::ones([1], &x.device()), &x).1.sum();
            cond(
                &sum.clone().greater_elem(0.0),
                |x| checkpoint(Tensor::<1>::square, &x),
                Tensor::neg,
                &sum,
            )
        };
        case::same(name, &values(&grad(f, &x)), &[76.0 * 19.0, 76.0 * 12.0, 76.0 * 6.0], 1e-6);

        // Three doublings take the sum to 80, and the host then reverses the elements.
        let grow = |x: Tensor<1>| {
            let x = while_loop(|x: Tensor<1>| x.sum().lower_elem(50.0), |x| x * 2.0, &x);
            x.clone() + callback(|x: Tensor<1>| x.flip([0]), &stop_gradient(x.clone()), &x)
        };
        let (value, slope) = jvp(grow, &x, &x.ones_like());
        case::same(name, &values(&join([value, slope])), &[56.0, 48.0, 56.0, 8.0, 8.0, 8.0], 0.0);
    });
}

#[test]
fn a_mapped_convolution_makes_the_same_calls_for_any_number_of_tasks() {
    let calls = |tasks: usize, size: usize| {
        let loss = |(image, weight)| {
            let options = ConvOptions::new([1, 1], [1, 1], [1, 1], 1);
            conv2d(image, weight, None, options).square().sum()
        };
        let gradients =
            compile(move |tasks: (Tensor<5>, Tensor<5>)| vmap(|task| grad(loss, &task), &tasks));
        let tasks = (
            Tensor::ones([tasks, 2, 3, 8, 8], &flex()),
            Tensor::ones([tasks, 4, 3, size, size], &flex()),
        );
        let gradients = gradients.with_settings(Settings::new().with_engine(Engine::Burn));
        gradients.program(&tasks).burn_operations().unwrap()
    };
    assert_eq!([calls(16, 3), calls(2, 5)], [calls(2, 3); 2]);
    assert!(calls(2, 3) <= 16, "{} calls", calls(2, 3));
}

#[test]
fn f16_agrees_with_f64() {
    in_half(FloatDType::F16, 2f64.powi(-11));
}

#[test]
fn bf16_agrees_with_f64() {
    in_half(FloatDType::BF16, 2f64.powi(-8));
}

/// Allows 32 roundings, which is about the depth of the deepest case's gradient.
fn in_half(dtype: FloatDType, rounding: f64) {
    defaults::with_flex_in(dtype, || {
        let engines = [Engine::Compiled, Engine::Burn];
        case::run(&all_cases(), &|case| agrees(case, &flex(), &engines, 32.0 * rounding))
    });
}

/// Compares value and gradient with ndarray's in f64, at a point that both hold exactly.
fn agrees(case: &Case, device: &Device, engines: &[Engine], tolerance: f64) {
    let instance = case.instance(Round::Full);
    let point = values(&instance.tensor(&instance.points[0], device));
    let on = |device: &Device, engine| {
        let x = instance.tensor(&point, device);
        let result =
            Settings::new().with_engine(engine).scope(|| first_order(&instance, x.clone(), device));
        assert_eq!(result.dtype(), x.dtype());
        values(&result)
    };
    let expected = on(&ndarray(), Engine::Burn);
    let scale = expected.iter().fold(1.0, |scale, x| x.abs().max(scale));
    for &engine in engines {
        let what = format!("value and gradient on {engine:?}");
        case::same(&what, &on(device, engine), &expected, tolerance * scale);
    }
}

fn first_order(instance: &Instance, x: Tensor<1>, device: &Device) -> Tensor<1> {
    let f = |x| {
        let y = instance.apply(x, device);
        (case::loss_of(y.clone()), y)
    };
    let ((_, y), gradient) = value_and_grad_with_aux(f, &x);
    join([y, gradient])
}
