//! Linear, normalisation, attention and recurrent layers, differentiated in inputs and parameters.

use burn::nn::attention::*;
use burn::nn::transformer::*;
use burn::nn::{self, activation};
use burn::prelude::*;
use burn::tensor::module;
use burn::tensor::ops::AttentionModuleOptions;

use crate::operations::args::Args;
use crate::operations::case::{Burn, Case, case, flat, join};

pub fn cases() -> Vec<Case> {
    [dense(), norms(), attention(), recurrent()].into_iter().flatten().collect()
}

/// A batch of sequences.
fn sequences(a: &mut Args, width: usize) -> Tensor<3> {
    let [n, len] = a.shape();
    a.any([n.min(2), len, width])
}

fn dense() -> Vec<Case> {
    vec![
        case("Linear", |a| {
            a.module(|device| nn::LinearConfig::new(3, 2).init(device)).forward(sequences(a, 3))
        }),
        case("Linear of a vector", |a| {
            a.module(|device| nn::LinearConfig::new(3, 1).with_bias(false).init(device))
                .forward(a.any([3]))
        }),
        case("Linear in column layout", |a| {
            let config = nn::LinearConfig::new(3, 2).with_layout(nn::LinearLayout::Col);
            a.module(|device| config.init(device)).forward(a.any([a.n, 3]))
        }),
        case("Embedding", |a| {
            let shape = a.shape();
            a.module(|device| nn::EmbeddingConfig::new(4, 3).init(device))
                .forward(a.indices(shape, 4))
        }),
        case("PRelu", |a| {
            let config = nn::PReluConfig::new().with_num_parameters(2);
            a.module(|device| config.init(device)).forward(a.any([3, 2, 2]))
        }),
        case("SwiGlu", |a| {
            a.module(|device| nn::SwiGluConfig::new(3, 2).init(device)).forward(a.any([a.n, 3]))
        }),
        case("Identity", |a| nn::Identity::new().forward(a.tensor())),
        case("Dropout at inference", |a| {
            nn::DropoutConfig::new(0.5).init().valid().forward(a.tensor())
        }),
        case("GaussianNoise at inference", |a| {
            nn::GaussianNoiseConfig::new(1.0).init().valid().forward(a.tensor())
        }),
        case("RRelu at inference", |a| {
            activation::RReluConfig::new().init().valid().forward(a.tensor())
        }),
        case("CosineSimilarity", |a| {
            nn::CosineSimilarityConfig::new().init().forward(a.any([a.n, 3]), a.any([a.n, 3]))
        }),
        case("PairwiseDistance", |a| {
            nn::PairwiseDistanceConfig::new().init().forward(a.any([a.n, 3]), a.any([a.n, 3]))
        }),
        case("PositionalEncoding", |a| {
            let config = nn::PositionalEncodingConfig::new(4).with_max_sequence_size(3);
            a.module(|device| config.init(device)).forward(sequences(a, 4))
        }),
        case("RotaryEncoding", |a| {
            a.module(|device| nn::RotaryEncodingConfig::new(4, 4).init(device))
                .apply(sequences(a, 4), 1)
        }),
    ]
}

fn norms() -> Vec<Case> {
    vec![
        case("BatchNorm in training", |a| {
            let n = a.len().max(1);
            a.module(|device| nn::BatchNormConfig::new(2).init(device)).forward(a.any([n, 2, 2, 3]))
        })
        .training(),
        case("BatchNorm at inference", |a| {
            a.module(|device| nn::BatchNormConfig::new(2).init(device).freeze())
                .forward(a.any([3, 2]))
        }),
        case("batch_norm", |a| {
            let [gamma, beta, mean] = [(); 3].map(|()| a.any([2]));
            module::batch_norm(a.any([3, 2, 2]), gamma, beta, mean, a.positive([2]), 1e-5)
        }),
        case("LayerNorm", |a| {
            a.module(|device| nn::LayerNormConfig::new(4).init(device)).forward(sequences(a, 4))
        }),
        case("RmsNorm", |a| {
            a.module(|device| nn::RmsNormConfig::new(4).init(device)).forward(sequences(a, 4))
        })
        .where_burn(Burn::CastsToF32),
        case("GroupNorm", |a| {
            a.module(|device| nn::GroupNormConfig::new(2, 4).init(device))
                .forward(a.any([a.n, 4, 3]))
        }),
        case("InstanceNorm", |a| {
            a.module(|device| nn::InstanceNormConfig::new(2).init(device))
                .forward(a.any([a.n, 2, 2, 3]))
        }),
        case("LocalResponseNorm", |a| {
            nn::LocalResponseNormConfig::new(3).with_alpha(0.5).init().forward(a.any([a.n, 4, 2]))
        }),
    ]
}

fn attention() -> Vec<Case> {
    vec![
        case("attention", |a| {
            let [q, k] = a.shape();
            let (options, bias) = (AttentionModuleOptions::default(), Some(a.any([1, 2, q, k])));
            module::attention(
                a.any([1, 2, q, 2]),
                a.any([1, 2, k, 2]),
                a.any([1, 2, k, 3]),
                None,
                bias,
                options,
            )
        }),
        case("masked, causal and capped attention", |a| {
            let options =
                AttentionModuleOptions { scale: Some(0.7), softcap: Some(2.0), is_causal: true };
            let (query, mask) = (a.any([2, 1, 3, 2]), Some(a.mask([2, 1, 3, 4])));
            module::attention(query, a.any([2, 1, 4, 2]), a.any([2, 1, 4, 2]), mask, None, options)
        }),
        case("MultiHeadAttention", |a| {
            let config =
                MultiHeadAttentionConfig::new(4, 2).with_dropout(0.0).with_quiet_softmax(true);
            let input = MhaInput::self_attn(a.any([a.n, 3, 4])).mask_pad(a.mask([a.n, 3]));
            let output = a.module(|device| config.init(device)).forward(input);
            join([flat(output.context), flat(output.weights)])
        })
        .where_burn(Burn::RoundsDivisor),
        case("CrossAttention", |a| {
            let config = CrossAttentionConfig::new(3, 2, 2, 1, 2).with_dropout(0.0);
            a.module(|device| config.init(device)).forward(
                a.any([a.n, 2, 3]),
                a.any([a.n, 3, 2]),
                None,
            )
        }),
        case("PositionWiseFeedForward", |a| {
            let config = PositionWiseFeedForwardConfig::new(3, 4).with_dropout(0.0);
            a.module(|device| config.init(device)).forward(a.any([a.n, 3]))
        }),
        case("TransformerEncoder", |a| {
            let config =
                TransformerEncoderConfig::new(4, 3, 2, 1).with_dropout(0.0).with_norm_first(true);
            let input = TransformerEncoderInput::new(a.any([1, 3, 4]));
            let input = input.mask_attn(generate_autoregressive_mask(1, 3, &a.device()));
            a.module(|device| config.init(device)).forward(input)
        })
        .where_burn(Burn::RoundsDivisor),
        case("TransformerDecoder", |a| {
            let config = TransformerDecoderConfig::new(4, 3, 2, 1).with_dropout(0.0);
            let input = TransformerDecoderInput::new(a.any([1, 2, 4]), a.any([1, 3, 4]));
            a.module(|device| config.init(device)).forward(input)
        })
        .where_burn(Burn::RoundsDivisor),
    ]
}

fn recurrent() -> Vec<Case> {
    vec![
        case("Rnn", |a| {
            a.module(|device| nn::RnnConfig::new(2, 2, true).init(device))
                .forward(a.any([a.n, 3, 2]), None)
                .0
        }),
        case("BiRnn", |a| {
            a.module(|device| nn::BiRnnConfig::new(2, 2, false).init(device))
                .forward(a.any([a.n, 2, 2]), None)
                .0
        }),
        case("Gru", |a| {
            let layer = a.module(|device| nn::GruConfig::new(2, 2, true).init(device));
            layer.forward(a.any([a.n, 2, 2]), Some(a.any([a.n, 2])))
        }),
        case("BiGru", |a| {
            a.module(|device| nn::BiGruConfig::new(2, 1, false).init(device))
                .forward(a.any([1, 2, 2]), None)
                .0
        }),
        case("Lstm", |a| {
            let layer = a.module(|device| nn::LstmConfig::new(2, 2, true).init(device));
            let (output, state) = layer.forward(
                a.any([a.n, 2, 2]),
                Some(nn::LstmState::new(a.any([a.n, 2]), a.any([a.n, 2]))),
            );
            join([flat(output), flat(state.cell)])
        }),
        case("BiLstm", |a| {
            a.module(|device| nn::BiLstmConfig::new(2, 1, false).init(device))
                .forward(a.any([1, 2, 2]), None)
                .0
        }),
    ]
}
