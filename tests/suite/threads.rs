//! The types that programs share between threads stay `Send` and `Sync`.

use burn::nn::Linear;
use burn::prelude::*;
use reburn::{diff, meta, metrics};

const fn shareable<T: Send + Sync>() {}

const _: () = {
    shareable::<diff::Compiled<Linear, Tensor<1>>>();
    shareable::<diff::Program>();
    shareable::<diff::Error>();
    shareable::<metrics::Metric<metrics::classification::Accuracy>>();
    shareable::<metrics::Saved>();
    shareable::<metrics::Error>();
    shareable::<meta::MetaLearner<Linear, Tensor<2>, Tensor<2>>>();
    shareable::<meta::Tasks<Tensor<2>, Tensor<2>>>();
    shareable::<meta::tasks::Episodes<4>>();
    shareable::<meta::Error>();
};
