//! Transcendental functions of vectors: a range reduction, and then a polynomial.
//!
//! All keep NaN and infinity. `tests/engine/accuracy.rs` holds them to their error bounds.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LOG2_E};

use super::simd::Vector;

/// The value for `f32` or the one for `f64`.
#[inline(always)]
fn either<V: Vector>(single: f64, double: f64) -> V {
    V::of(if V::SINGLE { single } else { double })
}

/// ln 2 in two parts, of which the first gives an exact product with any exponent.
#[inline(always)]
fn ln_2<V: Vector>() -> (V, V) {
    let high = either(0.693_359_375, 0.693_147_180_369_123_8);
    (high, either(-2.121_944_400_546_905_7e-4, 1.908_214_929_270_587_7e-10))
}

/// The whole number nearest to `x * factor`, if that is small: adding 1.5 × 2^(fraction bits) rounds.
#[inline(always)]
fn round<V: Vector>(x: V, factor: f64) -> V {
    let shift = either::<V>(12_582_912.0, 6_755_399_441_055_744.0);
    x.mul_add(V::of(factor), shift) - shift
}

/// 2³², which moves a whole number between the words of an `f64`.
const WORD: f64 = 4_294_967_296.0;
/// 2²³ and 2⁵²: the floats whose last bit is worth one.
const UNIT_ULP: (f64, f64) = (8_388_608.0, 4_503_599_627_370_496.0);

/// 2ⁿ for a whole `n` in the normal range: `n` plus the bias, shifted into the exponent's place.
#[inline(always)]
fn two_to<V: Vector>(n: V) -> V {
    if V::SINGLE {
        (n + V::of(UNIT_ULP.0 + 127.0)).shift_left(23)
    } else {
        n.mul_add(V::of(WORD), V::of(UNIT_ULP.1 + 1023.0 * WORD)).shift_left(20)
    }
}

/// The polynomial with these coefficients, constant first, cut to the terms that the type needs.
#[inline(always)]
fn series<V: Vector, const N: usize>(x: V, coefficients: [f64; N], single_terms: usize) -> V {
    let mut term = if V::SINGLE { single_terms } else { N } - 1;
    let mut sum = V::of(coefficients[term]);
    while term > 0 {
        term -= 1;
        sum = sum.mul_add(x, V::of(coefficients[term]));
    }
    sum
}

/// `(n, q)` such that eˣ = 2ⁿ (1 + q).
#[inline(always)]
fn exp_parts<V: Vector>(x: V) -> (V, V) {
    const INVERSE_FACTORIALS: [f64; 12] = {
        let (mut terms, mut factorial, mut k) = ([0.0; 12], 1.0, 0);
        while k < 12 {
            factorial *= (k + 2) as f64;
            terms[k] = 1.0 / factorial;
            k += 1;
        }
        terms
    };
    let (n, (high, low)) = (round(x, LOG2_E), ln_2::<V>());
    let r = n.mul_add(low.neg(), n.mul_add(high.neg(), x));
    (n, (r * r).mul_add(series(r, INVERSE_FACTORIALS, 6), r))
}

/// Below this, eˣ rounds to zero.
const UNDERFLOW: (f64, f64) = (-104.0, -746.0);

/// 2ⁿ (1 + q) in two factors, which reach subnormal numbers and infinity where one can't. The second
/// is `rest`, which is two to the power of `shift`.
#[inline(always)]
fn scaled<V: Vector>((n, q): (V, V), shift: V, rest: V) -> V {
    let first = two_to(n - shift);
    q.mul_add(first, first) * rest
}

/// e to the power of an argument that is not positive.
#[inline(always)]
fn decay<V: Vector>(x: V) -> V {
    let parts = exp_parts(x.at_least(either(UNDERFLOW.0, UNDERFLOW.1)));
    scaled(parts, V::of(-64.0), V::of(1.0 / (WORD * WORD)))
}

#[inline(always)]
pub fn exp<V: Vector>(x: V) -> V {
    let parts =
        exp_parts(x.at_most(either(89.0, 710.0)).at_least(either(UNDERFLOW.0, UNDERFLOW.1)));
    let shift = V::of(64.0).or(x.and(V::of(-0.0)));
    scaled(parts, shift, two_to(shift))
}

/// (e²ˣ − 1) / (e²ˣ + 1), with the numerator free of cancellation.
#[inline(always)]
pub fn tanh<V: Vector>(x: V) -> V {
    let size = x.abs().at_most(V::of(20.0));
    let (n, q) = exp_parts(size + size);
    let scale = two_to(n);
    let grown = scale.mul_add(q, scale - V::of(1.0));
    (grown / (grown + V::of(2.0))).or(x.and(V::of(-0.0)))
}

#[inline(always)]
pub fn sigmoid<V: Vector>(x: V) -> V {
    let (small, one) = (decay(x.or(V::of(-0.0))), V::of(1.0));
    V::select(x.lt(V::of(0.0)), small, one) / (one + small)
}

#[inline(always)]
pub fn softplus<V: Vector>(x: V) -> V {
    x.at_least(V::of(0.0)) + log1p(decay(x.or(V::of(-0.0))))
}

/// ln(2ᵉ m) = e ln 2 + 2 atanh((m − 1) / (m + 1)), with `m` within a factor of √2 of one.
#[inline(always)]
pub fn log<V: Vector>(x: V) -> V {
    const ODD_INVERSES: [f64; 10] = {
        let (mut terms, mut k) = ([0.0; 10], 0);
        while k < 10 {
            terms[k] = 2.0 / (2 * k + 3) as f64;
            k += 1;
        }
        terms
    };
    let (zero, one, infinity) = (V::of(0.0), V::of(1.0), V::of(f64::INFINITY));
    let subnormal = x.lt(either(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
    let normal = V::select(subnormal, x * V::of(WORD * WORD), x);
    let field = normal.and(infinity);
    let biased = if V::SINGLE {
        field.shift_right(23).or(V::of(UNIT_ULP.0)) - V::of(UNIT_ULP.0)
    } else {
        (field.shift_right(20).or(V::of(UNIT_ULP.1)) - V::of(UNIT_ULP.1)) * V::of(1.0 / WORD)
    };
    let m = normal.xor(field).or(V::of(0.5));
    let low = m.lt(V::of(FRAC_1_SQRT_2));
    let shifts = V::select(subnormal, V::of(64.0), zero) + V::select(low, one, zero);
    let e = biased - either(126.0, 1022.0) - shifts;
    let f = V::select(low, m + m, m) - one;
    let s = f / (f + V::of(2.0));
    let (z, (ln_high, ln_low)) = (s * s, ln_2::<V>());
    let correction = s * (f - z * series(z, ODD_INVERSES, 4));
    let result = e.mul_add(ln_high, f - (correction - e * ln_low));
    let edge = V::select(x.eq(zero), infinity.neg(), V::of(f64::NAN));
    V::select(zero.lt(x), V::select(x.lt(infinity), result, x), edge)
}

/// The logarithm of the rounded sum, plus the first-order effect of that rounding.
#[inline(always)]
pub fn log1p<V: Vector>(x: V) -> V {
    let one = V::of(1.0);
    let sum = one + x;
    let lost = (x - (sum - one)) / sum;
    V::select(sum.eq(one), x, log(sum) + V::select(lost.eq(lost), lost, V::of(0.0)))
}

/// The largest argument of [`sin`] and [`cos`].
pub const fn angle_limit<V: Vector>() -> f64 {
    if V::SINGLE { 8192.0 } else { 1_048_576.0 }
}

#[inline(always)]
pub fn sin<V: Vector>(x: V) -> V {
    let turns = round(x, FRAC_1_PI);
    V::select(x.eq(V::of(0.0)), x, shifted_sine(x, turns, turns))
}

#[inline(always)]
pub fn cos<V: Vector>(x: V) -> V {
    let turns = round(x.mul_add(V::of(FRAC_1_PI), V::of(0.5)), 1.0);
    // The shifted sine ends one rounding short of 1, so near zero the cosine has its own series.
    let near = series(x * x, [1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0], 3);
    V::select(x.abs().lt(V::of(1.0 / 64.0)), near, shifted_sine(x, turns - V::of(0.5), turns))
}

/// (−1)ⁿ sin(x − shift π). The first three parts of π are short enough for exact products.
#[inline(always)]
fn shifted_sine<V: Vector>(x: V, shift: V, n: V) -> V {
    const TERMS: [f64; 10] = {
        let (mut terms, mut term, mut k) = ([0.0; 10], 1.0, 0);
        while k < 10 {
            term /= -(((2 * k + 2) * (2 * k + 3)) as f64);
            terms[k] = term;
            k += 1;
        }
        terms
    };
    #[allow(clippy::approx_constant)]
    let r = shift.mul_add(either(-3.140_625, -3.141_592_653_468_251_2), x);
    let r = shift.mul_add(either(-9.675_025_939_941_406e-4, -1.215_420_101_260_793_2e-10), r);
    let r = shift.mul_add(either(-1.509_906_724_095_344_5e-7, -4.044_532_497_422_333e-21), r);
    let r = shift.mul_add(either(-5.126_688_303_189_038e-12, -1.695_685_532_073_78e-31), r);
    let (half, square) = (n * V::of(0.5), r * r);
    let sine = (r * square).mul_add(series(square, TERMS, 6), r);
    V::select(round(n, 0.5).eq(half), sine, sine.neg())
}

/// For `f32` only. The polynomials are fits of erf(x) / x in x² up to one, and of ln erfc(x) in
/// x − 1 from there to four, where erf rounds to one.
#[inline(always)]
pub fn erf<V: Vector>(x: V) -> V {
    #[allow(clippy::approx_constant)]
    const NEAR: [f64; 7] = [
        1.128_379_166,
        -0.376_126_266_7,
        0.112_835_947_2,
        -0.026_854_212_01,
        5.189_087_425e-3,
        -8.016_864_302e-4,
        7.875_875_112e-5,
    ];
    const FAR: [f64; 7] = [
        -1.849_605_575,
        -2.638_964_363,
        -0.843_141_245,
        -0.041_420_860_05,
        9.768_610_104e-3,
        -1.743_267_115e-3,
        1.654_037_025e-4,
    ];
    let (size, one) = (x.abs().at_most(V::of(4.0)), V::of(1.0));
    let (n, q) = exp_parts(series(size - one, FAR, 7));
    let (near, far) = (size * series(size * size, NEAR, 7), one - (q + one) * two_to(n));
    V::select(size.lt(one), near, far).or(x.and(V::of(-0.0)))
}

/// The larger, or NaN if either is.
#[inline(always)]
pub fn max<V: Vector>(a: V, b: V) -> V {
    V::select(b.eq(b), a.at_least(b), b)
}

/// The smaller, or NaN if either is.
#[inline(always)]
pub fn min<V: Vector>(a: V, b: V) -> V {
    V::select(b.eq(b), a.at_most(b), b)
}

#[inline(always)]
pub fn sign<V: Vector>(x: V) -> V {
    let (zero, one) = (V::of(0.0), V::of(1.0));
    V::select(zero.lt(x), one, V::select(x.lt(zero), one.neg(), zero))
}
