//! Hessian-vector products of whole networks against PyTorch's, from `fixtures/hvp.py`.

use std::collections::HashMap;

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{self, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::activation::relu;
use burn::tensor::module::max_pool2d;
use burn::tensor::ops::MaxPoolOptions;
use reburn::diff::{Model, constant, grad, hvp, tree};
use reburn_test_support::values;
use serde::Deserialize;

use super::case::same;
use super::defaults::in_f64;
use super::edges::on_each_engine;

#[derive(Deserialize)]
struct Fixture {
    input: Vec<f64>,
    targets: Vec<i64>,
    /// By burn's path, in burn's layout.
    parameters: HashMap<String, Parameter>,
}

#[derive(Deserialize)]
struct Parameter {
    value: Vec<f64>,
    direction: Vec<f64>,
    gradient: Vec<f64>,
    product: Vec<f64>,
}

#[derive(Module, Debug)]
struct Convnet {
    first: Conv2d,
    norm: nn::BatchNorm,
    second: Conv2d,
    head: nn::Linear,
}

#[derive(Module, Debug)]
struct Transformer {
    encoder: TransformerEncoder,
    head: nn::Linear,
}

#[derive(Module, Debug)]
struct Recurrent {
    lstm: nn::Lstm,
    head: nn::Linear,
}

#[test]
fn convnet() {
    let init = |device: &Device| Convnet {
        first: Conv2dConfig::new([2, 4], [3, 3]).with_padding(PaddingConfig2d::Same).init(device),
        norm: nn::BatchNormConfig::new(4).init(device),
        second: Conv2dConfig::new([4, 4], [2, 2]).with_groups(2).init(device),
        head: nn::LinearConfig::new(16, 3).init(device),
    };
    check("convnet", init, |net, x| {
        let x = relu(net.norm.forward(net.first.forward(x.reshape([3, 2, 6, 6]))));
        let x = net.second.forward(max_pool2d(x, MaxPoolOptions::new([2, 2])));
        net.head.forward(x.tanh().reshape([3, 16]))
    });
}

/// The heads are four wide, since burn takes the root of their width in f32.
#[test]
fn transformer() {
    let init = |device: &Device| Transformer {
        encoder: TransformerEncoderConfig::new(8, 4, 2, 2)
            .with_dropout(0.0)
            .with_layer_norm_eps(1e-5)
            .init(device),
        head: nn::LinearConfig::new(8, 3).init(device),
    };
    check("transformer", init, |net, x| {
        let mask = nn::attention::generate_autoregressive_mask(3, 5, &x.device());
        let input = TransformerEncoderInput::new(x.reshape([3, 5, 8])).mask_attn(mask);
        net.head.forward(net.encoder.forward(input).mean_dim(1).reshape([3, 8]))
    });
}

#[test]
fn lstm() {
    let init = |device: &Device| Recurrent {
        lstm: nn::LstmConfig::new(2, 3, true).init(device),
        head: nn::LinearConfig::new(3, 3).init(device),
    };
    check("lstm", init, |net, x| {
        net.head.forward(net.lstm.forward(x.reshape([3, 5, 2]), None).0.mean_dim(1).reshape([3, 3]))
    });
}

fn check<M: Model>(network: &str, init: fn(&Device) -> M, logits: fn(&M, Tensor<1>) -> Tensor<2>) {
    let mut fixtures: HashMap<String, Fixture> =
        serde_json::from_str(include_str!("../../fixtures/hvp.json")).unwrap();
    let fixture = fixtures.remove(network).unwrap();
    in_f64(|| {
        on_each_engine(false, &|name, device| {
            let device = device.clone().autodiff();
            let model = init(&device);
            let parameters: Vec<_> =
                tree::describe(&model).iter().map(|leaf| &fixture.parameters[&leaf.path]).collect();
            assert_eq!(parameters.len(), fixture.parameters.len());
            let filled = |part: fn(&Parameter) -> &[f64]| {
                let leaves =
                    parameters.iter().map(|parameter| Tensor::from_data(part(parameter), &device));
                tree::with_leaves(&model, leaves.collect())
            };
            let loss = |model: M| {
                let x = constant(&Tensor::<1>::from_data(&fixture.input[..], &device));
                let targets = constant(&Tensor::<1, Int>::from_data(&fixture.targets[..], &device));
                CrossEntropyLossConfig::new().init(&x.device()).forward(logits(&model, x), targets)
            };
            let (point, direction) = (filled(|p| &p.value), filled(|p| &p.direction));
            let pairs = [
                (grad(loss, &point), filled(|p| &p.gradient)),
                (hvp(loss, &point, &direction), filled(|p| &p.product)),
            ];
            for (actual, expected) in pairs {
                same(
                    name,
                    &values(&tree::flatten(&actual)),
                    &values(&tree::flatten(&expected)),
                    1e-10,
                );
            }
        });
    });
}
