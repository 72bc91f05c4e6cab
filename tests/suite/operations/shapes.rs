//! A program that is made from those of other shapes is the one that would be built afresh.

use std::cell::Cell;

use burn::nn::pool::{AdaptiveAvgPool1dConfig, AvgPool1dConfig, MaxPool1dConfig};
use burn::nn::{BatchNormConfig, DropoutConfig, PaddingConfig1d, Unfold4dConfig, conv};
use burn::prelude::*;
use burn::tensor::ops::{AttentionModuleOptions, GridSampleOptions, InterpolateMode, PadMode};
use burn::tensor::{DType, IndexingUpdateOp, module, s};
use reburn::diff::{self, Settings, cache, compile, grad, linalg};
use reburn_test_support::flex;

use super::args::{Args, Round};
use super::case::{self, Case, attempt, case, flat, join};
use super::defaults::in_f64;

/// These teach and confirm a template. They are alike in all that an import might wrongly take for
/// granted: they are multiples of four, between the same two powers of two, and past the thresholds.
const TAUGHT: [usize; 5] = [68, 76, 84, 92, 100];

/// Each differs from those in some of that, but for the first.
const TRIED: [usize; 5] = [108, 71, 134, 9, 302];

#[test]
fn every_operation_at_new_lengths() {
    in_f64(|| {
        let (cases, reused) = (super::all_cases(), Cell::new(0));
        case::run(&cases, &|case| reused.set(reused.get() + usize::from(check(case))));
        let is_whole = std::env::var_os("REBURN_CASE").is_none();
        assert!(!is_whole || 3 * reused.get() > 2 * cases.len(), "{reused:?} of {}", cases.len());
    });
}

#[test]
fn the_usual_ways_to_depend_on_a_length_are_reused() {
    in_f64(|| case::run(&regular(), &|case| assert!(check(case), "it was built again")));
}

#[test]
fn no_program_keeps_steps_that_were_for_another_length() {
    in_f64(|| case::run(&irregular(), &|case| _ = check(case)));
}

#[test]
fn attention_keeps_its_own_scale_when_a_factor_no_longer_equals_that() {
    in_f64(|| {
        let attend = |width: usize, factor: f64| {
            let f = compile(move |x: Tensor<4>| {
                let options = AttentionModuleOptions::default();
                module::attention(x.clone(), x.clone(), x, None, None, options) * factor
            });
            f.program(&Tensor::ones([1, 1, 5, width], &flex())).to_string()
        };
        let fresh = attend(108, 0.3);
        cache::clear();
        TAUGHT.into_iter().for_each(|width| drop(attend(width, (width as f64).sqrt().recip())));
        assert_eq!(attend(108, 0.3), fresh);
    });
}

/// `REBURN_SEEDS=64..2000` tries other programs.
/// Varies each of a case's lengths in turn. Returns whether any program was reused.
fn check(case: &Case) -> bool {
    let before = cache::usage().reuses;
    for turn in 0..case.instance(Round::Full).lens.len().max(1) {
        // Some cases have a table of a fixed length.
        if attempt(&|| case.instance(Round::Long { turn, len: TAUGHT[0] })).is_none() {
            continue;
        }
        let program = |len: usize, settings: Settings| {
            let (instance, device) = (case.instance(Round::Long { turn, len }), flex());
            let x = instance.tensor(&instance.points[0], &device);
            let f = compile(move |x| super::laws::summary(&instance, x, &device));
            settings.scope(|| f.program(&x))
        };
        cache::clear();
        TAUGHT.into_iter().for_each(|len| drop(program(len, Settings::new())));
        for len in TRIED {
            let reuses = cache::usage().reuses;
            let reused = program(len, Settings::new());
            if cache::usage().reuses > reuses {
                // No other program has this limit, so none is a precedent.
                let fresh = program(len, Settings::new().with_memory_limit((1 << 40) + len as u64));
                assert_eq!(reused.to_string(), fresh.to_string(), "length {turn} is {len}");
                assert_eq!(reused.peak_bytes(), fresh.peak_bytes());
            }
        }
    }
    cache::usage().reuses > before
}

fn line(a: &mut Args) -> Tensor<1> {
    let len = a.len();
    a.any([len + 4])
}

fn rows(a: &mut Args) -> Tensor<2> {
    let len = a.len();
    a.any([len + 4, 3])
}

fn signal(a: &mut Args) -> Tensor<3> {
    let len = a.len();
    a.any([1, 2, len + 4])
}

fn regular() -> Vec<Case> {
    vec![
        case("a mean, whose seed is folded", |a| grad(|x| x.square().mean() * 3.0, &line(a))),
        case("the sum of a seed", |a| {
            grad(|(x, bias): (Tensor<2>, _)| (x.sin() + bias).sum(), &(rows(a), a.any([1, 3]))).1
        }),
        case("scalars from dims", |a| {
            let x = rows(a);
            let len = x.dims()[0] as f64;
            -(x.clone() / len.sqrt()) * (0.5 / len) + x.var(0)
        }),
        case("shifted and last rows", |a| {
            let x = rows(a);
            (x.clone().slice(s![1..]) - x.clone().slice(s![..-1])) * x.slice(s![-1..])
        }),
        case("the start of a table", |a| {
            let x = rows(a);
            a.any([320, 3]).narrow(0, 0, x.dims()[0]) * x
        }),
        case("a repeated row", |a| {
            let x = rows(a);
            a.any([1, 3]).repeat_dim(0, x.dims()[0]) * x
        }),
        case("joins", |a| Tensor::cat(vec![rows(a), a.any([5, 3]), rows(a)], 0).sin()),
        case("a mirrored margin", |a| line(a).pad([(2, 3)], PadMode::Reflect)),
        case("a margin of zeros", |a| line(a).pad([(3, 0)], PadMode::Constant(0.0))),
        case("a mask of the real positions", |a| {
            let x = line(a);
            let len = x.dims()[0] as i64;
            x.mask_fill(Tensor::arange(0..len, &a.device()).greater_elem(len - 2), 0.0)
        }),
        case("dropout", |a| DropoutConfig::new(0.3).init().forward(rows(a))).training(),
        case("a batch norm", |a| {
            a.module(|device| BatchNormConfig::new(3).init(device)).forward(rows(a))
        })
        .training(),
        case("causal attention", |a| {
            let [queries, keys] = [rows(a), rows(a)].map(Tensor::unsqueeze);
            let options = AttentionModuleOptions { is_causal: true, ..Default::default() };
            module::attention(queries, keys.clone(), keys, None, None, options)
        }),
        case("a strided convolution, then a global mean", |a| {
            let config = conv::Conv1dConfig::new(2, 3, 3).with_stride(2);
            let features = a.module(|device| config.init(device)).forward(signal(a));
            AdaptiveAvgPool1dConfig::new(1).init().forward(features)
        }),
        case("vmap", |a| {
            diff::vmap(|x: Tensor<1>| diff::hessian(|x| x.sin().prod(), &x), &rows(a))
        }),
        case("a scan of gradients", |a| {
            let step = |w: Tensor<1>, x: Tensor<1>| {
                (w.clone() - grad(|w: Tensor<1>| (w * x).sin().mean(), &w), ())
            };
            diff::scan(step, &a.any([3]), &rows(a)).0
        }),
        case("a checkpoint", |a| diff::checkpoint(|x: Tensor<2>| x.tanh().mean_dim(0), &rows(a))),
    ]
}

fn irregular() -> Vec<Case> {
    vec![
        case("a product", |a| line(a).prod()),
        case("a running product", |a| line(a).cumprod(0)),
        case("a running maximum", |a| line(a).cummax(0)),
        case("a scatter of factors", |a| {
            let x = line(a);
            a.any([5]).select_assign(0, a.indices(x.dims(), 5), x, IndexingUpdateOp::Mul)
        }),
        case("a power from dims", |a| {
            let x = line(a).exp();
            let len = x.dims()[0] as f64;
            x.powf_scalar(len / 8.0) * (len.min(110.0) / 8.0 - 1.0)
        }),
        case("scalars that change sign", |a| {
            let x = line(a);
            let floor = 120.5 - x.dims()[0] as f64;
            (x.clone().square() + floor).sqrt().mask_fill(x.lower_elem(0.0), 0.0)
        }),
        case("a slice that is cut short", |a| line(a).slice(s![-80..;2]).sin()),
        case("a slice backwards", |a| line(a).slice(s![..;-4]).sin()),
        case("a slice of one part or another", |a| {
            let x = line(a);
            let whole = Tensor::cat(vec![x.clone(), x.zeros_like(), a.any([150])], 0);
            whole.slice_assign(s![0..2], a.any([2])).slice(s![110..125]).sin()
        }),
        case("a slice that is a whole part at one length", |a| {
            let parts = vec![line(a), a.any([7]), a.any([20]), a.any([150])];
            Tensor::cat(diff::stop_gradient(parts), 0).slice(s![119..139]).sin()
        }),
        case("small tables", |a| {
            let x = line(a);
            x.ones_like().cumsum(0).clamp_max(20.0).max() * x
        }),
        case("positions in a narrow type", |a| {
            let x = line(a).abs().int().cast(DType::U8);
            a.float(x.argmax(0).cast(DType::I32))
        }),
        case("a bound on narrow integers", |a| {
            let x = line(a).int().cast(DType::I8);
            let len = x.dims()[0] as i32;
            a.float(x.clone().clamp_max(len)) + a.flags(x.lower_elem(len))
        }),
        case("the mean of narrow integers", |a| {
            let x = line(a).int().cast(DType::I8);
            a.float(x.mean())
        }),
        case("average pooling", |a| {
            let config = AvgPool1dConfig::new(4).with_ceil_mode(true).with_count_include_pad(false);
            config.init().forward(signal(a))
        }),
        case("maximum pooling", |a| {
            let config = MaxPool1dConfig::new(4).with_padding(PaddingConfig1d::Valid);
            config.with_ceil_mode(true).init().forward(signal(a))
        }),
        case("adaptive pooling", |a| AdaptiveAvgPool1dConfig::new(4).init().forward(signal(a))),
        case("patches", |a| {
            Unfold4dConfig::new([2, 2]).with_stride([1, 4]).init().forward(signal(a).unsqueeze())
        }),
        case("a sampled grid", |a| {
            let options = GridSampleOptions::new(InterpolateMode::Bilinear);
            signal(a).unsqueeze::<4>().grid_sample_2d(a.any([1, 2, 2, 2]), options)
        }),
        case("a Fourier transform that cuts or pads", |a| {
            let (re, im) = burn_signal::rfft(line(a), 0, Some(128));
            join([re, im])
        }),
        case("a determinant", |a| {
            let side = a.len() / 16 + 1;
            linalg::det(a.any([1, side, side]))
        }),
        case("vmap in chunks", |a| diff::vmap_chunked(|x: Tensor<1>| x.sin(), &rows(a), 4)),
        case("vmap in one chunk or more", |a| {
            diff::vmap_chunked(|x: Tensor<1>| x.sin(), &rows(a), 120)
        }),
        case("a Jacobian", |a| flat(diff::jacobian(|x: Tensor<1>| x.sin(), &line(a)))),
        case("a Laplacian", |a| diff::laplacian(|x: Tensor<1>| x.sin().sum().square(), &line(a))),
        case("scalar code", |a| {
            let x = line(a);
            let len = x.dims()[0];
            let term = |i: usize| x.clone().narrow(0, len - 1 - i % 4, 1).sin() * (i as f64);
            (1..40).map(term).fold(x.clone().sum(), |sum, term| sum + term)
        }),
    ]
}
