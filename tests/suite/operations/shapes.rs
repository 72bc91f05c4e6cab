//! A program that is made from those of other shapes is the one that would be built afresh.

use std::cell::Cell;

use burn::nn::pool::{AdaptiveAvgPool1dConfig, AvgPool1dConfig, MaxPool1dConfig};
use burn::nn::{BatchNormConfig, DropoutConfig, PaddingConfig1d, Unfold4dConfig, conv};
use burn::prelude::*;
use burn::tensor::ops::{
    AttentionModuleOptions, ConvOptions, GridSampleOptions, InterpolateMode, PadMode,
};
use burn::tensor::{DType, Distribution, FloatDType, IndexingUpdateOp, activation, module, s};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn::diff::{self, Engine, Settings, cache, compile, grad, linalg};
use reburn_test_support::flex;

use super::args::{Args, Round};
use super::case::{self, Case, attempt, case, flat, join};
use super::defaults::{in_f64, with_flex_in};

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
fn lengths_that_change_the_steps_are_built_again() {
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
#[test]
fn random_programs_with_several_lengths_that_vary() {
    with_flex_in(FloatDType::F32, || {
        let seeds = std::env::var("REBURN_SEEDS").unwrap_or("0..64".into());
        let (first, end) = seeds.split_once("..").expect("the seeds are a range");
        let (seeds, compared) = (first.parse().unwrap()..end.parse().unwrap(), Cell::new(0));
        let fails =
            |&seed: &u64| attempt(&|| compared.set(compared.get() + compare(seed))).is_none();
        let failures: Vec<_> = seeds.clone().filter(fails).collect();
        println!("{} programs were compared", compared.get());
        assert!(failures.is_empty(), "these seeds failed: {failures:?}");
        assert!(compared.get() > seeds.count(), "too few were reused");
    });
}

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

/// What the steps of a random program may use, besides the matrix that they hand on.
#[derive(Clone)]
struct Extras {
    vector: Tensor<1>,
    scalar: f64,
}

type Inner<'a> = &'a dyn Fn(Tensor<2>) -> Tensor<2>;

#[derive(Clone, Debug)]
enum Step {
    /// One of [`OPERATIONS`].
    Operation(usize),
    /// One of [`TRANSFORMS`], and the steps inside it.
    Transform(usize, Vec<Step>),
}

/// Calls a random program at lengths that are alike, and then at odd ones. Returns how often it was reused.
fn compare(seed: u64) -> usize {
    const ODD_LENS: [usize; 12] = [1, 2, 3, 5, 8, 9, 16, 17, 33, 64, 65, 131];
    const ODD_SCALARS: [f64; 10] = [0.0, 1.0, -1.0, 2.0, 0.5, -0.3, 7.0, 1e-50, 1e9, 300.5];
    let rng = &mut Pcg64::seed_from_u64(seed);
    let (steps, is_tracked) = (random_steps(rng, 2), rng.random_bool(0.25));
    let engine = if rng.random_bool(0.25) { Engine::Burn } else { Engine::Compiled };
    let device = if is_tracked { flex().autodiff() } else { flex() };
    let program = |[rows, columns, len]: [usize; 3], scalar: f64, limit: u64| {
        let steps = steps.clone();
        let f = compile(move |(x, vector)| follow(&steps, x, &Extras { vector, scalar }));
        let x = Tensor::<2>::ones([rows, columns], &device).set_require_grad(is_tracked);
        let args = (x, Tensor::<1>::ones([len], &device));
        let settings = Settings::new().with_engine(engine).with_memory_limit((1 << 50) + limit);
        let program = settings.scope(|| f.program(&args));
        (program.to_string(), program.peak_bytes())
    };

    cache::clear();
    let (varies, mut compared) = ([0.8, 0.6, 0.5, 0.5].map(|p| rng.random_bool(p)), 0);
    let (mut lens, mut scalar) = ([(); 3].map(|()| rng.random_range(2..40)), 0.37);
    for call in 1..=16 {
        let oddness = if call > 9 { 0.4 } else { 0.0 };
        for axis in (0..3).filter(|&axis| varies[axis]) {
            let other = lens[(axis + 1) % 3];
            lens[axis] = match rng.random_bool(oddness) {
                true if rng.random_bool(0.3) => *[other, other + 1, 2 * other].choose(rng).unwrap(),
                true => *ODD_LENS.choose(rng).unwrap(),
                false => 4 * rng.random_range(17..48) + if call > 9 { call % 4 } else { 0 },
            };
        }
        if varies[3] {
            let odd = ODD_SCALARS.choose(rng).filter(|_| rng.random_bool(oddness));
            scalar = odd.copied().unwrap_or(rng.random_range(0.1..0.9));
        }
        let reuses = cache::usage().reuses;
        let reused = program(lens, scalar, 0);
        if cache::usage().reuses > reuses {
            let fresh = program(lens, scalar, call as u64);
            assert_eq!(reused, fresh, "seed {seed}: {steps:?} at {lens:?} and {scalar}");
            compared += 1;
        }
    }
    compared
}

fn random_steps(rng: &mut Pcg64, depth: usize) -> Vec<Step> {
    let step = |rng: &mut Pcg64| match depth > 0 && rng.random_bool(0.3) {
        true => {
            Step::Transform(rng.random_range(0..TRANSFORMS.len()), random_steps(rng, depth - 1))
        }
        false => Step::Operation(rng.random_range(0..OPERATIONS.len())),
    };
    (0..rng.random_range(1..3 + depth)).map(|_| step(rng)).collect()
}

fn follow(steps: &[Step], x: Tensor<2>, extras: &Extras) -> Tensor<2> {
    steps.iter().fold(x, |x, step| match step {
        Step::Operation(at) => OPERATIONS[*at](x, extras.clone()),
        Step::Transform(at, inner) => TRANSFORMS[*at](&|x| follow(inner, x, extras), x),
    })
}

fn ones_beside(x: &Tensor<2>, rows: usize) -> Tensor<2> {
    Tensor::ones([rows, x.dims()[1]], &x.device())
}

/// As many rows of `x` as the vector has elements.
fn resized(x: Tensor<2>, extras: &Extras) -> Tensor<2> {
    x.select(0, extras.vector.clone().int() - 1)
}

const OPERATIONS: &[fn(Tensor<2>, Extras) -> Tensor<2>] = &[
    |x, _| x.sin(),
    |x, _| x.transpose(),
    |x, _| activation::relu(x),
    |x, _| activation::log_softmax(x, 1),
    |x, e| x * e.scalar,
    |x, e| -x / e.scalar + 3.0,
    |x, e| x.powf_scalar(e.scalar),
    |x, e| (x.square() + e.scalar).sqrt().clamp(-e.scalar, 5.0),
    |x, e| activation::leaky_relu(x, e.scalar),
    |x, e| activation::hard_sigmoid(x, e.scalar, 0.5),
    |x, e| x.clone().mask_fill(x.lower_elem(e.scalar), 1.0 - e.scalar),
    |x, e| x.full_like(e.scalar).exp().sum_dim(0) * x,
    |x, e| x / (e.vector.dims()[0] as f64).sqrt(),
    |x, e| x.clone().int().remainder_scalar(e.vector.dims()[0] as i64).float() * x,
    |x, e| x.clone().int().cast(DType::U32).clamp_min((e.scalar * 90.0) as u32 as i64).float() + x,
    |x, _| x.clone().cast(DType::F16).mean_dim(0).cast(DType::F32) - x,
    |x, _| x.clone().mean().unsqueeze() * x,
    |x, _| x.clone().var(1) + x,
    |x, _| x.sum_dim(0),
    |x, _| x.clone().max_dim(1) - x,
    |x, _| x.cumsum(0).flip([1]),
    |x, _| x.sort(1),
    |x, _| x.clone().gather(0, x.argmax(0)),
    |x, _| x.clone().prod_dim(1) + x,
    |x, _| x.clone().random_like(Distribution::Default) * x,
    |x, _| x.tril(1),
    |x, _| x.reshape([1, -1]),
    |x, _| x.clone().reshape([x.dims()[1], x.dims()[0]]).tanh().sum_dim(1),
    |x, _| x.repeat_dim(1, 2).reshape([-1, 2]).exp().mean_dim(0),
    |x, e| x.mean_dim(1).repeat_dim(1, e.vector.dims()[0]),
    |x, e| x.mean_dim(1) * e.vector.unsqueeze(),
    |x, e| resized(x.clone(), &e).matmul(x.transpose()),
    |x, e| {
        x.clone().select_assign(0, e.vector.clone().int(), resized(x, &e), IndexingUpdateOp::Add)
    },
    |x, e| Tensor::cat(vec![x.clone(), resized(x.clone(), &e).cos(), x.sin()], 0),
    |x, e| Tensor::cat(vec![ones_beside(&x, e.vector.dims()[0]), x], 0),
    |x, _| Tensor::cat(vec![x.clone().slice(s![-1..]), x.slice(s![..-1])], 0),
    |x, _| x.clone().slice(s![x.dims()[0] / 2..]),
    |x, _| x.slice(s![..70, -9..]),
    |x, _| x.slice(s![..;2, ..;-3]),
    |x, e| x.slice(s![..e.vector.dims()[0]]),
    |x, e| x.clone().narrow(0, e.vector.dims()[0] % x.dims()[0], 1),
    |x, _| x.clone().slice_assign(s![-1..], x.slice(s![..1]).sin()),
    |x, e| x.clone().slice_fill(s![..e.vector.dims()[0].min(x.dims()[0])], e.scalar),
    |x, _| x.zeros_like().slice_assign(s![..1, -1..], x.mean().unsqueeze()),
    |x, e| x.pad([(2, 0), (0, 1)], PadMode::Constant(e.scalar as f32)),
    |x, _| x.pad([(1, 2), (0, 0)], PadMode::Edge),
    |x, _| {
        x.pad([(2, 2), (0, 0)], PadMode::Constant(0.0))
            .unfold::<3, _>(0, 3, 2)
            .sum_dim(2)
            .squeeze_dim(2)
    },
    |x, _| {
        let filter = x.clone().mean().reshape([1, 1, 1]).expand([1, 1, 3]).sin();
        let options = ConvOptions::new([2], [1], [1], 1);
        module::conv1d(x.unsqueeze_dim(1), filter, None, options).squeeze_dim(1)
    },
    |x, _| {
        AvgPool1dConfig::new(3)
            .with_padding(PaddingConfig1d::Same)
            .init()
            .forward(x.unsqueeze())
            .squeeze_dim(0)
    },
    |x, e| {
        let [queries, keys] = [resized(x.clone(), &e), x].map(Tensor::unsqueeze);
        let options = AttentionModuleOptions { is_causal: e.scalar < 0.5, ..Default::default() };
        module::attention(queries, keys.clone(), keys, None, None, options).flatten(0, 2)
    },
];

const TRANSFORMS: &[fn(Inner, Tensor<2>) -> Tensor<2>] = &[
    |f, x| grad(|x| f(x).mean(), &x),
    |f, x| grad(|x| f(x).square().sum(), &x),
    |f, x| diff::jvp(f, &x, &x.ones_like()).1,
    |f, x| diff::hvp(|x| f(x).sin().mean(), &x, &x),
    |f, x| diff::checkpoint(f, &x),
    |f, x| f(diff::stop_gradient(x.clone())).mean().unsqueeze() * x,
    |f, x| diff::vmap(|row: Tensor<1>| flat(f(row.unsqueeze()).sum_dim(0)), &x),
    |f, x| diff::vmap_chunked(|row: Tensor<1>| f(row.unsqueeze_dim(1)).mean(), &x, 150).unsqueeze(),
    |f, x| diff::cond(&x.clone().sum().lower_elem(0.0), |x| f(x), |x| f(-x), &x),
    |f, x| {
        let step = |at: Tensor<1>, row: Tensor<1>| {
            let next = at.clone() - grad(|at| f((at * row).unsqueeze()).mean(), &at);
            (next.clone(), next)
        };
        diff::scan(step, &flat(x.clone().mean_dim(0)), &x).1
    },
    |f, x| {
        let along = |at: Tensor<1>| flat(f(x.clone() * at.sum().unsqueeze()).mean_dim(0));
        diff::jacobian(along, &Tensor::ones([3], &x.device()))
    },
];
