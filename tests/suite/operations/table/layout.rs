//! Operations that move elements to places known from the shapes.

use burn::prelude::*;
use burn::tensor::ops::PadMode;
use burn::tensor::s;

use crate::operations::case::{Case, case, flat, join};

pub fn cases() -> Vec<Case> {
    vec![
        case("reshape", |a| {
            let [b, c, d] = a.shape();
            a.any([b, c, d]).swap_dims(0, 2).reshape([d * c, b])
        }),
        case("permute", |a| a.tensor().permute([2, 0, 1])),
        case("flip", |a| a.tensor().flip([2, 0])),
        case("expand", |a| {
            let [b, c, d] = a.shape();
            a.any([c, 1]).expand([b, c, d])
        }),
        case("reshape of an expansion", |a| {
            let [b, c, d] = a.shape();
            let x = a.any([b, 1, 1]).expand([b, c, d]);
            join([
                flat(x.clone().reshape([b, c * d]).cumsum(0)),
                flat(x.reshape([b * c, d]).flip([0])),
            ])
        }),
        case("repeat_dim", |a| a.tensor().repeat_dim(1, 3)),
        case("repeat", |a| a.tensor().repeat(&[2, 1, 2])),
        case("cat", |a| {
            let [b, c, d] = a.shape();
            Tensor::cat(vec![a.any([c, b]), a.any([c, d]), a.any([c, 1])], 1)
        }),
        case("stack", |a| {
            let x = a.tensor();
            Tensor::stack::<4>(vec![x.clone(), x.ones_like(), x], 1)
        }),
        case("slice", |a| {
            let n = a.len();
            a.any([n, 4, 5]).slice(s![.., 1..3, -3..])
        }),
        case("slice with steps", |a| a.any([6, 5, 4]).slice(s![0..6;-2, 1..;3, ..;-1])),
        case("empty slice", |a| a.any([3, 2]).slice(s![1..1, ..])),
        case("slice_assign on one axis", |a| {
            let n = a.len();
            let x = a.any([n, 5]).slice_assign(s![.., 1..3], a.any([n, 2]));
            x.slice_assign(s![.., 2..4], a.any([n, 2]))
        }),
        case("slice_assign on two axes", |a| {
            a.any([3, 4]).slice_assign(s![1.., 1..3], a.any([2, 2]))
        }),
        case("slice_assign with steps", |a| {
            a.any([6, 5]).slice_assign(s![0..6;-2, 1..;3], a.any([3, 2]))
        }),
        case("slice_fill", |a| a.any([3, 4]).slice_fill(s![1.., ..;2], 0.5)),
        case("roll", |a| a.any([3, 4]).roll(&[1, -1], &[0, 1])),
        case("chunk", |a| Tensor::cat(a.any([2, 5]).chunk(2, 1).into_iter().rev().collect(), 1)),
        case("triu and tril", |a| {
            let x = a.tensor();
            x.clone().triu(1) - x.tril(0)
        }),
        case("unfold", |a| {
            let [b, c] = a.shape();
            a.any([b, 7, c]).unfold::<4, _>(1, 3, 2)
        }),
        case("constant pad", |a| a.tensor().pad([(0, 0), (1, 0), (2, 1)], PadMode::Constant(0.5))),
        case("zero pad", |a| a.tensor().pad([(1, 0), (0, 0), (0, 2)], PadMode::Constant(0.0))),
        case("reflect pad", |a| a.any([2, 3, 4]).pad([(0, 0), (1, 2), (3, 0)], PadMode::Reflect)),
        case("edge pad", |a| a.tensor().pad([(0, 1), (0, 0), (2, 3)], PadMode::Edge)),
    ]
}
