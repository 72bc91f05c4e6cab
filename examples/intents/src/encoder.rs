//! BERT (Devlin, Chang, Lee and Toutanova, 2019), with low-rank adapters (Hu and others, 2022).

use anyhow::{Result, ensure};
use burn::module::Param;
use burn::nn::{Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::Distribution;
use burn::tensor::activation::{gelu, softmax};
use burn::tensor::module::linear;
use serde::Deserialize;

use crate::Sentences;
use crate::text::excerpt;

/// Added to the score of a token in another sentence. Its exponential is exactly zero.
const UNSEEN: f64 = -1e9;

/// What a model's `config.json` says of its shape, under the names that it has there.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct EncoderConfig {
    pub vocab_size: usize,
    pub max_position_embeddings: usize,
    pub num_hidden_layers: usize,
    type_vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    layer_norm_eps: f64,
}

/// The pretrained weights, which never change.
#[derive(Module, Debug)]
pub(crate) struct Encoder {
    words: Embedding,
    positions: Embedding,
    segments: Embedding,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

#[derive(Module, Debug)]
struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    mix: Linear,
    mixed_norm: LayerNorm,
    widen: Linear,
    narrow: Linear,
    norm: LayerNorm,
    heads: usize,
}

/// All that is trained: a change of low rank to each linear layer of an encoder.
///
/// They are a module apart from the encoder, so that gradients, Adam and checkpoints see nothing
/// else. [`Pretrained::adapters`](crate::Pretrained::adapters) makes them.
#[derive(Module, Debug)]
pub struct Adapters {
    /// For each layer: the query, key, value, attention's output, and the perceptron's two halves.
    layers: Vec<[Adapter; 6]>,
    /// The fingerprint of the encoder that they belong to. As a parameter it is in each checkpoint.
    encoder: Param<Tensor<1, Int>>,
}

#[derive(Module, Debug)]
struct Adapter {
    down: Param<Tensor<2>>,
    up: Param<Tensor<2>>,
}

impl EncoderConfig {
    /// Refuses a model that [`Encoder`] would load but compute wrongly.
    pub fn parse(json: &[u8]) -> Result<Self> {
        let settings: serde_json::Value = serde_json::from_slice(json)?;
        for (name, supported) in [
            ("model_type", "bert"),
            ("hidden_act", "gelu"),
            ("position_embedding_type", "absolute"),
        ] {
            let value = settings[name].as_str().unwrap_or(supported);
            ensure!(
                value == supported,
                "its {name} is {}; use a model whose {name} is `{supported}`",
                excerpt(value)
            );
        }
        ensure!(settings["is_decoder"] != true, "it is a decoder; use an encoder");
        let config = Self::deserialize(settings)?;
        let Self { hidden_size: width, num_attention_heads: heads, .. } = config;
        let sizes = [width, config.intermediate_size, config.num_hidden_layers];
        ensure!(!sizes.contains(&0), "a width, or the number of layers, is 0");
        ensure!(width.is_multiple_of(heads), "{heads} heads cannot share a width of {width}");
        Ok(config)
    }

    /// The number of elements in all matrices, which may be past any integer.
    pub fn weights(&self) -> f64 {
        let tables = [self.vocab_size, self.max_position_embeddings, self.type_vocab_size];
        let [width, inner] = [self.hidden_size, self.intermediate_size].map(|size| size as f64);
        let layers = self.num_hidden_layers as f64 * (4.0 * width + 2.0 * inner);
        width * (layers + tables.map(|rows| rows as f64).iter().sum::<f64>())
    }

    pub fn width(&self) -> usize {
        self.hidden_size
    }

    /// An encoder whose weights are drawn when they are first used.
    pub fn init(&self, device: &Device) -> Encoder {
        let (width, inner) = (self.hidden_size, self.intermediate_size);
        let table = |rows| EmbeddingConfig::new(rows, width).init(device);
        let dense = |inputs, outputs| LinearConfig::new(inputs, outputs).init(device);
        let norm = || LayerNormConfig::new(width).with_epsilon(self.layer_norm_eps).init(device);
        let layer = |_| Layer {
            query: dense(width, width),
            key: dense(width, width),
            value: dense(width, width),
            mix: dense(width, width),
            mixed_norm: norm(),
            widen: dense(width, inner),
            narrow: dense(inner, width),
            norm: norm(),
            heads: self.num_attention_heads,
        };
        Encoder {
            words: table(self.vocab_size),
            positions: table(self.max_position_embeddings),
            segments: table(self.type_vocab_size),
            norm: norm(),
            layers: (0..self.num_hidden_layers).map(layer).collect(),
        }
    }
}

impl Encoder {
    /// The mean of each sentence's last hidden states, scaled to length 1.
    pub fn forward(&self, adapters: &Adapters, sentences: Sentences) -> Tensor<2> {
        let rows = sentences.rows();
        let first_segment = self.segments.weight.val().narrow(0, 0, 1).unsqueeze();
        let x = self.words.forward(rows.ids) + self.positions.forward(rows.positions);
        let x = self.norm.forward(x + first_segment);

        let bias = (rows.apart.float() * UNSEEN).unsqueeze_dim(1);
        let layers = self.layers.iter().zip(&adapters.layers);
        let x = layers.fold(x, |x, (layer, adapters)| layer.forward(adapters, x, bias.clone()));

        let sums = rows.members.float().flatten::<2>(1, 2).matmul(x.flatten(0, 1));
        sums.clone() / sums.square().sum_dim(1).sqrt()
    }
}

impl Layer {
    fn linears(&self) -> [&Linear; 6] {
        [&self.query, &self.key, &self.value, &self.mix, &self.widen, &self.narrow]
    }

    fn forward(&self, adapters: &[Adapter; 6], x: Tensor<3>, bias: Tensor<4>) -> Tensor<3> {
        let [query, key, value, mix, widen, narrow] = std::array::from_fn(|n| {
            move |x: Tensor<3>| self.linears()[n].forward(x.clone()) + adapters[n].forward(x)
        });
        let [rows, tokens, width] = x.dims();
        let size = width / self.heads;
        let [queries, keys, values] = [query, key, value]
            .map(|part| part(x.clone()).reshape([rows, tokens, self.heads, size]).swap_dims(1, 2));
        let scores = queries.matmul(keys.transpose()) * (size as f64).powf(-0.5) + bias;
        let attended = softmax(scores, 3).matmul(values).swap_dims(1, 2).reshape(x.dims());
        let x = self.mixed_norm.forward(x + mix(attended));
        self.norm.forward(x.clone() + narrow(gelu(widen(x))))
    }
}

impl Adapters {
    /// They change nothing at first, since `up` is zero. `down` keeps the scale of its input.
    pub(crate) fn new(encoder: &Encoder, fingerprint: u32, rank: usize, device: &Device) -> Self {
        let adapter = |layer: &Linear| {
            let [inputs, outputs] = layer.weight.dims();
            let normal = Distribution::Normal(0.0, (inputs as f64).powf(-0.5));
            Adapter {
                down: Param::from_tensor(Tensor::random([inputs, rank], normal, device)),
                up: Param::from_tensor(Tensor::zeros([rank, outputs], device)),
            }
        };
        let fingerprint = Tensor::from_ints([fingerprint.cast_signed()], device);
        Self {
            layers: encoder.layers.iter().map(|layer| layer.linears().map(adapter)).collect(),
            encoder: Param::initialized(Default::default(), fingerprint),
        }
    }

    pub(crate) fn fingerprint(&self) -> u32 {
        self.encoder.val().into_scalar::<i32>().cast_unsigned()
    }
}

impl Adapter {
    fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        linear(linear(x, self.down.val(), None), self.up.val(), None)
    }
}
