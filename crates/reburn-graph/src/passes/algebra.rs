//! Arithmetic identities. NaN and infinity survive each of them, so x·0 and x - x stay. The sign
//! of a zero may not.

use super::simplify::Simplifier;
use crate::constant::Folding;
use crate::{Binary, Op, Scalar, Type, Unary, Value};

pub(super) const NEG: Op = Op::Unary(Unary::Neg);

impl Simplifier {
    pub(super) fn algebra(&mut self, op: &Op, args: &[Value], ty: &Type) -> Option<Value> {
        match (op, args) {
            // --x = x
            (Op::Unary(Unary::Neg), &[x]) => self.under(op, x),
            (Op::StopGradient, &[x]) => self.under(op, x).map(|_| x),
            (Op::Cast, &[x]) => (self.graph.ty(x) == ty).then_some(x),
            (Op::Select, &[mask, a, b]) => match self.graph.as_fill(mask) {
                Some(mask) => Some(if mask.to_bool() { a } else { b }),
                None => (a == b).then_some(a),
            },
            (&Op::Binary(op), &[a, b]) => self.binary(op, a, b, ty),
            _ => None,
        }
    }

    fn binary(&mut self, op: Binary, a: Value, b: Value, ty: &Type) -> Option<Value> {
        let [left, right] = [a, b].map(|x| self.graph.as_fill(x).map(Scalar::to_f64));
        let [minus_a, minus_b] = [a, b].map(|x| self.under(&NEG, x));
        let apply = |s: &mut Self, op, a, b| s.emit(Op::Binary(op), &[a, b], ty.clone());
        Some(match (op, left, right) {
            (Binary::Add | Binary::Sub, _, Some(0.0)) => a,
            (Binary::Mul | Binary::Div | Binary::Pow, _, Some(1.0)) => a,
            (Binary::Add, Some(0.0), _) | (Binary::Mul, Some(1.0), _) => b,
            (Binary::And | Binary::Or, ..) if a == b => a,
            _ if !ty.dtype.is_float() => return None,
            (Binary::Sub, Some(0.0), _) | (Binary::Mul, Some(-1.0), _) => {
                self.emit(NEG, &[b], ty.clone())
            }
            (Binary::Mul | Binary::Div, _, Some(-1.0)) => self.emit(NEG, &[a], ty.clone()),
            // a + -b = a - b, and so on.
            (Binary::Add, ..) if let Some(b) = minus_b => apply(self, Binary::Sub, a, b),
            (Binary::Add, ..) if let Some(a) = minus_a => apply(self, Binary::Sub, b, a),
            (Binary::Sub, ..) if let Some(b) = minus_b => apply(self, Binary::Add, a, b),
            // -a · c = a · -c
            (Binary::Mul | Binary::Div, _, Some(c)) if let Some(a) = minus_a => {
                let c = self.fill(Folding::Negate.fold(&[Scalar::Float(c)]), ty);
                apply(self, op, a, c)
            }
            // Small whole powers are products. x⁰ is 1 for NaN too.
            (Binary::Pow, _, Some(0.0)) => self.fill(Scalar::Float(1.0), ty),
            (Binary::Pow, _, Some(-1.0)) => self.emit(Op::Unary(Unary::Recip), &[a], ty.clone()),
            (Binary::Pow, _, Some(exponent @ (2.0 | 3.0 | 4.0))) => {
                let square = apply(self, Binary::Mul, a, a);
                match exponent {
                    2.0 => square,
                    3.0 => apply(self, Binary::Mul, square, a),
                    _ => apply(self, Binary::Mul, square, square),
                }
            }
            _ => return None,
        })
    }
}
