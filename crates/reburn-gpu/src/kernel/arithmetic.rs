//! The elementwise primitives on registers, with the meaning that `reburn_graph::scalar` gives them.

use reburn_graph::scalar::{self, MIX_MULTIPLIERS};
use reburn_graph::{Binary, Compare, DType, Reduction, Scalar, Unary};

use crate::Gpu;
use crate::shader::{Builder, Val};

/// Elements of one of the graph's types, which a register may hold in a wider one.
#[derive(Clone, Copy)]
pub struct Arithmetic<'b> {
    builder: &'b Builder,
    dtype: DType,
    stored: DType,
    pub register: DType,
}

impl<'b> Arithmetic<'b> {
    pub fn new(builder: &'b Builder, gpu: &Gpu, dtype: DType) -> Self {
        let stored = gpu.stored(dtype);
        let register = match stored {
            _ if dtype == DType::Bool => dtype,
            DType::F64 | DType::I64 | DType::U32 => stored,
            _ if dtype.is_float() => DType::F32,
            _ => DType::I32,
        };
        Self { builder, dtype, stored, register }
    }

    /// An element that the launch passes.
    pub fn argument(self, scalar: Scalar) -> Val<'b> {
        self.builder.argument(self.saturated(scalar.to_dtype(self.dtype)), self.register)
    }

    pub fn zero(self) -> Val<'b> {
        self.builder.constant(0.0, self.register)
    }

    pub fn identity(self, reduction: Reduction) -> Val<'b> {
        self.builder
            .constant(self.saturated(scalar::identity(reduction, self.dtype)), self.register)
    }

    /// Keeps the identities of `Max` and `Min` on a device without 64 bits.
    fn saturated(self, scalar: Scalar) -> Scalar {
        match (scalar, self.register) {
            (Scalar::Int(x), DType::I32) => Scalar::Int(x.clamp(i32::MIN.into(), i32::MAX.into())),
            _ => scalar,
        }
    }

    /// An element as memory holds it, in a register.
    pub fn loaded(self, x: Val<'b>) -> Val<'b> {
        if self.dtype == DType::Bool { !x.equals(0) } else { x.cast(self.register) }
    }

    /// The reverse, for memory of type `stored`.
    pub fn for_memory(self, x: Val<'b>, stored: DType) -> Val<'b> {
        if self.dtype == DType::Bool { number(x, DType::U32).cast(stored) } else { x.cast(stored) }
    }

    /// The type in which threads hand each other such registers.
    pub fn shared(self) -> DType {
        if self.dtype == DType::Bool { DType::U32 } else { self.register }
    }

    /// A register's value as the type holds it: halves round, and narrow integers wrap.
    pub fn narrowed(self, x: Val<'b>) -> Val<'b> {
        let spare = 32_usize.saturating_sub(8 * self.dtype.size());
        match self.dtype {
            DType::F16 | DType::BF16 => x.cast(self.stored).cast(self.register),
            DType::I8 | DType::I16 => x << spare >> spare,
            DType::U8 | DType::U16 => x & (u32::MAX >> spare) as usize,
            _ => x,
        }
    }

    pub fn cast(self, x: Val<'b>) -> Val<'b> {
        self.narrowed(match (x.dtype, self.register) {
            (DType::Bool, DType::Bool) => x,
            (DType::Bool, to) => number(x, to),
            (_, DType::Bool) => !x.equals(0),
            (from, to) if from.is_float() && to.is_int() => {
                let x = x.unless(x.is_nan(), 0.0);
                match to {
                    DType::U32 => x.cast(to).unless(x.below(0.0), x.cast(DType::I32).cast(to)),
                    _ => x.cast(to),
                }
            }
            // In one step, WGSL's compiler would extend the sign.
            (DType::U32, DType::I64) => x.cast(DType::U64).bits(DType::I64),
            (_, to) => x.cast(to),
        })
    }

    pub fn unary(self, op: Unary, x: Val<'b>) -> Val<'b> {
        self.narrowed(match op {
            Unary::Neg => -x,
            Unary::Not => !x,
            Unary::Abs if self.dtype.is_int() => x.unless(x.below(0), -x),
            Unary::Sign => self.zero().unless(x.above(0), 1.0).unless(x.below(0), -1.0),
            Unary::Abs | Unary::Sqrt => x.unary(op),
            Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc => x.whole(op),
            Unary::Recip => x.like(1.0) / x,
            Unary::Exp => x.exp(),
            Unary::Log => x.ln(),
            Unary::Log1p => x.ln_1p(),
            Unary::Tanh => x.tanh(),
            Unary::Sigmoid => x.sigmoid(),
            Unary::Softplus => x.softplus(),
            Unary::Erf => x.erf(),
            Unary::Sin => x.sin_cos().0,
            Unary::Cos => x.sin_cos().1,
            Unary::Tan => x.sin_cos().0 / x.sin_cos().1,
            Unary::Sinh => x.sinh(),
            Unary::Cosh => x.cosh(),
            Unary::Asin => x.atan2(x.other_leg()),
            Unary::Acos => x.other_leg().atan2(x),
            Unary::Atan => x.atan2(x.like(1.0)),
            Unary::Asinh => x.asinh(),
            Unary::Acosh => x.acosh(),
            Unary::Atanh => x.atanh(),
        })
    }

    /// A step of a reduction. A sum of halves is rounded once, at its end.
    pub fn combine(self, reduction: Reduction, total: Val<'b>, term: Val<'b>) -> Val<'b> {
        self.unrounded(reduction.binary(), total, term)
    }

    /// `total + a · b`, likewise.
    pub fn add_product(self, total: Val<'b>, a: Val<'b>, b: Val<'b>) -> Val<'b> {
        match self.dtype.is_float() {
            true => a.mul_add(b, total),
            false => self.combine(Reduction::Sum, total, self.unrounded(Binary::Mul, a, b)),
        }
    }

    pub fn binary(self, op: Binary, a: Val<'b>, b: Val<'b>) -> Val<'b> {
        self.narrowed(self.unrounded(op, a, b))
    }

    fn unrounded(self, op: Binary, a: Val<'b>, b: Val<'b>) -> Val<'b> {
        use Binary::{Add, And, Atan2, Max, Min, Mul, Or, Pow, Rem, Sub, Xor};
        match op {
            _ if self.dtype.is_int() => integers(op, a, b),
            And | Mul | Min if self.dtype == DType::Bool => a & b,
            Or | Add | Max if self.dtype == DType::Bool => a | b,
            Xor | Sub if self.dtype == DType::Bool => a ^ b,
            _ if self.dtype == DType::Bool => {
                !integers(op, number(a, DType::I32), number(b, DType::I32)).equals(0)
            }
            // Compilers take `x − x` for zero.
            Sub if a == b => a - b.hidden(),
            Rem => a.rem_floor(b),
            Pow => a.pow(b),
            Atan2 => a.atan2(b),
            Max => a.only_if(b.at_most(a) | a.is_nan(), b),
            Min => a.only_if(a.at_most(b) | a.is_nan(), b),
            _ => a.binary(op, b),
        }
    }

    pub fn compare(self, op: Compare, a: Val<'b>, b: Val<'b>) -> Val<'b> {
        let [a, b] = [a, b].map(|x| if x.dtype == DType::Bool { number(x, DType::I32) } else { x });
        match op {
            Compare::Ne => !self.compare(Compare::Eq, a, b),
            Compare::Lt => a.below(b),
            _ if a == b && a.dtype.is_float() => !a.is_nan(),
            Compare::Eq => a.equals(b),
            Compare::Le => a.at_most(b),
        }
    }
}

/// A boolean as zero or one.
fn number(x: Val, dtype: DType) -> Val {
    x.builder.constant(1.0, dtype).only_if(x, 0.0)
}

fn integers<'b>(op: Binary, a: Val<'b>, b: Val<'b>) -> Val<'b> {
    let (width, is_signed) = (8 * a.dtype.size(), a.dtype != DType::U32);
    let quotient = || {
        // Devices differ on a zero divisor, and on the one quotient that overflows.
        let flips = if is_signed { b.equals(-1.0) } else { b.equals(0) };
        (a / b.unless(b.equals(0) | flips, 1)).unless(flips, -a).unless(b.equals(0), 0)
    };
    match op {
        Binary::Div => quotient(),
        Binary::Rem => {
            let rest = a - quotient() * b;
            let is_opposite = !rest.equals(0) & (rest.below(0) ^ b.below(0));
            rest.unless(is_opposite, rest + b).unless(b.equals(0), 0)
        }
        Binary::Pow => {
            let s = a.builder;
            let [power, square, left] =
                [a.like(1.0), a, b.unless(b.below(0), -b)].map(|x| s.variable(x));
            s.times(s.count(width), |_| {
                let (so_far, factor, bits) = (power.get(), square.get(), left.get());
                power.set(so_far.unless((bits & 1).equals(1), so_far * factor));
                square.set(factor * factor);
                left.set(bits >> 1);
            });
            power.get().unless(b.below(0) & !a.equals(1) & !a.equals(-1.0), 0)
        }
        Binary::Max => a.unless(a.below(b), b),
        Binary::Min => a.unless(b.below(a), b),
        Binary::Shl | Binary::Shr => {
            let (amount, last) = (b & 63, a.like((width - 1) as f64));
            let shifted = a.binary(op, amount.unless(amount.above(last), last));
            if op == Binary::Shr && is_signed {
                shifted
            } else {
                shifted.unless(amount.above(last), 0)
            }
        }
        Binary::Mix => {
            let [first, second] = MIX_MULTIPLIERS.map(|multiplier| multiplier as usize);
            let scramble = |x: Val<'b>| {
                let x = (x ^ (x >> 16)) * first;
                let x = (x ^ (x >> 13)) * second;
                x ^ (x >> 16)
            };
            scramble(scramble(b) ^ a)
        }
        _ => a.binary(op, b),
    }
}
