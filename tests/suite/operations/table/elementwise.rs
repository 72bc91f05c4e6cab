//! Float arithmetic, comparisons and products.

use burn::prelude::*;
use burn::tensor::DType;

use crate::operations::case::{Burn, Case, case, case_with, flat, join};

type Unary = fn(Tensor<3>) -> Tensor<3>;
type Binary = fn(Tensor<3>, Tensor<3>) -> Tensor<3>;

pub fn cases() -> Vec<Case> {
    functions().into_iter().chain(others()).collect()
}

pub fn functions() -> Vec<Case> {
    let (any, positive, unit) = ((-1.5, 1.5), (0.4, 2.0), (-0.8, 0.8));
    let unary: &[(&str, (f64, f64), Unary)] = &[
        ("exp", any, Tensor::exp),
        ("log", positive, Tensor::log),
        ("log1p", unit, Tensor::log1p),
        ("erf", any, Tensor::erf),
        ("sqrt", positive, Tensor::sqrt),
        ("recip", positive, Tensor::recip),
        ("cos", any, Tensor::cos),
        ("cosh", any, Tensor::cosh),
        ("sin", any, Tensor::sin),
        ("sinh", any, Tensor::sinh),
        ("tan", unit, Tensor::tan),
        ("tanh", any, Tensor::tanh),
        ("acos", unit, Tensor::acos),
        ("acosh", (1.2, 3.0), Tensor::acosh),
        ("asin", unit, Tensor::asin),
        ("asinh", any, Tensor::asinh),
        ("atan", any, Tensor::atan),
        ("atanh", unit, Tensor::atanh),
        ("round", any, |x| x.clone().round() * x),
        ("floor", any, |x| x.clone().floor() * x),
        ("ceil", any, |x| x.clone().ceil() * x),
        ("trunc", any, |x| x.clone().trunc() * x),
        ("sign", any, |x| x.clone().sign() + x),
        ("abs", any, Tensor::abs),
        ("neg", any, Tensor::neg),
        ("scalar arithmetic", any, |x| (x + 0.3) * 1.7 - 0.1),
        ("scalar on the left", positive, |x| 1.0 - 2.0 / x),
        ("remainder_scalar", any, |x| x.clone().remainder_scalar(0.7) + x.remainder_scalar(-0.6)),
        ("fmod_scalar", any, |x| x.fmod_scalar(0.75)),
        ("powf_scalar", positive, |x| x.clone().powf_scalar(1.5) + x.powf_scalar(-0.25)),
        ("powi_scalar", any, |x| x.clone().powi_scalar(3) + x.clone().powi_scalar(0) + x.square()),
        ("negative powi_scalar", (-2.0, -0.6), |x| x.clone().powi_scalar(-3) + x.powi_scalar(-2)),
        ("clamp", any, |x| x.clamp(-0.5, 0.75)),
        ("clamp_min and clamp_max", any, |x| x.clone().clamp_min(0.25) * x.clamp_max(0.5)),
        ("full, ones and zeros", any, |x| {
            x.full_like(0.5) * x.clone() + x.ones_like() - x.zeros_like()
        }),
    ];
    let binary: &[(&str, Binary)] = &[
        ("add", Tensor::add),
        ("sub", Tensor::sub),
        ("mul", Tensor::mul),
        ("div", Tensor::div),
        ("remainder", Tensor::remainder),
        ("fmod", Tensor::fmod),
        ("powf", |x, base| base.powf(x)),
        ("atan2", |x, y| y.atan2(x)),
        ("hypot", Tensor::hypot),
        ("max_pair", Tensor::max_pair),
        ("min_pair", Tensor::min_pair),
    ];
    let unary = unary.iter().map(|&(name, range, f)| {
        case_with(name, (range, f), |a, ((low, high), f)| flat(f(a.within(low, high))))
    });
    let binary = binary.iter().map(|&(name, f)| {
        case_with(name, f, |a, f| {
            let (x, y) = a.pair();
            flat(f(x, y))
        })
    });
    unary.chain(binary).collect()
}

fn others() -> Vec<Case> {
    vec![
        case("div_scalar", |a| a.tensor() / 0.9).where_burn(Burn::RoundsDivisor),
        case("comparisons", |a| {
            let (x, y) = a.pair();
            let (x, y) = (x.round(), y.round());
            let tests = [
                Tensor::equal,
                Tensor::not_equal,
                Tensor::lower,
                Tensor::lower_equal,
                Tensor::greater,
                Tensor::greater_equal,
            ];
            join(tests.map(|test| flat(a.flags(test(x.clone(), y.clone())))))
        }),
        case("scalar comparisons", |a| {
            let x = a.tensor().round();
            let tests = [
                Tensor::equal_elem,
                Tensor::not_equal_elem,
                Tensor::lower_elem,
                Tensor::lower_equal_elem,
                Tensor::greater_elem,
                Tensor::greater_equal_elem,
            ];
            join(tests.map(|test| flat(a.flags(test(x.clone(), 1.0)))))
        }),
        case("is_nan and is_inf", |a| {
            let x = a.tensor().round().log();
            join([x.clone().is_nan(), x.clone().is_inf(), x.is_finite()].map(|x| flat(a.flags(x))))
        }),
        case("cast", |a| {
            let x = a.tensor();
            (x.clone() * 4.0).floor().cast(DType::F32).cast(x.dtype()) * x
        }),
        case("mask_where", |a| {
            let [b, c, d] = a.shape();
            a.any([b, c, d]).mask_where(a.mask([b, c, d]), a.any([b, c, d]))
        }),
        case("mask_fill", |a| {
            let [b, c, d] = a.shape();
            a.any([b, c, d]).mask_fill(a.mask([b, 1, d]), 0.25)
        }),
        case("matmul", |a| {
            let [b, m, k, n] = a.shape();
            a.any([b, m, k]).matmul(a.any([b, k, n]))
        }),
        case("matmul that broadcasts", |a| {
            let [k, b, c, m] = a.shape();
            a.any([b, 1, m, k]).matmul(a.any([1, c, k, 2]))
        }),
        case("dot", |a| {
            let shape = a.shape();
            a.any(shape).dot(a.any(shape))
        }),
        case("cross", |a| {
            let n = a.len();
            a.any([n, 3]).cross(a.any([n, 3]), 1)
        }),
    ]
}
