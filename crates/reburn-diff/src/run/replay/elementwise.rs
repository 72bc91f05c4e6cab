//! Plans the elementwise primitives. Each is computed without its operands' common repetitions.

use burn::backend::ops::{ActivationOps, BoolTensorOps, FloatTensorOps, IntTensorOps};
use burn::backend::{Dispatch as D, DispatchTensor as Tensor};
use burn::tensor::{BoolDType, DType as BurnDType};
use reburn_graph::{Binary, Compare, DType, Op, Scalar, Shape, Type, Unary, scalar};

use super::layout::common;
use super::plan::{Form, Lazy, Planner};
use super::script::Slot;
use super::target::MAX_RANK;
use super::tensor;

pub(super) type WithTensor = fn(Tensor, Tensor) -> Tensor;
pub(super) type WithScalar = fn(Tensor, burn::backend::Scalar) -> Tensor;

/// Whether a burn call may be given operands with axes of length one to repeat. Not every backend
/// does so for every operation, and not every backward pass undoes it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeats {
    Implicit,
    Written,
}

impl Planner<'_> {
    pub(super) fn unary(&mut self, op: Unary, x: &Lazy) -> Lazy {
        let dtype = x.ty.dtype;
        if let Some(element) = x.as_fill() {
            return x.filled(scalar::unary(op, element, dtype));
        }
        let call: fn(Tensor) -> Tensor = match op {
            Unary::Not if dtype == DType::Bool => D::bool_not,
            _ if !dtype.is_float() => return self.integer_unary(op, x),
            Unary::Not => unreachable!("`Not` does not take floats"),
            // A backend may approximate its reciprocal, and compute its sigmoid in f32.
            Unary::Recip => return self.binary(Binary::Div, &x.filled(1.0), x),
            Unary::Sigmoid if dtype != DType::F64 => D::sigmoid,
            Unary::Sigmoid | Unary::Softplus => return self.logistic(op, x),
            Unary::Neg => D::float_neg,
            Unary::Abs => D::float_abs,
            Unary::Sign => D::float_sign,
            Unary::Sqrt => D::float_sqrt,
            Unary::Exp => D::float_exp,
            Unary::Log => D::float_log,
            Unary::Log1p => D::float_log1p,
            Unary::Tanh => D::float_tanh,
            Unary::Erf => D::float_erf,
            Unary::Sin => D::float_sin,
            Unary::Cos => D::float_cos,
            Unary::Tan => D::float_tan,
            Unary::Sinh => D::float_sinh,
            Unary::Cosh => D::float_cosh,
            Unary::Asin => D::float_asin,
            Unary::Acos => D::float_acos,
            Unary::Atan => D::float_atan,
            Unary::Asinh => D::float_asinh,
            Unary::Acosh => D::float_acosh,
            Unary::Atanh => D::float_atanh,
            Unary::Floor => D::float_floor,
            Unary::Ceil => D::float_ceil,
            Unary::Round => D::float_round,
            Unary::Trunc => D::float_trunc,
        };
        let y = self.map([x], dtype, Repeats::Written, move |[x]| call(x));
        if op == Unary::Atan { self.keeping_nan(y, x) } else { y }
    }

    pub(super) fn binary(&mut self, op: Binary, a: &Lazy, b: &Lazy) -> Lazy {
        let dtype = a.ty.dtype;
        match (op, a.as_fill(), b.as_fill()) {
            (_, Some(x), Some(y)) => a.filled(scalar::binary(op, x, y, dtype)),
            (Binary::Add | Binary::Mul | Binary::And | Binary::Or | Binary::Xor, Some(_), None) => {
                self.binary(op, b, a)
            }
            _ if dtype == DType::Bool => self.logical(op, a, b),
            (Binary::Max | Binary::Min, ..) => self.extreme(op, a, b),
            _ if dtype.is_int() => self.integer_binary(op, a, b),
            (Binary::Add, ..) => self.arithmetic(a, b, D::float_add, D::float_add_scalar),
            (Binary::Sub, ..) => self.arithmetic(a, b, D::float_sub, D::float_sub_scalar),
            (Binary::Mul, ..) => self.arithmetic(a, b, D::float_mul, D::float_mul_scalar),
            // burn's backward pass rounds a scalar divisor to f32.
            (Binary::Div, ..) if dtype == DType::F64 => {
                self.map([a, b], dtype, Repeats::Implicit, |[a, b]| D::float_div(a, b))
            }
            (Binary::Div, ..) => self.arithmetic(a, b, D::float_div, D::float_div_scalar),
            (Binary::Rem, ..) => self.pairwise(a, b, D::float_remainder),
            (Binary::Atan2, ..) => {
                let angle = self.pairwise(a, b, D::float_atan2);
                [a, b].into_iter().fold(angle, |angle, x| self.keeping_nan(angle, x))
            }
            (Binary::Pow, ..) => {
                let power = self.power(a, b);
                if self.target.has_shaders { self.settled(power, a, b) } else { power }
            }
            (
                Binary::And | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr | Binary::Mix,
                ..,
            ) => {
                unreachable!("`{op:?}` does not take floats")
            }
        }
    }

    pub(super) fn compare(&mut self, op: Compare, a: &Lazy, b: &Lazy) -> Lazy {
        type Test<T> = fn(Tensor, T, BoolDType) -> Tensor;
        let (dtype, out) = (a.ty.dtype, self.target.bool_dtype);
        if let (Some(x), Some(y)) = (a.as_fill(), b.as_fill()) {
            return Lazy::fill(scalar::compare(op, x, y, dtype), a.ty.with_dtype(DType::Bool));
        }
        if dtype == DType::Bool {
            let [a, b] = [a, b].map(|x| self.cast(x, DType::I32));
            return self.compare(op, &a, &b);
        }
        // A shader may say that NaN is neither equal nor unequal.
        if op == Compare::Ne && dtype.is_float() && self.target.has_shaders {
            let equal = self.compare(Compare::Eq, a, b);
            return self.unary(Unary::Not, &equal);
        }
        // The test of two tensors, of a tensor and a scalar, and of a scalar and a tensor.
        let (tensors, right, left): (Test<Tensor>, Test<_>, Test<_>) = match (op, dtype.is_float())
        {
            (Compare::Eq, true) => (D::float_equal, D::float_equal_elem, D::float_equal_elem),
            (Compare::Ne, true) => {
                (D::float_not_equal, D::float_not_equal_elem, D::float_not_equal_elem)
            }
            (Compare::Lt, true) => (D::float_lower, D::float_lower_elem, D::float_greater_elem),
            (Compare::Le, true) => {
                (D::float_lower_equal, D::float_lower_equal_elem, D::float_greater_equal_elem)
            }
            (Compare::Eq, false) => (D::int_equal, D::int_equal_elem, D::int_equal_elem),
            (Compare::Ne, false) => {
                (D::int_not_equal, D::int_not_equal_elem, D::int_not_equal_elem)
            }
            (Compare::Lt, false) => (D::int_lower, D::int_lower_elem, D::int_greater_elem),
            (Compare::Le, false) => {
                (D::int_lower_equal, D::int_lower_equal_elem, D::int_greater_equal_elem)
            }
        };
        let (test, x, element) = match (&a.form, &b.form) {
            (_, &Form::Fill(element)) => (right, a, element),
            (&Form::Fill(element), _) => (left, b, element),
            // A shader compiler may assume that a value equals itself.
            (Form::Stored { slot: x, .. }, Form::Stored { slot: y, .. })
                if x == y
                    && a.compact() == b.compact()
                    && dtype.is_float()
                    && op != Compare::Lt =>
            {
                let nan = self.is_nan(a);
                return if op == Compare::Ne { nan } else { self.unary(Unary::Not, &nan) };
            }
            _ => {
                return self
                    .map([a, b], DType::Bool, Repeats::Implicit, move |[a, b]| tensors(a, b, out));
            }
        };
        let (held, scalar) = (x.core().ty, self.target.scalar(element, dtype));
        let Form::Stored { slot: source, .. } = x.form else {
            unreachable!("one operand is stored")
        };
        let key = (source, op, element, a.as_fill().is_some());
        let mask = self.masks.get(&key).copied().unwrap_or_else(|| {
            self.call([source], &self.shape(source), move |[x]| test(x, scalar, out))
        });
        self.masks.insert(key, mask);
        Lazy::dense(mask, held.with_dtype(DType::Bool)).repeated(&x.ty.shape)
    }

    pub(super) fn is_nan(&mut self, x: &Lazy) -> Lazy {
        let out = self.target.bool_dtype;
        self.map([x], DType::Bool, Repeats::Written, move |[x]| D::float_is_nan(x, out))
    }

    pub(super) fn select(&mut self, mask: &Lazy, a: &Lazy, b: &Lazy) -> Lazy {
        let dtype = a.ty.dtype;
        match (mask.as_fill(), a.as_fill(), b.as_fill()) {
            (Some(holds), ..) => if holds.to_bool() { a } else { b }.clone(),
            (_, Some(element), _) => {
                let element = self.target.scalar(element, dtype);
                self.map([b, mask], dtype, Repeats::Written, move |[b, mask]| {
                    tensor::mask_fill(b, mask, element)
                })
            }
            (_, _, Some(_)) => {
                let inverse = self.unary(Unary::Not, mask);
                self.select(&inverse, b, a)
            }
            _ => self.map([b, mask, a], dtype, Repeats::Written, |[b, mask, a]| {
                tensor::mask_where(b, mask, a)
            }),
        }
    }

    pub(super) fn cast(&mut self, x: &Lazy, dtype: DType) -> Lazy {
        let stored = self.target.stored(dtype);
        match x.as_fill() {
            _ if x.ty.dtype == dtype => x.clone(),
            Some(element) => {
                Lazy::fill(scalar::cast(element, x.ty.dtype, dtype), x.ty.with_dtype(dtype))
            }
            None if dtype == DType::Bool => self.compare(Compare::Ne, x, &x.filled(0.0)),
            None => {
                let ranges = x.ty.dtype.range().zip(dtype.range());
                let wraps =
                    ranges.is_some_and(|(from, to)| from.start < to.start || from.end > to.end);
                let cast = if wraps && self.target.is_host {
                    self.interpreted(Op::Cast, [x], dtype)
                } else {
                    self.map([x], dtype, Repeats::Written, move |[x]| tensor::cast(x, stored))
                };
                // WGSL's compiler extends the sign.
                let extends =
                    (self.target.stored(x.ty.dtype), stored) == (BurnDType::U32, BurnDType::I64);
                let cast = match extends && self.target.has_shaders {
                    true => self.binary(Binary::And, &cast, &cast.filled(i64::from(u32::MAX))),
                    false => cast,
                };
                self.keep_bound(x, &cast);
                self.wrapped(cast)
            }
        }
    }

    pub(super) fn stop_gradient(&mut self, x: &Lazy) -> Lazy {
        let Form::Stored { slot, compact } = x.form.clone() else { return x.clone() };
        let slot = self.view(slot, &self.shape(slot), |x| D::float_set_require_grad(x, false));
        Lazy { ty: x.ty.clone(), form: Form::Stored { slot, compact } }
    }

    /// An operation that burn has for a scalar too, and broadcasts on every backend.
    pub(super) fn arithmetic(
        &mut self,
        a: &Lazy,
        b: &Lazy,
        tensors: WithTensor,
        scalar: WithScalar,
    ) -> Lazy {
        match b.as_fill() {
            Some(element) => self.with_scalar(a, element, scalar),
            None => self.map([a, b], a.ty.dtype, Repeats::Implicit, move |[a, b]| tensors(a, b)),
        }
    }

    pub(super) fn with_scalar(&mut self, x: &Lazy, element: Scalar, call: WithScalar) -> Lazy {
        let element = self.target.scalar(element, x.ty.dtype);
        self.map([x], x.ty.dtype, Repeats::Written, move |[x]| call(x, element))
    }

    /// An operation that is given two tensors of one shape.
    pub(super) fn pairwise(&mut self, a: &Lazy, b: &Lazy, call: WithTensor) -> Lazy {
        self.map([a, b], a.ty.dtype, Repeats::Written, move |[a, b]| call(a, b))
    }

    /// One elementwise call on operands of one shape.
    pub(super) fn map<const N: usize>(
        &mut self,
        args: [&Lazy; N],
        dtype: DType,
        repeats: Repeats,
        call: impl Fn([Tensor; N]) -> Tensor + Send + Sync + 'static,
    ) -> Lazy {
        let held = Type::new(dtype, common(&args));
        let (slots, shape) = self.aligned(&args, &held.shape, repeats);
        let result = self.call(std::array::from_fn(|i| slots[i]), &shape, call);
        Lazy::dense(result, held).repeated(&args[0].ty.shape)
    }

    /// Tensors for an elementwise call whose result has the elements of `held`, and its shape.
    fn aligned(&mut self, args: &[&Lazy], held: &[usize], repeats: Repeats) -> (Vec<Slot>, Shape) {
        let alike = args.iter().all(|x| x.as_fill().is_some() || x.compact()[..] == *held);
        let stored = args.iter().find_map(|x| match x.form {
            Form::Stored { slot, .. } if alike => Some(self.shape(slot)),
            _ => None,
        });
        let own = (1..=MAX_RANK).contains(&held.len()) && stored.is_none();
        let shape = stored
            .unwrap_or_else(|| if own { held.into() } else { [held.iter().product()][..].into() });
        let tensor = |x: &&Lazy| match (repeats, x.as_fill()) {
            (Repeats::Implicit, Some(_)) => self.tensor(&x.core(), &vec![1; shape.len()]),
            (Repeats::Implicit, None) if own => self.tensor(&x.core(), &x.compact()),
            _ => self.tensor(&x.repeated(held), &shape),
        };
        (args.iter().map(tensor).collect(), shape)
    }

    fn logical(&mut self, op: Binary, a: &Lazy, b: &Lazy) -> Lazy {
        match op {
            Binary::And | Binary::Min | Binary::Mul => self.pairwise(a, b, D::bool_and),
            Binary::Or | Binary::Max | Binary::Add => self.pairwise(a, b, D::bool_or),
            Binary::Xor | Binary::Sub => self.pairwise(a, b, D::bool_xor),
            _ => {
                let [a, b] = [a, b].map(|x| self.cast(x, DType::I32));
                let result = self.binary(op, &a, &b);
                self.cast(&result, DType::Bool)
            }
        }
    }

    /// Selects, so that NaN survives and the first operand has the derivative at a tie.
    fn extreme(&mut self, op: Binary, a: &Lazy, b: &Lazy) -> Lazy {
        let mut beats = |test, winner, loser| match op {
            Binary::Max => self.compare(test, loser, winner),
            _ => self.compare(test, winner, loser),
        };
        match (a.as_fill(), b.as_fill()) {
            (Some(element), _) | (_, Some(element)) if element.to_f64().is_nan() => {
                a.filled(element)
            }
            (Some(_), _) => {
                let first = beats(Compare::Le, a, b);
                self.select(&first, a, b)
            }
            (_, fill) => {
                let mut second = beats(Compare::Lt, b, a);
                if fill.is_none() && a.ty.dtype.is_float() {
                    let nan = self.is_nan(b);
                    second = self.binary(Binary::Or, &second, &nan);
                }
                self.select(&second, b, a)
            }
        }
    }

    /// Sigmoid or softplus from `exp(-|x|)`. Selecting the sign keeps burn's slope right at zero.
    fn logistic(&mut self, op: Unary, x: &Lazy) -> Lazy {
        let (zero, one) = (x.filled(0.0), x.filled(1.0));
        let (negative, negated) = (self.compare(Compare::Lt, x, &zero), self.unary(Unary::Neg, x));
        let exponent = self.select(&negative, x, &negated);
        let small = self.unary(Unary::Exp, &exponent);
        if op == Unary::Sigmoid {
            let (above, below) =
                (self.select(&negative, &small, &one), self.binary(Binary::Add, &small, &one));
            self.binary(Binary::Div, &above, &below)
        } else {
            let (ramp, bend) = (self.select(&negative, &zero, x), self.unary(Unary::Log1p, &small));
            self.binary(Binary::Add, &ramp, &bend)
        }
    }

    /// `y`, or where `x` is NaN that, if the device might have lost it.
    fn keeping_nan(&mut self, y: Lazy, x: &Lazy) -> Lazy {
        if !self.target.has_shaders {
            return y;
        }
        let is_number = self.compare(Compare::Eq, x, x);
        self.select(&is_number, &y, x)
    }

    /// A shader's power, with its poles and its NaNs. `x⁰` and `1ʸ` are one even for those.
    fn settled(&mut self, mut power: Lazy, base: &Lazy, exponent: &Lazy) -> Lazy {
        let (zero, one, nan) = (base.filled(0.0), base.filled(1.0), base.filled(f64::NAN));
        let cases = [
            (
                (Compare::Lt, exponent, &zero),
                (Compare::Eq, base, &zero),
                &base.filled(f64::INFINITY),
            ),
            ((Compare::Ne, exponent, exponent), (Compare::Ne, base, &one), &nan),
            ((Compare::Ne, base, base), (Compare::Ne, exponent, &zero), &nan),
        ];
        for (first, second, value) in cases {
            let [first, second] = [first, second].map(|(op, a, b)| self.compare(op, a, b));
            let holds = match (first.as_fill(), second.as_fill()) {
                (Some(sure), _) => {
                    if sure.to_bool() {
                        second
                    } else {
                        first
                    }
                }
                (_, Some(sure)) => {
                    if sure.to_bool() {
                        first
                    } else {
                        second
                    }
                }
                _ => self.binary(Binary::And, &first, &second),
            };
            power = self.select(&holds, value, &power);
        }
        power
    }

    fn power(&mut self, base: &Lazy, exponent: &Lazy) -> Lazy {
        // A backend may round a scalar exponent, or one less than it, to f32.
        let survives = |x: f64| base.ty.dtype != DType::F64 || f64::from(x as f32) == x;
        match exponent.as_fill() {
            Some(power) if survives(power.to_f64()) && survives(power.to_f64() - 1.0) => {
                self.with_scalar(base, power, D::float_powf_scalar)
            }
            Some(_) => self.pairwise(base, exponent, D::float_powf),
            None => {
                // burn's slopes at a zero base are 0·∞. Where the power is constant in both
                // operands, it is computed from another base.
                let (zero, one) = (base.filled(0.0), base.filled(1.0));
                let at_zero = self.compare(Compare::Eq, base, &zero);
                let [flat, steep] = [(Compare::Eq, exponent, &zero), (Compare::Lt, &one, exponent)]
                    .map(|(op, a, b)| {
                        let holds = self.compare(op, a, b);
                        self.binary(Binary::And, &at_zero, &holds)
                    });
                let constant = self.binary(Binary::Or, &flat, &steep);
                let safe = self.select(&constant, &one, base);
                let power = self.pairwise(&safe, exponent, D::float_powf);
                self.select(&steep, &zero, &power)
            }
        }
    }
}
