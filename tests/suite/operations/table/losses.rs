//! burn's losses, but for those that read values.

use burn::nn::loss::Reduction::{Mean, Sum};
use burn::nn::loss::*;
use burn::prelude::*;
use burn::tensor::activation::{log_softmax, softmax};

use crate::operations::args::Args;
use crate::operations::case::{Case, case};

pub fn cases() -> Vec<Case> {
    vec![
        case("MseLoss", |a| MseLoss::new().forward(a.any([a.n, 3]), a.any([a.n, 3]), Mean)),
        case("LpLoss", |a| {
            LpLossConfig::new(1.5).init().forward(a.any([a.n, 3]), a.any([a.n, 3]) + 4.0, Mean)
        }),
        case("HuberLoss", |a| {
            HuberLossConfig::new(1.0).init().forward(a.any([a.n, 3]), a.any([a.n, 3]), Sum)
        }),
        case("SmoothL1Loss", |a| {
            SmoothL1LossConfig::new().init().forward(a.any([a.n, 3]), a.any([a.n, 3]))
        }),
        case("CrossEntropyLoss", |a| classify(a, CrossEntropyLossConfig::new())),
        case("CrossEntropyLoss with weights and padding", |a| {
            let config = CrossEntropyLossConfig::new().with_weights(Some(vec![0.5, 1.0, 2.0]));
            classify(a, config.with_pad_tokens(Some(vec![1])))
        }),
        case("CrossEntropyLoss with smoothing", |a| {
            classify(a, CrossEntropyLossConfig::new().with_smoothing(Some(0.25)))
        }),
        case("CrossEntropyLoss of probabilities", |a| {
            let loss = CrossEntropyLossConfig::new().with_logits(false).init(&a.device());
            loss.forward(softmax(a.any([2 * a.n, 3]), 1), a.indices([2 * a.n], 3))
        }),
        case("cross_entropy_with_logits", |a| {
            burn::tensor::loss::cross_entropy_with_logits(
                a.any([a.n, 3]),
                softmax(a.any([a.n, 3]), 1),
            )
        }),
        case("BinaryCrossEntropyLoss", |a| {
            let loss = BinaryCrossEntropyLossConfig::new().init(&a.device());
            loss.forward(a.between([a.n, 3], 0.2, 0.8), a.indices([a.n, 3], 2))
        }),
        case("BinaryCrossEntropyLoss of logits", |a| {
            let config =
                BinaryCrossEntropyLossConfig::new().with_logits(true).with_smoothing(Some(0.25));
            config.init(&a.device()).forward(a.any([a.n, 3]), a.indices([a.n, 3], 2))
        }),
        case("KLDivLoss", |a| {
            let (predictions, targets) =
                (log_softmax(a.any([a.n, 3]), 1), softmax(a.any([a.n, 3]), 1));
            KLDivLossConfig::new().init().forward(predictions, targets, Sum)
        }),
        case("GaussianNLLLoss", |a| {
            GaussianNLLLossConfig::new().init().forward(
                a.any([a.n, 3]),
                a.any([a.n, 3]),
                a.positive([a.n, 3]),
                Mean,
            )
        }),
        case("CosineEmbeddingLoss", |a| {
            CosineEmbeddingLossConfig::new().init().forward(
                a.any([2 * a.n, 3]),
                a.any([2 * a.n, 3]),
                a.signs([2 * a.n]),
            )
        }),
        case("SoftMarginLoss", |a| {
            SoftMarginLoss::new().forward(a.any([2 * a.n]), labels(a), Mean)
        }),
        case("HingeEmbeddingLoss", |a| {
            HingeEmbeddingLossConfig::new().init().forward(a.any([2 * a.n]), labels(a), Mean)
        }),
        case("MarginRankingLoss", |a| {
            MarginRankingLossConfig::new().init().forward(
                a.any([2 * a.n]),
                a.any([2 * a.n]),
                labels(a),
                Sum,
            )
        }),
        case("MultiMarginLoss", |a| {
            MultiMarginLossConfig::new().init().forward(
                a.any([2 * a.n, 3]),
                a.indices([2 * a.n], 3),
                Mean,
            )
        }),
        case("RNNTLoss", |a| {
            let [steps, labels] = [[3, 2], [2, 1]].map(|lens| Tensor::from_ints(lens, &a.device()));
            RNNTLossConfig::new().init().forward(
                a.any([2, 3, 3, 3]),
                a.indices([2, 2], 2) + 1,
                steps,
                labels,
            )
        }),
        case("TripletMarginLoss", |a| {
            let [anchor, positive, negative] = [(); 3].map(|()| a.any([a.n, 3]));
            TripletMarginLossConfig::new().init().forward(anchor, positive, negative, Mean)
        }),
    ]
}

fn classify(a: &mut Args, config: CrossEntropyLossConfig) -> Tensor<1> {
    a.module(|device| config.init(device)).forward(a.any([3 * a.n, 3]), a.indices([3 * a.n], 3))
}

fn labels(a: &mut Args) -> Tensor<1> {
    let signs = a.signs([2 * a.n]);
    a.float(signs)
}
