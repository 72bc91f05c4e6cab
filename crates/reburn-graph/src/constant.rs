//! Arithmetic on the elements of fills. All of it is done here, so that a
//! [`Template`](crate::Template) can do it again on other numbers.

use smallvec::SmallVec;

use crate::{Array, DType, Op, Scalar, Shape, Type, evaluate, rely};

/// A way to compute one element from others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Folding {
    /// The operand, as this type holds it.
    Convert(DType),
    /// The negation of a float.
    Negate,
    /// The sum of a float's copies along axes of these lengths.
    Sum(Shape),
    /// An elementwise operation, with the types of its operands and of its result.
    Elementwise(Op, SmallVec<[DType; 3]>, DType),
}

impl Folding {
    /// The element, for a graph that is being built.
    pub fn fold(self, operands: &[Scalar]) -> Scalar {
        let result = self.result(operands);
        rely::on_folding(self, operands, result);
        result
    }

    pub fn result(&self, operands: &[Scalar]) -> Scalar {
        match self {
            Self::Convert(dtype) => operands[0].to_dtype(*dtype),
            Self::Negate => Scalar::Float(-operands[0].to_f64()),
            Self::Sum(lens) if lens.contains(&0) => Scalar::Float(0.0),
            Self::Sum(lens) => {
                let terms: f64 = lens.iter().map(|&len| len as f64).product();
                Scalar::Float(operands[0].to_f64() * terms)
            }
            Self::Elementwise(op, from, to) => {
                let one = |(&dtype, &x)| Array::from_scalars(Type::new(dtype, []), [x]);
                let arrays: Vec<_> = from.iter().zip(operands).map(one).collect();
                let results = evaluate(op, &Vec::from_iter(&arrays), &[&Type::new(*to, [])]);
                results.expect("only an index can be at fault")[0].get(0)
            }
        }
    }
}
