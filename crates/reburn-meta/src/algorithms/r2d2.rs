//! R2D2 (Bertinetto, Henriques, Torr and Vedaldi, 2019).

use burn::prelude::*;
use burn::tensor::DType;
use reburn_diff::linalg::solve;

use super::closed_form::{Embedded, Head};
use crate::Network;
use crate::leaves::{Leaves, cast_like};
use crate::precision::{wide, wide_leaves};

/// The first scale of logits. A fit to one-hot targets puts them at most about 1 apart, which a
/// softmax can hardly tell.
pub(super) const LOGIT_SCALE: f64 = 10.0;

/// Ridge regression from the embeddings, and a constant feature, to the targets.
pub(super) struct R2d2 {
    /// The first penalty on the squared weights.
    pub ridge: f64,
    /// The first scale of the outputs.
    pub scale: f64,
}

impl Head for R2d2 {
    /// The logarithms of a multiplier for the penalty and of one for the scale, so both stay positive.
    fn init(&self, model: &impl Network) -> Leaves {
        let dtype = wide_leaves(model).first().map_or(DType::F32, Tensor::dtype);
        vec![Tensor::zeros([2], (&model.devices().pop().unwrap_or_default(), dtype))]
    }

    fn outputs(&self, learned: &[Tensor<1>], support: &Embedded, queries: Tensor<2>) -> Tensor<2> {
        let x = wide(Tensor::cat(vec![support.features.clone(), support.ones.clone()], 1));
        let (y, [rows, columns]) = (wide(support.targets.clone()), x.dims());
        let learned = learned.first().expect("the meta-model was made for another algorithm");
        let factors = cast_like(learned.clone().exp(), &x).reshape([1, 2]);
        let [ridge, scale] = [0, 1].map(|at| factors.clone().narrow(1, at, 1));
        let penalty =
            |size| cast_like(Tensor::<2>::eye(size, &x.device()), &x) * ridge * self.ridge;

        // The two are equal, by Woodbury's identity. The smaller system is also the better conditioned.
        let across = x.clone().transpose();
        let weights = if rows <= columns {
            across.clone().matmul(solve(x.clone().matmul(across) + penalty(rows), y))
        } else {
            solve(across.clone().matmul(x.clone()) + penalty(columns), across.matmul(y))
        } * (scale * self.scale);
        let (slopes, offsets) = (weights.clone().slice_dim(0, ..-1), weights.slice_dim(0, -1..));
        cast_like(wide(queries.clone()).matmul(slopes) + offsets, &queries)
    }
}
