//! Transposes, and `vmap`.

use reburn_numeric::Kernel;

use super::Numeric;
use crate::{Batch, Graph, Results, Value};

impl Numeric {
    /// Whether it is linear in this operand.
    pub(super) fn is_linear_in(self, operand: usize) -> bool {
        use Kernel::{Fourier, FourierTransposed, Product, SolveTriangular};
        match self {
            Self::Kernel(Product(_) | Fourier | FourierTransposed(_)) => true,
            Self::Kernel(SolveTriangular { .. }) | Self::Solve { .. } => operand == 1,
            Self::Cofactors | Self::Exp => operand > 0,
            _ => false,
        }
    }

    /// The cotangent of an operand that it is linear in.
    pub(crate) fn cotangent(self, g: &mut Graph, args: &[Value], which: usize, ct: Value) -> Value {
        let mut operands = args.to_vec();
        operands[which] = ct;
        let transposed = match self {
            Self::Kernel(Kernel::SolveTriangular { lower, unit }) => {
                operands[0] = g.transposed(args[0]);
                Kernel::SolveTriangular { lower: !lower, unit }.into()
            }
            Self::Kernel(Kernel::Product(mut parts)) => {
                let other = 1 - which;
                (operands[other], parts[other]) =
                    (g.transposed(args[other]), parts[other].transposed());
                parts.swap(which, 2);
                Kernel::Product(parts).into()
            }
            Self::Kernel(Kernel::Fourier) => Kernel::FourierTransposed(g.sides(args[0])[1]).into(),
            Self::Kernel(Kernel::FourierTransposed(_)) => Kernel::Fourier.into(),
            Self::Solve { transposed } => Self::Solve { transposed: !transposed },
            // A derivative of a scalar is symmetric in its directions. For `Exp` that is the trace.
            Self::Cofactors | Self::Regular => self,
            Self::Exp => {
                operands[which] = g.transposed(ct);
                let mirrored = g.numeric(self, &operands)[0];
                return g.transposed(mirrored);
            }
            _ => unreachable!("a jvp rule applied `{self}` to a tangent"),
        };
        g.numeric(transposed, &operands)[0]
    }

    /// `len` rows of it. A matrix that they share is factored once.
    pub(crate) fn rows(self, g: &mut Graph, args: &[Batch], len: usize) -> Results<Value> {
        let solves =
            matches!(self, Self::Solve { .. } | Self::Kernel(Kernel::SolveTriangular { .. }));
        let first = if solves { args[0].value() } else { args[0].rows(g, 1) };
        let others = args[1..].iter().map(|arg| arg.rows(g, len));
        let args: Vec<_> = [first].into_iter().chain(others).collect();
        g.numeric(self, &args)
    }
}
