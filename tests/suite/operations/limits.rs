//! Integers at the ends of their range, against Rust's own arithmetic, on every engine.

use burn::prelude::*;
use burn::tensor::{DType, IndexingUpdateOp as Update, IntDType};
use reburn::diff::{Engine, Settings, compile, try_vmap};
use reburn_test_support::{cpu_backends, flex, values};

use super::edges::on_each_engine;

type Ints = Tensor<1, Int>;

/// An integer type, as numbers of 128 bits.
#[derive(Clone, Copy)]
struct Kind {
    dtype: DType,
    min: i128,
    max: i128,
}

impl Kind {
    fn new(dtype: DType) -> Self {
        let count = 1 << (8 * dtype.size());
        let min = if dtype.is_uint() { 0 } else { -count / 2 };
        Self { dtype, min, max: min + count - 1 }
    }

    fn wrap(self, x: i128) -> i128 {
        x.wrapping_sub(self.min).rem_euclid(self.max - self.min + 1) + self.min
    }

    fn shift(self, amount: i128) -> i128 {
        amount.rem_euclid(8 * self.dtype.size() as i128)
    }

    fn power(self, base: i128, exponent: i128) -> i128 {
        let step = |power: i128, bit: u32| {
            let factor = if exponent >> bit & 1 == 1 { base } else { 1 };
            self.wrap(power.wrapping_mul(power).wrapping_mul(factor))
        };
        if exponent < 0 && base.abs() != 1 { 0 } else { (0..64).rev().fold(1, step) }
    }
}

/// Runs `check` with each integer type, and with the widest signed one, in which tensors go in
/// and out. Every kernel is compiled on first use, so the burn engine has few types on wgpu.
fn for_each_kind(check: &dyn Fn(&str, &Device, Kind, Kind)) {
    use DType::{I8, I16, I32, I64, U8, U16, U32, U64};
    on_each_engine(true, &|name, device| {
        let (dtypes, carrier) = match name {
            _ if !device.supports_dtype(I64) => (&[I8, U8, I32, U32][..], I32),
            "wgpu, Burn" => (&[I8, U8, I32, U32][..], I64),
            _ if name.ends_with("Compiled") => (&[I8, I16, I32, I64, U8, U16, U32][..], I64),
            _ => (&[I8, I16, I32, I64, U8, U16, U32, U64][..], I64),
        };
        for &dtype in dtypes {
            check(&format!("{dtype:?} on {name}"), device, Kind::new(dtype), Kind::new(carrier));
        }
    });
}

fn ints(elements: impl IntoIterator<Item = i128>, carrier: Kind, device: &Device) -> Ints {
    let elements: Vec<_> = elements.into_iter().map(|x| carrier.wrap(x) as i64).collect();
    Tensor::from_data(TensorData::from(&elements[..]), (device, carrier.dtype))
}

fn read(x: Ints) -> Vec<i128> {
    x.into_data().iter::<i64>().map(i128::from).collect()
}

fn floor_rem(a: i128, b: i128) -> i128 {
    if b == 0 { 0 } else { (a % b + b) % b }
}

type Case = (&'static str, fn(Ints, Ints) -> Ints, fn(Kind, i128, i128) -> i128);

const CASES: &[Case] = &[
    ("add", |a, b| a + b, |_, a, b| a + b),
    ("sub", |a, b| a - b, |_, a, b| a - b),
    ("mul", |a, b| a * b, |_, a, b| a.wrapping_mul(b)),
    ("div", |a, b| a / b, |_, a, b| a.checked_div(b).unwrap_or(0)),
    ("remainder", Tensor::remainder, |_, a, b| floor_rem(a, b)),
    ("powi", Tensor::powi, Kind::power),
    ("left shift", Tensor::bitwise_left_shift, |kind, a, b| a << kind.shift(b)),
    ("right shift", Tensor::bitwise_right_shift, |kind, a, b| a >> kind.shift(b)),
    ("xor", Tensor::bitwise_xor, |_, a, b| a ^ b),
    ("max_pair", Tensor::max_pair, |_, a, b| a.max(b)),
    ("neg", |a, _| -a, |_, a, _| -a),
    ("abs", |a, _| a.abs(), |_, a, _| a.abs()),
    ("sign", |a, _| a.sign(), |_, a, _| a.signum()),
    ("not", |a, _| a.bitwise_not(), |_, a, _| !a),
    ("plus 300", |a, _| a + 300, |_, a, _| a + 300),
    ("over 300", |a, _| a / 300, |_, a, _| a / 300),
    ("over 256", |a, _| a / 256, |_, a, _| a / 256),
    ("modulo 300", |a, _| a.remainder_scalar(300), |_, a, _| floor_rem(a, 300)),
    ("to the 19th", |a, _| a.powi_scalar(19), |kind, a, _| kind.power(a, 19)),
    ("to the 256th", |a, _| a.powi_scalar(256), |kind, a, _| kind.power(a, 256)),
    ("left by 33", |a, _| a.bitwise_left_shift_scalar(33), |kind, a, _| a << kind.shift(33)),
    ("right by 65", |a, _| a.bitwise_right_shift_scalar(65), |_, a, _| a >> 1),
    ("from 0 on", |a, _| a.clamp(0, i64::MAX), |_, a, _| a.clamp(0, i64::MAX.into())),
    ("from 2 to 256", |a, _| a.clamp(2, 256), |_, a, _| a.clamp(2, 256)),
    ("at most 65,539", |a, _| a.clamp_max(65_539), |_, a, _| a.min(65_539)),
    ("below 259", |a, b| b.mask_fill(a.lower_elem(259), 1), |_, a, b| if a < 259 { 1 } else { b }),
    ("is 259", |a, b| b.mask_fill(a.equal_elem(259), 1), |_, _, b| b),
    (
        "above 2^40",
        |a, b| b.mask_fill(a.greater_elem(1_i64 << 40), 1),
        |_, a, b| if a > 1 << 40 { 1 } else { b },
    ),
    ("sum", |a, b| pairs(a, b).sum_dim(0).squeeze_dim(0), |_, a, b| a + b),
    ("product", |a, b| pairs(a, b).prod_dim(0).squeeze_dim(0), |_, a, b| a.wrapping_mul(b)),
    ("cumsum", |a, b| pairs(a, b).cumsum(0).slice([1..2]).squeeze_dim(0), |_, a, b| a + b),
    ("mean", |a, b| pairs(a, b).mean_dim(0).squeeze_dim(0), |kind, a, b| kind.wrap(a + b) / 2),
    ("max_dim", |a, b| pairs(a, b).max_dim(0).squeeze_dim(0), |_, a, b| a.max(b)),
    (
        "sum of updates",
        |a, b| {
            let at = Tensor::arange(0..a.dims()[0] as i64, &a.device());
            a.select_assign(0, at, b, Update::Add)
        },
        |_, a, b| a + b,
    ),
];

fn pairs(a: Ints, b: Ints) -> Tensor<2, Int> {
    Tensor::stack(vec![a, b], 0)
}

#[test]
fn integers_wrap_and_scalars_keep_their_value() {
    for_each_kind(&|name, device, kind, carrier| {
        // With overflow checks on, the backends on the host panic in a sum of 64 bits.
        let is_checked = kind.dtype.size() == 8 && name.ends_with("Burn");
        let runs = |case: &&Case| !(is_checked && (case.0.contains("sum") || case.0 == "mean"));
        let cases: Vec<_> = CASES.iter().filter(runs).copied().collect();
        let functions: Vec<_> = cases.iter().map(|case| case.1).collect();
        let edges = [kind.min, kind.min + 1, -1, 0, 1, 2, 3, 33, kind.max - 1, kind.max];
        let edges = edges.map(|x| kind.wrap(x));
        let points: Vec<_> = edges.iter().flat_map(|&a| edges.map(|b| (a, b))).collect();
        let (a, b): (Vec<_>, Vec<_>) = points.iter().copied().unzip();
        let all = compile(move |(a, b): (Ints, Ints)| {
            let [a, b] = [a, b].map(|x| x.cast(kind.dtype));
            let results = functions.iter().map(|f| f(a.clone(), b.clone()));
            results.map(|y| y.cast(carrier.dtype)).collect::<Vec<_>>()
        });
        let results = all.call(&(ints(a, carrier, device), ints(b, carrier, device)));
        for ((case, _, expected), result) in cases.iter().zip(results) {
            for (&(a, b), got) in points.iter().zip(read(result)) {
                let expected = carrier.wrap(kind.wrap(expected(kind, a, b)));
                assert_eq!(got, expected, "{case} of {a} and {b}, as {name}");
            }
        }
    });
}

#[test]
fn floats_saturate_as_integers() {
    let floats =
        [f32::NEG_INFINITY, -3e9, -129.0, -1.0, -0.9, 127.9, 300.0, 3e9, 1e19, 1e30, f32::NAN];
    for_each_kind(&|name, device, kind, carrier| {
        let cast =
            compile(move |x: Tensor<1>| x.cast(IntDType::from(kind.dtype)).cast(carrier.dtype));
        let got = read(cast.call(&Tensor::from_data(floats, (device, DType::F32))));
        let expected = floats.map(|x| carrier.wrap((x as i128).clamp(kind.min, kind.max)));
        assert_eq!(got, expected, "{name}");
    });
}

#[test]
fn the_sign_of_nan_is_zero() {
    on_each_engine(true, &|name, device| {
        let x = Tensor::<1>::from_floats([f32::NAN, -2.0, 0.0, 3.0], device);
        assert_eq!(values(&compile(Tensor::<1>::sign).call(&x)), [0.0, -1.0, 0.0, 1.0], "{name}");
    });
}

#[test]
fn positions_count_past_a_narrow_type() {
    type Function = fn(Ints) -> Ints;
    let functions: [(Function, i128); 9] = [
        (|x| x.argmax(0), 299),
        (|x| x.bitwise_not().argmin(0), 299),
        (|x| x.max_dim_with_indices(0).1, 299),
        (|x| x.argsort(0).slice([299..300]), 299),
        (|x| x.topk_with_indices(1, 0).1, 299),
        (|x| x.clone().argmax(0) * 2 + x.max(), 599),
        (|x| x.clone().gather(0, x.argmax(0)) + 255, 0),
        (|x| x.float().argmax(0).cast(DType::U8), 43),
        (|x| x.mean_dim(0), 0),
    ];
    on_each_engine(true, &|name, device| {
        let x = ints([0; 299].into_iter().chain([1]), Kind::new(DType::I32), device);
        for (i, (f, expected)) in functions.into_iter().enumerate() {
            let narrow = compile(move |x: Ints| f(x.cast(DType::U8)).cast(DType::I32));
            assert_eq!(read(narrow.call(&x)), [expected], "function {i} on {name}");
        }
    });
    for (name, device) in cpu_backends() {
        let x = ints([0; 299].into_iter().chain([1]), Kind::new(DType::U8), &device);
        for engine in [Engine::Compiled, Engine::Burn] {
            let settings = Settings::new().with_engine(engine);
            let last = compile(|x: Ints| x.argmax(0)).with_settings(settings);
            assert_eq!(read(last.call(&x)), [299], "{name}");
        }
    }

    let rows = Tensor::<2, Int>::zeros([2, 300], (&flex(), DType::U8));
    let error = try_vmap(|row: Ints| row.argmax(0), &rows).unwrap_err().to_string();
    assert!(error.contains("`argmax`") && error.contains("`cast`"), "{error}");
    let widened = try_vmap(|row: Ints| row.argmax(0).cast(DType::I32), &rows);
    assert_eq!(read(widened.unwrap().reshape([2])), [0, 0]);
}
