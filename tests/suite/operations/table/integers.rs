//! Integer and boolean operations.

use burn::prelude::*;
use burn::tensor::ops::PadMode;
use burn::tensor::{DType, IndexingUpdateOp as Update, s};

use crate::operations::case::{Case, case, case_with, flat, join};

type Ints = Tensor<3, Int>;
type Flags = Tensor<3, Bool>;
/// Results from integers in `-4..5`, and integers in `1..4` that broadcast along the middle axis.
type OfInts = fn(Ints, Ints) -> Vec<Ints>;
type OfFlags = fn(Flags, Flags) -> Vec<Flags>;

pub fn cases() -> Vec<Case> {
    let ints: &[(&str, OfInts)] = &[
        ("integer arithmetic", |x, y| vec![(x.clone() + y.clone()) * y - x.neg()]),
        ("integer scalar arithmetic", |x, _| vec![(x + 3) * 2 - 1]),
        ("integer division", |x, y| vec![x.clone() / y.clone(), x.clone() / y.neg(), x / 3]),
        ("integer remainder", |x, y| {
            vec![
                x.clone().remainder(y.clone()),
                x.clone().remainder(y.neg()),
                x.remainder_scalar(3),
            ]
        }),
        ("integer powers", |x, y| vec![x.clone().powi(y), x.powi_scalar(3)]),
        ("integer abs, sign and clamp", |x, _| {
            vec![x.clone().abs(), x.clone().sign(), x.clamp(-1, 2)]
        }),
        ("integer comparisons", |x, y| {
            let tests = [Tensor::equal, Tensor::not_equal, Tensor::lower, Tensor::greater_equal];
            tests.map(|test| test(x.clone(), y.clone()).int()).into()
        }),
        ("bitwise", |x, y| {
            let ops = [Tensor::bitwise_and, Tensor::bitwise_or, Tensor::bitwise_xor];
            ops.map(|op| op(x.clone().bitwise_not(), y.clone())).into()
        }),
        ("bitwise with scalars", |x, _| {
            vec![x.bitwise_and_scalar(13).bitwise_or_scalar(16).bitwise_xor_scalar(5)]
        }),
        ("shifts", |x, y| {
            let (left, right) = (x.clone().bitwise_left_shift(y.clone()), x.bitwise_right_shift(y));
            vec![left.bitwise_right_shift_scalar(1), right.bitwise_left_shift_scalar(2)]
        }),
        ("integer sums", |x, _| vec![x.clone().sum_dim(1), x.clone().mean_dim(2), x.cumsum(1)]),
        ("integer products", |x, _| vec![x.clone().prod_dim(1), x.cumprod(2)]),
        ("integer extremes", |x, _| {
            vec![x.clone().max_dim(1), x.clone().min_dim(2), x.clone().argmax(2), x.cummin(1)]
        }),
        ("integer sort", |x, _| vec![x.sort(2)]),
        ("integer matmul", |x, y| vec![x.matmul(y.transpose())]),
        ("integer layout", |x, y| {
            let joined = Tensor::cat(vec![x.flip([1]), y], 1).permute([1, 2, 0]);
            vec![joined.pad([(1, 0), (0, 1), (0, 0)], PadMode::Constant(7.0)).slice(s![..;2])]
        }),
        ("integer indexing", |x, y| {
            let (table, at) = (x.clone().repeat_dim(1, 4), y.clone());
            let updated = [Update::Add, Update::Assign, Update::Max]
                .map(|update| table.clone().scatter(1, at.clone(), y.clone(), update));
            updated.into_iter().chain([table.gather(1, at)]).collect()
        }),
        ("integer casts", |x, _| {
            let types = [DType::I64, DType::I16, DType::I8, DType::U8, DType::U32];
            types.map(|dtype| (x.clone().abs().cast(dtype) * 2).cast(x.dtype())).into()
        }),
    ];
    let flags: &[(&str, OfFlags)] = &[
        ("logic", |x, y| {
            let ops = [Tensor::bool_and, Tensor::bool_or, Tensor::bool_xor, Tensor::equal];
            ops.map(|op| op(x.clone(), y.clone().bool_not())).into()
        }),
        ("boolean reductions", |x, _| vec![x.clone().any_dim(1), x.all_dim(2)]),
        ("boolean layout", |x, y| {
            let joined = Tensor::cat(vec![x.clone(), y], 2).swap_dims(0, 1).flip([2]);
            vec![joined.slice(s![.., .., ..;2]), x.repeat_dim(1, 2)]
        }),
        ("boolean masks", |x, y| {
            vec![x.clone().mask_where(y.clone(), x.clone().bool_not()), x.mask_fill(y, true)]
        }),
        ("boolean indexing", |x, y| {
            let (table, at) = (x.repeat_dim(1, 2), y.clone().int());
            vec![table.clone().gather(1, at.clone()), table.scatter(1, at, y, Update::Add)]
        }),
    ];
    let ints = ints.iter().map(|&(name, f)| {
        case_with(name, f, |a, f| {
            let (x, y) = a.integers();
            Tensor::cat(f(x, y).into_iter().map(|x| flat(a.float(x))).collect(), 0)
        })
    });
    let flags = flags.iter().map(|&(name, f)| {
        case_with(name, f, |a, f| {
            let shape = a.shape();
            let results = f(a.mask(shape), a.mask(shape));
            Tensor::cat(results.into_iter().map(|x| flat(a.flags(x))).collect(), 0)
        })
    });
    let assign = case("boolean slice_assign", |a| {
        let x = a.mask([3, 4]).slice_assign(s![1.., ..;2], a.mask([2, 2]));
        join([flat(a.flags(x)), a.float(Tensor::arange(0..3, &a.device()))])
    });
    ints.chain(flags).chain([assign]).collect()
}
