//! Hessians and Hessian-vector products.

use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{Embedding, EmbeddingConfig, Linear, LinearConfig, Lstm, LstmConfig};
use burn::prelude::*;
use burn::tensor::DType;
use reburn::diff::{Model, Tree, hessian, hvp};

use super::{Draws, Mlp, Workload, bind, cross_entropy};

pub fn rosenbrock(len: usize, mut draws: Draws) -> Box<dyn Workload> {
    let function = move |x: Tensor<1>| {
        let (head, tail) = (x.clone().slice([0..len - 1]), x.slice([1..len]));
        ((tail - head.clone().square()).square() * 100.0 + (-head + 1.0).square()).sum()
    };
    bind(draws.normal_as([len], DType::F64), move |x| hessian(function, &x))
}

/// Euler steps of `x' = sin x`, each with nodes of its own.
pub fn chain(steps: usize, mut draws: Draws) -> Box<dyn Workload> {
    let flow =
        move |x: Tensor<1>| (0..steps).fold(x, |x, _| x.clone() + x.sin() / steps as f64).sum();
    bind((draws.normal([16]), draws.normal([16])), move |(x, v)| hvp(flow, &x, &v))
}

pub fn mlp(sizes: &[usize], rows: usize, mut draws: Draws) -> Box<dyn Workload> {
    let (model, classes) = (draws.mlp(sizes), sizes[sizes.len() - 1] as i32);
    let batch = (draws.normal([rows, sizes[0]]), draws.labels([rows], classes));
    product(&mut draws, model, batch, |model: Mlp, (x, y)| {
        cross_entropy(model.forward(x, Tensor::tanh), y)
    })
}

pub fn lstm(mut draws: Draws) -> Box<dyn Workload> {
    let device = &draws.device.clone();
    let model = draws.parameters(&LstmConfig::new(32, 64, true).init(device));
    let batch = (draws.normal([32, 20, 32]), draws.normal([32, 20, 64]));
    product(&mut draws, model, batch, |model: Lstm, (x, y)| {
        (model.forward(x, None).0 - y).square().mean()
    })
}

#[derive(Module, Debug)]
struct Tagger {
    embedding: Embedding,
    encoder: TransformerEncoder,
    head: Linear,
}

pub fn transformer(mut draws: Draws) -> Box<dyn Workload> {
    let device = &draws.device.clone();
    let model = draws.parameters(&Tagger {
        embedding: EmbeddingConfig::new(100, 64).init(device),
        encoder: TransformerEncoderConfig::new(64, 256, 4, 2).with_dropout(0.0).init(device),
        head: LinearConfig::new(64, 10).init(device),
    });
    let batch = (draws.labels([16, 32], 100), draws.labels([16 * 32], 10));
    product(&mut draws, model, batch, |model: Tagger, (tokens, tags)| {
        let input = TransformerEncoderInput::new(model.embedding.forward(tokens));
        cross_entropy(model.head.forward(model.encoder.forward(input)).flatten(0, 1), tags)
    })
}

/// The Hessian of a loss in a model's parameters, times a random direction.
fn product<M: Model, B: Tree<K> + 'static, K: 'static>(
    draws: &mut Draws,
    model: M,
    batch: B,
    loss: fn(M, B) -> Tensor<1>,
) -> Box<dyn Workload> {
    let direction = draws.parameters(&model);
    bind((model, direction, batch), move |(model, direction, batch): (M, M, B)| {
        hvp(|model| loss(model, batch), &model, &direction)
    })
}
