//! The kinds that no engine has, in terms of those that all have.

use reburn_numeric::Kernel;

use super::matrix::{Band, epsilon};
use super::{Numeric, determinant, exponential};
use crate::{Binary, Compare, Graph, Reduction, Type, Unary, Value, tidy};

impl Numeric {
    /// The definition on operands of these types, which may use simpler kinds. A kernel has none.
    pub(crate) fn expansion(self, types: &[Type]) -> Option<Graph> {
        let mut graph = Graph::new();
        let (args, g) = (graph.inputs_of(types), &mut graph);
        let a = args[0];
        let results = match self {
            Self::Kernel(_) => return None,
            Self::Cofactors => return Some(determinant::cofactors(types)),
            Self::Exp => {
                let exp = exponential::exp(&types[0]);
                return Some(types[1..].iter().fold(exp, |body, _| differentiated(&body)));
            }
            Self::Solve { transposed } => vec![solve(g, a, args[1], transposed)],
            Self::Det => {
                let [pivots, sign] = pivots(g, a);
                let product = g.row_product(pivots);
                vec![g.mul(product, sign)]
            }
            Self::LogDet => {
                let [pivots, sign] = pivots(g, a);
                let (signs, sizes) = (g.unary(Unary::Sign, pivots), g.unary(Unary::Abs, pivots));
                let (signs, logs) = (g.row_product(signs), g.unary(Unary::Log, sizes));
                vec![g.mul(signs, sign), g.sum(logs, &g.matrix_axes(logs))]
            }
            Self::PseudoInverse => vec![pseudo_inverse(g, a)],
            Self::Pole(pole) => vec![pole.apart_from_ties(g, a).0],
            Self::Regular => args,
        };
        Some(graph.finish(results))
    }
}

/// The derivative of a body's one result in its first input, along one more input.
pub(super) fn differentiated(body: &Graph) -> Graph {
    let mut g = Graph::new();
    let args = g.inputs_of(&body.types(body.inputs()));
    let mut tangents = vec![None; args.len()];
    tangents[0] = Some(g.input(g.ty(args[0]).clone()));
    let (ys, dys) = g.jvp(body, &args, &tangents).expect("an expansion has forward derivatives");
    let slope = g.or_zeros(dys[0], ys[0]);
    tidy(&g.finish([slope]))
}

/// P A = L U.
fn solve(g: &mut Graph, a: Value, b: Value, transposed: bool) -> Value {
    let (lu, [axis, _]) = (g.numeric(Kernel::Lu, &[a]), g.matrix_axes(b));
    let rows = g.row_indices(lu[1], g.sides(b)[1]);
    if transposed {
        let factors = g.transposed(lu[0]);
        let x = g.divide(Band::Lower, factors, b);
        let x = g.divide(Band::Above, factors, x);
        g.scatter(Reduction::Sum, x, rows, axis, &g.ty(b).shape.clone())
    } else {
        let x = g.gather(b, rows, axis);
        let x = g.divide(Band::Below, lu[0], x);
        g.divide(Band::Upper, lu[0], x)
    }
}

/// The row of pivots, and the sign of their permutation.
fn pivots(g: &mut Graph, a: Value) -> [Value; 2] {
    let lu = g.numeric(Kernel::Lu, &[a]);
    let diagonal = g.band(Band::Diagonal, lu[0]);
    [g.column_sums(diagonal), lu[2]]
}

/// Singular values that rounding could have made count as zero, as in NumPy's `lstsq`.
fn pseudo_inverse(g: &mut Graph, a: Value) -> Value {
    let ([m, n], svd) = (g.sides(a), g.numeric(Kernel::Svd, &[a]));
    let largest = g.block(svd[0], 0..1, 0..1);
    let floor = g.binary_scalar(Binary::Mul, largest, m.max(n) as f64 * epsilon(g.dtype(a)));
    let is_noise = g.compare(Compare::Le, svd[0], floor);
    let (weights, v) = (g.reciprocal_unless(is_noise, svd[0]), g.transposed(svd[2]));
    let scaled = g.mul(v, weights);
    g.outer(scaled, svd[1])
}
