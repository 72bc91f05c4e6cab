//! Random operations inside transforms.

use burn::nn::{DropoutConfig, GaussianNoiseConfig};
use burn::prelude::*;
use burn::tensor::{DType, Distribution, FloatDType};
use reburn::diff::{Engine, Settings, compile, constant, grad, jvp, value_and_grad, vmap};
use reburn_test_support::{cpu_backends, flex, values};

use super::case::same;
use super::defaults::with_flex_in;
use super::edges::on_each_engine;

/// The gradient is the noise itself.
fn noisy(x: Tensor<1>) -> Tensor<1> {
    (x.random_like(Distribution::Default) * x).sum()
}

#[test]
fn each_call_and_each_operation_draws_afresh() {
    on_each_engine(true, &|name, device| {
        let (x, compiled) = (Tensor::ones([8], device), compile(|x: Tensor<1>| grad(noisy, &x)));
        assert_ne!(values(&grad(noisy, &x)), values(&grad(noisy, &x)), "{name}");
        assert_ne!(values(&compiled.call(&x)), values(&compiled.call(&x)), "{name}");
        assert_ne!(values(&grad(|x| noisy(x.clone()) - noisy(x), &x)), [0.0; 8], "{name}");
    });
}

/// It runs alone, since a device's generator is shared by all threads.
#[test]
fn draws_follow_the_seed_and_not_the_engine() {
    with_flex_in(FloatDType::F32, || {
        for (name, device) in cpu_backends() {
            let draw = |engine, seed| {
                device.seed(seed);
                Settings::new()
                    .with_engine(engine)
                    .scope(|| values(&grad(noisy, &Tensor::ones([8], &device))))
            };
            assert_eq!(draw(Engine::Compiled, 1), draw(Engine::Compiled, 1), "{name}");
            assert_eq!(draw(Engine::Compiled, 1), draw(Engine::Burn, 1), "{name}");
            assert_ne!(draw(Engine::Burn, 1), draw(Engine::Burn, 2), "{name}");
        }
    });
}

#[test]
fn a_value_and_its_derivatives_share_their_draws() {
    on_each_engine(true, &|name, device| {
        let x = Tensor::<1>::ones([64], device);
        let (value, gradient) = value_and_grad(noisy, &x);
        same(name, &values(&value), &values(&gradient.sum()), 1e-5);

        // Each element of the gradient is twice its mask, and so is that of the Hessian's diagonal.
        let (device, dropout) = (device.clone().autodiff(), DropoutConfig::new(0.5).init());
        let x = Tensor::<1>::ones([64], &device);
        let loss = |x: Tensor<1>| constant(&dropout).forward(x.square()).sum();
        let (gradient, curvature) = jvp(|x| grad(loss, &x), &x, &x);
        assert_eq!(values(&gradient), values(&curvature), "{name}");
        assert!([0.0, 4.0].iter().all(|slope| values(&gradient).contains(slope)), "{name}");
    });
}

#[test]
fn rows_of_a_vmap_draw_independently() {
    on_each_engine(false, &|name, device| {
        let (noise, zeros) = (
            GaussianNoiseConfig::new(1.0).init(),
            Tensor::<2>::zeros([2, 2000], &device.clone().autodiff()),
        );
        let rows = values(&vmap(|x: Tensor<1>| constant(&noise).forward(x), &zeros));
        let (first, second) = rows.split_at(2000);
        let mean_product =
            |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>() / 2000.0;
        // Six standard errors each.
        assert!((mean_product(first, first) - 1.0).abs() < 0.19, "{name}");
        assert!(mean_product(first, second).abs() < 0.135, "{name}");
        assert!(mean_product(first, &first[1..]).abs() < 0.135, "{name}");
    });
}

const DRAWS: usize = 4000;

/// By the Dvoretzky-Kiefer-Wolfowitz inequality, a true sample fails with probability 4e-9.
fn assert_follows(name: &str, sample: &[f64], cdf: &[(f64, f64)]) {
    for &(x, expected) in cdf {
        let share = sample.iter().filter(|&&draw| draw <= x).count() as f64 / DRAWS as f64;
        let certain = expected == 0.0 || expected == 1.0;
        assert!(
            (share - expected).abs() <= if certain { 0.0 } else { 0.05 },
            "{name}: {share} up to {x}"
        );
    }
}

#[test]
fn floats_have_their_distributions() {
    let table: [(Distribution, &[(f64, f64)]); 6] = [
        (Distribution::Default, &[(-1e-9, 0.0), (0.25, 0.25), (0.75, 0.75), (1.0 - 1e-12, 1.0)]),
        (Distribution::Uniform(-2.0, 6.0), &[(-2.01, 0.0), (0.0, 0.25), (4.0, 0.75), (6.0, 1.0)]),
        (
            Distribution::Normal(1.0, 2.0),
            &[(-1.0, 0.1587), (1.0, 0.5), (3.0, 0.8413), (5.0, 0.9772)],
        ),
        (Distribution::Bernoulli(0.3), &[(-1e-9, 0.0), (0.0, 0.7), (0.99, 0.7), (1.0, 1.0)]),
        (Distribution::Bernoulli(0.0), &[(0.0, 1.0)]),
        (Distribution::Bernoulli(1.0), &[(0.99, 0.0)]),
    ];
    let check = |name: &str, x: Tensor<1>| {
        for (distribution, cdf) in table {
            let sample = values(&compile(move |x: Tensor<1>| x.random_like(distribution)).call(&x));
            assert_follows(&format!("{distribution:?} in {:?} on {name}", x.dtype()), &sample, cdf);
        }
    };
    on_each_engine(true, &|name, device| check(name, Tensor::zeros([DRAWS], device)));
    for dtype in [DType::F64, DType::F16, DType::BF16] {
        check("flex", Tensor::zeros([DRAWS], (&flex(), dtype)));
    }
}

#[test]
fn integers_have_their_distributions() {
    let table: [(Distribution, &[(f64, f64)]); 3] = [
        (Distribution::Uniform(-2.0, 3.0), &[(-3.0, 0.0), (-2.0, 0.2), (1.0, 0.8), (2.0, 1.0)]),
        (
            Distribution::Uniform(0.0, 1.5e9),
            &[(-1.0, 0.0), (5e8, 0.3333), (1e9, 0.6667), (1.5e9, 1.0)],
        ),
        (Distribution::Bernoulli(0.3), &[(-1.0, 0.0), (0.0, 0.7), (1.0, 1.0)]),
    ];
    on_each_engine(true, &|name, device| {
        for (distribution, cdf) in table {
            let draw = move |x: Tensor<1>| {
                Tensor::<1, Int>::random([DRAWS], distribution, &x.device()).float()
            };
            let sample = values(&compile(draw).call(&Tensor::zeros([1], device)));
            assert_follows(&format!("{distribution:?} on {name}"), &sample, cdf);
        }
    });
}
