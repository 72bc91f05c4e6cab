//! Registers, with the device's own instructions as Rust's operators.

use std::hash::{Hash, Hasher};
use std::ops;

use reburn_graph::{Binary, Compare, DType, Unary};

use super::{Builder, Expr, Reg, Statement};

/// A register of the shader that is being recorded.
#[derive(Clone, Copy)]
pub struct Val<'b> {
    pub builder: &'b Builder,
    pub reg: Reg,
    pub dtype: DType,
}

impl PartialEq for Val<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.reg == other.reg
    }
}

impl Eq for Val<'_> {}

impl Hash for Val<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.reg.hash(state);
    }
}

/// A register that can be set again.
#[derive(Clone, Copy)]
pub struct Var<'b>(pub(super) Val<'b>);

impl<'b> Var<'b> {
    pub fn get(self) -> Val<'b> {
        self.0.builder.here(self.0.dtype, Expr::Get(self.0.reg))
    }

    pub fn set(self, value: Val) {
        self.0.builder.push(Statement::Set(self.0.reg, value.reg));
    }
}

/// A register, or a number that takes the type of the other operand.
pub trait Operand<'b> {
    fn beside(self, other: Val<'b>) -> Val<'b>;
}

impl<'b> Operand<'b> for Val<'b> {
    fn beside(self, other: Self) -> Self {
        debug_assert_eq!(self.dtype, other.dtype);
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, other: Val<'b>) -> Val<'b> {
        other.builder.constant(self, other.dtype)
    }
}

impl<'b> Operand<'b> for usize {
    fn beside(self, other: Val<'b>) -> Val<'b> {
        other.builder.constant(self as i64, other.dtype)
    }
}

impl<'b> Val<'b> {
    /// A constant of this value's type.
    pub fn like(self, number: f64) -> Self {
        number.beside(self)
    }

    pub fn unary(self, op: Unary) -> Self {
        self.builder.pure(self.dtype, Expr::Unary(op, self.reg), &[self.reg])
    }

    pub fn binary(self, op: Binary, other: impl Operand<'b>) -> Self {
        let regs = [self.reg, other.beside(self).reg];
        self.builder.pure(self.dtype, Expr::Binary(op, regs), &regs)
    }

    fn compare(self, op: Compare, other: Self) -> Self {
        let regs = [self.reg, other.reg];
        self.builder.pure(DType::Bool, Expr::Compare(op, regs), &regs)
    }

    pub fn equals(self, other: impl Operand<'b>) -> Self {
        self.compare(Compare::Eq, other.beside(self))
    }

    pub fn below(self, other: impl Operand<'b>) -> Self {
        self.compare(Compare::Lt, other.beside(self))
    }

    pub fn above(self, other: impl Operand<'b>) -> Self {
        other.beside(self).below(self)
    }

    pub fn at_most(self, other: impl Operand<'b>) -> Self {
        self.compare(Compare::Le, other.beside(self))
    }

    /// This value, or `other` where `condition` holds.
    pub fn unless(self, condition: Self, other: impl Operand<'b>) -> Self {
        let regs = [condition.reg, other.beside(self).reg, self.reg];
        self.builder.pure(self.dtype, Expr::Select(regs), &regs)
    }

    /// This value where `condition` holds, and otherwise `other`.
    pub fn only_if(self, condition: Self, other: impl Operand<'b>) -> Self {
        other.beside(self).unless(condition, self)
    }

    pub fn mul_high(self, other: Self) -> Self {
        let regs = [self.reg, other.reg];
        self.builder.pure(self.dtype, Expr::MulHigh(regs), &regs)
    }

    /// `self · factor + term`, which a device may round once or twice.
    pub fn mul_add(self, factor: impl Operand<'b>, term: impl Operand<'b>) -> Self {
        let regs = [self.reg, factor.beside(self).reg, term.beside(self).reg];
        self.builder.pure(self.dtype, Expr::Fma(regs), &regs)
    }

    pub fn cast(self, dtype: DType) -> Self {
        self.unless_already(dtype, Expr::Cast(self.reg))
    }

    pub fn bits(self, dtype: DType) -> Self {
        self.unless_already(dtype, Expr::Bits(self.reg))
    }

    /// The same float, of which a compiler then knows nothing. So it cannot regroup the sums and
    /// products on either side, or fold them away.
    pub fn hidden(self) -> Self {
        let integer = if self.dtype == DType::F64 { DType::U64 } else { DType::U32 };
        (self.bits(integer) ^ self.builder.hidden_zero(integer)).bits(self.dtype)
    }

    /// One element of a vector that was loaded.
    pub fn lane(self, lane: usize) -> Self {
        self.builder.pure(self.dtype, Expr::Lane(self.reg, lane), &[self.reg])
    }

    fn unless_already(self, dtype: DType, expr: Expr) -> Self {
        if dtype == self.dtype { self } else { self.builder.pure(dtype, expr, &[self.reg]) }
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident,)+) => {
        $(impl<'b, T: Operand<'b>> ops::$name<T> for Val<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        })+
    };
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr,
}

impl ops::Neg for Val<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.dtype.is_float() { self.unary(Unary::Neg) } else { self.like(0.0) - self }
    }
}

impl ops::Not for Val<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
