//! Plans integer arithmetic, and the generator of random bits.

use burn::backend::Dispatch as D;
use burn::backend::ops::IntTensorOps;
use reburn_graph::scalar::MIX_MULTIPLIERS;
use reburn_graph::{Binary, Compare, DType, Op, Scalar, Unary, evaluate};

use super::elementwise::{Repeats, WithScalar, WithTensor};
use super::plan::{Lazy, Planner};
use crate::compat::convert::{from_array, to_array};

impl Planner<'_> {
    pub(super) fn integer_unary(&mut self, op: Unary, x: &Lazy) -> Lazy {
        let call = match (op, is_signed(x.ty.dtype)) {
            (Unary::Abs, false) => return x.clone(),
            _ if self.target.is_host => return self.interpreted(Op::Unary(op), [x], x.ty.dtype),
            (Unary::Neg, _) => return self.binary(Binary::Sub, &x.filled(0.0), x),
            (Unary::Sign, false) => return self.binary(Binary::Min, x, &x.filled(1.0)),
            (Unary::Abs, true) => D::int_abs,
            (Unary::Sign, true) => D::int_sign,
            (Unary::Not, _) => D::bitwise_not,
            _ => unreachable!("`{op:?}` does not take integers"),
        };
        let result = self.map([x], x.ty.dtype, Repeats::Written, move |[x]| call(x));
        self.wrapped(result)
    }

    pub(super) fn integer_binary(&mut self, op: Binary, a: &Lazy, b: &Lazy) -> Lazy {
        if self.target.is_host {
            return self.interpreted(Op::Binary(op), [a, b], a.ty.dtype);
        }
        let result = match op {
            Binary::Add => self.arithmetic(a, b, D::int_add, D::int_add_scalar),
            Binary::Sub => self.arithmetic(a, b, D::int_sub, D::int_sub_scalar),
            Binary::Mul => self.arithmetic(a, b, D::int_mul, D::int_mul_scalar),
            Binary::Shl => self.bitwise(a, b, D::bitwise_left_shift, D::bitwise_left_shift_scalar),
            Binary::Shr => {
                return self.bitwise(a, b, D::bitwise_right_shift, D::bitwise_right_shift_scalar);
            }
            Binary::And => return self.bitwise(a, b, D::bitwise_and, D::bitwise_and_scalar),
            Binary::Or => return self.bitwise(a, b, D::bitwise_or, D::bitwise_or_scalar),
            Binary::Xor => return self.bitwise(a, b, D::bitwise_xor, D::bitwise_xor_scalar),
            Binary::Div | Binary::Rem => self.divide(op, a, b),
            Binary::Pow => return self.integer_power(a, b),
            Binary::Mix => return self.mix(a, b),
            Binary::Atan2 | Binary::Max | Binary::Min => {
                unreachable!("`{op:?}` is planned elsewhere")
            }
        };
        self.wrapped(result)
    }

    /// An elementwise primitive by its definition. The backends on the host panic where it wraps:
    /// some always, and some if overflow checks are on.
    pub(super) fn interpreted<const N: usize>(
        &mut self,
        op: Op,
        args: [&Lazy; N],
        dtype: DType,
    ) -> Lazy {
        let device = self.target.device.clone();
        self.map(args, dtype, Repeats::Written, move |args| {
            let args = args.map(to_array);
            let result = evaluate(&op, &args.each_ref(), &[&args[0].ty.with_dtype(dtype)]);
            from_array(result.expect("an elementwise primitive cannot fail").remove(0), &device)
        })
    }

    /// Brings integers that the device stores in a wider type back into their own type's range.
    pub(super) fn wrapped(&mut self, x: Lazy) -> Lazy {
        let dtype = x.ty.dtype;
        if !dtype.is_int() || self.target.stored(dtype).size() <= dtype.size() {
            return x;
        }
        let range = 1_i64 << (8 * dtype.size());
        let lowest = if is_signed(dtype) { -range / 2 } else { 0 };
        let steps: [(WithScalar, _); 3] = [
            (D::int_sub_scalar, lowest),
            (D::bitwise_and_scalar, range - 1),
            (D::int_add_scalar, lowest),
        ];
        let steps = steps.into_iter().filter(|&(_, operand)| operand != 0);
        steps.fold(x, |x, (call, operand)| self.with_scalar(&x, Scalar::Int(operand), call))
    }

    fn bitwise(&mut self, a: &Lazy, b: &Lazy, tensors: WithTensor, scalar: WithScalar) -> Lazy {
        match b.as_fill() {
            Some(element) => self.with_scalar(a, element, scalar),
            None => self.pairwise(a, b, tensors),
        }
    }

    /// A zero divisor gives zero. The remainder comes from the quotient, since a backend may take
    /// its own through floats.
    fn divide(&mut self, op: Binary, a: &Lazy, b: &Lazy) -> Lazy {
        let (zero, one) = (a.filled(0.0), a.filled(1.0));
        let undefined = self.compare(Compare::Eq, b, &zero);
        let b = self.select(&undefined, &one, b);
        let quotient = self.arithmetic(a, &b, D::int_div, D::int_div_scalar);
        if op == Binary::Div {
            return self.select(&undefined, &zero, &quotient);
        }
        let whole = self.binary(Binary::Mul, &quotient, &b);
        let rest = self.binary(Binary::Sub, a, &whole);
        if !is_signed(a.ty.dtype) {
            return rest;
        }
        let sign = self.unary(Unary::Sign, &b);
        let towards = self.binary(Binary::Mul, &rest, &sign);
        let opposed = self.compare(Compare::Lt, &towards, &zero);
        let correction = self.select(&opposed, &b, &zero);
        self.binary(Binary::Add, &rest, &correction)
    }

    /// Squares and multiplies, which is exact where burn's floats are not.
    fn integer_power(&mut self, base: &Lazy, exponent: &Lazy) -> Lazy {
        let Some(power) = exponent.as_fill().and_then(|x| u64::try_from(x.to_i64()).ok()) else {
            return self.varying_power(base, exponent);
        };
        let mut result = base.filled(1.0);
        for bit in (0..u64::BITS - power.leading_zeros()).rev() {
            result = self.binary(Binary::Mul, &result, &result);
            if power >> bit & 1 == 1 {
                result = self.binary(Binary::Mul, &result, base);
            }
        }
        result
    }

    /// A negative exponent gives zero, but for a base of ±1, where only its lowest bit counts.
    fn varying_power(&mut self, base: &Lazy, exponent: &Lazy) -> Lazy {
        let (dtype, zero, one) = (base.ty.dtype, base.filled(0.0), base.filled(1.0));
        let mut result = one.clone();
        for bit in (0..8 * dtype.size().min(self.target.stored(dtype).size())).rev() {
            let high = self.binary(Binary::Shr, exponent, &exponent.filled(bit as i64));
            let digit = self.binary(Binary::And, &high, &one);
            let unset = self.compare(Compare::Eq, &digit, &zero);
            let factor = self.select(&unset, &one, base);
            let square = self.binary(Binary::Mul, &result, &result);
            result = self.binary(Binary::Mul, &square, &factor);
        }
        let size = self.unary(Unary::Abs, base);
        let negative = self.compare(Compare::Lt, exponent, &zero);
        let shrinks = self.compare(Compare::Ne, &size, &one);
        let vanishes = self.binary(Binary::And, &negative, &shrinks);
        self.select(&vanishes, &zero, &result)
    }

    /// [`reburn_graph::scalar::mix`]. Unless the device wraps, it is computed in 64 bits, with the
    /// multipliers taken as negative numbers so that no product overflows.
    fn mix(&mut self, key: &Lazy, counter: &Lazy) -> Lazy {
        let dtype = if self.target.wraps { DType::U32 } else { DType::I64 };
        let [key, counter] = [key, counter].map(|x| self.cast(x, dtype));
        let scrambled = self.scramble(counter);
        let keyed = self.binary(Binary::Xor, &scrambled, &key);
        let bits = self.scramble(keyed);
        self.cast(&bits, DType::U32)
    }

    fn scramble(&mut self, mut x: Lazy) -> Lazy {
        let [first, second] = MIX_MULTIPLIERS.map(|factor| Some(i64::from(factor.cast_signed())));
        for (shift, factor) in [(16.0, first), (13.0, second), (16.0, None)] {
            let high = self.binary(Binary::Shr, &x, &x.filled(shift));
            x = self.binary(Binary::Xor, &x, &high);
            if let Some(factor) = factor {
                x = self.binary(Binary::Mul, &x, &x.filled(factor));
                if x.ty.dtype != DType::U32 {
                    x = self.binary(Binary::And, &x, &x.filled(i64::from(u32::MAX)));
                }
            }
        }
        x
    }
}

fn is_signed(dtype: DType) -> bool {
    dtype.range().is_some_and(|range| range.start < 0)
}
