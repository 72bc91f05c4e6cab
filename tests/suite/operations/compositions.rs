//! Random programs in which three lengths and a scalar vary are those that would be built afresh.
//!
//! Set `REBURN_SEEDS=64..1000` to try others.

use std::cell::Cell;

use burn::nn::PaddingConfig1d;
use burn::nn::pool::AvgPool1dConfig;
use burn::prelude::*;
use burn::tensor::ops::{AttentionModuleOptions, ConvOptions, PadMode};
use burn::tensor::{DType, Distribution, FloatDType, IndexingUpdateOp, activation, module, s};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn::diff::{self, Engine, Settings, cache, compile, grad};
use reburn_test_support::flex;

use super::case::{attempt, flat};
use super::defaults::with_flex_in;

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
    |f, x| diff::cond(&x.clone().sum().lower_elem(0.0), f, |x| f(-x), &x),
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
