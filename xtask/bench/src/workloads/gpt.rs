//! Derivatives of a GPT's loss.

use burn::module::{Lora, ParamGroup};
use burn::nn::{Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::{gelu, log_softmax};
use burn::tensor::module::attention;
use burn::tensor::ops::AttentionModuleOptions;
use reburn::diff::{checkpoint, grad, hvp, scan, tree, vmap};

use super::{Draws, Mlp, Workload, bind_plainly};

/// The width of an attention head, in every GPT-2.
const HEAD: usize = 64;
const RATE: f64 = 0.01;

/// A model's sizes, and those of a batch.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub words: usize,
    pub places: usize,
    pub width: usize,
    pub layers: usize,
    pub rows: usize,
    pub length: usize,
}

#[derive(Module, Debug)]
struct Block {
    norms: [LayerNorm; 2],
    qkv: Linear,
    out: Linear,
    feed: Mlp,
}

/// Pre-norm blocks, causal heads, exact GELU, and an output tied to the embedding.
#[derive(Module, Debug)]
struct Gpt {
    words: Embedding,
    places: Embedding,
    blocks: Vec<Block>,
    norm: LayerNorm,
}

impl Block {
    fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let [rows, length, width] = x.dims();
        let qkv = self.qkv.forward(self.norms[0].forward(x.clone()));
        let [q, k, v] = [0, width, 2 * width].map(|at| {
            let heads =
                qkv.clone().narrow(2, at, width).reshape([rows, length, width / HEAD, HEAD]);
            heads.swap_dims(1, 2)
        });
        let options = AttentionModuleOptions { is_causal: true, ..Default::default() };
        let heads = attention(q, k, v, None, None, options);
        let x = x + self.out.forward(heads.swap_dims(1, 2).reshape([rows, length, width]));
        x.clone() + self.feed.forward(self.norms[1].forward(x), gelu)
    }
}

impl Gpt {
    fn new(Sizes { words, places, width, layers, .. }: Sizes, draws: &mut Draws) -> Self {
        let device = &draws.device.clone();
        let linear = |inputs, outputs| LinearConfig::new(inputs, outputs).init(device);
        let norm = || LayerNormConfig::new(width).init(device);
        let block = |_| Block {
            norms: [norm(), norm()],
            qkv: linear(width, 3 * width),
            out: linear(width, width),
            feed: Mlp { layers: vec![linear(width, 4 * width), linear(4 * width, width)] },
        };
        draws.parameters(&Self {
            words: EmbeddingConfig::new(words, width).init(device),
            places: EmbeddingConfig::new(places, width).init(device),
            blocks: (0..layers).map(block).collect(),
            norm: norm(),
        })
    }

    /// The cross-entropy of each token given those before it.
    fn loss(&self, tokens: Tensor<2, Int>) -> Tensor<1> {
        let length = tokens.dims()[1] - 1;
        let places = self.places.weight.val().narrow(0, 0, length).unsqueeze();
        let x = self.words.forward(tokens.clone().narrow(1, 0, length)) + places;
        let x = self.norm.forward(self.blocks.iter().fold(x, |x, block| block.forward(x)));
        let logits = x.flatten::<2>(0, 1).matmul(self.words.weight.val().transpose());
        let next = tokens.narrow(1, 1, length).reshape([-1, 1]);
        -log_softmax(logits, 1).gather(1, next).mean()
    }
}

fn batch(sizes: Sizes, draws: &mut Draws) -> Tensor<2, Int> {
    draws.labels([sizes.rows, sizes.length + 1], sizes.words as i32)
}

pub fn hessian_product(sizes: Sizes, draws: Draws) -> Box<dyn Workload> {
    let draws = &mut draws.with_autodiff();
    let arguments = (Gpt::new(sizes, draws), Gpt::new(sizes, draws), batch(sizes, draws));
    bind_plainly(arguments, |(gpt, v, batch)| hvp(|gpt: Gpt| gpt.loss(batch), &gpt, &v))
}

/// The same product, reverse over reverse.
pub fn reverse_hessian_product(sizes: Sizes, draws: Draws) -> Box<dyn Workload> {
    let draws = &mut draws.with_autodiff();
    let arguments = (Gpt::new(sizes, draws), Gpt::new(sizes, draws), batch(sizes, draws));
    bind_plainly(arguments, |(gpt, v, batch): (Gpt, Gpt, _)| {
        grad(|gpt: Gpt| tree::dot(&grad(|gpt: Gpt| gpt.loss(batch), &gpt), &v), &gpt)
    })
}

/// The meta-gradient through `steps` steps of SGD, each on a batch of its own.
pub fn maml(sizes: Sizes, steps: usize, recompute: bool, draws: Draws) -> Box<dyn Workload> {
    let draws = &mut draws.with_autodiff();
    let batches = draws.labels([steps, sizes.rows, sizes.length + 1], sizes.words as i32);
    let arguments = (Gpt::new(sizes, draws), batches, batch(sizes, draws));
    bind_plainly(arguments, move |(gpt, batches, query)| {
        let step = |gpt: Gpt, batch: Tensor<2, Int>| {
            let descend = |gpt: Gpt| {
                let slope = grad(|gpt: Gpt| gpt.loss(batch.clone()), &gpt);
                tree::zip(&gpt, &slope, |p, g| p - g * RATE)
            };
            (if recompute { checkpoint(descend, &gpt) } else { descend(gpt) }, batch)
        };
        grad(|gpt: Gpt| scan(step, &gpt, &batches).0.loss(query), &gpt)
    })
}

/// DP-SGD's sum of the rows' gradients, each clipped to a norm of one.
pub fn private(sizes: Sizes, draws: Draws) -> Box<dyn Workload> {
    let draws = &mut draws.with_autodiff();
    let arguments = (Gpt::new(sizes, draws), batch(sizes, draws).unsqueeze_dim::<3>(1));
    bind_plainly(arguments, |(gpt, batch): (Gpt, _)| {
        let clipped = |row: Tensor<2, Int>| {
            let slope = grad(|gpt: Gpt| gpt.loss(row), &gpt);
            let norm = tree::dot(&slope, &slope).sqrt().clamp_min(1.0);
            tree::leaves(&slope).into_iter().map(|leaf| leaf / norm.clone()).collect::<Vec<_>>()
        };
        vmap(clipped, &batch).into_iter().map(|each: Tensor<2>| each.sum_dim(0)).collect::<Vec<_>>()
    })
}

/// The gradient of adapters of rank 8 on every linear layer of the blocks.
pub fn lora(sizes: Sizes, draws: Draws) -> Box<dyn Workload> {
    let draws = &mut draws.with_autodiff();
    let adapters = Lora::new(8, 8.0).set_param_group(ParamGroup::from_predicate("blocks"));
    let adapted = Gpt::new(sizes, draws).apply_lora(adapters);
    let arguments = (draws.parameters(&adapted), batch(sizes, draws));
    bind_plainly(arguments, |(gpt, batch): (Gpt, _)| grad(|gpt: Gpt| gpt.loss(batch), &gpt))
}
