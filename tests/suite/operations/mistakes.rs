//! Operands that don't fit give an error that names the operation, never a panic or numbers.

use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::nn::GroupNormConfig;
use burn::prelude::*;
use burn::tensor::ops::{
    AttentionModuleOptions, AvgPoolOptions, ConvOptions, ConvTransposeOptions, GridSampleOptions,
    InterpolateMode, InterpolateOptions, MaxPoolOptions, PadMode,
};
use burn::tensor::{DType, IndexingUpdateOp as Update, module};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use reburn::diff::{Error, compile, constant, try_grad};
use reburn_test_support::{cpu_backends, flex, values};

use super::case::{flat, same};
use super::edges::on_each_engine;

/// Makes tensors of any shape from one number.
struct Maker(Tensor<1>);

impl Maker {
    fn floats<const D: usize>(&self, shape: [usize; D]) -> Tensor<D> {
        let elements = (0..shape.iter().product()).map(|i: usize| (1.7 * (i * i + 1) as f32).sin());
        let data = TensorData::new(elements.collect(), shape);
        Tensor::from_data(data, (&self.0.device(), DType::F32)) * self.0.clone().unsqueeze()
    }

    fn zeros<const D: usize>(&self, shape: [usize; D]) -> Tensor<D, Int> {
        Tensor::zeros(shape, &self.0.device())
    }

    fn attention(&self, [q, k, v]: [[usize; 4]; 3], bias: Option<[usize; 4]>) -> Tensor<1> {
        let ([q, k, v], bias) = ([q, k, v].map(|x| self.floats(x)), bias.map(|x| self.floats(x)));
        flat(module::attention(q, k, v, None, bias, AttentionModuleOptions::default()))
    }
}

fn one(device: &Device) -> Tensor<1> {
    Tensor::ones([1], (device, DType::F32))
}

fn conv(groups: usize) -> ConvOptions<2> {
    ConvOptions::new([1, 1], [0, 0], [1, 1], groups)
}

type Mistake = fn(&Maker) -> Tensor<1>;

/// Each with what its message says, with a derivative and without.
const MISTAKES: &[(&[&str], Mistake)] = &[
    (&["`grid_sample_2d`", "shape"], |m| {
        let grid = m.floats([1, 1, 1, 2]);
        flat(m.floats([2, 1, 2, 2]).grid_sample_2d(grid, GridSampleOptions::default()))
    }),
    (&["`max", "f32[0]", "no element"], |m| m.floats([0]).max()),
    (&["`min_dim", "f32[2, 0]"], |m| flat(m.floats([2, 0]).min_dim(1))),
    (&["`arg_max`", "no element"], |m| m.floats([0]).argmax(0).float()),
    (&["`mean_dim`"], |m| m.zeros([0]).mean_dim(0).float()),
    (&["`linear`", "left: 2, right: 3", "bias"], |m| {
        flat(module::linear(m.floats([1, 4]), m.floats([4, 2]), Some(m.floats([3]))))
    }),
    (&["`linear`", "[1, 3]", "[4, 2]"], |m| {
        flat(module::linear(m.floats([1, 3]), m.floats([4, 2]), None))
    }),
    (&["`conv2d`", "the bias the shape [2], not [1]"], |m| {
        let (x, weight) = (m.floats([1, 1, 2, 2]), m.floats([2, 1, 1, 1]));
        flat(module::conv2d(x, weight, Some(m.floats([1])), conv(1)))
    }),
    (&["`conv2d`", "3 channels", "2 groups"], |m| {
        flat(module::conv2d(m.floats([1, 2, 2, 2]), m.floats([3, 1, 1, 1]), None, conv(2)))
    }),
    (&["`conv2d`", "kernel"], |m| {
        flat(module::conv2d(m.floats([1, 1, 2, 2]), m.floats([1, 1, 3, 3]), None, conv(1)))
    }),
    (&["`select_assign`", "the values the shape [1, 1]"], |m| {
        flat(m.floats([2, 1]).select_assign(0, m.zeros([1]), m.floats([1, 3]), Update::Add))
    }),
    (&["`unfold`", "has 3 elements"], |m| flat(m.floats([2]).unfold::<2, _>(0, 3, 1))),
    (&["`adaptive_avg_pool1d`", "no element"], |m| {
        flat(module::adaptive_avg_pool1d(m.floats([1, 1, 0]), 2))
    }),
    (&["`attention`", "head"], |m| m.attention([[1, 4, 2, 1], [1, 3, 2, 1], [1, 3, 2, 1]], None)),
    (&["`linalg::svd`", "reburn::diff::linalg::svd"], |m| {
        burn_linalg::svd::<2, 1>(m.floats([2, 2]), 5).1
    }),
    (&["'Add'", "[2]", "[3]"], |m| m.floats([2]) + m.floats([3])),
    (&["'Matmul'", "[2, 3]"], |m| flat(m.floats([2, 3]).matmul(m.floats([2, 3])))),
    (&["'Reshape'"], |m| m.floats([2]).reshape([3])),
    (&["'Sum Dim'"], |m| m.floats([2]).sum_dim(1)),
    (&["`mask_fill`"], |m| m.floats([2]).mask_fill(m.zeros([3]).bool(), 0.0)),
    (&["`cast`"], |m| m.floats([2]) * m.floats([2]).cast(DType::F64)),
    (&["burn-nn/", "group"], |m| {
        let norm = GroupNormConfig::new(2, 4).init(&flex());
        flat(constant(&norm).forward(m.floats([1, 6, 2])))
    }),
];

#[test]
fn a_mistake_is_an_error_that_says_what_to_do() {
    let mut wrong = Vec::new();
    for &(phrases, f) in MISTAKES {
        let plain = compile(move |x| f(&Maker(x))).try_call(&one(&flex()));
        for result in [plain, try_grad(|x| f(&Maker(x)).sum(), &one(&flex()))] {
            let text = result.map_or_else(|error| error.to_string(), |_| "numbers".into());
            if !phrases.iter().all(|phrase| text.contains(phrase)) {
                wrong.push(format!("{phrases:?} are not all in: {text}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_refusal_gives_the_shapes_and_the_remedy() {
    let sample = compile(|(image, grid): (Tensor<4>, Tensor<4>)| {
        image.grid_sample_2d(grid, GridSampleOptions::default())
    });
    let m = Maker(one(&flex()));
    let error = sample.try_call(&(m.floats([1, 1, 3, 3]), m.floats([2, 1, 1, 2]))).unwrap_err();
    assert_eq!(
        error.to_string(),
        "compile: `grid_sample_2d` of f32[1, 1, 3, 3], f32[2, 1, 1, 2]: give the grid the shape \
         [1, 1, 1, 2], not [2, 1, 1, 2]"
    );
}

#[test]
fn a_closures_own_overflow_or_unwrap_keeps_unwinding() {
    let own: [fn(Tensor<1>) -> Tensor<1>; 2] = [
        |x| x.clone() * x.dims()[0].checked_sub(2).expect("attempt to subtract") as f64,
        |x| {
            assert!(catch_unwind(AssertUnwindSafe(|| x.clone().expand([2]).expand([3]))).is_err());
            std::panic::resume_unwind(Box::new("mine"))
        },
    ];
    for f in own {
        assert!(catch_unwind(AssertUnwindSafe(|| try_grad(f, &one(&flex())))).is_err());
    }
}

#[test]
fn query_heads_share_keys_and_values_as_on_flex() {
    let grouped = |x| Maker(x).attention([[2, 4, 2, 3], [2, 2, 5, 3], [2, 2, 5, 1]], None);
    let expected = values(&grouped(one(&flex())));
    on_each_engine(false, &|name, device| {
        same(name, &values(&compile(grouped).call(&one(device))), &expected, 1e-5);
    });
    // burn's autodiff refuses it too.
    let error = try_grad(|x| grouped(x).sum(), &one(&flex())).unwrap_err();
    assert!(matches!(&error, Error::Mismatch(text) if text.contains("`attention`")), "{error}");
}

/// An operation on tensors whose lengths and settings are all drawn, so that most don't fit.
type Drawn = fn(&Maker, &mut dyn FnMut() -> usize) -> Tensor<1>;

fn shape<const D: usize>(n: &mut dyn FnMut() -> usize) -> [usize; D] {
    [0; D].map(|_| n())
}

const DRAWN: &[(&str, Drawn)] = &[
    ("linear", |m, n| {
        let (x, weight) = (m.floats::<2>(shape(n)), m.floats(shape(n)));
        flat(module::linear(x, weight, Some(m.floats(shape(n)))))
    }),
    ("layer_norm", |m, n| {
        let (x, gamma) = (m.floats::<2>(shape(n)), m.floats(shape(n)));
        flat(module::layer_norm(x, gamma, Some(m.floats(shape(n))), 0.1))
    }),
    ("conv1d", |m, n| {
        let options = ConvOptions::new([n()], [n() / 2], [n()], n().div_ceil(2));
        let bias = Some(m.floats(shape(n)));
        flat(module::conv1d(m.floats(shape(n)), m.floats(shape(n)), bias, options))
    }),
    ("conv_transpose1d", |m, n| {
        let options =
            ConvTransposeOptions::new([n()], [n() / 2], [n() / 3], [n()], n().div_ceil(2));
        let bias = Some(m.floats(shape(n)));
        flat(module::conv_transpose1d(m.floats(shape(n)), m.floats(shape(n)), bias, options))
    }),
    ("conv2d_weight_backward", |m, n| {
        let (x, weight) = (m.floats([n(), n(), n(), 1]), m.floats([n(), n(), n() / 2, 1]));
        flat(module::conv2d_weight_backward(x, weight, m.floats([n(), n(), n(), 1]), conv(1)))
    }),
    ("max_pool1d", |m, n| flat(module::max_pool1d(m.floats(shape(n)), MaxPoolOptions::new([n()])))),
    ("avg_pool2d", |m, n| {
        flat(module::avg_pool2d(m.floats(shape(n)), AvgPoolOptions::new(shape(n))))
    }),
    ("avg_pool2d_backward", |m, n| {
        let (x, grad) = (m.floats([n(), 1, 2 * n(), 1]), m.floats([n(), 1, n(), 1]));
        flat(module::avg_pool2d_backward(x, grad, [n(), 1], [n(), 1], [0, 0], true, n() > 2))
    }),
    ("adaptive_avg_pool2d", |m, n| flat(module::adaptive_avg_pool2d(m.floats(shape(n)), shape(n)))),
    ("interpolate", |m, n| {
        let options = InterpolateOptions::new(InterpolateMode::Bilinear).with_output_size(shape(n));
        flat(module::interpolate(m.floats(shape(n)), options))
    }),
    ("grid_sample_2d", |m, n| {
        flat(
            m.floats::<4>(shape(n))
                .grid_sample_2d(m.floats(shape(n)), GridSampleOptions::default()),
        )
    }),
    ("attention", |m, n| m.attention([shape(n), shape(n), shape(n)], Some(shape(n)))),
    ("embedding", |m, n| flat(module::embedding(m.floats(shape(n)), m.zeros(shape(n))))),
    ("select_assign", |m, n| {
        let (x, at) = (m.floats::<2>(shape(n)), m.zeros(shape(n)));
        flat(x.select_assign(0, at, m.floats(shape(n)), Update::Add))
    }),
    ("gather", |m, n| flat(m.floats::<2>(shape(n)).gather(1, m.zeros(shape(n))))),
    ("mask_where", |m, n| {
        flat(m.floats::<2>(shape(n)).mask_where(m.zeros(shape(n)).bool(), m.floats(shape(n))))
    }),
    ("expand", |m, n| flat(m.floats::<2>(shape(n)).expand::<3, _>(shape::<3>(n)))),
    ("unfold", |m, n| flat(m.floats::<2>(shape(n)).unfold::<3, _>(1, n(), n()))),
    ("pad", |m, n| flat(m.floats::<2>(shape(n)).pad([(n() / 2, 0), (0, n())], PadMode::Reflect))),
    ("extremes", |m, n| flat(m.floats::<2>(shape(n)).max_dim(1).cummin(0).topk(n(), 0))),
];

#[test]
fn drawn_shapes_give_a_backends_result_or_an_error() {
    let rounds = std::env::var("REBURN_PROGRAMS").map_or(60, |count| count.parse().unwrap());
    for &(name, f) in DRAWN {
        let mut agreed = 0;
        for seed in 0..rounds {
            let drawn = move |x| {
                let mut rng = Pcg64::seed_from_u64(seed);
                let odd = [0.05, 0.15, 0.4][seed as usize % 3];
                f(&Maker(x), &mut || if rng.random_bool(odd) { rng.random_range(0..5) } else { 2 })
            };
            // A backend is asked only about what fits, since it can crash on the rest.
            let result = compile(drawn).try_call(&one(&flex())).map(|y| values(&y));
            // They also panic on many empty axes, where the result is empty or a sum of nothing.
            let Some(ours) = result.ok().filter(|ours| ours.iter().any(|&x| x != 0.0)) else {
                continue;
            };
            let close = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-4 || a.to_bits() == b.to_bits();
            let agrees = cpu_backends().iter().any(|(_, device)| {
                catch_unwind(AssertUnwindSafe(|| values(&drawn(one(device))))).is_ok_and(|burns| {
                    ours.len() == burns.len() && ours.iter().zip(&burns).all(close)
                })
            });
            assert!(agrees, "no backend gives {ours:?} for {name} with seed {seed}");
            agreed += 1;
        }
        assert!(agreed > 0, "no draw of {name} fits");
    }
}
