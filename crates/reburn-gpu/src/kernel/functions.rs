//! The functions of floats, from sums and products.
//!
//! Shaders promise little of their own: `sin` is good to 2⁻¹¹, `log` loses its digits near one, `pow`
//! and `atan` may drop a NaN, and f64 has none at all. Each function here reduces its argument, sums a
//! Taylor series to the precision of the type, and then settles the special values.

use std::f64::consts::{FRAC_2_PI, FRAC_2_SQRT_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, PI, SQRT_2};

use reburn_graph::{DType, Unary};

use crate::shader::Val;

/// What `FRAC_PI_2` and `LN_2` lack of the true numbers.
const FRAC_PI_2_REST: f64 = 6.123_233_995_736_766e-17;
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
/// The square of a larger number may overflow, and beside such a square one is nothing.
const HUGE: f64 = 1e18;

/// How a type of float is laid out.
struct Format {
    /// The signed integer of the same width.
    bits: DType,
    fraction: usize,
    bias: usize,
}

impl Format {
    fn of(x: Val) -> Self {
        match x.dtype {
            DType::F64 => Self { bits: DType::I64, fraction: 52, bias: 1023 },
            _ => Self { bits: DType::I32, fraction: 23, bias: 127 },
        }
    }
}

impl<'b> Val<'b> {
    fn integer(self, bits: i64) -> Self {
        self.builder.constant(bits, Format::of(self).bits)
    }

    /// By its bits, since a shader's compiler may assume that a value equals itself.
    pub fn is_nan(self) -> Self {
        let Format { bits, fraction, bias } = Format::of(self);
        let infinity = (2 * bias as i64 + 1) << fraction;
        let magnitude = self.bits(bits) & self.integer(infinity | ((1 << fraction) - 1));
        magnitude.above(self.integer(infinity))
    }

    pub fn abs(self) -> Self {
        self.unary(Unary::Abs)
    }

    fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    fn has_minus(self) -> Self {
        self.bits(Format::of(self).bits).below(0)
    }

    fn negated_if(self, condition: Self) -> Self {
        self.unless(condition, -self)
    }

    /// Σ `coefficient(k) selfᵏ`, with all terms that count while `|self| ≤ reach`.
    fn series(self, reach: f64, coefficient: impl Fn(i32) -> f64) -> Self {
        let negligible = 0.5_f64.powi(Format::of(self).fraction as i32 + 2);
        let counts = |&k: &i32| (coefficient(k) * reach.powi(k)).abs() > negligible;
        let last = (0..).take_while(counts).last().unwrap_or(0);
        let start = self.like(coefficient(last));
        (0..last).rev().fold(start, |sum, k| sum.mul_add(self, coefficient(k)))
    }

    /// `self − multiple · (constant + rest)`. The constant is taken a few bits at a time, so that the
    /// products are exact whether or not the device fuses them.
    fn reduced(self, multiple: Self, constant: f64, rest: f64) -> Self {
        let (pieces, bits) = if self.dtype == DType::F64 { (2, 26) } else { (3, 8) };
        let (mut x, mut left) = (self, constant);
        for _ in 0..pieces {
            let piece = f64::from_bits(left.to_bits() & (u64::MAX << (53 - bits)));
            x = multiple.mul_add(-piece, x).hidden();
            left -= piece;
        }
        multiple.mul_add(-(left + rest), x)
    }

    pub fn exp(self) -> Self {
        if self.dtype != DType::F64 {
            return self.unary(Unary::Exp);
        }
        // Past these the result is zero or infinite, and each half of the exponent is still in range.
        let x = self.unless(self.below(-800.0), -800.0).unless(self.above(800.0), 800.0);
        let n = (x * LOG2_E).whole(Unary::Round);
        let rest = x.reduced(n, LN_2, LN_2_REST).series(LN_2 / 2.0, |k| factorial(k).recip());
        let Format { bits, fraction, bias } = Format::of(self);
        let whole = n.cast(DType::I32).cast(bits);
        let halves = [whole >> 1, whole - (whole >> 1)];
        let [half, other] = halves.map(|n| ((n + bias) << fraction).bits(self.dtype));
        (rest * half).hidden() * other
    }

    /// `eˣ − 1`, for `x ≥ 0`.
    fn exp_m1(self) -> Self {
        let small = self * self.series(LN_2, |k| factorial(k + 1).recip());
        (self.exp() - 1.0).unless(self.below(LN_2), small)
    }

    pub fn ln(self) -> Self {
        self.logarithm(None)
    }

    pub fn ln_1p(self) -> Self {
        (self + 1.0).logarithm(Some(self))
    }

    /// `ln(m · 2ᵉ)` with `m` within √2 of one. `excess` is `self − 1`, if that is known more exactly.
    fn logarithm(self, excess: Option<Self>) -> Self {
        let Format { bits, fraction, bias } = Format::of(self);
        let tiny = self.below(0.5_f64.powi(bias as i32 - 1));
        let normal = self.unless(tiny, self * 2_f64.powi(fraction as i32));
        let least = self.integer(match self.dtype {
            DType::F64 => (SQRT_2 / 2.0).to_bits().cast_signed(),
            _ => ((SQRT_2 / 2.0) as f32).to_bits().into(),
        });
        let above = normal.bits(bits) - least;
        let m = ((above & self.integer((1 << fraction) - 1)) + least).bits(self.dtype);
        let e = (above >> fraction).cast(DType::I32);
        let e = e.unless(tiny, e - fraction);
        let excess = excess.map_or(m - 1.0, |excess| excess.only_if(e.equals(0), m - 1.0)).hidden();
        // ln m = 2 artanh s
        let s = excess / (excess + 2.0);
        let reach = ((SQRT_2 - 1.0) / (SQRT_2 + 1.0)).powi(2);
        let of_m = s * (s * s).series(reach, |k| 2.0 / f64::from(2 * k + 1));
        let ordinary = e.cast(self.dtype).mul_add(LN_2, of_m);
        let positive = ordinary.unless(self.equals(f64::INFINITY), self);
        positive.only_if(self.above(0.0), f64::NAN).unless(self.equals(0.0), f64::NEG_INFINITY)
    }

    pub fn pow(self, exponent: Self) -> Self {
        let (size, is_whole) = (self.abs(), exponent.whole(Unary::Floor).equals(exponent));
        let half = exponent * 0.5;
        let is_odd = is_whole & half.whole(Unary::Floor).below(half);
        let of_size = (exponent * size.ln()).exp().unless(size.equals(1.0) & is_whole, 1.0);
        let is_complex = self.below(0.0) & size.below(f64::INFINITY) & !is_whole;
        let signed = of_size.negated_if(is_odd & self.has_minus()).unless(is_complex, f64::NAN);
        signed.unless(exponent.equals(0.0) | self.equals(1.0), 1.0)
    }

    /// [`pow`](Self::pow) by products and a root, for the exponents that allow it.
    pub fn pow_constant(self, exponent: f64) -> Option<Self> {
        /// More products than this takes would round as much as a logarithm does.
        const MOST: f64 = 32.0;
        if exponent.abs() > MOST || (2.0 * exponent).fract() != 0.0 || exponent == 0.0 {
            return None;
        }
        let mut product = (exponent.fract() != 0.0).then(|| self.sqrt());
        let (mut square, mut left) = (self, exponent.abs() as u32);
        while left > 0 {
            if left & 1 == 1 {
                product = Some(product.map_or(square, |product| product * square));
            }
            (square, left) = (square * square, left >> 1);
        }
        product.map(|product| if exponent < 0.0 { self.like(1.0) / product } else { product })
    }

    pub fn sigmoid(self) -> Self {
        self.like(1.0) / ((-self).exp() + 1.0)
    }

    pub fn softplus(self) -> Self {
        self.unless(self.below(0.0), 0.0) + (-self.abs()).exp().ln_1p()
    }

    pub fn tanh(self) -> Self {
        let grown = (self.abs() * 2.0).exp_m1();
        (grown / (grown + 2.0)).unless(grown.above(HUGE), 1.0).negated_if(self.has_minus())
    }

    pub fn sinh(self) -> Self {
        let grown = self.abs().exp_m1();
        let size = ((grown + grown / (grown + 1.0)) * 0.5).unless(grown.above(HUGE), self.cosh());
        size.negated_if(self.has_minus())
    }

    pub fn cosh(self) -> Self {
        // eˣ overflows before its half does.
        let root = (self.abs() * 0.5).exp();
        let half = root * (root * 0.5).hidden();
        half + self.like(0.25) / half
    }

    /// `ln(1 + excess)`, or where `self` is huge `ln(2 self)`.
    fn area(self, excess: Self) -> Self {
        let logarithm = excess.unless(self.above(HUGE), self).ln_1p();
        logarithm.unless(self.above(HUGE), logarithm + LN_2)
    }

    pub fn asinh(self) -> Self {
        let (size, square) = (self.abs(), self * self);
        size.area(size + square / ((square + 1.0).sqrt() + 1.0)).negated_if(self.has_minus())
    }

    pub fn acosh(self) -> Self {
        let excess = self - 1.0;
        self.area(excess + (excess * (self + 1.0)).sqrt()).unless(self.below(1.0), f64::NAN)
    }

    pub fn atanh(self) -> Self {
        let size = self.abs();
        ((size * 2.0 / (-size + 1.0)).ln_1p() * 0.5).negated_if(self.has_minus())
    }

    pub fn sin_cos(self) -> (Self, Self) {
        let quarters = (self * FRAC_2_PI).whole(Unary::Round);
        let r = self.reduced(quarters, FRAC_PI_2, FRAC_PI_2_REST);
        // An argument whose last bit is worth radians still gives a sine.
        let r = r.unless(r.above(1.0), 1.0).unless(r.below(-1.0), -1.0);
        let [cos, sinc] = [0, 1].map(|odd| {
            (r * r).series(FRAC_PI_4 * FRAC_PI_4, |k| (-1_f64).powi(k) / factorial(2 * k + odd))
        });
        let (sin, quadrant) =
            (r * sinc, (quarters * 0.25).whole(Unary::Floor).mul_add(-4.0, quarters));
        let (second, late) = (quadrant.equals(1.0), quadrant.above(1.5));
        let swapped = second | quadrant.equals(3.0);
        let behind = second | quadrant.equals(2.0);
        (sin.unless(swapped, cos).negated_if(late), cos.unless(swapped, sin).negated_if(behind))
    }

    /// The angle of the point `(x, self)`.
    pub fn atan2(self, x: Self) -> Self {
        let (height, width) = (self.abs(), x.abs());
        let steep = height.above(width);
        let ratio = height.unless(steep, width) / width.unless(steep, height);
        let ratio = ratio.unless(height.equals(width), 1.0);
        let ratio = ratio.unless(height.equals(0.0) & width.equals(0.0), 0.0);
        // tan(π/8)
        let reach = SQRT_2 - 1.0;
        let turned = ratio.above(reach);
        let z = ratio.unless(turned, (ratio - 1.0) / (ratio + 1.0));
        let angle = z * (z * z).series(reach * reach, |k| (-1_f64).powi(k) / f64::from(2 * k + 1));
        let angle = angle.unless(turned, angle + FRAC_PI_4);
        let angle = angle.unless(steep, -angle + FRAC_PI_2);
        let angle = angle.unless(x.has_minus(), -angle + PI).negated_if(self.has_minus());
        angle.unless(self.is_nan() | x.is_nan(), f64::NAN)
    }

    /// `√(1 − x²)`
    pub fn other_leg(self) -> Self {
        ((-self + 1.0) * (self + 1.0)).sqrt()
    }

    pub fn erf(self) -> Self {
        let (builder, square) = (self.builder, self * self);
        let taylor = |k| FRAC_2_SQRT_PI * (-1_f64).powi(k) / (factorial(k) * f64::from(2 * k + 1));
        let near = self * square.series(1.0, taylor);
        if self.dtype != DType::F64 {
            // CubeCL's is good to 1.5e-7, which is a few roundings once the result is near one.
            return self.unary(Unary::Erf).unless(square.below(1.0), near);
        }
        // Laplace's continued fraction for the rest to one. It converges slowest at one.
        const DEPTH: usize = 200;
        let size = self.abs().unless(square.above(HUGE), HUGE);
        let denominator = builder.variable(size);
        builder.times(builder.count(DEPTH), |step| {
            let k = (builder.count(DEPTH) - step).cast(self.dtype);
            denominator.set(size + k * 0.5 / denominator.get());
        });
        let rest = (-square).exp() * (FRAC_2_SQRT_PI / 2.0) / denominator.get();
        (-rest + 1.0).negated_if(self.has_minus()).unless(square.below(1.0), near)
    }

    /// `Floor`, `Ceil`, `Round` or `Trunc`. Mesa's own leave an f64 past 2²⁴ as it is.
    pub fn whole(self, op: Unary) -> Self {
        if self.dtype != DType::F64 {
            return self.unary(op);
        }
        // From here on there are no fractions, so adding it rounds.
        let (size, least) = (self.abs(), 2_f64.powi(52));
        let nearest = ((size + least).hidden() - least).only_if(size.below(least), size);
        let signed = nearest.negated_if(self.has_minus());
        match op {
            Unary::Floor => signed.unless(signed.above(self), signed - 1.0),
            Unary::Ceil => signed.unless(signed.below(self), signed + 1.0),
            Unary::Trunc => {
                nearest.unless(nearest.above(size), nearest - 1.0).negated_if(self.has_minus())
            }
            _ => signed,
        }
    }

    /// The remainder with the divisor's sign. It is exact while the quotient times the divisor is.
    pub fn rem_floor(self, divisor: Self) -> Self {
        let size = divisor.abs();
        let quotient = (self / divisor).whole(Unary::Trunc);
        let rest = (-quotient).mul_add(divisor, self).unless(self.abs().below(size), self);
        // A device's quotient may be off by one.
        let rest = rest.unless(size.at_most(rest.abs()), rest - size.negated_if(rest.has_minus()));
        let is_opposite = !rest.equals(0.0) & (rest.has_minus() ^ divisor.has_minus());
        rest.unless(is_opposite, rest + divisor)
    }
}

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}
