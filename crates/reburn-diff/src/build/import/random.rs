//! Random tensors as pure functions of a key, so that every engine draws the same numbers.

use std::f64::consts::TAU;

use burn::tensor::Distribution;
use burn_ir::RandomOpIr;
use reburn_graph::{Binary, Compare, DType, Graph, Scalar, Type, Unary, Value};

use super::math::compare_scalar;
use super::{line, type_of};

pub(super) fn draw(g: &mut Graph, op: &RandomOpIr, key: Option<Value>) -> Value {
    let ty = type_of(&op.out);
    let mut source = Source::new(g, key.expect("a random operation is given a key"), &ty);
    match op.distribution {
        Distribution::Bernoulli(p) if p >= 1.0 => g.fill(1.0, ty),
        Distribution::Bernoulli(p) => {
            let bits = source.bits(g);
            compare_scalar(g, Compare::Lt, bits, p.max(0.0) * 2f64.powi(32))
        }
        Distribution::Normal(mean, deviation) => {
            let dtype = if ty.dtype == DType::F64 { DType::F64 } else { DType::F32 };
            let standard = source.normal(g, dtype);
            affine(g, standard, deviation, mean)
        }
        Distribution::Default if ty.dtype.is_float() => source.unit(g, ty.dtype),
        Distribution::Uniform(low, high) if ty.dtype.is_float() => {
            let unit = source.unit(g, ty.dtype);
            affine(g, unit, high - low, low)
        }
        Distribution::Default => source.integer(g, 0, 255),
        Distribution::Uniform(low, high) => source.integer(g, low as i64, high as i64),
    }
}

/// Independent 32-bit words for each element of one tensor.
struct Source {
    /// Each element's row-major position, mixed with the first half of the key.
    counters: Value,
    /// The second half of the key, which changes after each word.
    key: Value,
}

impl Source {
    fn new(g: &mut Graph, key: Value, ty: &Type) -> Self {
        let single = line(ty.rank(), 0, 1);
        let mut positions = g.fill(0.0, Type::new(DType::U32, &single));
        for (axis, &len) in ty.shape.iter().enumerate() {
            let base = g.binary_scalar(Binary::Mul, positions, Scalar::Int(len as i64));
            let offsets = g.iota(axis, Type::new(DType::U32, line(ty.rank(), axis, len)));
            positions = g.add(base, offsets);
        }
        let [first, key] = [0, 1].map(|i| {
            let half = g.narrow(key, 0, i..i + 1);
            g.reshape(half, &single)
        });
        Self { counters: g.binary(Binary::Mix, first, positions), key }
    }

    fn bits(&mut self, g: &mut Graph) -> Value {
        let bits = g.binary(Binary::Mix, self.key, self.counters);
        self.key = g.binary_scalar(Binary::Mix, self.key, 1.0);
        bits
    }

    /// A whole number below `2^count`, as `dtype`.
    fn digits(&mut self, g: &mut Graph, count: i32, dtype: DType) -> Value {
        let bits = self.bits(g);
        let top = g.binary_scalar(Binary::Shr, bits, i64::from(32 - count));
        g.cast(top, dtype)
    }

    /// Uniform in `[0, 1)`, with as many digits as `dtype` holds. Half types come as `F32`.
    fn unit(&mut self, g: &mut Graph, dtype: DType) -> Value {
        let count = match dtype {
            DType::F64 => {
                let (high, low) = (self.digits(g, 27, dtype), self.digits(g, 26, dtype));
                let (high, low) = (g.scale(high, 2f64.powi(-27)), g.scale(low, 2f64.powi(-53)));
                return g.add(high, low);
            }
            DType::F16 => 11,
            DType::BF16 => 8,
            _ => 24,
        };
        let digits = self.digits(g, count, DType::F32);
        g.scale(digits, 2f64.powi(-count))
    }

    /// The Box-Muller transform.
    fn normal(&mut self, g: &mut Graph, dtype: DType) -> Value {
        let (unit, turn) = (self.unit(g, dtype), self.unit(g, dtype));
        let positive = affine(g, unit, -1.0, 1.0);
        let log = g.unary(Unary::Log, positive);
        // A device's logarithm may come out just above zero near one.
        let size = g.unary(Unary::Abs, log);
        let (square, angle) = (g.scale(size, 2.0), affine(g, turn, TAU, -TAU / 2.0));
        let (radius, cosine) = (g.unary(Unary::Sqrt, square), g.unary(Unary::Cos, angle));
        g.mul(radius, cosine)
    }

    /// Uniform in `low..high`: the remainder of a number with 16 more bits than the range, so that
    /// no value is favoured by more than one part in 65,536. A range past 2⁴⁷ gets 63 bits.
    fn integer(&mut self, g: &mut Graph, low: i64, high: i64) -> Value {
        let span = high.saturating_sub(low).max(1);
        let width = (i64::BITS - (span - 1).leading_zeros()).cast_signed();
        let offset = if width < 32 && i32::try_from(low).and(i32::try_from(high - 1)).is_ok() {
            // Long division, a few bits at a time, since a device may have no wider type.
            let (step, first) = (32 - width, self.bits(g));
            let mut rest = g.binary_scalar(Binary::Rem, first, span);
            for _ in (32..width + 16).step_by(step as usize) {
                let longer = self.append(g, rest, step);
                rest = g.binary_scalar(Binary::Rem, longer, span);
            }
            g.cast(rest, DType::I32)
        } else {
            let top = self.digits(g, 31, DType::I64);
            let long = self.append(g, top, 32);
            g.binary_scalar(Binary::Rem, long, span)
        };
        g.binary_scalar(Binary::Add, offset, low)
    }

    /// `x`, followed by `count` more random bits.
    fn append(&mut self, g: &mut Graph, x: Value, count: i32) -> Value {
        let shifted = g.binary_scalar(Binary::Shl, x, i64::from(count));
        let digits = self.digits(g, count, g.dtype(x));
        g.binary(Binary::Or, shifted, digits)
    }
}

fn affine(g: &mut Graph, x: Value, slope: f64, intercept: f64) -> Value {
    let scaled = g.scale(x, slope);
    g.offset(scaled, intercept)
}
